package engine

import (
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
}

// Explain routes a message as a publish would, and changes nothing. It reveals only what the vhost's bindings do,
// except for the names of importers' queues, which Conceal takes out.
func (e *Engine) Explain(vhostName string, m message.Message) (explanation Explanation, err error) {
	err = e.dryRun(vhostName, m, func(x *exchange, targets []*liveQueue) {
		v := x.vhost
		explanation.Explanation = v.router.Explain(x.node, &v.input)
		if x.Internal {
			explanation.Refused = "cannot publish to internal " + v.describe(kindExchange, x.Name)
			explanation.Queues, explanation.Imports = []string{}, nil
			return
		}
		for _, q := range targets {
			if q.Refuses(len(m.Body)) {
				explanation.Full = append(explanation.Full, q.Name)
			}
		}
	})
	return explanation, err
}

// Destinations gives the queues of its own vhost that a message would get to from its exchange, however it came there.
func (e *Engine) Destinations(vhostName string, m message.Message) (queues []string, err error) {
	err = e.dryRun(vhostName, m, func(_ *exchange, targets []*liveQueue) {
		for _, q := range targets {
			queues = append(queues, q.Name)
		}
	})
	return queues, err
}

// dryRun routes a message, and shows the outcome under the vhost's lock instead of enqueuing it.
func (e *Engine) dryRun(vhostName string, m message.Message, show func(*exchange, []*liveQueue)) error {
	if len(m.RoutingKey) > message.MaxShortString {
		return invalid(catalog.CheckName("routing key", string(m.RoutingKey)))
	}
	var properties message.Properties
	if err := message.ParseProperties(m.Properties, &properties); err != nil {
		return refuse(Malformed, "%v", err)
	}
	if err := validateHeaders(&m, &properties); err != nil {
		return err
	}
	return e.run(vhostName, func(v *vhost) error {
		x, err := v.exchange(m.Exchange)
		if err == nil {
			var to targets
			v.route(x.node, &m, &properties, &to)
			show(x, to.own)
		}
		return err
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
