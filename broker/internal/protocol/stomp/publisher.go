package stomp

import (
	"bytes"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// maxDeclaredQueues bounds the queues that a connection remembers having declared.
const maxDeclaredQueues = 1024

// send is what a batch keeps of a SEND beside its message.
type send struct {
	receipt []byte
	// declares says that its queue is to be made if it is missing.
	declares bool
}

var errQueueFull = fatalError("Message refused", "a queue that the message is for is full, and takes no more")

// checkOutcome fails if a full queue refused the message. If its queue was deleted, it declares and publishes again.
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
	m := message.Message{Exchange: to.Exchange, RoutingKey: to.Key, Body: f.body, Memory: f.memory}
	if m.Properties, err = c.propertiesOf(f); err != nil {
		return err
	}
	if to.Declares {
		if err := c.declareOnce(f, to.Key); err != nil {
			return err
		}
	}
	if t != nil {
		return c.deferSend(t, f, &m, to.Declares)
	}
	if err := c.PrepareBatch(c.publisher, 0); err != nil {
		return err
	}
	// Confirmed even with no receipt of its own, since the receipt of any later frame confirms it too.
	c.Batch.Publishes = append(c.Batch.Publishes, engine.Publication{Message: m, Confirmed: true})
	c.Batch.Extra = append(c.Batch.Extra, send{f.receipt(), to.Declares})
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
	if err := c.Submit(); err != nil {
		return err
	}
	if len(c.declared) == maxDeclaredQueues {
		clear(c.declared)
	}
	spec := queueOf(f, string(name), true)
	c.declared[spec.Name] = spec
	return c.ensureQueue(spec)
}

// ensureQueue declares the queue of a /queue/ destination. A frame with no queue headers accepts
// an existing queue as it is, so that a queue from a manifest needs no matching headers.
func (c *connection) ensureQueue(spec catalog.Queue) error {
	_, err := c.EngineConn.CheckQueue(spec.Name)
	if plain := spec.Durable && !spec.AutoDelete && !spec.Exclusive && len(spec.Arguments) == 0; err != nil || !plain {
		_, err = c.EngineConn.DeclareQueue(spec)
	}
	return err
}

// handleBatch hands a batch to the engine. It queues receipts only up to the first message that failed,
// since a receipt also confirms every frame before its own.
func (c *connection) handleBatch(b *batch) error {
	sends := b.Extra
	if b.Extra = sends[:0]; len(sends) == 0 {
		return b.Settle()
	}
	defer clear(sends)
	taken, _, err := c.publisher.Publish(b.Publishes)
	for i, s := range sends[:taken] {
		if failure := c.checkOutcome(b.Publishes[i:i+1], s.declares); failure != nil {
			taken, err = i, failure
			break
		}
		b.Confirms = c.appendReceipt(b.Confirms, s.receipt)
	}
	if len(b.Confirms) > 0 {
		c.receipts.Add(c.EngineConn.LastWrite(), b.Confirms)
	}
	if err != nil && taken < len(sends) {
		return withReceipt(err, sends[taken].receipt)
	}
	return err
}

// sendReceipt queues the RECEIPT that a frame asks for, to be sent once all that the connection has done is stored.
func (c *connection) sendReceipt(f *frame) error {
	if receipt := c.appendReceipt(nil, f.receipt()); receipt != nil {
		if err := c.Submit(); err != nil {
			return err
		}
		c.receipts.Add(c.EngineConn.LastWrite(), receipt)
	}
	return nil
}

func (c *connection) appendReceipt(out, id []byte) []byte {
	if id == nil {
		return out
	}
	out = appendHeader(append(out, "RECEIPT\n"...), c.version, "receipt-id", id)
	return append(out, "\n"+frameEnd...)
}
