package workload

import (
	"fmt"

	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/report"
)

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
