package engine

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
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
	if q.Stream != nil {
		q.dispatchStream()
	}
	for q.Stream == nil && q.dispatchOne() {
		continue
	}
	if q.Stream == nil {
		q.readAhead()
	}
	if q.Depth.Delayed > 0 {
		q.dispatchDelayed()
	}
	if len(q.draining) > 0 {
		q.finishDrains()
	}
	if q.paused == 0 {
		q.EvictRequeued()
	}
}

func (q *liveQueue) dispatchOne() (more bool) {
	front := q.unexpiredFront(len(q.consumers) > 0, true)
	if front == nil {
		return false
	}
	overflows := q.Overflows()
	q.heldBack = q.heldBack && overflows
	var consumers *roundRobin
	// A queue over its limit drops first or delivers first, as its type says. On a full disk only a delivery makes room.
	// One that has held its messages back for a commit or a read must not lose them for that.
	if !overflows || q.Type.DeliversBeforeDropping || q.heldBack || !q.vhost.engine.store.HasRoomToMove() {
		consumers = q.readyRoundRobin()
	}
	switch mayWait := !overflows || q.mayDeferDrops(); {
	case consumers == nil && !overflows:
		q.wakeWhenDue(front)
		return false
	case !q.hasQuota():
		return false
	case front.Peek() == nil && mayWait:
		q.heldBack = q.heldBack || consumers != nil
		q.readBacklog(front)
		return false
	case front.Peek() == nil:
		front.PageIn()
	case consumers != nil && (q.waitsForCommit(front) || mayWait && q.readsToDeliver(front)):
		q.heldBack = true
		q.wakeWhenDue(front)
		return false
	case consumers != nil && q.deliverFront(front, consumers):
	case overflows:
		return (!mayWait || !q.readsToDiscard(front, queue.MaxLength)) && q.discardFront(front, queue.MaxLength, false)
	default:
		q.wakeWhenDue(front)
		return false
	}
	return true
}

// waitsForCommit reports whether a sub-queue's first message may not be delivered yet. The queue then dispatches when it may.
func (q *liveQueue) waitsForCommit(front *queue.SubQueue) bool {
	commit := front.AwaitedCommit()
	q.dispatchAfter(commit)
	return commit != 0
}

func (q *liveQueue) dispatchAfter(commit CommitIndex) {
	if commit != 0 && commit != q.awaitedCommit {
		q.awaitedCommit = commit
		q.vhost.engine.Notify(commit, func(error) { go q.dispatchNow() })
	}
}

func (q *liveQueue) wakeWhenDue(front *queue.SubQueue) {
	if due := front.DueAt(); due != 0 {
		q.wakeBy(due)
	}
}

// unexpiredFront discards the expired messages at the head, and then gives the queue's Front. It gives nil if some of
// them must stay for now. awaited says that a client is waiting for the messages behind them, and mayWait that they may
// stay during a read.
func (q *liveQueue) unexpiredFront(awaited, mayWait bool) *queue.SubQueue {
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
		switch e, defers := front.Peek(), mayWait && q.mayDeferExpiry(); {
		case e == nil && defers:
			q.readBacklog(front)
			return nil
		case e == nil:
			front.PageIn()
		case defers && q.readsToDiscard(front, cmp.Or(e.Death, queue.Expired)), !q.discardFront(front, cmp.Or(e.Death, queue.Expired), awaited):
			return nil
		}
	}
	return nil
}

