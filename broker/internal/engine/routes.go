package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// maxForwardedTo is how many queues one call of Routes lists in all. Further routes are not exact.
const maxForwardedTo = 200_000

// Routes has the ways that messages take in a vhost, other than bindings. Its JSON is the management API's.
type Routes struct {
	// Alternates has the alternate exchange of each exchange with one.
	Alternates  map[string]string  `json:"alternates"`
	DeadLetters []*DeadLetterRoute `json:"dead_letters"`
}

// DeadLetterRoute is where the dead letters of some queues go.
type DeadLetterRoute struct {
	From     []string `json:"from"`
	Exchange string   `json:"exchange"`
	// RoutingKey is nil if each message keeps its own.
	RoutingKey *string `json:"routing_key,omitempty"`
	// Exact says that every one passes just these Exchanges, and reaches just these Queues. Otherwise that depends on the
	// message. Queues then has, for the default exchange, those that are named by the key of a binding to From.
	Exact     bool     `json:"exact"`
	Exchanges []string `json:"exchanges,omitempty"`
	Queues    []string `json:"queues,omitempty"`
}

// Routes asks the router.
func (e *Engine) Routes(vhostName string) (Routes, error) {
	f := Routes{Alternates: map[string]string{}, DeadLetters: []*DeadLetterRoute{}}
	var v *vhost
	var exchanges []*exchangeNode
	queues, err := inspect(e, vhostName, func(found *vhost) ([]*queueNode, error) {
		v, exchanges = found, slices.Collect(found.router.Exchanges())
		return slices.Collect(found.router.Queues()), nil
	})
	inChunks(v, exchanges, func(x *exchangeNode) {
		// As an alternate, the default exchange routes nothing.
		if to := x.Value.settings.Alternate; to != nil && *to != "" {
			f.Alternates[x.Name] = *to
		}
	})
	slices.SortFunc(queues, func(a, b *queueNode) int { return cmp.Compare(a.Name, b.Name) })
	keyed, listed := map[[2]string]*DeadLetterRoute{}, 0
	inChunks(v, queues, func(node *queueNode) {
		q := node.Value
		if q.deleted || q.Settings.DeadLetterExchange == nil {
			return
		}
		r := &DeadLetterRoute{From: []string{q.Name}, Exchange: *q.Settings.DeadLetterExchange, RoutingKey: q.Settings.DeadLetterRoutingKey}
		if r.RoutingKey != nil {
			address := [2]string{r.Exchange, *r.RoutingKey}
			if same := keyed[address]; same != nil {
				same.From = append(same.From, q.Name)
				return
			}
			if keyed[address] = r; listed < maxForwardedTo {
				listed += v.follow(r)
			}
		} else if r.Exchange == "" {
			r.Queues = q.queuesNamedByBindings()
		}
		f.DeadLetters = append(f.DeadLetters, r)
	})
	return f, err
}

// follow routes a message with the route's key, and gives how many queues that reached.
func (v *vhost) follow(r *DeadLetterRoute) int {
	x := v.router.Exchange(r.Exchange)
	if x == nil {
		return 0
	}
	var to targets
	v.route(x, &message.Message{Exchange: r.Exchange, RoutingKey: []byte(*r.RoutingKey)}, &message.Properties{}, &to)
	looksPastKey := func(x *exchangeNode) bool {
		return !slices.Contains([]string{arguments.Direct, arguments.Topic, arguments.Fanout}, arguments.RoutesAs(x.Type, x.Value.Arguments.Map()))
	}
	if r.Exact = len(to.imported) == 0 && !slices.ContainsFunc(v.router.Visited(), looksPastKey); r.Exact {
		for _, x := range v.router.Visited() {
			r.Exchanges = append(r.Exchanges, x.Name)
		}
		for _, q := range to.own {
			r.Queues = append(r.Queues, q.Name)
		}
	}
	return to.count()
}

func (q *liveQueue) queuesNamedByBindings() (names []string) {
	for b := range q.node.Incoming() {
		if q.vhost.router.Queue(b.Key) != nil {
			names = append(names, b.Key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
