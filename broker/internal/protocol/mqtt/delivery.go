package mqtt

import (
	"cmp"
	"encoding/binary"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// maxCopiedRetained is the largest retained body that is copied for each subscriber.
const maxCopiedRetained = 1 << 10

// Deliver encodes a PUBLISH straight into the connection's write buffer.
func (c *connection) Deliver(_ *engine.Consumer, d *engine.Delivery) bool {
	if d.Settled {
		return c.sendPublish(d.Message, 0, 0)
	}
	var flags byte
	if d.Redelivered {
		flags = flagDuplicate
	}
	return c.sendPublish(d.Message, flags, c.inFlight.add(d, !c.cleanSession))
}

func (c *connection) sendRetained(m *message.Message, qos byte) {
	var id uint16
	if qos > 0 && m.Decoded().DeliveryMode == message.Persistent {
		id = c.inFlight.retainedID()
	}
	c.sendPublish(m, flagRetain, id)
}

// sendPublish uses QoS 1 if it is given an identifier.
func (c *connection) sendPublish(m *message.Message, flags byte, id uint16) (room bool) {
	topic := appendTopic(make([]byte, 0, message.MaxShortString), m)
	length, buffer := 2+len(topic)+len(m.Body), &c.Socket.Out
	if id != 0 {
		length, flags = length+2, flags|1<<flagQoSShift
	}
	return buffer.Append(func(out []byte) []byte {
		out = appendFixedHeader(out, typePublish, flags, length)
		out = append(binary.BigEndian.AppendUint16(out, uint16(len(topic))), topic...)
		if id != 0 {
			out = binary.BigEndian.AppendUint16(out, id)
		}
		// A retained message stays in memory anyway, and many are sent between two checks for room.
		if flags&flagRetain != 0 && len(m.Body) > maxCopiedRetained {
			return buffer.AppendShared(out, m.Body)
		}
		return buffer.AppendBody(out, m, m.Body)
	})
}

// settle takes a PUBACK. One with an identifier that is not in flight is ignored.
func (c *connection) settle(p *packet) error {
	id := p.id()
	if err := cmp.Or(p.finish(), c.PrepareBatch(c.session, 0)); err != nil {
		return err
	}
	if tag, known := c.inFlight.take(id); known {
		c.Batch.Settlements = append(c.Batch.Settlements, engine.Settlement{Tag: tag})
	}
	return nil
}
