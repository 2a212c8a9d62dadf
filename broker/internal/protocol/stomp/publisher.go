package stomp

import (
	"bytes"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// maxBatch bounds how long one connection holds its vhost's lock.
	maxBatch = 512
	// maxDeclaredQueues bounds the queue names that a connection keeps.
	maxDeclaredQueues = 1024
)

// batch is a run of SENDs, or of answers for one subscription, that goes to the engine in one call.
type batch struct {
	publishes []engine.Publication
	sends     []send // one for each publish
	receipts  []byte

	answers  []engine.Settlement
	answered *subscription
}

// send is what a SEND said beside its message.
type send struct {
	receipt []byte
	// declares says that its queue is to be made if it is missing.
	declares bool
}

var batches = sync.Pool{New: func() any { return new(batch) }}

var errQueueFull = fatalError("Message refused", "a queue that the message is for is full, and takes no more")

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
	clear(b.sends)
	*b = batch{publishes: b.publishes[:0], sends: b.sends[:0], receipts: b.receipts[:0], answers: b.answers[:0]}
	return err
}

// publish gives receipts up to the first message that failed, since a receipt also vouches for all before it.
func (c *connection) publish(b *batch) error {
	taken, _, err := c.publisher.Publish(b.publishes)
	for i, s := range b.sends[:taken] {
		if failure := c.checkOutcome(b.publishes[i:i+1], s.declares); failure != nil {
			taken, err = i, failure
			break
		}
		b.receipts = c.appendReceipt(b.receipts, s.receipt)
	}
	if len(b.receipts) > 0 {
		c.receipts.Add(c.link.LastWrite(), b.receipts)
	}
	if err != nil && taken < len(b.sends) {
		return withReceipt(err, b.sends[taken].receipt)
	}
	return err
}

// checkOutcome acts on the outcome of one publish. If its queue has been deleted since it was declared, both are done again.
func (c *connection) checkOutcome(one []engine.Publication, declares bool) (err error) {
	p := &one[0]
	if declares && p.Outcome == engine.Unroutable {
		if err = c.ensureQueue(c.declared[string(p.Message.RoutingKey)]); err == nil {
			_, _, err = c.publisher.Publish(one)
		}
	}
	if err == nil && p.Outcome == engine.Refused {
		return errQueueFull
	}
	return err
}

func (c *connection) send(f *frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	to, err := parseDestination(f)
	if err != nil {
		return err
	}
	m := message.Message{Exchange: to.exchange, RoutingKey: to.key, Body: f.body}
	if m.Properties, err = c.propertiesOf(f); err != nil {
		return err
	}
	if to.declares {
		if err := c.declareOnce(f, to.key); err != nil {
			return err
		}
	}
	if t != nil {
		return c.holdSend(t, f, &m, to.declares)
	}
	b := c.openBatch()
	if len(b.answers) > 0 || len(b.publishes) == maxBatch {
		if err := c.flush(); err != nil {
			return err
		}
	}
	// Even without a receipt of its own, since that of any later frame vouches for it.
	b.publishes = append(b.publishes, engine.Publication{Message: m, Confirmed: true})
	b.sends = append(b.sends, send{f.receipt(), to.declares})
	return nil
}

// propertiesOf encodes those of a SEND, and makes the temporary queue that it wants replies in.
func (c *connection) propertiesOf(f *frame) (encoded []byte, err error) {
	var properties message.Properties
	if err := setProperties(&properties, f); err != nil {
		return nil, err
	}
	if replyTo, present := f.get("reply-to"); present {
		if err := properties.SetText(message.ReplyTo, string(replyTo)); err != nil {
			return nil, recoverableError("Invalid header", "'reply-to': %v", err)
		}
		if bytes.HasPrefix(replyTo, []byte(tempQueuePrefix)) {
			properties.ReplyTo, err = c.replyQueue(string(replyTo))
		}
	}
	return properties.Encode(), err
}

// declareOnce makes the queue of a SEND to a /queue/ destination, unless an earlier one has.
func (c *connection) declareOnce(f *frame, name []byte) error {
	if _, known := c.declared[string(name)]; known {
		return nil
	}
	if err := c.flush(); err != nil {
		return err
	}
	if len(c.declared) == maxDeclaredQueues {
		clear(c.declared)
	}
	spec := queueOf(f, string(name), true)
	c.declared[spec.Name] = spec
	return c.ensureQueue(spec)
}

// ensureQueue declares the queue of a /queue/ destination. A frame that says nothing about the queue
// takes one that exists as it is, so that a queue from a manifest needs no matching headers.
func (c *connection) ensureQueue(spec engine.Queue) error {
	_, err := c.link.CheckQueue(spec.Name)
	if plain := spec.Durable && !spec.AutoDelete && !spec.Exclusive && len(spec.Arguments) == 0; err != nil || !plain {
		_, err = c.link.DeclareQueue(spec)
	}
	return err
}
