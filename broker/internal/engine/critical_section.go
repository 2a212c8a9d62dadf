package engine

import (
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/routing"
	"github.com/warrenmq/warren/broker/internal/store"
)

// section is the state of one critical section under a vhost's lock, and scratch space for it. Any other vhosts that it
// has locked share it.
type section struct {
	queue.Batch
	owner *vhost
	// caller is the connection whose operation this is, or nil for the broker's own work.
	caller *Connection
	// earlierCommit covers what that operation wrote in its earlier critical sections.
	earlierCommit CommitIndex
	extraLocks

	changesTopology bool          // it has written through topologyTx
	dirty           []*liveQueue  // queues that may have something to deliver or discard
	unflushed       []*Connection // connections with deliveries to flush
	unsavedIDs      []*idMemory   // those that have been added to
	slowConsumer    *Connection   // a connection that the publisher should let catch up
	// arrivals counts the messages put in queues, less those that were dead-lettered from heads.
	arrivals int
	// holdsBulkWrite says that the section has Engine.bulkWrite, until it ends.
	holdsBulkWrite bool
	// mustBeAtomic says that the section commits a transaction, whose settlements must all be in its batch.
	mustBeAtomic bool
	// finishing says that the section's own operation is over, and the dirty queues are dispatching.
	finishing bool
	// leaseExpired says that another node may lead by now, and deliver the same messages.
	leaseExpired bool

	traces pendingTraces

	// These are reused for each message, so that it allocates nothing.
	input    routing.Input
	targets  targets
	delivery Delivery
}

// enter makes the vhost and its queues work in a critical section.
func (v *vhost) enter(cs *section) { v.section, v.queues.Batch = cs, &cs.Batch }

// run does an operation in a critical section, unless the vhost is closed. It does not wait for the store.
func (v *vhost) run(caller *Connection, operation func(*vhost) error, others ...*vhost) error {
	v.lock(caller, others...)
	defer v.unlock()
	if v.closed != nil {
		return v.closed
	}
	return operation(v)
}

// lock begins a critical section that has the locks of the other vhosts too. caller may be nil.
// It is for what must also work in a closed vhost, such as reading and cleaning up. The rest uses run.
func (v *vhost) lock(caller *Connection, others ...*vhost) {
	if len(others) == 0 {
		v.mu.Lock()
	} else {
		v.lockWith(others)
	}
	now, holdsLease := time.Now(), v.engine.config.HoldsLease
	v.Now, v.leaseExpired = now.UnixMilli(), holdsLease != nil && !holdsLease(now)
	v.caller, v.earlierCommit = caller, 0
}

// unlock ends an operation. It gives the commit index of what that wrote, or zero if it wrote nothing.
func (v *vhost) unlock() CommitIndex {
	caller := v.caller
	commit := v.release().commit
	if caller != nil {
		caller.throttle()
	}
	return commit
}

// unlockWhile ends the critical section in the middle of an operation, calls wait unless that is nil,
// and begins the next one, with the locks of the other vhosts. It gives why the operation cannot go on, or nil.
func (v *vhost) unlockWhile(wait func(last sectionResult), others ...*vhost) (closed error) {
	caller := v.caller
	var ended sectionResult
	defer func() {
		v.lock(caller, others...)
		v.earlierCommit, closed = ended.commit, v.closed
	}()
	if ended = v.release(); wait != nil {
		wait(ended)
	}
	return nil
}

// sectionResult is what a critical section has written. Its commit covers the operation's earlier ones too.
type sectionResult struct {
	commit      CommitIndex
	storedBytes int
}

// commitMark is a commit index that only rises. It is written under the vhost's lock, and read without it.
type commitMark struct{ index atomic.Uint64 }

func (m *commitMark) load() CommitIndex { return CommitIndex(m.index.Load()) }

func (m *commitMark) raise(to CommitIndex) {
	if to > m.load() {
		m.index.Store(uint64(to))
	}
}

// maxDirectFlushes is how many sockets the goroutine that ends a critical section writes to by itself.
const maxDirectFlushes = 4

// release finishes the critical section, gives up its locks, and then flushes the connections that it delivered to.
func (v *vhost) release() sectionResult {
	result := v.finishSection()
	result.commit = max(result.commit, v.earlierCommit)
	if c := v.caller; c != nil {
		if c.written.raise(result.commit); result.storedBytes > 0 {
			c.unthrottled.Add(int64(result.storedBytes))
		}
		v.caller = nil
	}
	var few [maxDirectFlushes]*Connection
	unflushed := append(few[:0], v.unflushed...)
	for _, c := range unflushed {
		c.unflushed = false
	}
	clear(v.unflushed)
	v.unflushed = v.unflushed[:0]
	released := v.TakeReleased()
	v.unlockOthers()
	v.mu.Unlock()
	for _, c := range unflushed {
		// Writing to many sockets in turn would hold this caller up, for a few bytes each.
		if len(unflushed) > maxDirectFlushes {
			c.client.FlushSoon()
		} else {
			c.client.Flush()
		}
	}
	for _, memory := range released {
		memory.Release()
	}
	return result
}

