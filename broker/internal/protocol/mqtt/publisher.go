package mqtt

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// maxBatch bounds how long one connection holds its vhost's lock.
const maxBatch = 512

// batch is what goes to the engine together. Publishes and PUBACKs do not depend on each other's order.
type batch struct {
	publishes []engine.Publication
	ids       []uint16 // of each publish; zero at QoS 0
	answers   []engine.Settlement
	acks      []byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

var errBadQoS = errors.New("a QoS is above 2")

func (c *connection) openBatch() *batch {
	if c.batch == nil {
		c.batch = batches.Get().(*batch)
	}
	return c.batch
}

// publish takes QoS 2 as QoS 1, and answers it with a PUBACK, as RabbitMQ does.
func (c *connection) publish(p *packet) error {
	topic, id := p.text(), uint16(0)
	switch p.flags >> flagQoSShift & 3 {
	case 0:
	case 3:
		return errBadQoS
	default:
		id = p.id()
	}
	if c.reserved > 0 {
		topic = slices.Clone(topic) // the router keeps its last key, which must not keep a large packet
	}
	publication := engine.Publication{Retain: p.flags&flagRetain != 0, Confirmed: id != 0}
	if err := cmp.Or(p.err, convertPublish(&publication.Message, topic, p.rest, id != 0)); err != nil {
		return err
	}
	b := c.openBatch()
	if b.publishes, b.ids = append(b.publishes, publication), append(b.ids, id); len(b.ids) == maxBatch {
		return c.flush()
	}
	return nil
}

func (c *connection) settle(p *packet) error {
	id := p.id()
	if err := p.finish(); err != nil {
		return err
	}
	if tag, known := c.inFlight.take(id); known {
		b := c.openBatch()
		b.answers = append(b.answers, engine.Settlement{Tag: tag})
	}
	return nil
}

// flush hands what is pending to the engine.
func (c *connection) flush() (err error) {
	b := c.batch
	if b == nil {
		return nil
	}
	c.batch = nil
	if len(b.answers) > 0 {
		err = c.session.Settle(b.answers...)
	}
	if err == nil && len(b.publishes) > 0 {
		err = c.publishBatch(b)
	}
	clear(b.publishes)
	*b = batch{b.publishes[:0], b.ids[:0], b.answers[:0], b.acks[:0]}
	batches.Put(b)
	return err
}

func removesRetained(p engine.Publication) bool {
	return p.Retain && p.Confirmed && len(p.Message.Body) == 0
}

// publishBatch gives no PUBACK for a message that a full queue refused: MQTT 3 has no other way to say so.
func (c *connection) publishBatch(b *batch) error {
	taken, commit, err := c.session.Publish(b.publishes)
	if slices.ContainsFunc(b.publishes[:taken], removesRetained) {
		// If it found nothing to remove, an earlier removal may not be stored yet.
		if err := c.server.Engine.Probe(); err != nil {
			return err
		}
	}
	for i, id := range b.ids[:taken] {
		if id != 0 && b.publishes[i].Outcome != engine.Refused {
			b.acks = appendAck(b.acks, typePubAck, id)
		}
	}
	c.pubAcks.Add(commit, b.acks)
	return err
}
