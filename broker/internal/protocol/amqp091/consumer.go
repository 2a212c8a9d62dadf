package amqp091

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// Cancelled sends a basic.cancel, if the client supports consumer cancel notifications.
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
	return ch.reply(ch.conn.EngineConn.Sync(), noWait, basicCancelOK, encoder{}.shortString(tag))
}

func (ch *channel) get(d *decoder) error {
	d.skipTicket()
	name, noAck := d.name(), d.bits().has(0)
	name, err := ch.queueOrLast(name)
	if err := cmp.Or(d.finish(), err); err != nil {
		return err
	}
	ch.conn.WaitForClient()
	found, err := ch.session.Get(name, noAck, func(got *engine.Delivery, ready int64) {
		m := got.Message
		arguments := encoder{}.longLong(got.Tag).flag(got.Redelivered).shortString(m.Exchange).shortBytes(m.RoutingKey).count(ready)
		ch.conn.sendMessage(ch.id, basicGetOK, arguments, m)
	})
	return ch.reply(err, found, basicGetEmpty, encoder{}.shortString(""))
}
