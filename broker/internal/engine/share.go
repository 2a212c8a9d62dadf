package engine

import (
	"runtime"

	"github.com/warrenmq/warren/broker/internal/queue"
)

// A hold of a vhost's lock does no more than one share of work, and one message more. So whatever an
// operation touches, neither the wait for the lock, nor a batch of the log, nor memory grows with it.
// Work is counted in bytes read or stored, and the rest in what would take as long.
const (
	defaultShareBytes = 1 << 20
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

// defersCopies reports whether the hold is past its share and cannot end, so that it must store no more
// messages. A node of an older release would forget what is deferred.
func (v *vhost) defersCopies() bool {
	return v.indivisible && v.QuotaUsed() && v.engine.store.Format() >= journalFormat
}

// mayWork reports whether the hold has work left in its share. If not, it postpones the queue.
func (q *liveQueue) mayWork() bool {
	if q.vhost.QuotaUsed() {
		q.postpone()
		return false
	}
	return true
}

// postpone has the vhost's worker attend to the queue.
func (q *liveQueue) postpone() {
	v := q.vhost
	if q.postponed || q.deleted || v.closed != nil {
		return
	}
	q.postponed = true
	if v.postponed.Push(q); !v.hasWorker {
		v.hasWorker = true
		v.engine.workers.Go(v.runWorker)
	}
}

// runWorker gives the postponed queues their shares in turn, and ends when there are none.
func (v *vhost) runWorker() {
	v.lock(nil)
	defer v.unlock()
	for v.closed == nil && v.postponed.Len() > 0 {
		for waiting := v.postponed.Len(); waiting > 0 && !v.QuotaUsed(); waiting-- {
			q := v.postponed.Pop()
			if q.postponed = false; !v.joinAll(q.awaited) {
				_ = v.unlockWhile(nil, v.wanted()...)
			}
			if !q.deleted && v.closed == nil {
				q.contain((*liveQueue).attend)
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
	err := v.unlockWhile(func(ended holdResult) {
		meanwhile()
		if heavy = ended.storedBytes >= e.config.ShareBytes/4; heavy {
			e.turn.Lock()
			e.store.ThrottleBulkWork(e.store.Begin().End())
		} else if ended.storedBytes > 0 {
			e.store.Throttle()
		}
		runtime.Gosched()
	}, guests...)
	v.hasTurn = heavy
	return err
}
