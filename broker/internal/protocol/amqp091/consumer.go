package amqp091

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// Deliver encodes a delivery straight into the connection's outbox.
func (ch *channel) Deliver(consumer *engine.Consumer, d *engine.Delivery) bool {
	return ch.conn.socket.Out.Append(func(out []byte) []byte {
		const fixedBytes = 4 + 1 + 8 + 1 + 1 + 1
		m := d.Message
		f := encoder(out).frameHeader(frameMethod, ch.id, fixedBytes+len(consumer.Tag)+len(m.Exchange)+len(m.RoutingKey)).
			long(uint32(basicDeliver)).shortString(consumer.Tag).longLong(d.Tag).flag(d.Redelivered).
			shortString(m.Exchange).shortBytes(m.RoutingKey).octet(frameEnd)
		return ch.conn.appendContent(f, ch.id, m)
	})
}

// Cancelled tells a client that has said it can be told.
func (ch *channel) Cancelled(consumer *engine.Consumer) {
	if ch.conn.supportsCancelNotify {
		ch.send(basicCancel, encoder{}.shortString(consumer.Tag).flag(true))
	}
}

func (ch *channel) setPrefetch(d *decoder) error {
	size, count, shared := d.long(), d.short(), d.bits().has(0)
	if err := d.finish(); err != nil {
		return err
	}
	if size != 0 {
		return newException(notImplemented, "prefetch_size!=0 (%d)", size)
	}
	ch.send(basicQosOK, nil)
	ch.session.SetPrefetch(int(count), shared)
	return nil
}

func (ch *channel) consume(d *decoder) error {
	d.skipTicket()
	name, tag, flags, arguments := d.name(), d.shortString(), d.bits(), d.table()
	name, err := ch.queueOrLast(name)
	if err := cmp.Or(d.finish(), err); err != nil {
		return err
	}
	subscription := engine.Subscription{Queue: name, Tag: tag, NoAck: flags.has(1), Exclusive: flags.has(2), Arguments: arguments}
	return ch.session.Consume(subscription, func(consumer *engine.Consumer) {
		if !flags.has(3) {
			ch.send(basicConsumeOK, encoder{}.shortString(consumer.Tag))
		}
	})
}

func (ch *channel) cancel(d *decoder) error {
	tag, noWait := d.shortString(), d.bits().has(0)
	if err := d.finish(); err != nil {
		return err
	}
	ch.session.Cancel(tag)
	return ch.reply(ch.conn.link.Sync(), noWait, basicCancelOK, encoder{}.shortString(tag))
}

func (ch *channel) get(d *decoder) error {
	d.skipTicket()
	name, noAck := d.name(), d.bits().has(0)
	name, err := ch.queueOrLast(name)
	if err := cmp.Or(d.finish(), err); err != nil {
		return err
	}
	ch.conn.waitForClient()
	found, err := ch.session.Get(name, noAck, func(got *engine.Delivery, ready int64) {
		m := got.Message
		arguments := encoder{}.longLong(got.Tag).flag(got.Redelivered).shortString(m.Exchange).shortBytes(m.RoutingKey).count(ready)
		ch.conn.sendMessage(ch.id, basicGetOK, arguments, m)
	})
	return ch.reply(err, found, basicGetEmpty, encoder{}.shortString(""))
}

// settle reads an ack, a nack or a reject.
func (ch *channel) settle(m method, d *decoder) error {
	tag, flags := d.longLong(), d.bits()
	if err := d.finish(); err != nil {
		return err
	}
	answer := engine.Settlement{Tag: tag, Multiple: m != basicReject && flags.has(0), Disposition: engine.Reject}
	switch {
	case m == basicAck:
		answer.Disposition = engine.Accept
	case m == basicNack && flags.has(1), m == basicReject && flags.has(0):
		answer.Disposition = engine.Requeue
	}
	p := ch.conn.pending
	p.answers, p.answerBy = append(p.answers, answer), m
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
	// The reply parts the old delivery tags from the new ones.
	if err := ch.reply(err, noWait, basicRecoverOK, nil); err != nil {
		return err
	}
	return ch.session.Recover()
}
