package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

// chunkSize is how many objects one critical section lists or imports.
const chunkSize = 256

// AppliedPolicies names the policies that apply to an object. Definition is the two merged, and must not be changed.
type AppliedPolicies struct {
	Policy, OperatorPolicy string
	Definition             map[string]any
}

// QueueState is a queue as it is now.
type QueueState struct {
	catalog.Queue
	Vhost string
	// Settings is what its arguments and policies come to.
	Settings arguments.Queue
	AppliedPolicies
	stats.Depth
	Traffic stats.Traffic
	// Parked counts the messages in the parked queue that came from this one.
	Parked int64
	// ImportsDropped counts the imported messages that it had no room for, and that could not be parked.
	ImportsDropped int64
	// Owner is the connection of an exclusive queue.
	Owner *Peer
	// The tags of the exclusive and of the single active consumer, if there is one.
	ExclusiveConsumer, ActiveConsumer string
}

// ExchangeState is an exchange as it is now.
type ExchangeState struct {
	catalog.Exchange
	Vhost string
	// Settings is what its arguments and policy come to.
	Settings arguments.Exchange
	AppliedPolicies
	Traffic stats.Traffic
}

// inChunks visits a vhost's objects under its lock, and lets others in between chunks.
func inChunks[T any](v *vhost, objects []T, visit func(T)) {
	for chunk := range slices.Chunk(objects, chunkSize) {
		func() {
			v.lock(nil)
			defer v.unlock()
			for _, object := range chunk {
				visit(object)
			}
		}()
	}
}

func (g effectivePolicy) state() AppliedPolicies {
	return AppliedPolicies{g.regular.name(), g.operator.name(), g.definition()}
}

func (q *liveQueue) state() QueueState {
	state := QueueState{Queue: q.Queue, Vhost: q.vhost.name, Settings: q.Settings,
		AppliedPolicies: q.policies.state(), Depth: q.Depth, Parked: q.parked.Messages, ImportsDropped: q.importsDropped,
		Traffic: q.Meter.Read(q.vhost.Now)}
	if q.owner != nil {
		state.Owner = &q.owner.peer
	}
	if len(q.consumers) > 0 && q.consumers[0].Exclusive {
		state.ExclusiveConsumer = q.consumers[0].Tag
	}
	if q.active != nil {
		state.ActiveConsumer = q.active.Tag
	}
	return state
}

func (x *exchange) state() ExchangeState {
	return ExchangeState{x.Exchange, x.vhost.name, x.settings, x.policies.state(), x.meter.Read(x.vhost.Now)}
}

// Queues gives a vhost's queues, sorted by name. Reading a queue is not a use of it.
func (e *Engine) Queues(vhostName string) ([]QueueState, error) {
	v, err := e.lockVhost(vhostName)
	if err != nil {
		return nil, err
	}
	nodes := slices.Collect(v.router.Queues())
	v.unlock()
	slices.SortFunc(nodes, func(a, b *queueNode) int { return cmp.Compare(a.Name, b.Name) })
	states := make([]QueueState, 0, len(nodes))
	inChunks(v, nodes, func(node *queueNode) {
		if q := node.Value; !q.deleted && !q.isReplyQueue {
			states = append(states, q.state())
		}
	})
	return states, nil
}

// Queue gives one queue and its consumers.
func (e *Engine) Queue(vhostName, name string) (state QueueState, consumers []ConsumerState, err error) {
	v, err := e.lockVhost(vhostName)
	if err != nil {
		return state, nil, err
	}
	defer v.unlock()
	q, err := v.queue(name)
	if err != nil {
		return state, nil, err
	}
	for _, consumer := range q.consumers {
		consumers = append(consumers, consumer.state())
	}
	return q.state(), consumers, nil
}

// Exchanges gives a vhost's exchanges, sorted by name.
func (e *Engine) Exchanges(vhostName string) ([]ExchangeState, error) {
	v, err := e.lockVhost(vhostName)
	if err != nil {
		return nil, err
	}
	nodes := slices.Collect(v.router.Exchanges())
	v.unlock()
	slices.SortFunc(nodes, func(a, b *exchangeNode) int { return cmp.Compare(a.Name, b.Name) })
	states := make([]ExchangeState, 0, len(nodes))
	inChunks(v, nodes, func(node *exchangeNode) {
		if !node.Value.deleted {
			states = append(states, node.Value.state())
		}
	})
	return states, nil
}

// Exchange gives one exchange.
func (e *Engine) Exchange(vhostName, name string) (state ExchangeState, err error) {
	v, err := e.lockVhost(vhostName)
	if err != nil {
		return state, err
	}
	defer v.unlock()
	x, err := v.exchange(name)
	if err != nil {
		return state, err
	}
	return x.state(), nil
}

// Bindings gives a vhost's bindings, without the default exchange's implicit ones.
func (e *Engine) Bindings(vhostName string) ([]catalog.Binding, error) {
	return e.describeBindings(vhostName, func(r *router) (found []*binding) {
		found = make([]*binding, 0, r.BindingCount())
		for node := range r.Exchanges() {
			found = slices.AppendSeq(found, node.Outgoing())
		}
		return found
	})
}

// BindingsFrom gives the bindings of which an exchange is the source.
func (e *Engine) BindingsFrom(vhostName, source string) ([]catalog.Binding, error) {
	return e.describeBindings(vhostName, func(r *router) []*binding {
		if node := r.Exchange(source); node != nil {
			return slices.Collect(node.Outgoing())
		}
		return nil
	})
}

// BindingsTo gives the bindings of which a queue or an exchange is the destination.
func (e *Engine) BindingsTo(vhostName, destination string, toExchange bool) ([]catalog.Binding, error) {
	return e.describeBindings(vhostName, func(r *router) []*binding {
		if node := r.Exchange(destination); node != nil && toExchange {
			return slices.Collect(node.Incoming())
		}
		if node := r.Queue(destination); node != nil && !toExchange {
			return slices.Collect(node.Incoming())
		}
		return nil
	})
}

// describeBindings needs the lock only to find the bindings, since one never changes.
func (e *Engine) describeBindings(vhostName string, find func(*router) []*binding) ([]catalog.Binding, error) {
	v, err := e.lockVhost(vhostName)
	if err != nil {
		return nil, err
	}
	found := find(v.router)
	v.unlock()
	bindings := make([]catalog.Binding, len(found))
	for i, b := range found {
		bindings[i] = describeBinding(b)
	}
	slices.SortStableFunc(bindings, func(a, b catalog.Binding) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.RoutingKey, b.RoutingKey))
	})
	return bindings, nil
}
