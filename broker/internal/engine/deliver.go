package engine

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
)

// deliveryCountHeader tells a quorum queue's consumer how often the message came back.
const deliveryCountHeader = "x-delivery-count"

// leaseRetryInterval is how soon a delivery is tried again after the lease has lapsed.
const leaseRetryInterval = 20 * time.Millisecond

func (c *Consumer) deliver(l *lane, e entry, m *message.Message) {
	s, counter := c.session, Delivered
	if c.NoAck || c.AckOnlyPersistent && m.Decoded().DeliveryMode != message.Persistent {
		counter = DeliveredNoAck
	} else {
		c.unacked++
		s.consumerUnacked++
	}
	if !s.sink.Deliver(c, s.handOver(l, &e, m, c, counter)) {
		s.connection.congested = true
	}
	s.connection.touch()
}

// handOver numbers a delivery, and either remembers its entry or, with no acknowledgement to come, ends it.
func (s *Session) handOver(l *lane, e *entry, m *message.Message, consumer *Consumer, counter Counter) *Delivery {
	q := l.queue
	s.lastTag++
	s.count(&q.meter, counter, 1)
	if e.redelivered {
		s.count(&q.meter, Redelivered, 1)
	}
	if e.seq != 0 {
		// Should it come back, the store has it.
		e.message = nil
		l.deliveredBelow = max(l.deliveredBelow, e.seq+1)
	}
	settled := counter == DeliveredNoAck || counter == GotNoAck
	if settled {
		l.remove(e)
	} else {
		s.unacked.add(unacked{tag: s.lastTag, entry: *e, lane: l, consumer: consumer})
		q.changeUnacked(1, int64(e.size))
	}
	if e.returns > 0 {
		m = withDeliveryCount(m, e.returns)
	}
	d := &q.vhost.delivery
	d.Tag, d.Redelivered, d.Settled, d.Message = s.lastTag, e.redelivered, settled, m
	d.Seq, d.Returns, d.Failures = e.seq, e.returns, uint32(e.failures)
	return d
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
	// Each round ends at a live message, an empty queue, or one hold's share of expired messages.
	for again := true; again && err == nil; {
		lapsed := false
		err = s.connection.act(func(v *vhost) error {
			q, err := s.connection.queue(read, queueName)
			if err != nil {
				return err
			}
			if q.quorum && q.settings.SingleActiveConsumer {
				return refuse(Locked, "%s has a single active consumer, and cannot be read by get", q.describe())
			}
			if lapsed = v.leaseLapsed; lapsed {
				return s.connection.endReason()
			}
			found = s.get(q, noAck, got)
			again = !found && q.depth.Ready > 0
			return v.readErr
		})
		if lapsed && err == nil {
			time.Sleep(leaseRetryInterval)
		}
	}
	return found, err
}

func (s *Session) get(q *queue, noAck bool, got func(*Delivery, int64)) bool {
	q.use()
	l := q.liveFront()
	if l == nil {
		s.count(&q.meter, GotEmpty, 1)
		return false
	}
	e, m := l.take()
	if m == nil {
		return false
	}
	counter := Got
	if noAck {
		counter = GotNoAck
	}
	got(s.handOver(l, &e, m, nil, counter), q.depth.Ready)
	q.stir()
	return true
}
