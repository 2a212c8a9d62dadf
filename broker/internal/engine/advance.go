package engine

import (
	"time"

	"github.com/warrenmq/warren/internal/arguments"
)

// discardsPerHold bounds how long a mass expiry keeps the vhost locked. The rest follows at once, in further holds.
const discardsPerHold = 4096

// stir has the queue advanced before the lock is released.
func (q *queue) stir() {
	if !q.stirred {
		q.stirred = true
		q.vhost.stirred = append(q.vhost.stirred, q)
	}
}

// advance does all that is due at the head of the queue: it expires, drops and delivers.
func (q *queue) advance() {
	for {
		l := q.liveFront()
		if l == nil {
			return
		}
		overflows := q.exceedsLimits(0, 0) && q.settings.Overflow == arguments.DropHead
		var consumer *Consumer
		// As in RabbitMQ, a classic queue drops before it delivers, and a quorum queue after.
		if !overflows || q.quorum {
			consumer = q.nextConsumer()
		}
		switch {
		case consumer != nil:
			if e, m := l.take(); m != nil {
				consumer.deliver(l, e, m)
			}
		case !overflows:
			if expires := l.peek().expires; expires != 0 {
				q.wakeBy(expires)
			}
			return
		case !q.discardFront(l, reasonMaxLength):
			return
		}
	}
}

// liveFront is front after the expired messages at the head are gone.
func (q *queue) liveFront() *lane {
	for q.depth.Ready > 0 && !q.deleted && q.vhost.closed == nil {
		if q.vhost.readErr != nil {
			q.wakeBy(q.vhost.now + retryInterval.Milliseconds())
			break
		}
		l := q.front()
		e := l.peek()
		if e == nil {
			break
		}
		if e.expires == 0 || e.expires > q.vhost.now {
			return l
		}
		if !q.discardFront(l, reasonExpired) {
			break
		}
	}
	return nil
}

// discardFront drops or dead-letters a lane's first message, unless this hold has done its share.
func (q *queue) discardFront(l *lane, reason string) bool {
	v := q.vhost
	if v.discards++; v.discards > discardsPerHold {
		q.wakeBy(v.now)
		return false
	}
	l.discard(l.pop(), reason)
	return true
}

// use renews the lease of a queue with x-expires.
func (q *queue) use() {
	q.lastUsed = q.vhost.now
	if q.settings.Expires > 0 {
		q.wakeBy(q.lastUsed + q.settings.Expires)
	}
}

// wakeBy makes sure that the queue's one timer fires no later than at that time.
func (q *queue) wakeBy(at int64) {
	if q.wakeAt != 0 && q.wakeAt <= at {
		return
	}
	q.wakeAt = at
	delay := time.Duration(min(at-q.vhost.now, time.Hour.Milliseconds())) * time.Millisecond
	if q.timer == nil {
		q.timer = time.AfterFunc(delay, q.wake)
	} else {
		q.timer.Reset(delay)
	}
}

func (q *queue) stopTimer() {
	if q.timer != nil {
		q.timer.Stop()
	}
}

func (q *queue) wake() {
	v := q.vhost
	v.engine.store.Throttle()
	v.lock()
	defer v.unlock()
	if q.wakeAt = 0; q.deleted || v.closed != nil {
		return
	}
	if q.settings.Expires > 0 && len(q.consumers) == 0 && !v.engine.config.Timeless {
		end := q.lastUsed + q.settings.Expires
		if end <= v.now {
			q.delete(internalUser)
			return
		}
		q.wakeBy(end)
	}
	q.retryStranded()
	q.stir()
}
