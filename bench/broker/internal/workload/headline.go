package workload

import (
	"strconv"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/internal/report"
)

var (
	transient16     = traffic{topology: classic, size: 16}
	transient1K     = traffic{topology: classic, size: kib}
	transient1M     = traffic{topology: classic, size: mib}
	confirmedSingly = traffic{topology: quorum, size: kib, inFlight: 1}
	confirmed1K     = traffic{topology: quorum, size: kib, inFlight: 1000}
	// RabbitMQ does not sync a classic queue before it confirms, so this is its fastest way to store.
	stored1K = traffic{topology: classic, size: kib, inFlight: 1000}
	paced1K  = traffic{topology: classic, size: kib, perSecond: 5000}
)

func routed(through topology) traffic { return traffic{topology: through, size: 16} }

func headline() []Workload {
	return append(workloads(
		steady{name: "transient-16", title: "Transient, 16 B", target: 20, traffic: transient16, limit: relayRate, onNATS: true},
		steady{name: "transient-1k", title: "Transient, 1 KiB", target: 15, traffic: transient1K, limit: relayRate, onNATS: true},
		steady{name: "size-120k", title: "Transient, 120 KiB", target: 2.2, traffic: traffic{topology: classic, size: 120 * kib}, limit: relayRate, onNATS: true},
		steady{name: "size-1m", title: "Transient, 1 MiB", target: 1.4, traffic: transient1M, limit: relayRate, onNATS: true},
		steady{name: "confirm-1000", title: "Persistent, 1 KiB, 1,000 confirms in flight", target: 6, traffic: confirmed1K, limit: syncRate, onNATS: true},
		steady{name: "confirm-1", title: "Persistent, one confirm in flight", target: 2.5, everyRun: true, traffic: confirmedSingly, limit: syncRate, onNATS: true},
		steady{name: "pairs-50-shared", title: "50 producers and 50 consumers on one queue, 16 B", traffic: traffic{topology: sharedQueue, size: 16, pairs: 50}},
	), fillAndDrain(), declare())
}

func workloads(rates ...steady) (all []Workload) {
	for _, s := range rates {
		all = append(all, s.workload())
	}
	return all
}

func fillAndDrain() Workload {
	fill := report.Figure{Title: "Fill a backlog of persistent 1 KiB messages", Unit: report.Rate, Ratio: 9}
	drain := report.Figure{Title: "Drain that backlog, an ack each", Unit: report.Rate, Ratio: 18}
	measure := func(t *trial) {
		t.repeat(func() {
			s := stored1K.startUnconsumed(t, "")
			t.recordRate(fill, func() (flow.Stats, error) { return s.Fill(t.bound()) })
			t.recordRate(drain, s.drain)
			t.must(t.cleanUp())
		})
	}
	limit := func(t *trial) { syncRate(t, fill, stored1K) }
	return Workload{Name: "fill-drain", figures: []report.Figure{fill, drain}, alone: true, onNATS: true, measure: measure, limit: limit}
}

func declare() Workload {
	rate := report.Figure{Title: "Declare a durable queue and bind it, one call at a time", Unit: report.Rate, Ratio: 4}
	measure := func(t *trial) {
		t.withConn(func(conn *raw.AMQP091) {
			declared := 0
			declareOne := func() {
				declared++
				name := t.name(strconv.Itoa(declared))
				t.must(conn.Call(raw.DeclareQueue(name, nil), raw.BindQueue(raw.Binding{Source: "amq.direct", Destination: name, Key: name})))
			}
			t.repeat(func() { t.recordRate(rate, func() (flow.Stats, error) { return t.loop(declareOne), nil }) })
		})
	}
	return Workload{Name: "declare", figures: []report.Figure{rate}, alone: true, measure: measure}
}

// loop repeats a step for the length of a run. Each step counts as one message.
func (t *trial) loop(step func()) (stats flow.Stats) {
	for start := time.Now(); stats.Elapsed < t.bound().Time; stats.Elapsed = time.Since(start) {
		step()
		t.must(t.ctx.Err())
		stats.Messages++
	}
	return stats
}
