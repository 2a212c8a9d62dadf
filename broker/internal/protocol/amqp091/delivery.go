package amqp091

import (
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// Deliver gives a delivery its place in the connection's write buffer.
func (ch *channel) Deliver(consumer *engine.Consumer, d *engine.Delivery) bool {
	return ch.conn.Socket.Out.Postpone(ch, consumer, d)
}

// EncodeDelivery appends a basic.deliver and its content.
func (ch *channel) EncodeDelivery(out []byte, d *transport.Postponed) []byte {
	const fixedBytes = 4 + 1 + 8 + 1 + 1 + 1
	m, tag := &d.Message, d.Consumer.Tag
	f := encoder(out).frameHeader(frameMethod, ch.id, fixedBytes+len(tag)+len(m.Exchange)+len(m.RoutingKey)).
		long(uint32(basicDeliver)).shortString(tag).longLong(d.Tag).flag(d.Redelivered).
		shortString(m.Exchange).shortBytes(m.RoutingKey).octet(frameEnd)
	return ch.conn.appendContent(f, ch.id, m)
}

// settle adds a basic.ack, basic.nack or basic.reject to the batch.
func (ch *channel) settle(m method, d *decoder) error {
	tag, flags := d.longLong(), d.bits()
	if err := d.finish(); err != nil {
		return err
	}
	settlement := engine.Settlement{Tag: tag, Multiple: m != basicReject && flags.has(0), Disposition: engine.Reject}
	switch {
	case m == basicAck:
		settlement.Disposition = engine.Accept
	case m == basicNack && flags.has(1):
		settlement.Disposition = engine.Requeue
	case m == basicReject && flags.has(0):
		settlement.Disposition = engine.FailIfRetried
	}
	ch.conn.Batch.Settlements = append(ch.conn.Batch.Settlements, settlement)
	return nil
}

func (ch *channel) recoverAsync(d *decoder) error { return ch.recoverDeliveries(d, true) }

func (ch *channel) recoverAndReply(d *decoder) error { return ch.recoverDeliveries(d, false) }

func (ch *channel) recoverDeliveries(d *decoder, noWait bool) error {
	requeue := d.bits().has(0)
	err := d.finish()
	if err == nil && !requeue {
		err = newException(notImplemented, "requeue=false")
	}
	// The reply goes first, so that the client can tell the old delivery tags from the new ones.
	if err := ch.reply(err, noWait, basicRecoverOK, nil); err != nil {
		return err
	}
	return ch.session.Recover()
}
