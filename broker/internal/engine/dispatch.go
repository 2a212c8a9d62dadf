package engine

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/queue"
)

// markDirty has the queue dispatch before the critical section ends.
func (q *liveQueue) markDirty() {
	if !q.dirty {
		q.dirty = true
		q.vhost.dirty = append(q.vhost.dirty, q)
	}
}

// dispatch does what is due at the head of the queue: it expires, drops and delivers messages. What does not fit in the
// quota is left to the vhost's worker.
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
	front := q.unexpiredFront(len(q.consumers) > 0)
	if front == nil {
		return false
	}
	overflows := q.Overflows()
	var consumers *roundRobin
	// A queue over its limit drops first or delivers first, as its type says. On a full disk only a delivery makes room.
	if !overflows || q.Type.DeliversBeforeDropping || !q.vhost.engine.store.HasRoomToMove() {
		consumers = q.readyRoundRobin()
	}
	switch {
	case consumers == nil && !overflows:
		q.wakeWhenDue(front)
		return false
	case !q.hasQuota():
		return false
	case front.Peek() == nil:
		front.PageIn()
	case consumers != nil && q.deliverFront(front, consumers):
	case overflows:
		return q.discardFront(front, queue.MaxLength, false)
	default:
		q.wakeWhenDue(front)
		return false
	}
	return true
}

func (q *liveQueue) wakeWhenDue(front *queue.SubQueue) {
	if due := front.DueAt(); due != 0 {
		q.wakeBy(due)
	}
}

// unexpiredFront discards the expired messages at the head, and then gives the queue's Front. It gives nil if some of
// them must stay for now. awaited says that a client is waiting for the messages behind them.
func (q *liveQueue) unexpiredFront(awaited bool) *queue.SubQueue {
	v := q.vhost
	for q.Depth.Ready > 0 && !q.deleted && v.closed == nil {
		if v.ReadErr != nil {
			q.retryLater()
			break
		}
		front := q.Front()
		if !v.HasPassed(front.DueAt()) {
			return front
		}
		if !q.hasQuota() {
			break
		}
		if e := front.Peek(); e == nil {
			front.PageIn()
		} else if !q.discardFront(front, cmp.Or(e.Death, queue.Expired), awaited) {
			break
		}
	}
	return nil
}

// discardFront drops or dead-letters a sub-queue's first message, unless that has to wait.
func (q *liveQueue) discardFront(front *queue.SubQueue, reason queue.DeathReason, awaited bool) bool {
	v := q.vhost
	if q.isDeadLettered(front.Peek(), reason) {
		// If the worker is already on this queue, a client dead-letters only as many messages as it has added.
		if v.arrivals--; q.scheduled && v.finishing && v.arrivals < 0 {
			return false
		}
		// On a full disk, or behind others that wait for an importer, the message would become a pending dead letter.
		// That takes memory, so it is done only for a client that waits behind it.
		if (q.neededLocks != nil || !v.engine.store.HasRoomToMove()) && (!awaited || !v.canTrack(q.PendingDeadLetters())) {
			q.retryLater()
			return false
		}
	}
	q.discard(front.Pop(), reason)
	v.Work += queue.MessageWork
	return true
}

// deliverFront gives a sub-queue's first message to the next consumer, unless the budget has no room for its body.
func (q *liveQueue) deliverFront(front *queue.SubQueue, consumers *roundRobin) bool {
	first := front.Peek()
	if budget := q.vhost.budgetFor(first.Size); budget != nil {
		if !budget.Reserve(q, int(first.Size), cachedBody(first), q.dispatchWithBudget) {
			return false
		}
		defer budget.Release(int(first.Size))
	}
	if e, m := q.take(front); m != nil {
		consumer := consumers.next()
		consumer.deliver(&e, m, consumer.settlesOnSending(m))
	}
	return true
}
