package mqtt

import (
	"cmp"
	"encoding/binary"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// maxCopiedRetained is the largest retained body that is copied for each subscriber.
	maxCopiedRetained = 1 << 10
	// maxScratchBytes is the most memory that a connection keeps to encode properties in.
	maxScratchBytes = 1 << 10
)

// outgoing is a PUBLISH on its way to the client.
type outgoing struct {
	message *message.Message
	flags   byte
	// id is zero at QoS 0.
	id uint16
	// lasting says that the message stays in memory unchanged, as a retained one does.
	lasting bool
}

// Deliver encodes a PUBLISH straight into the connection's write buffer.
func (c *connection) Deliver(consumer *engine.Consumer, d *engine.Delivery) bool {
	out, topic := outgoing{message: d.Message}, appendTopic(make([]byte, 0, message.MaxShortString), d.Message)
	if d.Redelivered && !d.Settled {
		out.flags = flagDuplicate
	}
	if c.v5 != nil {
		return c.deliverWithProperties(consumer, d, &out, topic)
	}
	if !d.Settled {
		out.id = c.inFlight.add(d, c.resumable)
	}
	return c.sendPublish(&out, topic, nil)
}

func (c *connection) deliverWithProperties(consumer *engine.Consumer, d *engine.Delivery, out *outgoing, topic []byte) (room bool) {
	m, encoded := d.Message, c.v5.scratch[:0]
	apply := func(o options) {
		if o.noLocal && c.isOwn(m) {
			return
		}
		if encoded = appendSubscriptionID(encoded, o.id); o.retainAsPublished && m.Annotations.Get(retainAnnotation) != nil {
			out.flags |= flagRetain
		}
	}
	shared, isShared := consumer.FlowControl.(*member)
	switch {
	case isShared:
		apply(shared.options)
	case consumer.NoAck:
		c.subscriptions.visitMatches(m.RoutingKey, 0, apply)
	default:
		c.subscriptions.visitMatches(m.RoutingKey, 1, apply)
	}
	encoded = appendMessageProperties(encoded, m, d.Expires, d.DeliveryCount)
	switch fits := c.fits(m, topic, encoded, !d.Settled); {
	case !fits:
		if !d.Settled {
			c.rejectSoon(d.Tag)
		}
		return true
	case d.Settled:
	case isShared:
		out.id = c.inFlight.addShared(d)
	default:
		out.id = c.inFlight.add(d, c.resumable || !c.cleanStart)
	}
	return c.sendWithProperties(out, topic, encoded)
}

func appendSubscriptionID(out []byte, id uint32) []byte {
	if id == 0 {
		return out
	}
	return binary.AppendUvarint(append(out, propertySubscriptionID), uint64(id))
}

// isOwn reports whether this client has published the message. Only one that No Local may apply to says so.
func (c *connection) isOwn(m *message.Message) bool {
	publisher, named := m.Annotations.Get(publisherAnnotation).Text()
	return named && string(publisher) == c.key.clientID
}

// publishSize is that of a whole PUBLISH of MQTT 5.
func publishSize(m *message.Message, topicBytes, propertyBytes int, atLeastOnce bool) int {
	length := 2 + topicBytes + sizeWithLength(propertyBytes) + len(m.Body)
	if atLeastOnce {
		length += 2
	}
	return 1 + sizeWithLength(length)
}

// fits reports whether the client takes a packet so large. One that it does not is left out (MQTT-3.1.2-25).
func (c *connection) fits(m *message.Message, topic, encoded []byte, atLeastOnce bool) bool {
	size := publishSize(m, len(topic), len(encoded), atLeastOnce)
	if size > c.v5.maxPacketSize {
		c.warnOnce("a message is not sent to an MQTT client", failf(packetTooLarge, "its packet has %d bytes, and the client takes %d", size, c.v5.maxPacketSize))
	}
	return size <= c.v5.maxPacketSize
}

// rejectSoon needs a goroutine, since a Sink may not call the engine. The prefetch bounds how many there are.
func (c *connection) rejectSoon(tag uint64) {
	c.v5.rejecting.Go(func() {
		// If this fails the connection is ending, and the message goes back to its queue.
		_ = c.Socket.CatchPanic(func() error { return c.session.Settle(engine.Settlement{Tag: tag, Disposition: engine.Reject}) })
	})
}

// sendWithProperties gives the topic an alias, if the client takes one and the packet has room for it.
func (c *connection) sendWithProperties(out *outgoing, topic, encoded []byte) (room bool) {
	const aliasBytes = 3
	if c.v5.serverAliases.limit > 0 && publishSize(out.message, len(topic), len(encoded)+aliasBytes, out.id != 0) <= c.v5.maxPacketSize {
		alias, known := c.v5.serverAliases.of(topic)
		if alias != 0 {
			encoded = binary.BigEndian.AppendUint16(append(encoded, propertyTopicAlias), alias)
		}
		if known {
			topic = nil
		}
	}
	if cap(encoded) <= maxScratchBytes {
		c.v5.scratch = encoded
	}
	return c.sendPublish(out, topic, encoded)
}

func (c *connection) sendPublish(p *outgoing, topic, encodedProperties []byte) (room bool) {
	m, flags, buffer := p.message, p.flags, &c.Socket.Out
	length := 2 + len(topic) + len(m.Body)
	if p.id != 0 {
		length, flags = length+2, flags|1<<flagQoSShift
	}
	if c.v5 != nil {
		length += sizeWithLength(len(encodedProperties))
	}
	return buffer.Append(func(out []byte) []byte {
		out = appendText(appendFixedHeader(out, typePublish, flags, length), topic)
		if p.id != 0 {
			out = binary.BigEndian.AppendUint16(out, p.id)
		}
		if c.v5 != nil {
			out = appendProperties(out, encodedProperties)
		}
		// Many retained messages are sent between two checks for room.
		if p.lasting && len(m.Body) > maxCopiedRetained {
			return buffer.AppendShared(out, m.Body)
		}
		return buffer.AppendBody(out, m, m.Body)
	})
}

// settle takes a PUBACK. One with an identifier that is not in flight is ignored, and one with a failure rejects its message.
func (c *connection) settle(p *packet) error {
	id, disposition := p.id(), engine.Accept
	if c.v5 != nil {
		if code, _ := p.ending(pubAckProperties); code >= unspecifiedError {
			disposition = engine.Reject
		}
	}
	if err := cmp.Or(p.finish(), c.PrepareBatch(c.session, 0)); err != nil {
		return err
	}
	tag, stalled := c.inFlight.take(id)
	if tag != 0 {
		c.Batch.Settlements = append(c.Batch.Settlements, engine.Settlement{Tag: tag, Disposition: disposition})
	}
	if stalled {
		return c.resumeDeliveries()
	}
	return nil
}
