package engine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/deque"
)

// consumerSet is a queue's consumers, and whose turn it is.
type consumerSet struct {
	consumers []*Consumer // oldest first
	// roundRobins has the consumers that may have capacity, highest priority first. One that is found to have none
	// drops out, and whatever gives it capacity puts it back. So a delivery never searches.
	roundRobins []roundRobin
	cancelled   int // counts the cancelled consumers that may still be in a round robin
	// With a single active consumer: who that is, and a displaced one that must first settle its deliveries.
	active, displaced *Consumer
	// congestedBy is the last connection whose congestion made a consumer drop out.
	congestedBy *Connection
	// draining has the consumers whose FlowControl is to be told when nothing is left for them.
	draining []*Consumer
	// probationEnds, unless it is zero, is when consumers that have timed out may get another chance.
	probationEnds int64
	takers
}

type roundRobin struct {
	priority  int64
	consumers deque.Deque[*Consumer]
}

func (q *liveQueue) addConsumer(c *Consumer) {
	q.consumers, q.autoDeleteBy = append(q.consumers, c), ""
	if q.ChangeConsumers(+1); c.Takes != nil {
		q.selective++
	}
	if q.Settings.SingleActiveConsumer {
		q.considerForActive(c)
		q.replaceActiveOnProbation()
	}
	c.markReady()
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
	if q.ChangeConsumers(-1); c.Takes != nil {
		q.selective--
	}
	if q.deleted {
		return
	}
	if q.cancelled++; q.cancelled > len(q.consumers) {
		q.dropCancelled()
	}
	if q.displaced == c {
		q.displaced = nil
	}
	if q.probationEnds != 0 {
		q.schedule() // it may have been the last that is not on probation
	}
	if q.active == c {
		q.active = q.successor()
	}
	if q.active != nil {
		q.active.markReady()
	}
}

func (q *liveQueue) dropCancelled() {
	for i := range q.roundRobins {
		q.roundRobins[i].consumers.DeleteFunc(isCancelled)
	}
	q.roundRobins = slices.DeleteFunc(q.roundRobins, func(r roundRobin) bool { return r.consumers.Len() == 0 })
	q.cancelled = 0
}

// considerForActive makes a new consumer the single active one if it is the first, or if it outranks that and the queue's type allows it.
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

// successor is the oldest consumer of the highest priority. One that is on probation comes last.
func (q *liveQueue) successor() *Consumer {
	if len(q.consumers) == 0 {
		return nil
	}
	return slices.MaxFunc(q.consumers, func(a, b *Consumer) int {
		if a.onProbation == b.onProbation {
			return cmp.Compare(a.priority, b.priority)
		} else if a.onProbation {
			return -1
		}
		return +1
	})
}

func (q *liveQueue) roundRobinOf(c *Consumer) (int, bool) {
	return slices.BinarySearchFunc(q.roundRobins, c.priority, func(r roundRobin, p int64) int { return cmp.Compare(p, r.priority) })
}

// markReady puts a consumer that may have capacity into its queue's round robin.
func (c *Consumer) markReady() {
	if c.inRoundRobin || c.blockedIn != nil || c.cancelled {
		return
	}
	q := c.queue
	i, found := q.roundRobinOf(c)
	if !found {
		q.roundRobins = slices.Insert(q.roundRobins, i, roundRobin{priority: c.priority})
	}
	q.roundRobins[i].consumers.Push(c)
	c.inRoundRobin = true
	q.markDirty()
}

// readyRoundRobin gives the round robin whose first consumer takes the next message, or nil if no consumer can take one.
func (q *liveQueue) readyRoundRobin() *roundRobin {
	if v := q.vhost; v.leaseExpired && len(q.consumers) > 0 {
		q.wakeBy(v.Now + leaseRetryInterval.Milliseconds())
		return nil
	}
	// In a stop each client has been told to go, and would not read what it is sent.
	if q.paused > 0 || q.vhost.engine.stopping.Load() || q.PendingDeadLetters() > 0 && q.hasTooManyDeadLetters() {
		return nil
	}
	for i := range q.roundRobins {
		r := &q.roundRobins[i]
		for r.consumers.Len() > 0 {
			if (*r.consumers.At(0)).hasCapacity() {
				return r
			}
			r.consumers.Pop().inRoundRobin = false
		}
	}
	return nil
}

// next gives the first consumer, and sends it to the back.
func (r *roundRobin) next() *Consumer {
	c := *r.consumers.At(0)
	if r.consumers.Len() > 1 {
		r.consumers.Push(r.consumers.Pop())
	}
	return c
}

// hasCapacity reports whether the consumer can take a message. If its connection or session is why not, it is added to
// their blocked consumers.
func (c *Consumer) hasCapacity() bool {
	s, q := c.session, c.queue
	switch {
	case c.cancelled, c.onProbation, c.isStandby():
		return false
	case s.connection.congested:
		q.congestedBy = s.connection
		s.connection.blocked.add(c)
		return false
	case c.FlowControl != nil && !c.FlowControl.Open():
		s.blocked.add(c)
		return false
	case c.NoAck:
		return true
	case c.prefetch > 0 && c.unacked >= c.prefetch:
		return false
	case s.sharedPrefetch > 0 && s.consumerUnacked >= s.sharedPrefetch:
		s.blocked.add(c)
		return false
	case s.hasTooManyUnacked():
		s.blocked.add(c)
		q.hasLimitedSession = true
		q.retryLater() // others may make room
		return false
	}
	return true
}

// isStandby reports whether the queue has a single active consumer, and it is not yet this one.
func (c *Consumer) isStandby() bool {
	q := c.queue
	if c.reader != nil {
		return c.isStandbyReader()
	}
	return q.active != nil && (q.active != c || q.displaced != nil)
}

// noteSettled is called when one of the consumer's deliveries is settled.
func (c *Consumer) noteSettled() {
	s, q := c.session, c.queue
	if c.onProbation && !c.takenBack {
		c.passProbation()
	}
	c.unacked, c.takenBack = c.unacked-1, false
	s.consumerUnacked--
	s.blocked.unblock()
	if q.displaced == c && c.unacked == 0 {
		if q.displaced = nil; q.active != nil {
			q.active.markReady()
		}
	}
	c.markReady()
}

// blockedConsumers has the consumers that wait for capacity which they share: their connection's or their session's.
type blockedConsumers struct {
	waiting   deque.Deque[*Consumer]
	cancelled int
}

func (l *blockedConsumers) add(c *Consumer) {
	c.blockedIn = l
	l.waiting.Push(c)
}

// unblock makes all of them ready. The first may well take all the capacity, so a different one is first each time.
func (l *blockedConsumers) unblock() {
	if l.waiting.Len() > 1 {
		l.waiting.Push(l.waiting.Pop())
	}
	for l.cancelled = 0; l.waiting.Len() > 0; {
		c := l.waiting.Pop()
		c.blockedIn = nil
		c.markReady()
	}
}

func (l *blockedConsumers) moveTo(other *blockedConsumers) {
	for l.cancelled = 0; l.waiting.Len() > 0; {
		if c := l.waiting.Pop(); !c.cancelled {
			other.add(c)
		}
	}
}

// noteCancelled drops the cancelled consumers once they are the majority.
func (l *blockedConsumers) noteCancelled() {
	if l.cancelled++; 2*l.cancelled > l.waiting.Len() {
		l.waiting.DeleteFunc(isCancelled)
		l.cancelled = 0
	}
}

func isCancelled(c **Consumer) bool { return (*c).cancelled }
