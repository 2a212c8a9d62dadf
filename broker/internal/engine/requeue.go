package engine

import (
	"math"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/internal/arguments"
)

// rejection is what a client has done with a delivery that it did not accept.
type rejection struct {
	failed bool
	// modified says that the entry now has a changed message in memory.
	modified bool
	// dueAt is the delivery time that the change has given it, if any.
	dueAt int64
}

// recordRejection updates the entry of a delivery that was not accepted.
func (s *Session) recordRejection(q *liveQueue, e *queue.Entry, disposition Disposition, modify Modification) (r rejection) {
	r.failed = disposition == Fail || disposition == Reject || disposition == FailIfRetried && q.Settings.Retry.Type != "" ||
		s.closed && !s.connection.endsForShutdown()
	if r.failed && q.Settings.CountsDeliveries && e.Failures < math.MaxUint8 {
		e.Failures++
	}
	if modify == nil {
		return r
	}
	original := q.messageOf(e)
	if original == nil {
		return r
	}
	r.dueAt, _ = modify.DueTime(q.vhost.Now) // the protocol has refused an invalid one
	if r.modified = q.Settings.CountsDeliveries || r.dueAt > q.vhost.Now; r.modified {
		changed := modify(original)
		q.Uncache(e)
		q.Cache(e, changed)
	}
	return r
}

// DueTime gives the delivery time that the change sets, or zero. It goes by an empty message, since a real one may
// name a time from its first delay.
func (modify Modification) DueTime(now int64) (int64, error) {
	return dueTime(modify(&message.Message{Properties: new(message.Properties).Encode()}).Decoded().Headers, now)
}

// requeue gives a message back to its queue: to be delivered again, at once or after a wait, or to die if its attempts have run out.
func (s *Session) requeue(q *liveQueue, e queue.Entry, r rejection) {
	v, settings := q.vhost, &q.Settings
	q.markDirty()
	if e.Redelivered = true; !settings.CountsDeliveries && !r.modified || s.connection.endsForShutdown() {
		q.Requeue(e)
		return
	}
	e.DeliveryCount = min(e.DeliveryCount+1, queue.MaxDeliveryCount)
	wait := max(r.dueAt-v.Now, settings.Retry.Delay(e.DeliveryCount, uint32(e.Failures), r.failed))
	switch limit := settings.DeliveryLimit; {
	case limit != arguments.Unset && int64(e.DeliveryCount) > limit:
		q.discard(e, queue.DeliveryLimit)
	case r.dueAt > v.Now && v.canStoreDelayed():
		q.Retry(&e, e.Cached(), r.dueAt)
		q.wakeForDelayed()
	case wait > 0 && v.engine.store.Format() >= delayFormat:
		pending := q.PendingDeadLetters()
		if q.discard(e, queue.Retried); q.PendingDeadLetters() > pending {
			q.pendingRetriesDue = max(q.pendingRetriesDue, after(v.Now, wait))
		}
	default:
		// With no limit to end it, a message that its consumer always sends back would block the queue from the front.
		toBack := limit == arguments.Unset && !s.closed && q.Depth.Ready > 0 && !v.mustDeferStoring()
		q.requeueCounted(e, toBack || r.modified) // a modified message must be stored again, which is possible only at the end
	}
}

func (q *liveQueue) requeueCounted(e queue.Entry, atBack bool) {
	var m *message.Message
	if atBack && q.vhost.engine.store.HasRoomToMove() {
		m = q.messageOf(&e)
	}
	if m != nil {
		q.RequeueAtBack(e, m)
	} else if !e.Lost {
		q.RequeueCounted(e)
	}
}

// delayRetry starts the wait of a message that has come back, and that its queue's retry type applies to.
func (q *liveQueue) delayRetry(e *queue.Entry, m *message.Message) {
	retry := q.Settings.Retry
	e.Death = queue.Alive
	q.Retry(e, m, after(q.vhost.Now, retry.Delay(e.DeliveryCount, uint32(e.Failures), retry.Type == arguments.RetryFailed)))
	q.wakeForDelayed()
}

// requeuePendingRetries is for a full disk, which only their consumers may be able to drain. The messages that found no room
// to be delayed go back to their places, once the longest of their waits is over.
func (q *liveQueue) requeuePendingRetries() {
	v, requeued := q.vhost, false
	if !v.HasPassed(q.pendingRetriesDue) {
		return
	}
	left := q.PendingDeadLetters()
	for ; left > 0 && !v.QuotaUsed(); left-- {
		if e := q.TakeDeadLetter(); e.Death == queue.Retried {
			e.Death, requeued = queue.Alive, true
			q.Requeue(e)
		} else {
			q.AddDeadLetter(e)
		}
		v.Work += queue.MessageWork
	}
	if left == 0 {
		q.pendingRetriesDue = 0
	} else if requeued {
		q.schedule()
	}
}
