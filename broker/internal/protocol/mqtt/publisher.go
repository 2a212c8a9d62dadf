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
