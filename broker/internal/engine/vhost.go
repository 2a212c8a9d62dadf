package engine

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/broker/internal/stats"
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

	mu            sync.Mutex    // guards the fields below, and every exchange, queue, session and consumer here
	spec          catalog.Vhost // written under Engine.mu too, so either lock will do for reading
	closed        error         // why nothing more may be done here
	deleted       bool
	router        *router
	acl           auth.ACL // like spec, written under both locks
	policies      map[policyKey]*policy
	replyQueues   int
	retained      retainedNode
	retainedBytes int
	// queues has what its queues share, and their totals.
	queues queue.Group
	// tracked is how many unacknowledged and requeued entries the engine knows it to have.
	tracked int64
	sizes   stats.SizeHistogram
	parking parking
	// scheduled has the queues with work for the worker, a goroutine that runs only while there are any.
	scheduled deque.Deque[*liveQueue]
	hasWorker bool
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
