package workload

import (
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
)

// topology declares queues and exchanges, and says how to send through them.
type topology func(site) (route, error)

// site is where a topology is declared.
type site struct {
	*rawamqp.Conn
	trial *trial
	name  string // for its queue and its exchange
}

// route is a way through a topology.
type route struct {
	message rawamqp.Message
	queues  []string
	shared  bool // a message reaches one consumer of the queues, not all of them
}

func (s site) toQueue(m rawamqp.Message) route { return route{message: m, queues: []string{s.name}} }

// queue is one queue of that type behind the default exchange.
func queue(kind string) topology {
	return func(s site) (route, error) {
		return s.toQueue(rawamqp.Message{Key: s.name}), s.Call(rawamqp.DeclareQueue(s.name, rawamqp.Table{"x-queue-type": kind}))
	}
}

var classic, quorum = queue("classic"), queue("quorum")

// sharedQueue is the same queue for every pair of connections.
func sharedQueue(s site) (route, error) {
	s.name = s.trial.name("shared")
	r, err := classic(s)
	r.shared = true
	return r, err
}

// idleQueues sends to each of the queues of declareIdle in turn. It declares nothing, so they must still be there.
func idleQueues(n int) topology {
	return func(s site) (route, error) {
		name := s.trial.name("idle")
		return route{rawamqp.Message{Key: name + "." + rawamqp.Slot, Slots: n}, queueNames(name, n), true}, nil
	}
}

func queueNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = rawamqp.FillSlot(prefix+"."+rawamqp.Slot, i)
	}
	return names
}

func (t *trial) declareQueues(prefix string, n int) ([]string, error) {
	queues := queueNames(prefix, n)
	return queues, t.callMany(n, func(i int) rawamqp.Method { return rawamqp.DeclareQueue(queues[i], nil) })
}

func fanout(n int) topology {
	return func(s site) (route, error) {
		if err := s.Call(rawamqp.DeclareExchange(s.name, "fanout")); err != nil {
			return route{}, err
		}
		queues, err := s.trial.declareQueues(s.name, n)
		if err != nil {
			return route{}, err
		}
		return route{message: rawamqp.Message{Exchange: s.name}, queues: queues}, s.trial.callMany(n, func(i int) rawamqp.Method {
			return rawamqp.BindQueue(rawamqp.Binding{Source: s.name, Destination: queues[i]})
		})
	}
}

// hops is a chain of direct exchanges, with n bindings between them, that ends in a queue.
func hops(n int) topology {
	return func(s site) (route, error) {
		const key = "order"
		exchange := func(i int) string { return s.name + "." + strconv.Itoa(i) }
		calls := []rawamqp.Method{rawamqp.DeclareQueue(s.name, nil), rawamqp.DeclareExchange(exchange(0), "direct")}
		for i := range n {
			calls = append(calls, rawamqp.DeclareExchange(exchange(i+1), "direct"),
				rawamqp.BindExchange(rawamqp.Binding{Source: exchange(i), Destination: exchange(i + 1), Key: key}))
		}
		calls = append(calls, rawamqp.BindQueue(rawamqp.Binding{Source: exchange(n), Destination: s.name, Key: key}))
		return s.toQueue(rawamqp.Message{Exchange: exchange(0), Key: key}), s.Call(calls...)
	}
}

// matcher is an exchange type, with numbered bindings and messages that each match one of them.
type matcher struct {
	kind    string
	keys    []string // of the bindings, used in turn
	match   rawamqp.Table
	message rawamqp.Message
}

var (
	direct = matcher{
		kind:    "direct",
		keys:    []string{"orders." + rawamqp.Slot},
		message: rawamqp.Message{Key: "orders." + rawamqp.Slot},
	}
	topic = matcher{
		kind:    "topic",
		keys:    []string{"orders." + rawamqp.Slot + ".*", "*." + rawamqp.Slot + ".#"},
		message: rawamqp.Message{Key: "orders." + rawamqp.Slot + "." + rawamqp.Unique},
	}
	headers = matcher{
		kind:    "headers",
		keys:    []string{""},
		match:   rawamqp.Table{"x-match": "all", "kind": "order", "tenant": rawamqp.Slot},
		message: rawamqp.Message{Headers: rawamqp.Table{"kind": "order", "tenant": rawamqp.Slot, "id": rawamqp.Unique}},
	}
)

// binding leads from the exchange to the queue of the same name.
func (m matcher) binding(name string, i int) rawamqp.Binding {
	b := rawamqp.Binding{Source: name, Destination: name, Key: rawamqp.FillSlot(m.keys[i%len(m.keys)], i), Arguments: rawamqp.Table{}}
	for key, value := range m.match {
		b.Arguments[key] = rawamqp.FillSlot(value, i)
	}
	return b
}

// with is one exchange with n bindings to one queue.
func (m matcher) with(n int) topology {
	return func(s site) (route, error) {
		message := m.message
		message.Exchange, message.Slots = s.name, s.trial.count(n)
		if err := s.Call(rawamqp.DeclareExchange(s.name, m.kind), rawamqp.DeclareQueue(s.name, nil)); err != nil {
			return route{}, err
		}
		return s.toQueue(message), s.trial.callMany(message.Slots, func(i int) rawamqp.Method { return rawamqp.BindQueue(m.binding(s.name, i)) })
	}
}
