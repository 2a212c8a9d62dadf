package engine

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// A member of an MQTT shared subscription may not take every message: see Subscription.Takes. Such a message goes to
// another member. It waits at the front for one that is busy, and among the delayed messages for one that is away, so
// that the others can go on. Only if there is neither is it given to a member that rejects it.

// A message is set aside for a second, and a millisecond more for each so many bytes that are delayed already. That
// bounds the rate at which they are all stored again.
const setAsideBytesPerMillisecond = 1 << 10

// takers is a queue's part in that.
type takers struct {
	// selective counts its consumers that have Takes.
	selective int
	// passedOver has those that do not take the first message, while that waits for a busy one.
	passedOver blockedConsumers
}

func (c *Consumer) takes(d *Delivery) bool { return c.Takes == nil || c.Takes(d) }

// nextTaker gives the consumer whose turn it is, of those that are ready and take the message. If it gives nil, all
// that were ready are passed over.
func (q *liveQueue) nextTaker(e *queue.Entry, m *message.Message) *Consumer {
	d := q.describeDelivery(e, m)
	defer func() { d.Message = nil }()
	for r := q.readyRoundRobin(); r != nil; r = q.readyRoundRobin() {
		if (*r.consumers.At(0)).takes(d) {
			taker := r.next()
			q.passedOver.unblock()
			return taker
		}
		c := r.consumers.Pop()
		c.inRoundRobin = false
		q.passedOver.add(c)
	}
	return nil
}

func (q *liveQueue) hasBusyTaker(e *queue.Entry, m *message.Message) bool {
	d := q.describeDelivery(e, m)
	defer func() { d.Message = nil }()
	return slices.ContainsFunc(q.consumers, func(c *Consumer) bool { return !c.onProbation && c.takes(d) })
}

// deliverToTaker is for an entry that has left the front. If it reports false, that is back there.
func (q *liveQueue) deliverToTaker(e *queue.Entry, m *message.Message) bool {
	v := q.vhost
	if c := q.nextTaker(e, m); c != nil {
		c.deliver(e, m, c.settlesOnSending(m))
		return true
	}
	mayComeBack := v.mqttSessions.members[q.Name] > len(q.consumers) || slices.ContainsFunc(q.consumers, isOnProbation)
	switch {
	case q.hasBusyTaker(e, m):
	case !mayComeBack:
		q.passedOver.unblock()
		if r := q.readyRoundRobin(); r != nil {
			c := r.next()
			c.deliver(e, m, c.settlesOnSending(m))
			return true
		}
	case v.canStoreDelayed():
		q.passedOver.unblock()
		q.Retry(e, m, after(v.Now, retryInterval.Milliseconds()+q.Depth.DelayedBytes/setAsideBytesPerMillisecond))
		q.wakeForDelayed()
		return true
	}
	q.Requeue(*e)
	q.retryLater() // the message may expire, or its taker go
	return false
}
