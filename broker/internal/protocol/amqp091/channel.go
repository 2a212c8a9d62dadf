package amqp091

import (
	"cmp"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

// channel is one AMQP channel, and the engine.Sink of its session.
type channel struct {
	conn    *connection
	id      uint16
	session *engine.Session
	// closing says that the broker has sent channel.close, and ignores frames until the client's close-ok.
	closing    bool
	lastQueue  string
	incoming   incoming
	confirms   *protocol.PendingConfirms // nil unless the channel is in confirm mode
	publishSeq uint64                    // the delivery tag of the last publish in confirm mode
}

func (c *connection) openChannel(id uint16, d *decoder) error {
	d.shortString()
	if err := d.finish(); err != nil {
		return err
	}
	if len(c.channels) >= c.channelMax {
		return newException(notAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), c.channelMax)
	}
	ch := &channel{conn: c, id: id}
	var err error
	if ch.session, err = c.EngineConn.OpenSession(int(id), ch); err != nil {
		return err
	}
	c.channels[id] = ch
	ch.send(channelOpenOK, encoder{}.long(0))
	return nil
}

func (ch *channel) send(m method, arguments encoder) { ch.conn.send(ch.id, m, arguments) }

// reply sends the -ok of a method that succeeded, unless the client set no-wait.
func (ch *channel) reply(err error, noWait bool, m method, arguments encoder) error {
	if err == nil && !noWait {
		ch.send(m, arguments)
	}
	return err
}

// handleFrame gives only errors that end the connection.
func (ch *channel) handleFrame(f *frame) error {
	if f.kind != frameMethod {
		if ch.closing {
			return nil
		}
		return ch.closeOnError(ch.handleContent(f), basicPublish)
	}
	d := decoder{data: f.payload}
	m := method(d.long())
	if ch.incoming.stage != awaitingMethod {
		return newException(unexpectedFrame, "expected the content of a message, got %v", m)
	}
	if err := ch.conn.PrepareBatch(ch.session, uint32(m)); err != nil {
		return err
	}
	if ch.closing {
		return ch.handleWhileClosing(m)
	}
	return ch.closeOnError(ch.handleMethod(m, &d), m)
}

func (ch *channel) handleMethod(m method, d *decoder) error {
	switch m {
	case basicPublish:
		return ch.beginPublish(d)
	case basicAck, basicNack, basicReject:
		return ch.settle(m, d)
	default:
		// A copy, so that the decoder of the methods above stays on the stack.
		return ch.handleRareMethod(m, *d)
	}
}

var errSecondOpen = newException(channelError, "second 'channel.open' seen")

var handlers = map[method]func(*channel, *decoder) error{
	channelOpen:       func(*channel, *decoder) error { return errSecondOpen },
	channelClose:      (*channel).handleClose,
	channelFlow:       (*channel).flow,
	accessRequest:     (*channel).requestAccess,
	exchangeDeclare:   (*channel).declareExchange,
	exchangeDelete:    (*channel).deleteExchange,
	exchangeBind:      (*channel).bindExchange,
	exchangeUnbind:    (*channel).unbindExchange,
	queueDeclare:      (*channel).declareQueue,
	queueBind:         (*channel).bindQueue,
	queueUnbind:       (*channel).unbindQueue,
	queuePurge:        (*channel).purgeQueue,
	queueDelete:       (*channel).deleteQueue,
	basicQos:          (*channel).setPrefetch,
	basicConsume:      (*channel).consume,
	basicCancel:       (*channel).cancel,
	basicCancelOK:     func(*channel, *decoder) error { return nil },
	basicGet:          (*channel).get,
	basicRecover:      (*channel).recoverAndReply,
	basicRecoverAsync: (*channel).recoverAsync,
	confirmSelect:     (*channel).selectConfirms,
	txSelect:          (*channel).selectTransactions,
	txCommit:          (*channel).commit,
	txRollback:        (*channel).rollback,
}

func (ch *channel) handleRareMethod(m method, d decoder) error {
	if handle := handlers[m]; handle != nil {
		return handle(ch, &d)
	}
	if m.class() == classConnection {
		return newException(commandInvalid, "%v belongs on channel 0", m)
	}
	return cmp.Or(d.err, newException(commandInvalid, "%v is not one that a client may send", m))
}

// closeOnError closes the channel for a channel exception, and gives back any other error.
func (ch *channel) closeOnError(err error, cause method) error {
	if err == nil {
		return nil
	}
	e := asException(err, cause)
	if e == nil {
		return err
	}
	if !e.isChannelException() {
		return e
	}
	// The frames before the error still take effect, and one of them may close the channel first.
	if err := ch.conn.Submit(); err != nil || ch.closing {
		return err
	}
	ch.conn.Logger.Debug("closing an AMQP channel", "connection", ch.conn.Peer.Name(), "channel", ch.id, "reason", e)
	if err := ch.endSession(); err != nil {
		return err
	}
	ch.send(channelClose, closeArguments(e))
	return nil
}

// endSession closes the session and sends the pending confirms. No delivery or confirm follows it.
func (ch *channel) endSession() error {
	ch.conn.TakeBody(&ch.incoming.body)
	ch.closing, ch.incoming = true, incoming{}
	ch.session.Close()
	err := ch.conn.EngineConn.Sync()
	ch.closeConfirms()
	return err
}

func (ch *channel) handleClose(d *decoder) error {
	_, _, _ = d.short(), d.shortBytes(), d.long() // the client's reason
	if err := cmp.Or(d.finish(), ch.endSession()); err != nil {
		return err
	}
	ch.send(channelCloseOK, nil)
	ch.unregister()
	return nil
}

func (ch *channel) handleWhileClosing(m method) error {
	switch m {
	case channelOpen:
		return asException(errSecondOpen, m)
	case channelClose:
		ch.send(channelCloseOK, nil)
		ch.unregister()
	case channelCloseOK:
		ch.unregister()
	default:
	}
	return nil
}

func (ch *channel) unregister() {
	delete(ch.conn.channels, ch.id)
	ch.conn.current = nil
}

func (ch *channel) flow(d *decoder) error {
	active := d.bits().has(0)
	if err := d.finish(); err != nil {
		return err
	}
	if !active {
		return newException(notImplemented, "active=false")
	}
	return ch.reply(nil, false, channelFlowOK, encoder{}.flag(true))
}

// requestAccess replies to clients that still ask for a ticket, as in AMQP 0-8. The ticket is never checked.
func (ch *channel) requestAccess(*decoder) error {
	return ch.reply(nil, false, accessRequestOK, encoder{}.short(1))
}
