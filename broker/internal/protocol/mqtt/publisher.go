package mqtt

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// maxReusedBytes is the most memory for converted properties that a batch keeps.
const maxReusedBytes = 1 << 20

var (
	errBadQoS    = failf(malformedPacket, "a QoS is above 2")
	errQoS2      = failf(qosNotSupported, "QoS 2 is not supported; use QoS 1")
	errQueueFull = errors.New("a queue is full, and has refused the message")
)

// published is what a batch has beside its messages.
type published struct {
	// ids has the packet identifier of each, which is zero at QoS 0.
	ids []uint16
	// memory has the parts of them that are not in the read buffer.
	memory []byte
}

// publish treats MQTT 3's QoS 2 as QoS 1, and replies with a PUBACK, as RabbitMQ does.
func (c *connection) publish(p *packet) error {
	topic, id := p.text(), uint16(0)
	switch qos := p.flags >> flagQoSShift & 3; {
	case qos == 0:
	case qos == 3:
		return errBadQoS
	case qos == 2 && c.v5 != nil:
		return errQoS2
	default:
		id = p.id()
	}
	if c.MustReserve() { // the packet is a large one
		topic = slices.Clone(topic) // the router remembers its last key, which would keep the packet in memory
	}
	if err := c.PrepareBatch(c.session, 0); err != nil {
		return err
	}
	b, publication := c.Batch, engine.Publication{Retain: p.flags&flagRetain != 0, Confirmed: id != 0}
	if c.v5 == nil {
		if err := cmp.Or(p.err, c.convertPublish(&publication, topic, p.rest, id != 0)); err != nil {
			return err
		}
	} else if err := c.readPublish(p, topic, &publication); errors.Is(err, errDelayedRetained) && id != 0 {
		if err := c.Submit(); err != nil {
			return err
		}
		c.pubAcks.Add(0, c.appendRefusal(nil, id, reasonCodeOf(err), err))
		return nil
	} else if err != nil {
		return err
	}
	publication.Message.Memory = p.memory
	b.Publishes, b.Extra.ids = append(b.Publishes, publication), append(b.Extra.ids, id)
	return nil
}

// readPublish reads the rest of a PUBLISH of MQTT 5.
func (c *connection) readPublish(p *packet, topic []byte, to *engine.Publication) (err error) {
	given, memory := p.properties(publishProperties), &c.Batch.Extra.memory
	switch {
	case p.err != nil:
		return p.err
	case p.flags&flagDuplicate != 0 && !to.Confirmed:
		return failf(malformedPacket, "a PUBLISH of QoS 0 is marked as a duplicate")
	case given.present.has(propertyTopicAlias):
		if topic, err = c.v5.clientAliases.resolve(given.number(propertyTopicAlias, 0), topic, memory); err != nil {
			return err
		}
	case len(topic) == 0:
		return failf(protocolError, "a PUBLISH has neither a topic nor a topic alias")
	}
	if err := c.convertPublish(to, topic, p.rest, to.Confirmed); err != nil {
		return err
	}
	if c.subscriptions.noLocal > 0 {
		c.applyNoLocal(to)
	}
	*memory, err = convertProperties(*memory, to, given)
	return err
}

// applyNoLocal keeps a message out of the session's own queues, unless another of their subscriptions wants it.
func (c *connection) applyNoLocal(p *engine.Publication) {
	unwanted, wanted := c.subscriptions.ownMatches(p.Message.RoutingKey)
	for qos := range unwanted {
		switch {
		case !unwanted[qos]:
		case wanted[qos]:
			p.Message.Annotations = p.Message.Annotations.With(publisherAnnotation, message.Text(c.key.clientID))
		case p.NotTo == nil:
			p.NotTo = &c.v5.notTo[qos]
		default:
			p.NotTo = &c.v5.notTo[bothQueues]
		}
	}
}

// handleBatch hands a batch to the engine, and queues a PUBACK for each publish of QoS 1.
func (c *connection) handleBatch(b *batch) error {
	ids := b.Extra.ids
	if b.Extra = (published{ids[:0], b.Extra.memory[:0]}); cap(b.Extra.memory) > maxReusedBytes {
		b.Extra.memory = nil
	}
	err := b.Settle()
	for done := 0; err == nil && done < len(ids); {
		var answered int
		answered, err = c.publishAndAnswer(b, b.Publishes[done:], ids[done:])
		done += answered
	}
	return err
}

// publishAndAnswer stops after a message that the engine refuses with an error. Unless a PUBACK can say so, it gives that error.
func (c *connection) publishAndAnswer(b *batch, publishes []engine.Publication, ids []uint16) (answered int, err error) {
	taken, commit, err := b.Session.Publish(publishes)
	if slices.ContainsFunc(publishes[:taken], removesRetained) {
		// If it found nothing to remove, an earlier removal may not be stored yet.
		if err := c.Engine.Probe(); err != nil {
			return 0, err
		}
	}
	acks := b.Confirms[:0]
	for i, id := range ids[:taken] {
		switch outcome := publishes[i].Outcome; {
		case id == 0:
		case outcome == engine.Queued, outcome == engine.Unroutable && c.v5 == nil:
			acks = appendAck(acks, typePubAck, id)
		case outcome == engine.Unroutable:
			acks = appendAck(acks, typePubAck, id, noMatchingSubscribers)
		case c.v5 != nil: // MQTT 3 can say so only by sending no PUBACK
			acks = c.appendRefusal(acks, id, implementationSpecific, errQueueFull)
		}
	}
	if err != nil && c.v5 != nil && !isUnavailable(err) && taken < len(ids) && ids[taken] != 0 {
		acks, taken, err = c.appendRefusal(acks, ids[taken], reasonCodeOf(err), err), taken+1, nil
	}
	b.Confirms = acks
	c.pubAcks.Add(commit, acks)
	return taken, err
}

// appendRefusal appends a PUBACK of MQTT 5 with a failure.
func (c *connection) appendRefusal(out []byte, id uint16, code byte, reason error) []byte {
	c.warnOnce("an MQTT client's message is refused", reason)
	out, _ = c.appendReply(out, typePubAck, []byte{byte(id >> 8), byte(id), code}, reason) // the CONNACK was larger
	return out
}

func removesRetained(p engine.Publication) bool {
	return p.Retain && p.Confirmed && len(p.Message.Body) == 0
}
