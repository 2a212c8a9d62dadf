package engine

import "cmp"

// stir has the queue advanced before the lock is released.
func (q *liveQueue) stir() {
	if !q.stirred {
		q.stirred = true
		q.vhost.stirred = append(q.vhost.stirred, q)
	}
}

// advance does what is due at the head of the queue: it expires, drops and delivers. What is beyond
// the hold's share is postponed.
func (q *liveQueue) advance() {
	for q.advanceOnce() {
		continue
	}
	if len(q.draining) > 0 {
		q.finishDrains()
	}
	for i := 0; i < len(q.lanes) && q.depth.Unacked == 0 && q.paused == 0; i++ {
		q.lanes[i].rewind()
	}
}

func (q *liveQueue) advanceOnce() (more bool) {
	l := q.liveFront(len(q.consumers) > 0)
	if l == nil {
		return false
	}
	overflows := q.overflows()
	var turns *rotation
	// As in RabbitMQ, a classic queue drops before it delivers, and a quorum queue after. On a full
	// disk only a delivery makes room.
	if !overflows || q.quorum || !q.vhost.engine.store.HasRoomToMove() {
		turns = q.readyRotation()
	}
	switch {
	case turns == nil && !overflows:
		q.wakeWhenDue(l)
		return false
	case !q.mayWork():
		return false
	case l.peek() == nil:
		l.pageIn()
	case turns != nil && q.deliverFront(l, turns):
	case overflows:
		return q.discardFront(l, reasonMaxLength, false)
	default:
		q.wakeWhenDue(l)
		return false
	}
	return true
}

func (q *liveQueue) wakeWhenDue(l *lane) {
	if due := l.dueAt(); due != 0 {
		q.wakeBy(due)
	}
}

// liveFront is front after the expired messages at the head are gone. It gives nil if they are not.
// awaited says that a client waits for what lies behind them.
func (q *liveQueue) liveFront(awaited bool) *lane {
	v := q.vhost
	for q.depth.Ready > 0 && !q.deleted && v.closed == nil {
		if v.readErr != nil {
			q.retryLater()
			break
		}
		l := q.front()
		if !v.hasReached(l.dueAt()) {
			return l
		}
		if !q.mayWork() {
			break
		}
		if e := l.peek(); e == nil {
			l.pageIn()
		} else if !q.discardFront(l, cmp.Or(e.death, reasonExpired), awaited) {
			break
		}
	}
	return nil
}

// discardFront drops or dead-letters a lane's first message, unless that has to wait.
func (q *liveQueue) discardFront(l *lane, reason deathReason, awaited bool) bool {
	v := q.vhost
	if q.forwards(l.peek(), reason) {
		// Once the worker has a queue, a client's hold pays only for the messages that it brought.
		if v.arrivals--; q.postponed && v.finishing && v.arrivals < 0 {
			return false
		}
		// On a full disk, or behind others that await an importer, it becomes pending, which takes memory, only to let a client past.
		if (q.awaited != nil || !v.engine.store.HasRoomToMove()) && (!awaited || !v.mayTrack(q.pendingDeadLetters.Len())) {
			q.retryLater()
			return false
		}
	}
	l.discard(l.pop(), reason)
	v.work += messageWork
	return true
}
