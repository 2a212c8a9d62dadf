package engine

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/queue"
)

// schedule leaves the queue's work to the vhost's worker. That goroutine does what no client waits for, and what did not fit in a quota.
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

// runWorker gives each scheduled queue a quota in turn, and ends when there are none.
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

// retryInterval is how often a queue tries again to send a dead letter, or to read its storage.
const retryInterval = time.Second

// markUsed restarts the idle time of a queue with x-expires.
func (q *liveQueue) markUsed() {
	q.lastUsed = q.vhost.Now
	if q.Settings.Expires > 0 {
		q.wakeBy(q.lastUsed + q.Settings.Expires)
	}
}

// wakeUp is a timer that is set again only to fire sooner. The vhost's lock guards it.
type wakeUp struct {
	timer *time.Timer
	at    int64 // when it fires, or zero if it is not set. Whoever it calls sets this to zero
}

func (w *wakeUp) isSetBy(at int64) bool { return w.at != 0 && w.at <= at }

// set must be given the same function each time. That may be called early.
func (w *wakeUp) set(at, now int64, fire func()) {
	w.at = at
	delay := time.Duration(min(at-now, time.Hour.Milliseconds())) * time.Millisecond
	if w.timer == nil {
		w.timer = time.AfterFunc(delay, fire)
	} else {
		w.timer.Reset(delay)
	}
}

func (w *wakeUp) stop() {
	if w.at = 0; w.timer != nil {
		w.timer.Stop()
	}
}

// wakeBy makes sure that the queue's one timer fires no later than at that time.
func (q *liveQueue) wakeBy(at int64) {
	if !q.timer.isSetBy(at) {
		q.timer.set(at, q.vhost.Now, q.wake)
	}
}

func (q *liveQueue) retryLater() { q.wakeBy(q.vhost.Now + retryInterval.Milliseconds()) }

// wake leaves the work to the vhost's worker, since any number of timers may fire at once.
func (q *liveQueue) wake() {
	q.vhost.mu.Lock()
	defer q.vhost.mu.Unlock()
	q.timer.at = 0
	q.schedule()
}

// doScheduledWork does what the queue's timer has asked for, or what did not fit in an earlier quota.
func (q *liveQueue) doScheduledWork() {
	v := q.vhost
	if q.retryLimitedSessions(); q.Stream != nil {
		q.stream.atEnd.unblock() // some may be there for a read that failed
	}
	q.passedOver.unblock()
	q.retryDeadLetters()
	q.endProbation()
	q.releaseDue(false)
	if q.dispatch(); len(q.consumers) > 0 {
		return
	}
	if q.hasUnsentDeadLetters() {
		q.retryLater()
	} else if q.autoDeleteBy != "" {
		q.delete(q.autoDeleteBy)
	} else if q.Settings.Expires > 0 && !v.engine.config.NoQueueExpiry {
		if end := q.lastUsed + q.Settings.Expires; end <= v.Now {
			q.delete(internalUser)
		} else {
			q.wakeBy(end)
		}
	}
}
