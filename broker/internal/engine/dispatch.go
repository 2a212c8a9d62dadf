package engine

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/queue"
)

// markDirty has the queue advanced before the lock is released.
func (q *liveQueue) markDirty() {
	if !q.dirty {
		q.dirty = true
		q.vhost.dirty = append(q.vhost.dirty, q)
	}
}

// dispatch does what is due at the head of the queue: it expires, drops and delivers. What is beyond
// the hold's share is postponed.
func (q *liveQueue) dispatch() {
	for q.dispatchOne() {
		continue
	}
	if len(q.draining) > 0 {
		q.finishDrains()
	}
	if q.paused == 0 {
		q.EvictRequeued()
	}
}

func (q *liveQueue) dispatchOne() (more bool) {
	l := q.unexpiredFront(len(q.consumers) > 0)
	if l == nil {
		return false
	}
	overflows := q.Overflows()
	var turns *roundRobin
	// As in RabbitMQ, a classic queue drops before it delivers, and a quorum queue after. On a full
	// disk only a delivery makes room.
	if !overflows || q.Type.DeliversBeforeDropping || !q.vhost.engine.store.HasRoomToMove() {
		turns = q.readyRoundRobin()
	}
	switch {
	case turns == nil && !overflows:
		q.wakeWhenDue(l)
		return false
	case !q.hasQuota():
		return false
	case l.Peek() == nil:
		l.PageIn()
	case turns != nil && q.deliverFront(l, turns):
	case overflows:
		return q.discardFront(l, queue.MaxLength, false)
	default:
		q.wakeWhenDue(l)
		return false
	}
	return true
}

func (q *liveQueue) wakeWhenDue(l *queue.SubQueue) {
	if due := l.DueAt(); due != 0 {
		q.wakeBy(due)
	}
}

// unexpiredFront is front after the expired messages at the head are gone. It gives nil if they are not.
// awaited says that a client waits for what lies behind them.
func (q *liveQueue) unexpiredFront(awaited bool) *queue.SubQueue {
	v := q.vhost
	for q.Depth.Ready > 0 && !q.deleted && v.closed == nil {
		if v.ReadErr != nil {
			q.retryLater()
			break
		}
		l := q.Front()
		if !v.HasPassed(l.DueAt()) {
			return l
		}
		if !q.hasQuota() {
			break
		}
		if e := l.Peek(); e == nil {
			l.PageIn()
		} else if !q.discardFront(l, cmp.Or(e.Death, queue.Expired), awaited) {
			break
		}
	}
	return nil
}

// discardFront drops or dead-letters a lane's first message, unless that has to wait.
func (q *liveQueue) discardFront(l *queue.SubQueue, reason queue.DeathReason, awaited bool) bool {
	v := q.vhost
	if q.isDeadLettered(l.Peek(), reason) {
		// Once the worker has a queue, a client's hold pays only for the messages that it brought.
		if v.arrivals--; q.scheduled && v.finishing && v.arrivals < 0 {
			return false
		}
		// On a full disk, or behind others that await an importer, it becomes pending, which takes memory, only to let a client past.
		if (q.neededLocks != nil || !v.engine.store.HasRoomToMove()) && (!awaited || !v.canTrack(q.PendingDeadLetters())) {
			q.retryLater()
			return false
		}
	}
	q.discard(l.Pop(), reason)
	v.Work += queue.MessageWork
	return true
}
