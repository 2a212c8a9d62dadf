package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/arguments"
)

type (
	router       = routing.Router[*exchange, *liveQueue]
	exchangeNode = routing.Exchange[*exchange, *liveQueue]
	queueNode    = routing.Queue[*exchange, *liveQueue]
	binding      = routing.Binding[*exchange, *liveQueue]
)

// vhost is one tenant's topology and messages.
type vhost struct {
	engine      *Engine
	name        string
	connections int // guarded by Engine.mu
	// lockOrder is the order in which several vhosts are locked.
	lockOrder uint64
	// lockedBy is the critical section of another vhost that has this one's lock, if any.
	lockedBy atomic.Pointer[section]
	// hasOrphans says that the router has imports whose queues are gone.
	hasOrphans atomic.Bool
	usage      usage
	alarm      vhostAlarm
	blocked    blockedSince
	// overusesDisk says that the disk is low and this vhost has so much of it that its exporters must add no more.
	overusesDisk atomic.Bool
	// slowImporter is the vhost that its publishers are blocked for. It changes with alarm.
	slowImporter atomic.Pointer[vhost]

	mu          sync.Mutex    // guards the fields below, and every exchange, queue, session and consumer here
	spec        catalog.Vhost // written under Engine.mu too, so either lock will do for reading
	closed      error         // why nothing more may be done here
	deleted     bool
	router      *router
	acl         auth.ACL // like spec, written under both locks
	policies    map[policyKey]*policy
	replyQueues int
	// sessions has those that are listed, and gates counts the exchanges that may delay or drop a message.
	sessions map[*Session]struct{}
	gates    int
	// tails watch its exchanges.
	tails []*Tail
	// idBytes is the memory of the ids that its queues and exchanges remember.
	idBytes       int64
	retained      retainedNode
	retainedBytes int
	mqttSessions  mqttSessions
	deadlines     deadlines
	// queues has what its queues share, and their totals.
	queues queue.Group
	// tracked is how many unacknowledged and requeued entries the engine knows it to have.
	tracked int64
	// streamUnacked counts the unacknowledged deliveries from streams. Their messages still count as ready.
	streamUnacked int64
	sizes         stats.SizeHistogram
	history       stats.History
	parking       parking
	// scheduled has the queues with work for the worker, a goroutine that runs only while there are any.
	scheduled deque.Deque[*liveQueue]
	hasWorker bool
	// Reads whose messages are stored again wait for bulk work, so they must not take the places of the others.
	reads, readsToStore readLane
	// staging has the open transactions that are in journals.
	staging map[*Transaction]struct{}
	// topologyCommit is reached once every change to the topology so far is stored.
	topologyCommit commitMark
	// importers counts the imports in the router, by the vhost that they lead to.
	importers map[*vhost]int
	// imported counts the copies that imports have led here.
	imported uint64
	// noBackPressureUntil is when a publisher of another vhost may again wait for a consumer here.
	noBackPressureUntil int64
	localUsage

	// section is ownSection, unless another vhost's critical section has the lock.
	*section
	ownSection section
}

func newVhost(e *Engine, spec catalog.Vhost) *vhost {
	v := &vhost{
		engine:    e,
		name:      spec.Name,
		lockOrder: e.lastLockOrder.Add(1),
		spec:      spec,
		router:    routing.New[*exchange, *liveQueue](),
		acl:       auth.NewACL(),
		policies:  map[policyKey]*policy{},
		staging:   map[*Transaction]struct{}{},
		importers: map[*vhost]int{},
		sessions:  map[*Session]struct{}{},
	}
	v.ownSection = section{Batch: queue.NewBatch(e.store, e.config.QuotaBytes), owner: v}
	v.queues.Cache = &e.cache
	v.enter(&v.ownSection)
	v.maxBytes = -1
	v.addBuiltInExchanges()
	return v
}

// describe names an object as RabbitMQ's errors do.
func (v *vhost) describe(kind, name string) string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", kind, name, v.name)
}

// ErrProtected refuses to delete a protected vhost.
var ErrProtected = refuse(Precondition, "the vhost is protected from deletion; lift the protection first")

// PutVhost creates a vhost or changes its settings. edit gets the present ones, or just the name.
// The user who creates a vhost gets every permission in it.
func (e *Engine) PutVhost(by, name string, edit func(spec *catalog.Vhost, exists bool) error) (created bool, err error) {
	err = e.update(func() error {
		created = e.vhosts[name] == nil
		return e.putVhost(by, name, edit)
	})
	return created, err
}

