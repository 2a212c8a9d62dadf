package amqp091

import (
	"encoding/binary"
	"slices"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

type stage uint8

const (
	awaitingMethod stage = iota
	awaitingHeader
	awaitingBody
)

// incoming is a message whose frames are arriving. It points into the read buffer until copyBorrowed.
type incoming struct {
	engine.Publication
	stage    stage
	bodySize int
	body     protocol.Body // stays empty if the body comes in one frame
	// keyBorrowed and propertiesBorrowed say what still points into the read buffer.
	keyBorrowed, propertiesBorrowed bool
}

func (in *incoming) copyBorrowed() {
	m := &in.Message
	if in.stage == awaitingMethod {
		*m = message.Message{Exchange: m.Exchange}
		return
	}
	if in.keyBorrowed {
		m.RoutingKey = slices.Clone(m.RoutingKey)
	}
	if in.propertiesBorrowed {
		m.Properties = slices.Clone(m.Properties)
	}
	in.keyBorrowed, in.propertiesBorrowed = false, false
}

func (ch *channel) beginPublish(d *decoder) error {
	d.skipTicket()
	exchange, key, flags := d.shortBytes(), d.shortBytes(), d.bits()
	if err := d.finish(); err != nil {
		return err
	}
	if flags.has(1) {
		return newException(notImplemented, "immediate=true")
	}
	in := &ch.incoming
	// A channel mostly publishes to one exchange, whose name is then allocated only once.
	if in.Message.Exchange != string(exchange) {
		in.Message.Exchange = string(exchange)
	}
	in.Message.RoutingKey, in.Message.Body, in.Mandatory = key, nil, flags.has(0)
	in.stage, in.keyBorrowed = awaitingHeader, true
	return nil
}

// beginsPublish reports whether a frame is a basic.publish that will not be ignored.
func (c *connection) beginsPublish(f *frame) bool {
	d, ch := decoder{data: f.payload}, c.channels[f.channel]
	return f.kind == frameMethod && method(d.long()) == basicPublish && ch != nil && !ch.closing
}

func (c *connection) block(alarm *engine.Alarm) error {
	if c.supportsBlocked {
		c.send(0, connectionBlocked, encoder{}.shortString(alarm.Reason()))
	}
	err := c.WaitForAlarm(alarm)
	if err == nil && c.supportsBlocked {
		c.send(0, connectionUnblocked, nil)
	}
	return err
}

func (ch *channel) handleContent(f *frame) (err error) {
	in := &ch.incoming
	switch {
	case f.kind == frameContentHeader && in.stage == awaitingHeader:
		err = ch.readContentHeader(f.payload)
	case f.kind == frameContentBody && in.stage == awaitingBody:
		err = ch.readContentBody(f.payload)
	default:
		err = newException(unexpectedFrame, "a content frame of type %d is out of place", f.kind)
	}
	if err == nil && len(in.Message.Body) == in.bodySize {
		c := ch.conn
		_, in.Message.Memory = c.TakeBody(&in.body)
		// Another read, or another channel's frames, may have come since the basic.publish.
		in.stage, err = awaitingMethod, c.PrepareBatch(ch.session, uint32(basicPublish))
		c.Batch.Publishes = append(c.Batch.Publishes, in.Publication)
		in.Message.Body, in.Message.Memory = nil, nil
	}
	return err
}

func (ch *channel) readContentHeader(payload []byte) error {
	if len(payload) < contentHeaderBytes {
		return newException(frameError, "a content header is cut short")
	}
	if class, weight := binary.BigEndian.Uint16(payload), binary.BigEndian.Uint16(payload[2:]); class != classBasic || weight != 0 {
		return newException(unexpectedFrame, "expected a content header of class %d and weight 0, got %d and %d", classBasic, class, weight)
	}
	size := binary.BigEndian.Uint64(payload[4:])
	if err := ch.conn.Engine.CheckMessageSize(size); err != nil {
		return err
	}
	c, in := ch.conn, &ch.incoming
	if limit, ok := c.CheckUnfinished(int(size)); !ok {
		return newException(notAllowed, "the unfinished messages of all channels are over the limit of %d bytes", limit)
	}
	c.DeclareBody(&in.body, int(size))
	in.Message.Properties, in.bodySize = payload[contentHeaderBytes:], int(size)
	in.stage, in.propertiesBorrowed = awaitingBody, true
	return nil
}

func (ch *channel) readContentBody(part []byte) error {
	in := &ch.incoming
	switch {
	case len(in.Message.Body)+len(part) > in.bodySize:
		return newException(unexpectedFrame, "a body is longer than the %d bytes that its header declared", in.bodySize)
	case len(part) == in.bodySize:
		in.Message.Body = part
	default:
		in.Message.Body = ch.conn.AppendBody(&in.body, part)
	}
	return nil
}

func (ch *channel) sendReturn(m *message.Message) {
	arguments := encoder{}.short(uint16(noRoute)).shortString(replyNames[noRoute]).shortString(m.Exchange).shortBytes(m.RoutingKey)
	ch.conn.sendMessage(ch.id, basicReturn, arguments, m)
}

func (ch *channel) selectConfirms(d *decoder) error {
	noWait := d.bits().has(0)
	if err := d.finish(); err != nil {
		return err
	}
	err := ch.session.UseConfirms()
	if err == nil && ch.confirms == nil {
		ch.confirms = ch.conn.NewPendingConfirms()
	}
	return ch.reply(err, noWait, confirmSelectOK, nil)
}

// publish hands a batch to the engine, returns its unroutable mandatory messages, and confirms it.
func (ch *channel) publish(b *batch) error {
	taken, commit, err := ch.session.Publish(b.Publishes)
	for i := range b.Publishes[:taken] {
		if p := &b.Publishes[i]; p.Mandatory && p.Outcome == engine.Unroutable {
			ch.sendReturn(&p.Message)
		}
	}
	if ch.confirms != nil {
		b.Confirms = ch.appendConfirms(b.Confirms, b.Publishes[:taken])
		ch.confirms.Add(commit, b.Confirms)
	}
	return err
}

// appendConfirms appends one basic.ack, or one basic.nack, for each run of publishes with the same result.
func (ch *channel) appendConfirms(frames encoder, publishes []engine.Publication) encoder {
	run := 0
	for i := range publishes {
		ch.publishSeq++
		run++
		refused := publishes[i].Outcome == engine.Refused
		if i+1 < len(publishes) && refused == (publishes[i+1].Outcome == engine.Refused) {
			continue
		}
		confirm := basicAck
		if refused {
			confirm = basicNack
		}
		frames, run = frames.methodFrame(ch.id, confirm, make(encoder, 0, 9).longLong(ch.publishSeq).flag(run > 1)), 0
	}
	return frames
}

func (ch *channel) closeConfirms() {
	if ch.confirms != nil {
		ch.confirms.Close()
	}
}

// handleBatch hands a batch to the engine, and gives only errors that end the connection.
func (c *connection) handleBatch(b *batch) error {
	err := b.Settle()
	if len(b.Publishes) > 0 {
		err = c.current.publish(b)
	}
	return c.current.closeOnError(err, method(b.Kind))
}
