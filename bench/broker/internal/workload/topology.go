package workload

import (
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/raw"
)

// topology declares queues and exchanges, and says how to send through them.
type topology func(site) route

// site is where a topology is declared.
type site struct {
	conn  *raw.AMQP091
	trial *trial
	name  string // for its queue and its exchange
}

// route is a way through a topology.
type route struct {
	message raw.Message
	queues  []string
	shared  bool // a message reaches one consumer of the queues, not all of them
}

func (s site) call(calls ...raw.Method) { s.trial.must(s.conn.Call(calls...)) }

func (s site) toQueue(m raw.Message) route { return route{message: m, queues: []string{s.name}} }

// queue is one queue of that type behind the default exchange.
func queue(kind string) topology {
	return func(s site) route {
		s.call(raw.DeclareQueue(s.name, raw.Table{"x-queue-type": kind}))
		return s.toQueue(raw.Message{Key: s.name})
	}
}

var classic, quorum = queue("classic"), queue("quorum")

// sharedQueue is the same queue for every pair of connections.
func sharedQueue(s site) route {
	s.name = s.trial.name("shared")
	r := classic(s)
	r.shared = true
	return r
}

// idleQueues sends to each of the queues of declareIdle in turn. It declares nothing, so they must still be there.
func idleQueues(n int) topology {
	return func(s site) route {
		name := s.trial.name("idle")
		return route{raw.Message{Key: name + "." + raw.Slot, Slots: n}, queueNames(name, n), true}
	}
}

func queueNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = raw.FillSlot(prefix+"."+raw.Slot, i)
	}
	return names
}

func (t *trial) declareQueues(prefix string, n int) []string {
	queues := queueNames(prefix, n)
	t.callMany(n, func(i int) raw.Method { return raw.DeclareQueue(queues[i], nil) })
	return queues
}

func fanout(n int) topology {
	return func(s site) route {
		s.call(raw.DeclareExchange(s.name, "fanout"))
		queues := s.trial.declareQueues(s.name, n)
		s.trial.callMany(n, func(i int) raw.Method {
			return raw.BindQueue(raw.Binding{Source: s.name, Destination: queues[i]})
		})
		return route{message: raw.Message{Exchange: s.name}, queues: queues}
	}
}

// hops is a chain of direct exchanges, with n bindings between them, that ends in a queue.
func hops(n int) topology {
	return func(s site) route {
		const key = "order"
		exchange := func(i int) string { return s.name + "." + strconv.Itoa(i) }
		calls := []raw.Method{raw.DeclareQueue(s.name, nil), raw.DeclareExchange(exchange(0), "direct")}
		for i := range n {
			calls = append(calls, raw.DeclareExchange(exchange(i+1), "direct"),
				raw.BindExchange(raw.Binding{Source: exchange(i), Destination: exchange(i + 1), Key: key}))
		}
		calls = append(calls, raw.BindQueue(raw.Binding{Source: exchange(n), Destination: s.name, Key: key}))
		s.call(calls...)
		return s.toQueue(raw.Message{Exchange: exchange(0), Key: key})
	}
}

// matcher is an exchange type, with numbered bindings and messages that each match one of them.
type matcher struct {
	kind    string
	keys    []string // of the bindings, used in turn
	match   raw.Table
	message raw.Message
}

var (
	direct = matcher{
		kind:    "direct",
		keys:    []string{"orders." + raw.Slot},
		message: raw.Message{Key: "orders." + raw.Slot},
	}
	topic = matcher{
		kind:    "topic",
		keys:    []string{"orders." + raw.Slot + ".*", "*." + raw.Slot + ".#"},
		message: raw.Message{Key: "orders." + raw.Slot + "." + raw.Unique},
	}
	headers = matcher{
		kind:    "headers",
		keys:    []string{""},
		match:   raw.Table{"x-match": "all", "kind": "order", "tenant": raw.Slot},
		message: raw.Message{Headers: raw.Table{"kind": "order", "tenant": raw.Slot, "id": raw.Unique}},
	}
)

// binding leads from the exchange to the queue of the same name.
func (m matcher) binding(name string, i int) raw.Binding {
	b := raw.Binding{Source: name, Destination: name, Key: raw.FillSlot(m.keys[i%len(m.keys)], i), Arguments: raw.Table{}}
	for key, value := range m.match {
		b.Arguments[key] = raw.FillSlot(value, i)
	}
	return b
}

// with is one exchange with n bindings to one queue.
func (m matcher) with(n int) topology {
	return func(s site) route {
		message := m.message
		message.Exchange, message.Slots = s.name, s.trial.count(n)
		s.call(raw.DeclareExchange(s.name, m.kind), raw.DeclareQueue(s.name, nil))
		s.trial.callMany(message.Slots, func(i int) raw.Method { return raw.BindQueue(m.binding(s.name, i)) })
		return s.toQueue(message)
	}
}
