package amqp10

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/manage"
)

const (
	// publisherCredit is the link credit that a publisher is granted, and granted again whenever it has used half.
	publisherCredit     = 2048
	maxDeliveryTagBytes = 32
)

// publisher is a link on which the client sends.
type publisher struct {
	link
	// target is the link's address. On an anonymous link it is the last message's, which was parsed from lastTo.
	target    protocol.Address
	anonymous bool
	lastTo    string

	deliveryCount, grantedAt uint32
	// partial is the delivery whose frames are arriving, and body is its payload so far.
	partial *delivery
	body    protocol.Body
}

// delivery is what the broker must remember of a client's message to send its outcome.
type delivery struct {
	publisher *publisher
	id        uint32
	settled   bool
	tag       []byte
}

func (s *session) attachPublisher(a *attachFrame) error {
	p := &publisher{link: link{session: s, handle: a.handle}, deliveryCount: a.initialDeliveryCount}
	s.publishers[a.handle] = p
	t, err := readTerminus(a.target, codec.Target)
	if err == nil && t.address == managementAddress {
		return p.attachForRequests(a)
	}
	if err == nil && t.dynamic {
		t.address, err = p.declareExclusiveQueue()
	}
	if p.anonymous = t.address == ""; err == nil && !p.anonymous {
		err = p.resolveTarget(&t)
	}
	if err == nil && a.sndSettleMode != sendSettled {
		err = s.engineSession.UseConfirms()
	}
	if err != nil {
		return p.refuse(a, err)
	}
	target := t.fields()
	if t.dynamic {
		target = target.Symbols(temporaryQueue)
	}
	s.conn.send(s.channel, codec.Attach, a.replyFields(receiveFirst, a.source, codec.Encoder{}.Composite(codec.Target, target)).
		Nulls(3).Ulong(uint64(s.conn.Engine.MaxMessageBytes())))
	p.grantCredit()
	return nil
}

// resolveTarget checks that the link's target exists and that the user may publish to it.
func (p *publisher) resolveTarget(t *terminus) (err error) {
	if p.target, err = parseAddress(t.address, false); err != nil {
		return err
	}
	c, to := p.session.conn, &p.target
	if err := c.EngineConn.CheckPublish(to.Exchange); err != nil || !to.IsQueue {
		return err
	}
	if err := c.findQueue(to, t.durable); engine.KindOf(err) != engine.Locked {
		return err
	}
	return nil // anyone may send to an exclusive queue
}

// findQueue accepts an existing queue as it is, so that a queue from a manifest needs no matching terminus.
func (c *connection) findQueue(a *protocol.Address, durable bool) error {
	_, err := c.EngineConn.CheckQueue(string(a.Key))
	if a.Declares && engine.KindOf(err) == engine.NotFound {
		_, err = c.EngineConn.DeclareQueue(catalog.Queue{Name: string(a.Key), Durable: durable})
	}
	return err
}

func (p *publisher) needsCredit() bool { return p.deliveryCount-p.grantedAt >= publisherCredit/2 }

func (p *publisher) grantCredit() {
	if p.grantedAt = p.deliveryCount; !p.detached.Load() {
		p.session.sendFlow(newFields().Uint(p.handle).Uint(p.deliveryCount).Uint(publisherCredit))
	}
}

func (p *publisher) release() {
	p.takePartial()
	p.deleteExclusiveQueue()
}

func (p *publisher) takePartial() ([]byte, *message.Memory) {
	p.partial = nil
	return p.session.conn.TakeBody(&p.body)
}

