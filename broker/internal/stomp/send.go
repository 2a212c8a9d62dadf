package stomp

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// maxBatch bounds how long one connection holds its vhost's lock.
	maxBatch = 512
	// maxRemembered bounds the queue names that a connection keeps.
	maxRemembered = 1024
)

// batch is a run of SENDs, or of answers for one subscription, that goes to the engine in one call.
type batch struct {
	publishes []engine.Publication
	// receipts has the RECEIPT frames of the publishes, and receiptEnds where each one's ends.
	receipts    []byte
	receiptEnds []int

	answers  []engine.Settlement
	answered *subscription
}

var batches = sync.Pool{New: func() any { return new(batch) }}

var errQueueFull = fatal("Message refused", "a queue that the message is for is full, and takes no more")

func (c *connection) openBatch() *batch {
	if c.batch == nil {
		c.batch = batches.Get().(*batch)
	}
	return c.batch
}

func (c *connection) releaseBatch() {
	if c.batch != nil {
		batches.Put(c.batch)
		c.batch = nil
	}
}

// flush hands what is pending to the engine.
func (c *connection) flush() error {
	b := c.batch
	if b == nil {
		return nil
	}
	var err error
	if len(b.answers) > 0 {
		err = b.answered.session.Settle(b.answers...)
	} else if len(b.publishes) > 0 {
		err = c.publish(b)
	}
	clear(b.publishes)
	*b = batch{publishes: b.publishes[:0], receipts: b.receipts[:0], receiptEnds: b.receiptEnds[:0], answers: b.answers[:0]}
	return err
}

// publish gives receipts up to the first message that failed, since a receipt also vouches for all before it.
func (c *connection) publish(b *batch) error {
	if err := c.socket.WaitOutAlarm(c.Engine); err != nil {
		return err
	}
	taken, _, err := c.publisher.Publish(b.publishes)
	for i := range b.publishes[:taken] {
		if b.publishes[i].Outcome == engine.Refused {
			taken, err = i, errQueueFull
			break
		}
	}
	if taken > 0 && len(b.receipts) > 0 {
		c.receipts.Add(c.link.Written(), b.receipts[:b.receiptEnds[taken-1]])
	}
	return err
}

func (c *connection) send(f *frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	m, err := c.messageOf(f)
	if err != nil {
		return err
	}
	if t != nil {
		t.publishes = append(t.publishes, engine.Publication{Message: *m.Clone()})
		return c.hold(t, f, m.Size())
	}
	b := c.openBatch()
	if len(b.answers) > 0 || len(b.publishes) == maxBatch {
		if err := c.flush(); err != nil {
			return err
		}
	}
	b.publishes, b.receipts = append(b.publishes, engine.Publication{Message: m}), c.appendReceipt(b.receipts, f)
	b.receiptEnds = append(b.receiptEnds, len(b.receipts))
	return nil
}

// messageOf converts a SEND, and declares the queues that it names.
func (c *connection) messageOf(f *frame) (m message.Message, err error) {
	to, err := parseDestination(f)
	var properties message.Properties
	if err := cmp.Or(err, setProperties(&properties, f)); err != nil {
		return m, err
	}
	if replyTo, present := f.get("reply-to"); present {
		address := string(replyTo)
		if bytes.HasPrefix(replyTo, []byte(tempQueuePrefix)) {
			if address, err = c.replyQueue(address); err != nil {
				return m, err
			}
		}
		if err := properties.SetText(message.ReplyTo, address); err != nil {
			return m, declined("Invalid header", "'reply-to': %v", err)
		}
	}
	if to.declares && !c.declared[string(to.key)] {
		err = c.declare(f, string(to.key))
	}
	return message.Message{Exchange: to.exchange, RoutingKey: to.key, Properties: properties.Encode(), Body: f.body}, err
}

// declare makes the queue of a /queue/ destination. A frame that says nothing about the queue takes
// one that exists as it is, so that a queue from a manifest needs no matching headers.
func (c *connection) declare(f *frame, name string) error {
	if err := c.flush(); err != nil {
		return err
	}
	spec := queueOf(f, name, true)
	_, err := c.link.CheckQueue(name)
	if plain := spec.Durable && !spec.AutoDelete && !spec.Exclusive && len(spec.Arguments) == 0; err != nil || !plain {
		_, err = c.link.DeclareQueue(spec)
	}
	if len(c.declared) == maxRemembered {
		clear(c.declared)
	}
	c.declared[name] = err == nil
	return err
}
