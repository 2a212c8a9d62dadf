package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/routing"
)

// Explanation says what would become of a message that was published now.
type Explanation struct {
	routing.Explanation
	// Refused is why no client can publish it. Then it reaches no queue, and the hops show where it
	// would go if it came by a binding or as a dead letter.
	Refused string `json:"refused,omitempty"`
	// Full has those of the queues that would turn it away.
	Full []string `json:"full,omitempty"`
	// Delayed has those in which it would wait, with the wait in milliseconds.
	Delayed map[string]int64 `json:"delayed,omitempty"`
	// Duplicate has those that would not get it, because they or an exchange on its way have had its id.
	Duplicate []string `json:"duplicate,omitempty"`
}

// Explain routes a message as a publish would, and changes nothing. It reveals only what the vhost's bindings do, and
// whether an id has been seen, except for the names of importers' queues, which Conceal takes out.
func (e *Engine) Explain(vhostName string, m message.Message) (explanation Explanation, err error) {
	err = e.dryRun(vhostName, &m, func(x *exchange, to *targets, dueAt int64) error {
		v := x.vhost
		explanation.Explanation = v.router.Explain(x.node, &v.input)
		if x.Internal {
			explanation.Refused = "cannot publish to internal " + v.describe(kindExchange, x.Name)
			explanation.Queues, explanation.Imports = []string{}, nil
			return nil
		}
		routed := slices.Clone(to.own)
		passed, err := v.passGates(x.node, &m, v.input.Properties, true, to)
		dueIn := map[*liveQueue]int64{}
		for _, q := range to.own {
			dueIn[q] = max(dueAt, passed.dueAt)
		}
		for _, q := range passed.undelayed.own {
			dueIn[q] = dueAt
		}
		var ids messageIDs
		for _, q := range routed {
			due, reached := dueIn[q]
			explanation.add(q, &m, due, !reached || q.hasSeen(&m, &ids))
		}
		return err
	})
	return explanation, err
}

func (x *Explanation) add(q *liveQueue, m *message.Message, due int64, isDuplicate bool) {
	switch now := q.vhost.Now; {
	case isDuplicate:
		x.Duplicate = append(x.Duplicate, q.Name)
	case q.Refuses(len(m.Body)):
		x.Full = append(x.Full, q.Name)
	case due > now:
		if x.Delayed == nil {
			x.Delayed = map[string]int64{}
		}
		x.Delayed[q.Name] = max(due-after(now, 0), 1)
	}
}

func (q *liveQueue) hasSeen(m *message.Message, ids *messageIDs) bool {
	if q.memory == nil {
		return false
	}
	id, found := ids.of(m, q.memory.Settings.ByMessageID)
	return found && q.memory.Has(id, true, q.vhost.Now)
}

// Destinations gives the queues of its own vhost that a message would get to from its exchange, however it came there.
func (e *Engine) Destinations(vhostName string, m message.Message) (queues []string, err error) {
	err = e.dryRun(vhostName, &m, func(_ *exchange, to *targets, _ int64) error {
		for _, q := range to.own {
			queues = append(queues, q.Name)
		}
		return nil
	})
	return queues, err
}

// dryRun routes a message, and shows the outcome under the vhost's lock instead of enqueuing it.
func (e *Engine) dryRun(vhostName string, m *message.Message, show func(x *exchange, to *targets, dueAt int64) error) error {
	if len(m.RoutingKey) > message.MaxShortString {
		return invalid(catalog.CheckName("routing key", string(m.RoutingKey)))
	}
	var properties message.Properties
	if err := message.ParseProperties(m.Properties, &properties); err != nil {
		return refuse(Malformed, "%v", err)
	}
	return e.run(vhostName, func(v *vhost) error {
		dueAt, invalidHeaders := e.validateHeaders(m, &properties, v.Now)
		x, err := v.exchange(m.Exchange)
		if err := cmp.Or(invalidHeaders, err); err != nil {
			return err
		}
		var to targets
		v.route(x.node, m, &properties, &to)
		return show(x, &to, dueAt)
	})
}

// AssumeQueue adds a plain, temporary queue under any name, even a reserved one. It stands in for
// another broker's queue in a model of that broker's routing.
func (e *Engine) AssumeQueue(vhostName, name string) error {
	return e.run(vhostName, func(v *vhost) error {
		if v.router.Queue(name) == nil {
			v.addQueue(catalog.Queue{Name: name}).configure()
		}
		return nil
	})
}
