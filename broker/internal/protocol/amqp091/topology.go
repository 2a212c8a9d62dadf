package amqp091

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
)

func (ch *channel) declareExchange(d *decoder) error {
	d.skipTicket()
	name, kind, flags, arguments := d.name(), d.shortString(), d.bits(), d.table()
	err := d.finish()
	switch {
	case err != nil:
	case flags.has(0):
		err = ch.conn.EngineConn.CheckExchange(name)
	default:
		_, err = ch.conn.EngineConn.DeclareExchange(catalog.Exchange{
			Name: name, Type: kind, Durable: flags.has(1), AutoDelete: flags.has(2), Internal: flags.has(3), Arguments: arguments,
		})
	}
	return ch.reply(err, flags.has(4), exchangeDeclareOK, nil)
}

func (ch *channel) deleteExchange(d *decoder) error {
	d.skipTicket()
	name, flags := d.name(), d.bits()
	if err := d.finish(); err != nil {
		return err
	}
	_, err := ch.conn.EngineConn.DeleteExchange(name, flags.has(0))
	return ch.reply(err, flags.has(1), exchangeDeleteOK, nil)
}

func readExchangeBinding(d *decoder) (b catalog.Binding, noWait bool, err error) {
	d.skipTicket()
	b = catalog.Binding{ToExchange: true, Destination: d.name(), Source: d.name(), RoutingKey: d.shortString()}
	noWait, b.Arguments = d.bits().has(0), d.table()
	return b, noWait, d.finish()
}

func (ch *channel) bindExchange(d *decoder) error {
	b, noWait, err := readExchangeBinding(d)
	if err == nil {
		err = ch.conn.EngineConn.Bind(b)
	}
	return ch.reply(err, noWait, exchangeBindOK, nil)
}

func (ch *channel) unbindExchange(d *decoder) error {
	b, noWait, err := readExchangeBinding(d)
	if err == nil {
		_, err = ch.conn.EngineConn.Unbind(b)
	}
	return ch.reply(err, noWait, exchangeUnbindOK, nil)
}

// queueOrLast reads the empty name as that of the queue last declared on the channel.
func (ch *channel) queueOrLast(name string) (string, error) {
	if name = cmp.Or(name, ch.lastQueue); name == "" {
		return "", newException(notFound, "no previously declared queue")
	}
	return name, nil
}

func (ch *channel) declareQueue(d *decoder) error {
	d.skipTicket()
	name, flags, arguments := d.name(), d.bits(), d.table()
	var declared engine.DeclareResult
	err := d.finish()
	switch {
	case err != nil:
	case flags.has(0):
		declared, err = ch.conn.EngineConn.CheckQueue(name)
	default:
		declared, err = ch.conn.EngineConn.DeclareQueue(catalog.Queue{
			Name: name, Durable: flags.has(1), Exclusive: flags.has(2), AutoDelete: flags.has(3), Arguments: arguments,
		})
	}
	ch.lastQueue = declared.Name
	return ch.reply(err, flags.has(4), queueDeclareOK, encoder{}.shortString(declared.Name).count(declared.Ready).count(declared.Consumers))
}

// readQueueBinding reads the fields that queue.bind and queue.unbind start with. If both the queue
// and the key are empty, both are the name of the last declared queue.
func (ch *channel) readQueueBinding(d *decoder) (b catalog.Binding, err error) {
	d.skipTicket()
	name := d.name()
	b.Source, b.RoutingKey = d.name(), d.shortString()
	if b.Destination, err = ch.queueOrLast(name); name == "" {
		b.RoutingKey = cmp.Or(b.RoutingKey, b.Destination)
	}
	return b, err
}

func (ch *channel) bindQueue(d *decoder) error {
	b, err := ch.readQueueBinding(d)
	noWait := d.bits().has(0)
	b.Arguments = d.table()
	if err := cmp.Or(d.finish(), err); err != nil {
		return err
	}
	return ch.reply(ch.conn.EngineConn.Bind(b), noWait, queueBindOK, nil)
}

func (ch *channel) unbindQueue(d *decoder) error {
	b, err := ch.readQueueBinding(d)
	b.Arguments = d.table()
	if err := cmp.Or(d.finish(), err); err != nil {
		return err
	}
	_, err = ch.conn.EngineConn.Unbind(b)
	return ch.reply(err, false, queueUnbindOK, nil)
}

// readQueueAndFlags reads all of queue.purge or queue.delete.
func (ch *channel) readQueueAndFlags(d *decoder) (string, bits, error) {
	d.skipTicket()
	name, flags := d.name(), d.bits()
	name, err := ch.queueOrLast(name)
	return name, flags, cmp.Or(d.finish(), err)
}

func (ch *channel) purgeQueue(d *decoder) error {
	name, flags, err := ch.readQueueAndFlags(d)
	if err != nil {
		return err
	}
	purged, err := ch.conn.EngineConn.PurgeQueue(name)
	return ch.reply(err, flags.has(0), queuePurgeOK, encoder{}.count(purged))
}

func (ch *channel) deleteQueue(d *decoder) error {
	name, flags, err := ch.readQueueAndFlags(d)
	if err != nil {
		return err
	}
	ready, _, err := ch.conn.EngineConn.DeleteQueue(name, engine.DeleteIf{Unused: flags.has(0), Empty: flags.has(1)})
	return ch.reply(err, flags.has(2), queueDeleteOK, encoder{}.count(ready))
}