func (s *session) transfer(f *codec.Fields, payload []byte) error {
	s.nextIncomingID.Add(1)
	handle := f.Required()
	id, numbered := f.Optional()
	tag, format, settled, more := f.Bytes(), f.Uint(0), f.Bool(), f.Bool()
	f.Skip(3) // rcv-settle-mode, state, resume
	aborted, p := f.Bool(), s.publishers[handle]
	switch {
	case f.Err() != nil:
		return decodingError(f.Err())
	case p == nil:
		return unattachedError(handle)
	case p.detached.Load():
		return nil
	case format != 0:
		return p.fail(linkError(notImplemented, "the message format %#x is not supported", format))
	case len(tag) > maxDeliveryTagBytes:
		return p.fail(linkError(invalidField, "a delivery-tag has more than %d bytes", maxDeliveryTagBytes))
	case p.partial == nil && !numbered, p.partial != nil && numbered && id != p.partial.id:
		return p.fail(linkError(invalidField, "a transfer's delivery-id is missing, or is not that of the unfinished message"))
	case p.pair != nil && p.body.Len()+len(payload) > manage.MaxRequestBytes:
		return p.fail(linkError(sizeExceeded, "a request to %s has more than %d bytes", managementAddress, manage.MaxRequestBytes))
	}
	if size, limit := p.body.Len()+len(payload), s.conn.Engine.MaxMessageBytes(); size > limit {
		return sessionError(sizeExceeded, "message size (%d bytes) > maximum message size (%d bytes, --max-message-size)", size, limit)
	}
	d := delivery{p, id, settled, tag}
	if p.partial == nil {
		if p.deliveryCount++; p.needsCredit() {
			p.grantCredit()
		}
	}
	var memory *message.Memory
	switch {
	case aborted:
		p.takePartial()
		return nil
	case more || p.partial != nil:
		if err := p.appendPartial(d, payload); more || err != nil {
			return err
		}
		d = *p.partial
		payload, memory = p.takePartial()
	}
	if p.pair != nil {
		return p.request(d, payload)
	}
	return p.receive(d, payload, memory)
}

// appendPartial adds a transfer to a message that comes in many.
func (p *publisher) appendPartial(d delivery, payload []byte) error {
	c := p.session.conn
	if limit, ok := c.CheckUnfinished(len(payload)); !ok {
		return connectionError(limitExceeded, "the unfinished messages of all links are over the limit of %d bytes", limit)
	}
	if p.partial == nil {
		p.partial = &delivery{publisher: p, id: d.id, tag: slices.Clone(d.tag)}
	}
	p.partial.settled = p.partial.settled || d.settled
	c.AppendBody(&p.body, payload)
	// No size is declared, so room is reserved for one more frame like this before that is read.
	c.GrowBody(&p.body, min(p.body.Len()+len(payload), c.Engine.MaxMessageBytes()))
	return nil
}

// receive converts a whole message, and adds it to the batch.
func (p *publisher) receive(d delivery, payload []byte, memory *message.Memory) error {
	b := p.session.conn.Batch
	if len(b.Publishes) == 0 {
		b.Extra.inbound.Reset() // messages that were rejected before they joined the batch may have filled it
	}
	a, err := b.Extra.inbound.Convert(payload)
	switch {
	case errors.Is(err, convert.ErrEnvelopeTooLarge):
		return p.fail(linkError(sizeExceeded, "%v", err))
	case err != nil:
		return p.fail(linkError(decodeError, "%v", err))
	}
	if p.anonymous && (string(a.To) != p.lastTo || p.lastTo == "") {
		to, ok := parseAddressV2(string(a.To))
		if !ok {
			return d.rejectAddress(a.To)
		}
		p.target, p.lastTo = to, string(a.To)
	}
	if a.Message.Exchange, a.Message.RoutingKey = p.target.Exchange, p.target.Key; p.target.NoKey {
		a.Message.RoutingKey = a.Subject
	}
	if a.Message.Memory = memory; message.IsLarge(len(payload)) {
		// The router remembers its last key, which would keep the whole payload in memory.
		a.Message.RoutingKey = slices.Clone(a.Message.RoutingKey)
	}
	// RabbitMQ's Go library drops a reply that comes before its request's outcome, so the request must not run ahead of the disk.
	b.Publishes = append(b.Publishes, engine.Publication{Message: a.Message, Mandatory: !d.settled, Confirmed: !d.settled, AfterCommit: a.IsRequest && !d.settled})
	b.Extra.deliveries = append(b.Extra.deliveries, d)
	return nil
}

// fail detaches the link, after the messages that came before.
func (p *publisher) fail(reason *amqpError) error {
	if err := p.session.conn.Submit(); err != nil {
		return err
	}
	return p.detach(reason)
}

func (p *publisher) detach(reason *amqpError) error {
	p.release()
	return p.sendDetach(true, reason)
}
