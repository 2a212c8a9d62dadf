package engine

import (
	"runtime"

	"github.com/warrenmq/warren/broker/internal/queue"
)

// A hold of a vhost's lock does no more than one share of work, and one message more. So whatever an
// operation touches, neither the wait for the lock, nor a batch of the log, nor memory grows with it.
// Work is counted in bytes read or stored, and the rest in what would take as long.
const (
	defaultQuotaBytes = 1 << 20
	// handlingWork is for putting a message in a queue, or delivering it. See also queue.MessageWork.
	handlingWork = 16
	// queueWork is for deleting a queue.
	queueWork = 2 << 10
	// deadLetterWork is for rewriting a message's headers.
	deadLetterWork = 512
	// throttleBytes is how much a connection stores before it asks whether the disk keeps up. One that
	// stores little is thus seldom held up for the sake of one that floods.
	throttleBytes = 32 << 10
)

// mustDeferStoring reports whether the hold is past its share and cannot end, so that it must store no more
// messages. A node of an older release would forget what is deferred.
func (v *vhost) mustDeferStoring() bool {
	return v.mustBeAtomic && v.QuotaUsed() && v.engine.store.Format() >= journalFormat
}

// hasQuota reports whether the hold has work left in its share. If not, it postpones the queue.
func (q *liveQueue) hasQuota() bool {
	if q.vhost.QuotaUsed() {
		q.schedule()
		return false
	}
	return true
}

// schedule has the vhost's worker attend to the queue.
func (q *liveQueue) schedule() {
	v := q.vhost
	if q.scheduled || q.deleted || v.closed != nil {
		return
	}
	q.scheduled = true
	if v.scheduled.Push(q); !v.hasWorker {
		v.hasWorker = true
		v.engine.workers.Go(v.runWorker)
	}
}

// runWorker gives the postponed queues their shares in turn, and ends when there are none.
func (v *vhost) runWorker() {
	v.lock(nil)
	defer v.unlock()
	for v.closed == nil && v.scheduled.Len() > 0 {
		for waiting := v.scheduled.Len(); waiting > 0 && !v.QuotaUsed(); waiting-- {
			q := v.scheduled.Pop()
			if q.scheduled = false; !v.tryLockAll(q.neededLocks) {
				_ = v.unlockWhile(nil, v.neededLocks()...)
			}
			if !q.deleted && v.closed == nil {
				q.recoverFrom((*liveQueue).doScheduledWork)
			}
			v.Work += queue.MessageWork
		}
		_ = v.yield()
	}
	v.hasWorker = false
}

// yield lets others have the lock and the disk between two quotas of a long operation. It gives why
// the operation cannot go on, or nil.
func (v *vhost) yield(guests ...*vhost) error { return v.yieldAfter(func() {}, guests...) }

// yieldAfter is yield that first calls meanwhile, with no lock held. Operations that store much take
// turns, each when the disk has caught up. So a confirm waits behind one quota, however many of them there are.
func (v *vhost) yieldAfter(meanwhile func(), guests ...*vhost) error {
	e, heavy := v.engine, false
	err := v.unlockWhile(func(ended sectionResult) {
		meanwhile()
		if heavy = ended.storedBytes >= e.config.QuotaBytes/4; heavy {
			e.bulkWrite.Lock()
			e.store.ThrottleBulkWork(e.store.Begin().End())
		} else if ended.storedBytes > 0 {
			e.store.Throttle()
		}
		runtime.Gosched()
	}, guests...)
	v.holdsBulkWrite = heavy
	return err
}
