package engine

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
)

type (
	router       = routing.Router[*exchange, *liveQueue]
	exchangeNode = routing.Exchange[*exchange, *liveQueue]
	queueNode    = routing.Queue[*exchange, *liveQueue]
	binding      = routing.Binding[*exchange, *liveQueue]
)

// flushedInTurn is to how many sockets the holder of a lock writes by itself.
const flushedInTurn = 4

// vhost is one tenant's topology and messages.
type vhost struct {
	engine      *Engine
	name        string
	connections int // guarded by Engine.mu
	// rank orders the vhosts, for whoever waits for several locks.
	rank uint64
	// guestOf is the hold of another vhost that has this one's lock, if any.
	guestOf atomic.Pointer[hold]
	// hasOrphans says that the router has imports whose queues are gone.
	hasOrphans atomic.Bool
	usage      usage
	alarm      vhostAlarm
	blocked    blockedSince
	// crowdsDisk says that it holds so much of a low disk that its exporters must add no more.
	crowdsDisk atomic.Bool
	// slowImporter is the vhost that its publishers are blocked for. It changes with alarm.
	slowImporter atomic.Pointer[vhost]

	mu            sync.Mutex    // guards the fields below, and every exchange, queue, session and consumer here
	spec          catalog.Vhost // written under Engine.mu too, so either lock will do for reading
	closed        error         // why nothing more may be done here
	deleted       bool
	router        *router
	acl           auth.ACL // as spec is
	policies      map[policyKey]*policy
	replyQueues   int
	retained      retainedNode
	retainedBytes int
	depth         stats.Depth
	meter         stats.Meter
	sizes         stats.SizeHistogram
	parking       parking
	// returned counts the entries that came back to the lanes. tracked is what of those, and of the
	// unacknowledged ones, the engine has been told.
	returned, tracked int64
	// postponed has the queues with work for the worker, a goroutine that runs only while there are any.
	postponed deque.Deque[*liveQueue]
	hasWorker bool
	// staging has the open transactions that are in journals.
	staging map[*Transaction]struct{}
	// defined is reached once every change to the topology so far is stored.
	defined CommitIndex
	// importers counts the imports in the router, by the vhost that they lead to.
	importers map[*vhost]int
	// imported counts the copies that imports have led here.
	imported uint64
	// unpacedUntil is when a publisher of another vhost may again wait for a consumer here.
	unpacedUntil int64
	tally

	// hold is ownHold, unless the vhost is a guest.
	*hold
	ownHold hold
}

// hold is the state of one hold of a vhost's lock, and scratch space for it. Its guests share it.
type hold struct {
	host *vhost
	guestList

	now      int64 // Unix milliseconds
	tx       store.Tx
	writing  bool
	defining bool
	stirred  []*liveQueue  // queues that may have something to deliver or discard
	touched  []*Connection // connections with deliveries to flush
	outrun   *Connection   // one that a publisher should let catch up
	// work is how much of its share the hold has used, and storedBytes how much it has stored.
	work, storedBytes int
	// arrivals counts the messages put in queues, less those that were dead-lettered from heads.
	arrivals int
	// hasTurn says that the hold has Engine.turn, until it ends.
	hasTurn bool
	// indivisible says that the hold is a commit, whose answers must all be in its batch.
	indivisible bool
	// finishing says that the hold's own operation is over, and its stirred queues are advancing.
	finishing bool
	// recalled is the last read of a lane's store.
	recalled    []store.StoredMessage
	recalledFor *lane
	// leaseLapsed says that another node may lead by now, and deliver the same messages.
	leaseLapsed bool
	readErr     error // the store could not be read, so no queue advances in this hold

	properties message.Properties
	input      routing.Input
	targets    targets
	places     []store.Placement
	delivery   Delivery
}

func newVhost(e *Engine, spec catalog.Vhost) *vhost {
	v := &vhost{
		engine:   e,
		name:     spec.Name,
		rank:     e.lastRank.Add(1),
		spec:     spec,
		router:   routing.New[*exchange, *liveQueue](),
		acl:      auth.NewACL(),
		policies: map[policyKey]*policy{},
	}
	v.hold, v.ownHold.host = &v.ownHold, v
	v.maxBytes = -1
	v.addBuiltInExchanges()
	return v
}

// lock begins a hold, with any other vhosts as its guests.
func (v *vhost) lock(guests ...*vhost) {
	if len(guests) == 0 {
		v.mu.Lock()
	} else {
		v.lockWith(guests)
	}
	now, holdsLease := time.Now(), v.engine.config.HoldsLease
	v.now, v.leaseLapsed = now.UnixMilli(), holdsLease != nil && !holdsLease(now)
}

// holdResult is what a hold has written. The commit is zero if that is nothing.
type holdResult struct {
	commit      CommitIndex
	storedBytes int
}

// unlock finishes what the hold set in motion.
func (v *vhost) unlock() {
	v.finishHold()
	v.release()
}

func (v *vhost) finishHold() (result holdResult) {
	// Advancing one queue can stir others, by dead-lettering. They have a share of their own.
	v.work, v.finishing, v.indivisible = 0, true, false
	for i := 0; i < len(v.stirred); i++ {
		q := v.stirred[i]
		v.stirred[i], q.stirred = nil, false
		q.contain((*liveQueue).advance)
	}
	v.account()
	for _, guest := range v.guests {
		guest.account()
	}
	if v.writing {
		result = holdResult{v.tx.End(), v.storedBytes}
	}
	if v.hasTurn {
		v.hasTurn = false
		v.engine.turn.Unlock()
	}
	if v.defining {
		v.defined = result.commit
		for _, guest := range v.guests {
			guest.defined = result.commit
		}
	}
	v.releaseRecalled()
	v.stirred, v.outrun, v.readErr, v.work, v.storedBytes, v.arrivals = v.stirred[:0], nil, nil, 0, 0, 0
	v.writing, v.defining, v.finishing = false, false, false
	return result
}

// account brings up to date what the store and the engine know of the vhost, as a hold ends.
func (v *vhost) account() {
	v.parking.save()
	v.reportTracked()
	v.reportUsage()
}

func (v *vhost) release() {
	var few [flushedInTurn]*Connection
	touched := append(few[:0], v.touched...)
	for _, c := range touched {
		c.touched = false
	}
	clear(v.touched)
	v.touched = v.touched[:0]
	v.releaseGuests()
	v.mu.Unlock()
	for _, c := range touched {
		// Writing to many sockets in turn would hold this caller up, for a few bytes each.
		if len(touched) > flushedInTurn {
			c.client.FlushSoon()
		} else {
			c.client.Flush()
		}
	}
}

// run makes a change under the lock. Its Commit also covers earlier changes to the topology,
// since finding an object already there must not promise more than is stored.
func (v *vhost) run(change func() error, guests ...*vhost) (commit CommitIndex, err error) {
	v.lock(guests...)
	defer func() {
		commit = v.finishHold().commit
		commit = max(commit, v.defined)
		v.release()
	}()
	if v.closed != nil {
		return 0, v.closed
	}
	return 0, change()
}

// write gives the store transaction of this hold.
func (v *vhost) write() store.Tx {
	if !v.writing {
		v.tx, v.writing = v.engine.store.Begin(), true
	}
	return v.tx
}

// define is write for a change to the topology.
func (v *vhost) define() store.Tx {
	v.defining = true
	return v.write()
}

// describe names an object as RabbitMQ's errors do.
func (v *vhost) describe(kind, name string) string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", kind, name, v.name)
}
