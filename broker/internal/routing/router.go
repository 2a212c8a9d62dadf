// Package routing turns exchanges and bindings into the queues that a message reaches.
// It does no I/O, reads no clock and takes no lock.
//
// Each type of exchange is one file, such as direct.go or topic.go. matcher.go says how to add one.
package routing

import (
	"iter"
	"maps"

	"github.com/warrenmq/warren/broker/internal/message"
)

// Router holds the topology of one vhost. X and Q are the caller's own exchange and queue.
//
// No two calls may run at once. That goes for Route and Explain too: they leave marks on what
// they visit, which is how they get by without a set of their own.
type Router[X, Q any] struct {
	exchanges map[string]*Exchange[X, Q]
	queues    map[string]*Queue[X, Q]
	bindings  map[identity[X, Q]]*Binding[X, Q]
	// imports has those from its exchanges, and proxies the queues that they lead to, by their originals.
	imports map[identity[X, Q]]*Binding[X, Q]
	proxies map[*Queue[X, Q]]*Queue[X, Q]

	// search and visited are Route's working memory, kept so that it allocates nothing.
	search  search
	visited []*Exchange[X, Q]
}

// Queue is a destination of messages.
type Queue[X, Q any] struct {
	Name  string
	Value Q

	seen     mark
	incoming list[*Binding[X, Q]]
	proxy    *proxy[X, Q] // nil unless it is the end of imports
}

// Incoming yields the bindings to the queue, oldest first. The loop may remove the one it was given.
func (q *Queue[X, Q]) Incoming() iter.Seq[*Binding[X, Q]] { return q.incoming.all() }

// New makes a router with nothing in it.
func New[X, Q any]() *Router[X, Q] {
	return &Router[X, Q]{
		exchanges: map[string]*Exchange[X, Q]{},
		queues:    map[string]*Queue[X, Q]{},
		bindings:  map[identity[X, Q]]*Binding[X, Q]{},
	}
}

// AddExchange adds an exchange with a valid type and arguments, under a name that no other has.
// The one named "" is the default exchange, which routes by queue name.
func (r *Router[X, Q]) AddExchange(name, exchangeType string, args message.Table, value X) *Exchange[X, Q] {
	e := &Exchange[X, Q]{Name: name, Type: exchangeType, Value: value, matcher: newMatcher(exchangeType, args)}
	e.SetArguments(args)
	r.exchanges[name] = e
	return e
}

// AddQueue adds a queue under a name that no other has.
func (r *Router[X, Q]) AddQueue(name string, value Q) *Queue[X, Q] {
	q := &Queue[X, Q]{Name: name, Value: value}
	r.queues[name] = q
	return q
}

// Exchange gives the exchange of that name, or nil.
func (r *Router[X, Q]) Exchange(name string) *Exchange[X, Q] { return r.exchanges[name] }

// Queue gives the queue of that name, or nil.
func (r *Router[X, Q]) Queue(name string) *Queue[X, Q] { return r.queues[name] }

// Exchanges yields every exchange, in no order. The loop may remove any.
func (r *Router[X, Q]) Exchanges() iter.Seq[*Exchange[X, Q]] { return maps.Values(r.exchanges) }

// Queues yields every queue, in no order. The loop may remove any.
func (r *Router[X, Q]) Queues() iter.Seq[*Queue[X, Q]] { return maps.Values(r.queues) }

// ExchangeCount is the number of exchanges.
func (r *Router[X, Q]) ExchangeCount() int { return len(r.exchanges) }

// QueueCount is the number of queues.
func (r *Router[X, Q]) QueueCount() int { return len(r.queues) }

// BindingCount is the number of bindings.
func (r *Router[X, Q]) BindingCount() int { return len(r.bindings) }

// RemoveExchange removes an exchange, and gives the bindings from and to it, which go with it.
func (r *Router[X, Q]) RemoveExchange(e *Exchange[X, Q]) []*Binding[X, Q] {
	if r.exchanges[e.Name] == e {
		delete(r.exchanges, e.Name)
	}
	r.dropWorkingMemory()
	removed := r.removeAll(&e.outgoing)
	return append(removed, r.removeAll(&e.incoming)...)
}

// RemoveQueue removes a queue, and gives the bindings to it, which go with it.
func (r *Router[X, Q]) RemoveQueue(q *Queue[X, Q]) []*Binding[X, Q] {
	if r.queues[q.Name] == q {
		delete(r.queues, q.Name)
	}
	r.dropWorkingMemory()
	return r.removeAll(&q.incoming)
}

// dropWorkingMemory lets go of what earlier routes touched, so that it keeps no removed queue alive.
func (r *Router[X, Q]) dropWorkingMemory() {
	r.search = search{now: r.search.now}
	r.visited = nil
}