func (v *vhost) finishSection() (result sectionResult) {
	// A queue that dispatches can make others dirty, by dead-lettering. Together they get a quota of their own.
	v.Work, v.finishing, v.mustBeAtomic = 0, true, false
	if v.dispatchDirty(); len(v.traces.waiting) > 0 {
		v.publishTraces()
	}
	v.saveIDs()
	v.reportTotals()
	for _, other := range v.others {
		other.reportTotals()
	}
	result.commit, result.storedBytes = v.End()
	if v.holdsBulkWrite {
		v.holdsBulkWrite = false
		v.engine.bulkWrite.Unlock()
	}
	if v.changesTopology {
		v.topologyCommit.raise(result.commit)
		for _, other := range v.others {
			other.topologyCommit.raise(result.commit)
		}
	}
	v.dirty, v.slowConsumer, v.arrivals, v.changesTopology, v.finishing = v.dirty[:0], nil, 0, false, false
	return result
}

func (v *vhost) dispatchDirty() {
	for i := 0; i < len(v.dirty); i++ {
		q := v.dirty[i]
		v.dirty[i], q.dirty = nil, false
		q.recoverFrom((*liveQueue).dispatch)
	}
	v.dirty = v.dirty[:0]
}

// reportTotals updates what the store and the engine know of the vhost, as a critical section ends.
func (v *vhost) reportTotals() {
	v.parking.save()
	v.reportTracked()
	v.reportUsage()
}

// topologyTx is Tx for a change to the topology.
func (v *vhost) topologyTx() store.Tx {
	v.changesTopology = true
	return v.Tx()
}

// A critical section does one quota of work, and at most one message more. So however large an operation is, the wait
// for the lock, the size of a batch in the log and the memory in use all stay bounded. Work is counted in bytes read or
// stored, and other work as the bytes that would take as long.
const (
	defaultQuotaBytes = 1 << 20
	// handlingWork is for putting a message in a queue, or delivering it. See also queue.MessageWork.
	handlingWork = 16
	// queueWork is for deleting a queue.
	queueWork = 2 << 10
	// deadLetterWork is for rewriting a message's headers.
	deadLetterWork = 512
	// throttleBytes is how much a connection stores before it checks whether the disk keeps up. So one that stores
	// little is seldom delayed because of one that floods.
	throttleBytes = 32 << 10
)

// mustDeferStoring reports whether the critical section has used its quota and cannot end, so that it must store no
// more messages. That needs journalFormat, since a node of an older release would forget what is deferred.
func (v *vhost) mustDeferStoring() bool {
	return v.mustBeAtomic && v.QuotaUsed() && v.engine.store.Format() >= journalFormat
}

// hasQuota reports whether the critical section may do more work. If not, it leaves the queue to the worker.
func (q *liveQueue) hasQuota() bool {
	if q.vhost.QuotaUsed() {
		q.schedule()
		return false
	}
	return true
}

// yield lets others have the lock and the disk between two quotas of a long operation. It gives why
// the operation cannot go on, or nil.
func (v *vhost) yield(others ...*vhost) error { return v.yieldAfter(func() {}, others...) }

// yieldAfter is yield that first calls meanwhile, with no lock held. Operations that store much take
// turns, each when the disk has caught up. So a confirm waits behind one quota, however many of them there are.
func (v *vhost) yieldAfter(meanwhile func(), others ...*vhost) error {
	return v.yieldBefore(false, meanwhile, others...)
}

// yieldBefore is yieldAfter for a caller that knows whether its next quota will store much.
func (v *vhost) yieldBefore(heavy bool, meanwhile func(), others ...*vhost) error {
	e := v.engine
	err := v.unlockWhile(func(ended sectionResult) {
		meanwhile()
		if heavy = heavy || ended.storedBytes >= e.config.QuotaBytes/4; heavy {
			e.bulkWrite.Lock()
			e.store.ThrottleBulkWork(e.store.Begin().End())
		} else if ended.storedBytes > 0 {
			e.store.Throttle()
		}
		e.processors.GiveWay()
	}, others...)
	v.holdsBulkWrite = heavy
	return err
}
