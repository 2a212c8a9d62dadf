package mqtt

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/engine"
)

var errBadQoS = errors.New("a QoS is above 2")

// publish treats QoS 2 as QoS 1, and replies with a PUBACK, as RabbitMQ does.
func (c *connection) publish(p *packet) error {
	topic, id := p.text(), uint16(0)
	switch p.flags >> flagQoSShift & 3 {
	case 0:
	case 3:
		return errBadQoS
	default:
		id = p.id()
	}
	if c.MustReserve() { // the packet is a large one
		topic = slices.Clone(topic) // the router remembers its last key, which would keep the packet in memory
	}
	publication := engine.Publication{Retain: p.flags&flagRetain != 0, Confirmed: id != 0}
	if err := cmp.Or(p.err, convertPublish(&publication.Message, topic, p.rest, id != 0)); err != nil {
		return err
	}
	if err := c.PrepareBatch(c.session, 0); err != nil {
		return err
	}
	c.Batch.Publishes, c.Batch.Extra = append(c.Batch.Publishes, publication), append(c.Batch.Extra, id)
	return nil
}

func (c *connection) publishWill() error {
	_, _, err := c.session.Publish([]engine.Publication{*c.will})
	return err
}

// handleBatch hands a batch to the engine, and queues a PUBACK for each publish of QoS 1. A message that
// a full queue refused gets none, since MQTT 3 has no other way to say so.
func (c *connection) handleBatch(b *batch) error {
	ids := b.Extra
	b.Extra = ids[:0]
	if err := b.Settle(); err != nil || len(ids) == 0 {
		return err
	}
	taken, commit, err := b.Session.Publish(b.Publishes)
	if slices.ContainsFunc(b.Publishes[:taken], removesRetained) {
		// If it found nothing to remove, an earlier removal may not be stored yet.
		if err := c.Engine.Probe(); err != nil {
			return err
		}
	}
	for i, id := range ids[:taken] {
		if id != 0 && b.Publishes[i].Outcome != engine.Refused {
			b.Confirms = appendAck(b.Confirms, typePubAck, id)
		}
	}
	c.pubAcks.Add(commit, b.Confirms)
	return err
}

func removesRetained(p engine.Publication) bool {
	return p.Retain && p.Confirmed && len(p.Message.Body) == 0
}
