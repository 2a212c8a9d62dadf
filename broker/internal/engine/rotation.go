package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/deque"
)

// consumerSet is a queue's consumers, and whose turn it is.
type consumerSet struct {
	consumers []*Consumer // oldest first
	// rotations has those that may have room, by falling priority. One found to have none drops
	// out, and whatever gives it room puts it back, so a delivery never searches.
	rotations []rotation
	cancelled int // since the rotations were last rid of those
	// With a single active consumer: who it is, and whom it displaced and waits to finish.
	active, displaced *Consumer
	// congestedBy is the last connection for whose sake a consumer dropped out.
	congestedBy *Connection
	// draining has those whose Valve is to be told when nothing is left for them.
	draining []*Consumer
}

type rotation struct {
	priority int64
	turns    deque.Deque[*Consumer]
}

func (q *liveQueue) addConsumer(c *Consumer) {
	q.consumers, q.abandonedBy = append(q.consumers, c), ""
	q.ChangeConsumers(+1)
	if q.Settings.SingleActiveConsumer {
		q.considerForActive(c)
	}
	c.offer()
}

func (q *liveQueue) removeConsumer(c *Consumer) {
	// From the end, as a deleted queue cancels its newest consumer first.
	for i, other := range slices.Backward(q.consumers) {
		if other == c {
			q.consumers = slices.Delete(q.consumers, i, i+1)
			break
		}
	}
	if c.draining {
		q.draining = slices.DeleteFunc(q.draining, func(other *Consumer) bool { return other == c })
	}
	q.congestedBy = nil
	q.ChangeConsumers(-1)
	if q.deleted {
		return
	}
	if q.cancelled++; q.cancelled > len(q.consumers) {
		q.dropCancelled()
	}
	if q.displaced == c {
		q.displaced = nil
	}
	if q.active == c {
		q.active = q.successor()
	}
	if q.active != nil {
		q.active.offer()
	}
}

func (q *liveQueue) dropCancelled() {
	for i := range q.rotations {
		q.rotations[i].turns.DeleteFunc(isCancelled)
	}
	q.rotations = slices.DeleteFunc(q.rotations, func(r rotation) bool { return r.turns.Len() == 0 })
	q.cancelled = 0
}

// considerForActive makes a new consumer the single active one if it is the first or, on a quorum queue, outranks it.
func (q *liveQueue) considerForActive(c *Consumer) {
	switch {
	case q.active == nil:
		q.active = c
	case q.Type.PreemptsActiveConsumer && c.priority > q.active.priority:
		if q.active.unacked > 0 {
			q.displaced = q.active
		}
		q.active = c
	}
}

// successor is the oldest consumer of the highest priority.
func (q *liveQueue) successor() *Consumer {
	if len(q.consumers) == 0 {
		return nil
	}
	return slices.MaxFunc(q.consumers, func(a, b *Consumer) int { return cmp.Compare(a.priority, b.priority) })
}

func (q *liveQueue) rotationOf(c *Consumer) (int, bool) {
	return slices.BinarySearchFunc(q.rotations, c.priority, func(r rotation, p int64) int { return cmp.Compare(p, r.priority) })
}

// offer puts a consumer that may have room into its queue's rotation.
func (c *Consumer) offer() {
	if c.inTurn || c.parkedIn != nil || c.cancelled {
		return
	}
	q := c.queue
	i, found := q.rotationOf(c)
	if !found {
		q.rotations = slices.Insert(q.rotations, i, rotation{priority: c.priority})
	}
	q.rotations[i].turns.Push(c)
	c.inTurn = true
	q.stir()
}

// readyRotation gives the rotation whose first consumer must take the next message, or nil if none has room.
func (q *liveQueue) readyRotation() *rotation {
	if v := q.vhost; v.leaseLapsed && len(q.consumers) > 0 {
		q.wakeBy(v.Now + leaseRetryInterval.Milliseconds())
		return nil
	}
	if q.paused > 0 || q.PendingDeadLetters() > 0 && q.hoardsDeadLetters() {
		return nil
	}
	for i := range q.rotations {
		r := &q.rotations[i]
		for r.turns.Len() > 0 {
			if (*r.turns.At(0)).hasRoom() {
				return r
			}
			r.turns.Pop().inTurn = false
		}
	}
	return nil
}

// next gives the first consumer, and sends it to the back.
func (r *rotation) next() *Consumer {
	c := *r.turns.At(0)
	if r.turns.Len() > 1 {
		r.turns.Push(r.turns.Pop())
	}
	return c
}

// hasRoom reports whether the consumer can take a message. If its connection or session is why
// not, it joins their list of the starved.
func (c *Consumer) hasRoom() bool {
	s, q := c.session, c.queue
	switch {
	case c.cancelled, c.standsBy():
		return false
	case s.connection.congested:
		q.congestedBy = s.connection
		s.connection.starved.add(c)
		return false
	case c.FlowControl != nil && !c.FlowControl.Open():
		s.starved.add(c)
		return false
	case c.NoAck:
		return true
	case c.prefetch > 0 && c.unacked >= c.prefetch:
		return false
	case s.sharedPrefetch > 0 && s.consumerUnacked >= s.sharedPrefetch:
		s.starved.add(c)
		return false
	case s.holdsTooMany():
		s.starved.add(c)
		q.hasCapped = true
		q.retryLater() // others may make room
		return false
	}
	return true
}

// standsBy reports whether the queue has a single active consumer, and it is not yet this one.
func (c *Consumer) standsBy() bool {
	q := c.queue
	return q.active != nil && (q.active != c || q.displaced != nil)
}

// settled notes the answer to one of the consumer's deliveries.
func (c *Consumer) settled() {
	s, q := c.session, c.queue
	c.unacked--
	s.consumerUnacked--
	s.starved.feed()
	if q.displaced == c && c.unacked == 0 {
		if q.displaced = nil; q.active != nil {
			q.active.offer()
		}
	}
	c.offer()
}