// discardFront drops or dead-letters a sub-queue's first message, unless that has to wait.
func (q *liveQueue) discardFront(front *queue.SubQueue, reason queue.DeathReason, awaited bool) bool {
	v := q.vhost
	if q.isDeadLettered(reason) {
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

// deliverFront gives a sub-queue's first message to the next consumer, unless the budget has no room for its body,
// or it waits for a consumer that takes it.
func (q *liveQueue) deliverFront(front *queue.SubQueue, consumers *roundRobin) bool {
	first := front.Peek()
	if budget := q.vhost.budgetFor(first.Size); budget != nil && !front.IsFetched() { // its read has the room
		if !budget.Reserve(q, int(first.Size), first.CachedBody(), q.dispatchNow) {
			return false
		}
		defer budget.Release(int(first.Size))
	}
	if e, m := q.take(front); m != nil && q.selective > 0 {
		return q.deliverToTaker(&e, m)
	} else if m != nil {
		consumer := consumers.next()
		consumer.deliver(&e, m, consumer.settlesOnSending(m))
	}
	return true
}

// deliveryCountHeader tells a consumer how often the message has been requeued, if its queue counts that.
const deliveryCountHeader = "x-delivery-count"

// leaseRetryInterval is how soon a delivery is tried again after the leader's lease has expired.
const leaseRetryInterval = 20 * time.Millisecond

// settlesOnSending reports whether no acknowledgement of the message will come.
func (c *Consumer) settlesOnSending(m *message.Message) bool {
	return c.NoAck || c.AckOnlyPersistent && m.Decoded().DeliveryMode != message.Persistent
}

func (c *Consumer) deliver(e *queue.Entry, m *message.Message, settled bool) {
	s, counter := c.session, stats.Delivered
	if settled {
		counter = stats.DeliveredNoAck
	}
	s.connection.needFlush()
	s.send(c.queue, e, m, c, counter, nil)
}

// send numbers a delivery and gives it to a consumer or, for a get, to got. The entry then waits for its
// acknowledgement, or is removed if none will come.
func (s *Session) send(q *liveQueue, e *queue.Entry, m *message.Message, consumer *Consumer, counter stats.Counter, got func(*Delivery, int64)) (sent bool) {
	settled := counter == stats.DeliveredNoAck || counter == stats.GotNoAck
	if !s.callProtocol(q, e, m, consumer, settled, got) {
		return false
	}
	if s.lastTag++; q.vhost.spec.IsTraced() {
		s.traceDelivery(q, m, e.Redelivered)
	}
	s.count(&q.Meter, counter, 1)
	if q.vhost.Work += handlingWork; e.Redelivered {
		s.count(&q.Meter, stats.Redelivered, 1)
	}
	if q.Stream != nil {
		consumer.noteSent(e, settled)
	} else if q.Delivered(e); settled {
		q.Remove(e)
	} else {
		q.ChangeUnacked(1, int64(e.Size))
	}
	if settled {
		return true
	}
	s.unacked.add(unacked{tag: s.lastTag, entry: *e, queue: q, consumer: consumer, sentAt: q.vhost.Now})
	if timeout := timeoutOf(q, consumer); timeout > 0 {
		s.watchTimeout(timeout)
	}
	if consumer != nil {
		consumer.unacked++
		s.consumerUnacked++
	}
	return true
}

func (s *Session) callProtocol(q *liveQueue, e *queue.Entry, m *message.Message, consumer *Consumer, settled bool, got func(*Delivery, int64)) (sent bool) {
	defer func() {
		if !sent && q.Stream != nil {
			consumer.abandonInStream(e, recover())
		} else if !sent {
			s.abandonDelivery(q, *e, m, recover())
		}
	}()
	d := q.describeDelivery(e, m)
	if d.Tag, d.Settled = s.lastTag+1, settled; consumer == nil {
		got(d, q.Depth.Ready)
	} else if !s.sink.Deliver(consumer, d) {
		s.connection.congested = true
	}
	d.Message = nil
	return true
}

// describeDelivery fills in the critical section's Delivery, except for what depends on the consumer. The caller clears its Message.
func (q *liveQueue) describeDelivery(e *queue.Entry, m *message.Message) *Delivery {
	d := &q.vhost.delivery
	d.Expires, d.FromStream, d.Redelivered, d.Message = e.Expires, q.Stream != nil, e.Redelivered, m
	if d.Seq, d.DeliveryCount, d.FailureCount = e.Seq, e.DeliveryCount, uint32(e.Failures); e.DeliveryCount > 0 {
		d.Message = withDeliveryCount(m, e.DeliveryCount)
	}
	return d
}

func withDeliveryCount(m *message.Message, returns uint32) *message.Message {
	properties, counted := m.Decoded(), *m
	properties.SetHeaders(properties.Headers.With(deliveryCountHeader, message.Int(int64(returns))))
	counted.Properties = properties.Encode()
	return &counted
}
