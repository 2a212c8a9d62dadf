package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// deliveryCountHeader tells a quorum queue's consumer how often the message came back.
const deliveryCountHeader = "x-delivery-count"

// leaseRetryInterval is how soon a delivery is tried again after the lease has lapsed.
const leaseRetryInterval = 20 * time.Millisecond

// settlesOnSending reports whether no acknowledgement of the message will come.
func (c *Consumer) settlesOnSending(m *message.Message) bool {
	return c.NoAck || c.AckOnlyPersistent && m.Decoded().DeliveryMode != message.Persistent
}

func (c *Consumer) deliver(l *lane, e *entry, m *message.Message, settled bool) {
	s, counter := c.session, stats.Delivered
	if settled {
		counter = stats.DeliveredNoAck
	}
	s.connection.touch()
	s.handOver(l, e, m, c, counter, nil)
}

// handOver numbers a delivery and gives it to a consumer, or else to got. Then it either remembers
// the entry or, with no acknowledgement to come, ends it.
func (s *Session) handOver(l *lane, e *entry, m *message.Message, consumer *Consumer, counter stats.Counter, got func(*Delivery, int64)) (sent bool) {
	q, settled := l.queue, counter == stats.DeliveredNoAck || counter == stats.GotNoAck
	if !s.trySending(l, e, m, consumer, settled, got) {
		return false
	}
	s.lastTag++
	s.count(&q.meter, counter, 1)
	if q.vhost.work += handlingWork; e.redelivered {
		s.count(&q.meter, stats.Redelivered, 1)
	}
	if e.seq != 0 {
		l.detach(e) // should it come back, the store has it
		l.deliveredBelow = max(l.deliveredBelow, e.seq+1)
	}
	if settled {
		l.remove(e)
		return true
	}
	s.unacked.add(unacked{tag: s.lastTag, entry: *e, lane: l, consumer: consumer})
	q.changeUnacked(1, int64(e.size))
	if consumer != nil {
		consumer.unacked++
		s.consumerUnacked++
	}
	return true
}

func (s *Session) trySending(l *lane, e *entry, m *message.Message, consumer *Consumer, settled bool, got func(*Delivery, int64)) (sent bool) {
	defer func() {
		if !sent {
			s.abandonDelivery(l, *e, m, recover())
		}
	}()
	d := &l.queue.vhost.delivery
	d.Tag, d.Redelivered, d.Settled, d.Message = s.lastTag+1, e.redelivered, settled, m
	if d.Seq, d.DeliveryCount, d.FailureCount = e.seq, e.returns, uint32(e.failures); e.returns > 0 {
		d.Message = withDeliveryCount(m, e.returns)
	}
	if consumer == nil {
		got(d, l.queue.depth.Ready)
	} else if !s.sink.Deliver(consumer, d) {
		s.connection.congested = true
	}
	d.Message = nil
	return true
}

func withDeliveryCount(m *message.Message, returns uint32) *message.Message {
	properties, counted := m.Decoded(), *m
	properties.SetHeaders(properties.Headers.With(deliveryCountHeader, message.Int(int64(returns))))
	counted.Properties = properties.Encode()
	return &counted
}

// Get takes one message, and reports whether there was one. got runs under the vhost's lock, and
// learns how many are still ready.
func (s *Session) Get(queueName string, noAck bool, got func(d *Delivery, ready int64)) (found bool, err error) {
	c := s.connection
	var g getter
	defer g.leave()
	err = c.run(func(v *vhost) error {
		for {
			q, err := s.queueToGet(queueName, noAck)
			if err != nil {
				return err
			}
			if v.leaseLapsed {
				err = cmp.Or(v.unlockWhile(func(holdResult) { time.Sleep(leaseRetryInterval) }), c.endReason())
			} else if found, err = s.get(q, noAck, &g, got); errors.Is(err, errNoRoom) {
				err = g.await(c)
			} else if found || !v.isSpent() {
				return err
			} else if err == nil {
				err = v.yield() // more expired messages lie before the first live one
			}
			if err != nil {
				return err
			}
		}
	})
	return found, err
}

func (s *Session) queueToGet(name string, noAck bool) (*liveQueue, error) {
	q, err := s.connection.queue(auth.Read, name)
	switch {
	case err != nil:
		return nil, err
	case q.quorum && q.settings.SingleActiveConsumer:
		return nil, refuse(Locked, "%s has a single active consumer, and cannot be read by get", q.describe())
	case !noAck && s.holdsTooMany():
		return nil, refuse(Precondition, "the channel holds %d unacknowledged messages, which is all that --memory-limit allows", s.unacked.live)
	}
	return q, nil
}

func (s *Session) get(q *liveQueue, noAck bool, g *getter, got func(*Delivery, int64)) (found bool, err error) {
	q.use()
	counter := stats.Got
	if noAck {
		counter = stats.GotNoAck
	}
	for l := q.liveFront(true); l != nil; l = q.liveFront(true) {
		first := l.peek()
		if first == nil {
			l.pageIn()
			continue
		}
		if budget := q.vhost.budgetFor(first.size); budget != nil && s.connection.client != nil {
			if !g.reserve(budget, first) {
				return false, errNoRoom
			}
			defer budget.Release(int(first.size))
		}
		if e, m := l.take(); m != nil {
			q.stir()
			if !s.handOver(l, &e, m, nil, counter, got) {
				return false, errUndeliverable
			}
			return true, nil
		}
	}
	if !q.vhost.isSpent() {
		s.count(&q.meter, stats.GotEmpty, 1)
	}
	return false, q.vhost.readErr
}
