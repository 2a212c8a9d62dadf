package workload

import (
	"strconv"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/report"
)

var (
	transient16 = traffic{topology: classic, size: 16}
	transient1K = traffic{topology: classic, size: kib}
	confirmed1K = traffic{topology: quorum, size: kib, inFlight: 1000}
	// RabbitMQ does not sync a classic queue before it confirms, so this is its fastest way to store.
	stored1K = traffic{topology: classic, size: kib, inFlight: 1000}
	paced1K  = traffic{topology: classic, size: kib, perSecond: 5000}
)

func routed(through topology) traffic { return traffic{topology: through, size: 16} }

func headlineRates() []steady {
	return []steady{
		{name: "transient-16", title: "Transient, 16 B, auto-ack", target: 20, traffic: transient16, limit: relayRate},
		{name: "transient-1k", title: "Transient, 1 KiB", target: 15, traffic: transient1K, limit: relayRate},
		{name: "confirm-1000", title: "Persistent, 1 KiB, 1,000 confirms in flight, an ack each (quorum)", target: 6, traffic: confirmed1K, limit: syncRate},
		{name: "confirm-1", title: "Persistent, one confirm in flight (quorum)", target: 2, traffic: traffic{topology: quorum, size: kib, inFlight: 1}, limit: syncRate},
		{name: "confirm-1-classic", title: "Persistent, one confirm in flight (classic: RabbitMQ does not sync)", traffic: traffic{topology: classic, size: kib, inFlight: 1}},
		{name: "fanout-50", title: "Fanout to 50 queues, in deliveries", target: 30, traffic: routed(fanout(50))},
		{name: "hops-5", title: "Five exchange-to-exchange hops", target: 15, traffic: routed(hops(5))},
		{name: "direct-10k", title: "Direct, 10,000 bindings", target: 15, traffic: routed(direct.with(10_000)), alone: true},
		{name: "topic-10k", title: "Topic, 10,000 wildcard bindings, no key sent twice", target: 50, traffic: routed(topic.with(10_000)), alone: true},
		{name: "headers-1k", title: "Headers, 1,000 bindings, no table sent twice", target: 200, traffic: routed(headers.with(1000))},
	}
}

func headline() []Workload {
	return append(workloads(headlineRates()...), fillAndDrain(), declare(), latency(), footprint())
}

func workloads(rates ...steady) (all []Workload) {
	for _, s := range rates {
		all = append(all, s.workload())
	}
	return all
}

func fillAndDrain() Workload {
	fill := report.Figure{Title: "Fill a backlog of persistent 1 KiB messages", Unit: report.Rate, Ratio: 4}
	drain := report.Figure{Title: "Drain that backlog, an ack each", Unit: report.Rate, Ratio: 10}
	measure := func(t *trial) {
		t.repeat(func() {
			s := stored1K.startUnconsumed(t, "")
			t.recordRate(fill, func() (flow.Stats, error) { return s.Fill(t.bound()) })
			t.recordRate(drain, s.drain)
			t.must(t.cleanUp())
		})
	}
	limit := func(t *trial) { syncRate(t, fill, stored1K) }
	return Workload{Name: "fill-drain", figures: []report.Figure{fill, drain}, measure: measure, limit: limit}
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
