package engine

import "time"

// retryInterval is how often a queue tries again to pass on a dead letter, or to read its storage.
const retryInterval = time.Second

// hasReached reports whether a time has come. Zero is never.
func (v *vhost) hasReached(at int64) bool { return at != 0 && at <= v.Now }

// markUsed renews the lease of a queue with x-expires.
func (q *liveQueue) markUsed() {
	q.lastUsed = q.vhost.Now
	if q.Settings.Expires > 0 {
		q.wakeBy(q.lastUsed + q.Settings.Expires)
	}
}

// wakeBy makes sure that the queue's one timer fires no later than at that time.
func (q *liveQueue) wakeBy(at int64) {
	if q.wakeAt != 0 && q.wakeAt <= at {
		return
	}
	q.wakeAt = at
	delay := time.Duration(min(at-q.vhost.Now, time.Hour.Milliseconds())) * time.Millisecond
	if q.timer == nil {
		q.timer = time.AfterFunc(delay, q.wake)
	} else {
		q.timer.Reset(delay)
	}
}

func (q *liveQueue) stopTimer() {
	if q.timer != nil {
		q.timer.Stop()
	}
}

func (q *liveQueue) retryLater() { q.wakeBy(q.vhost.Now + retryInterval.Milliseconds()) }

// wake leaves the work to the vhost's worker, since any number of timers may fire at once.
func (q *liveQueue) wake() {
	q.vhost.mu.Lock()
	defer q.vhost.mu.Unlock()
	q.wakeAt = 0
	q.schedule()
}

// doScheduledWork does what a queue's timer, or a hold that had done its share, has left.
func (q *liveQueue) doScheduledWork() {
	v := q.vhost
	q.retryLimitedSessions()
	q.retryDeadLetters()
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
