package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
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
	// NextDueAt is when the first delayed message is due, or a little earlier, in Unix milliseconds. It is zero if there is none.
	NextDueAt int64
	// RememberedIDs is about how many ids it keeps for deduplication.
	RememberedIDs int64
	// LacksDeadLetterExchange says that it names one that does not exist.
	LacksDeadLetterExchange bool
	// Owner is the connection of an exclusive queue.
	Owner *Peer
	// The tags of the exclusive and of the single active consumer, if there is one.
	ExclusiveConsumer, ActiveConsumer string
	// Stream is nil unless it is one.
	Stream *StreamState
}

// ExchangeState is an exchange as it is now.
type ExchangeState struct {
	catalog.Exchange
	Vhost string
	// Settings is what its arguments and policy come to.
	Settings arguments.Exchange
	AppliedPolicies
	Traffic stats.Traffic
	// Unroutable counts the messages that were published to it in the last UnroutableMinutes, and reached no queue.
	Unroutable int64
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
		Traffic: q.Meter.Read(q.vhost.Now), NextDueAt: q.NextDue()}
	if q.Stream != nil {
		state.Stream = q.streamState()
	}
	if q.memory != nil {
		state.RememberedIDs = q.memory.Count()
	}
	if name := q.Settings.DeadLetterExchange; name != nil {
		state.LacksDeadLetterExchange = q.vhost.router.Exchange(*name) == nil
	}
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
	return ExchangeState{x.Exchange, x.vhost.name, x.settings, x.policies.state(), x.meter.Read(x.vhost.Now), x.unroutable.count(x.vhost.Now)}
}

// Queues gives a vhost's queues, sorted by name. Reading a queue is not a use of it.
func (e *Engine) Queues(vhostName string) ([]QueueState, error) {
	v, err := e.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	nodes := slices.Collect(v.router.Queues())
	v.mu.Unlock()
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
	state, err = inspect(e, vhostName, func(v *vhost) (QueueState, error) {
		q, err := v.queue(name)
		if err != nil {
			return QueueState{}, err
		}
		for _, consumer := range q.consumers {
			consumers = append(consumers, consumer.state())
		}
		return q.state(), nil
	})
	return state, consumers, err
}

// Exchanges gives a vhost's exchanges, sorted by name.
func (e *Engine) Exchanges(vhostName string) ([]ExchangeState, error) {
	v, err := e.vhost(vhostName)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	nodes := slices.Collect(v.router.Exchanges())
	v.mu.Unlock()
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
func (e *Engine) Exchange(vhostName, name string) (ExchangeState, error) {
	return inspect(e, vhostName, func(v *vhost) (ExchangeState, error) {
		x, err := v.exchange(name)
		if err != nil {
			return ExchangeState{}, err
		}
		return x.state(), nil
	})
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
	found, err := inspect(e, vhostName, func(v *vhost) ([]*binding, error) { return find(v.router), nil })
	bindings := make([]catalog.Binding, len(found))
	for i, b := range found {
		bindings[i] = describeBinding(b)
	}
	slices.SortStableFunc(bindings, func(a, b catalog.Binding) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.RoutingKey, b.RoutingKey))
	})
	return bindings, err
}

// Summary sums up what is in one vhost, or in several.
type Summary struct {
	stats.Depth
	Traffic           stats.Traffic
	Queues, Exchanges int
	// Parked counts the messages in the parked queue.
	Parked int64
}

// Add merges another vhost's summary into c.
func (c *Summary) Add(other *Summary) {
	c.Depth.Add(other.Depth)
	c.Traffic.Add(&other.Traffic)
	c.Parked += other.Parked
	c.Queues += other.Queues
	c.Exchanges += other.Exchanges
}

// VhostState is a vhost as it is now.
type VhostState struct {
	catalog.Vhost
	Summary
	// Bytes is what the limit max-bytes is on.
	Bytes int64
	// Alarm is what blocks its publishers, or nil.
	Alarm *Alarm
}

// Totals are the figures of the whole broker. Their counts include vhosts that have been deleted.
type Totals struct {
	Summary
	Vhosts int
	Sizes  stats.SizeHistogram
	Store  store.Stats
	// ParkedFor counts the messages that were parked, by ParkedReasons.
	ParkedFor [len(ParkedReasons)]uint64
	// Damaged counts the messages that were damaged on disk, and Panics the panics that were recovered.
	Damaged, Panics uint64
	Imports         int
	// IDBytes is the memory of the ids for deduplication, and IDBytesLimit the most that they may take.
	IDBytes, IDBytesLimit int64
	MQTT                  MQTTTotals
	// Imported counts the copies that imports have led to queues, and ImportsDropped those that were neither queued nor parked.
	Imported, ImportsDropped uint64
}

func (v *vhost) state() VhostState {
	contents := Summary{v.queues.Depth, v.queues.Meter.Read(v.Now), v.router.QueueCount() - v.replyQueues, v.router.ExchangeCount(), v.parking.messages()}
	return VhostState{v.spec, contents, v.heldBytes(), v.blockedBy()}
}

// VhostNames gives the names of all vhosts, sorted.
func (e *Engine) VhostNames() []string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Sorted(maps.Keys(e.vhosts))
}

// Vhost gives one vhost.
func (e *Engine) Vhost(name string) (VhostState, error) {
	return inspect(e, name, func(v *vhost) (VhostState, error) { return v.state(), nil })
}

// Totals sums up all vhosts.
func (e *Engine) Totals() Totals {
	totals := Totals{Store: e.store.Stats(), Damaged: e.damaged.Load(), Panics: e.panics.Load()}
	totals.IDBytes, totals.IDBytesLimit = e.idBytes.Load(), e.config.IDBytes
	totals.Imports, totals.ImportsDropped = e.imports.count(), e.imports.dropped.Load()
	for i := range e.parked {
		totals.ParkedFor[i] = e.parked[i].Load()
	}
	// Under the engine's lock no vhost can be deleted meanwhile, and so be counted twice or not at all.
	e.mu.RLock()
	defer e.mu.RUnlock()
	totals.Traffic.Counts, totals.Sizes, totals.Vhosts = e.retired, e.retiredSizes, len(e.vhosts)
	totals.Imported = e.retiredImported
	for _, v := range e.vhosts {
		v.lock(nil)
		state := v.state()
		totals.Sizes.Add(&v.sizes)
		totals.Imported += v.imported
		totals.MQTT.add(v)
		v.unlock()
		totals.Add(&state.Summary)
	}
	return totals
}

// DamagedFiles counts the files in the data folder that hold what was set aside. It lists the folder.
func (e *Engine) DamagedFiles() int { return e.store.DamagedFiles() }

// Churn gives the counts of what has been opened and closed so far.
func (e *Engine) Churn() *stats.Churn { return &e.churn }

// AtConnectionLimit reports whether the broker has as many connections as it takes.
func (e *Engine) AtConnectionLimit() bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.connections) >= e.config.MaxConnections
}