func (e *Engine) putVhost(by, name string, edit func(spec *catalog.Vhost, exists bool) error) error {
	v, exists := e.vhosts[name]
	before := catalog.Vhost{Name: name}
	if exists {
		before = v.spec
	}
	spec := before
	spec.Limits = maps.Clone(spec.Limits)
	if err := cmp.Or(edit(&spec, exists), invalid(spec.Validate())); err != nil {
		return err
	}
	if err := cmp.Or(e.checkByteLimit(spec.Limits), e.checkDefaultType(spec)); err != nil {
		return err
	}
	if spec.IsTraced() {
		if err := e.needFormat(tracingFormat, "tracing"); err != nil {
			return err
		}
	}
	if !exists {
		v = e.addVhost(spec)
	}
	return v.run(nil, func(*vhost) error {
		v.spec = spec
		v.applyLimits()
		v.startDeadlines()
		catalog.Put(v.topologyTx(), spec)
		switch {
		case !exists:
			v.emit("vhost.created", by)
		case maps.Equal(before.Limits, spec.Limits):
			v.emit("vhost.updated", by)
		}
		e.emitLimits("vhost", by, before.Limits, spec.Limits, fields{"vhost": name})
		if exists || e.accounts[by] == nil {
			return nil
		}
		return v.setPermission(by, auth.FullPermission(name, by))
	})
}

// checkDefaultType refuses one that a leader of an older release would not know.
func (e *Engine) checkDefaultType(spec catalog.Vhost) error {
	return e.checkQueueFormat(arguments.Queue{Type: cmp.Or(spec.DefaultQueueType, arguments.Classic)})
}

// checkByteLimit refuses a limit that a leader of an older release would not enforce.
func (e *Engine) checkByteLimit(limits catalog.Limits) error {
	if _, set := limits[catalog.LimitBytes]; set {
		return e.needFormat(tenantsFormat, "the limit "+catalog.LimitBytes)
	}
	return nil
}

func (v *vhost) emit(key, by string) {
	v.engine.events.emit(key, by, func() fields {
		return fields{"name": v.name, "description": v.spec.Description, "tags": v.spec.Tags,
			"default_queue_type": cmp.Or(v.spec.DefaultQueueType, arguments.Classic), "protected_from_deletion": v.spec.Protected,
			"tracing": v.spec.IsTraced()}
	})
}

// emitLimits reports a change to the limits of a vhost or a user. whose says which one.
func (e *Engine) emitLimits(kind, by string, before, after catalog.Limits, whose fields) {
	if maps.Equal(before, after) {
		return
	}
	key := kind + ".limits.set"
	if len(after) == 0 {
		key = kind + ".limits.cleared"
	}
	e.events.emit(key, by, func() fields {
		whose["name"] = "limits"
		for name, limit := range after {
			whose[name] = limit
		}
		return whose
	})
}

func (e *Engine) addVhost(spec catalog.Vhost) *vhost { return e.register(newVhost(e, spec)) }

func (e *Engine) register(v *vhost) *vhost {
	e.vhosts[v.name] = v
	if v.name == DefaultVhost {
		e.events.vhost.Store(v)
	}
	return v
}

// DeleteVhost removes a vhost with all that is in it, and ends its connections.
// With ifDrained it gives a *NotDrainedError instead if any queue holds a message.
func (e *Engine) DeleteVhost(by, name string, ifDrained bool) error {
	return e.update(func() error {
		v, err := e.vhostLocked(name)
		if err != nil {
			return err
		}
		return v.run(nil, func(*vhost) error { return v.delete(by, ifDrained) })
	})
}

// delete needs the engine's lock too.
func (v *vhost) delete(by string, ifDrained bool) error {
	e, name := v.engine, v.name
	if v.spec.Protected {
		return ErrProtected
	}
	if ifDrained {
		if err := v.checkDrained(); err != nil {
			return err
		}
	}
	v.closed = refuse(Forced, "broker forced connection closure with reason 'vhost '%s' is deleted'", name)
	v.deleted = true
	v.deleteShovels(by)
	v.clear(by)
	v.topologyTx().Delete(v.spec.Key())
	delete(e.vhosts, name)
	e.retired.Add(&v.queues.Meter.Total)
	e.retiredSizes.Add(&v.sizes)
	e.retiredImported += v.imported
	for c := range e.connections {
		if c.vhost == v {
			c.client.Disconnect(v.closed)
		}
	}
	v.emit("vhost.deleted", by)
	return nil
}

// clear empties a closed vhost. With many queues it takes several critical sections, since one would delay the commits
// of every vhost. A crash meanwhile leaves the vhost with the rest of its queues.
func (v *vhost) clear(by string) {
	for _, node := range slices.Collect(v.router.Queues()) {
		if node.Value.delete(by); v.QuotaUsed() {
			_ = v.yield() // it is closed already
		}
	}
	for _, node := range slices.Collect(v.router.Exchanges()) {
		v.deleteExchange(by, node.Value)
	}
	v.forgetRetained()
	v.forgetMQTTSessions()
	v.deadlines.timer.stop()
	for key := range v.policies {
		v.forgetPolicy(by, key)
	}
	for _, p := range v.acl.Permissions() {
		v.clearPermission(by, p.User)
	}
	for _, p := range v.acl.TopicPermissions() {
		v.clearTopicPermission(by, p.User, p.Exchange)
	}
}
