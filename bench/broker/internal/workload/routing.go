package workload

import (
	"fmt"

	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/internal/report"
)

func routing() []Workload {
	return workloads(
		steady{name: "direct-10k", title: "Direct, 10,000 bindings", target: 15, traffic: routed(direct.with(10_000)), alone: true},
		steady{name: "topic-10k", title: "Topic, 10,000 wildcard bindings", target: 85, traffic: routed(topic.with(10_000)), alone: true},
		steady{name: "headers-1k", title: "Headers, 1,000 bindings", target: 200, traffic: routed(headers.with(1000))},
		steady{name: "fanout-50", title: "Fanout to 50 queues, in deliveries", target: 30, traffic: routed(fanout(50))},
		steady{name: "hops-5", title: "Five hops between exchanges", target: 15, traffic: routed(hops(5))},
	)
}

// routingCosts sends the same messages to one queue by each way there is. The differences in CPU
// time are the cost of an exchange type, and of a hop.
func routingCosts() []Workload {
	return workloads(
		steady{name: "route-default", title: "The default exchange", traffic: transient16},
		steady{name: "route-direct", title: "A direct exchange, one binding", traffic: routed(hops(0))},
		steady{name: "route-fanout", title: "A fanout exchange, one binding", traffic: routed(fanout(1))},
		steady{name: "route-topic", title: "A topic exchange, one binding", traffic: routed(topic.with(1))},
		steady{name: "route-headers", title: "A headers exchange, one binding", traffic: routed(headers.with(1))},
		steady{name: "route-hops-1", title: "Direct exchanges, one hop", traffic: routed(hops(1))},
		steady{name: "route-hops-10", title: "Direct exchanges, ten hops", traffic: routed(hops(10))},
	)
}

// rebind adds and removes a binding, over and over, while messages flow through n others.
func rebind(m matcher, n int) Workload {
	among := fmt.Sprintf("%s, %d,000 bindings", m.kind, n/1000)
	calls := report.Figure{Title: "Bind and unbind under load: " + among, Unit: report.Rate}
	messages := report.Figure{Title: "Messages meanwhile: " + among, Unit: report.Rate}
	measure := func(t *trial) {
		load := routed(m.with(n)).start(t, "")
		t.withConn(func(conn *raw.AMQP091) {
			next := n
			churn := func() {
				next++
				b := m.binding(load.routes[0].message.Exchange, next)
				t.must(conn.Call(raw.BindQueue(b), raw.UnbindQueue(b)))
			}
			t.repeat(func() {
				stats := t.beside(load, func() { t.record(calls, t.loop(churn).Rate()) })
				t.record(messages, stats.Rate())
			})
		})
	}
	return Workload{Name: fmt.Sprintf("rebind-%s-%dk", m.kind, n/1000), figures: []report.Figure{calls, messages}, alone: true, measure: measure}
}
