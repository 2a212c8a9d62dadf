package engine

import "runtime"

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
	}, others...)
	v.holdsBulkWrite = heavy
	return err
}
