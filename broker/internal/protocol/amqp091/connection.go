// Package amqp091 speaks AMQP 0-9-1 with RabbitMQ's extensions: the wire format, and the state of
// connections and channels. What a method does is the engine's business.
package amqp091

import (
	"cmp"
	"errors"
	"io"
	"log/slog"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// Server serves AMQP 0-9-1 clients.
type Server struct {
	Engine  *engine.Engine
	Logger  *slog.Logger
	Version string
	// Node stands in for the cluster's name until that is set.
	Node string
}

// connection belongs to the goroutine that reads its socket. Others only add to the socket's outbox.
type connection struct {
	*Server
	socket *transport.Conn
	peer   engine.Peer
	link   *engine.Connection // nil until the handshake is over

	frameMax, channelMax int
	// What the client has said that it can be told.
	supportsCancelNotify, supportsBlocked, supportsAuthFailureClose bool

	channels        map[uint16]*channel
	unfinishedBytes int // declared by the messages that are still arriving
	// largeBytes is the part of that which needs a reservation, and reserved what the socket was last told of it.
	largeBytes, reserved int
	// current had the last frame. Only it can have work in pending, or point into the inbox.
	current *channel
	pending *pending
}

// errGoodbye is the client closing its connection.
var errGoodbye = errors.New("the client closed the connection")

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{Server: s, socket: socket, frameMax: handshakeFrameMax, channels: map[uint16]*channel{}}
	c.end(socket.Reason(socket.CatchPanic(c.run)))
}

func (c *connection) run() error {
	err := c.handshake()
	for err == nil {
		switch alarm, failure := c.handleBuffered(); {
		case failure != nil:
			err = failure
		case alarm != nil:
			err = c.block(alarm)
		case c.largeBytes != c.reserved:
			c.reserved, err = c.largeBytes, c.socket.Reserve(c.largeBytes)
		default:
			c.waitForClient()
			err = c.socket.In.Fill()
		}
	}
	return err
}

// handleBuffered deals with every whole frame that has been read, up to a publish that an alarm blocks,
// or the start or end of a large body.
func (c *connection) handleBuffered() (blockedBy *engine.Alarm, err error) {
	in := &c.socket.In
	c.pending = borrowPending()
	for alarm := c.socket.Alarm(); err == nil && c.largeBytes == c.reserved; {
		f, size, malformed := parseFrame(in.Bytes(), c.frameMax)
		if err = malformed; size == 0 {
			break
		}
		if alarm != nil && c.beginsPublish(&f) {
			blockedBy = alarm
			break
		}
		in.Skip(size)
		err = c.handleFrame(&f)
	}
	// What came before a bad frame still counts.
	err = cmp.Or(c.finishChannel(), err)
	c.pending.giveBack()
	c.pending = nil
	return blockedBy, err
}

func (c *connection) waitForClient() { c.socket.Out.WaitForClient(c.Engine.MaxMessageBytes()) }

func (c *connection) handleFrame(f *frame) error {
	switch {
	case f.kind == frameHeartbeat && len(f.payload) > 0:
		return newException(frameError, "a heartbeat has a payload")
	case f.kind == frameHeartbeat && f.channel == 0:
		return nil
	case f.kind == frameHeartbeat:
		return newException(unexpectedFrame, "a heartbeat came on channel %d", f.channel)
	case f.kind < frameMethod || f.kind > frameContentBody:
		return newException(frameError, "unknown frame type %d", f.kind)
	}
	if c.current == nil || c.current.id != f.channel {
		if err := c.finishChannel(); err != nil {
			return err
		}
		if c.current = c.channels[f.channel]; c.current == nil {
			return c.handleWithoutChannel(f)
		}
	}
	return c.current.handleFrame(f)
}

// finishChannel finishes the current channel's work, so that nothing points into the inbox any more.
func (c *connection) finishChannel() error {
	ch := c.current
	if ch == nil {
		return nil
	}
	c.current = nil
	ch.incoming.copyBorrowed()
	return ch.flush()
}

func (c *connection) handleWithoutChannel(f *frame) error {
	if f.kind != frameMethod {
		return newException(unexpectedFrame, "content came on channel %d, which is not open", f.channel)
	}
	d := decoder{data: f.payload}
	m := method(d.long())
	var err error
	switch {
	case d.err != nil:
		err = d.err
	case f.channel == 0:
		err = c.handleConnectionMethod(m)
	case m == channelOpen:
		err = c.openChannel(f.channel, &d)
	case m == channelCloseOK: // both sides closed it at once
	default:
		err = newException(channelError, "expected 'channel.open'")
	}
	if e := asException(err, m); e != nil {
		return e
	}
	return err
}

func (c *connection) handleConnectionMethod(m method) error {
	switch m {
	case connectionClose:
		return errGoodbye
	case connectionBlocked, connectionUnblocked:
		return nil
	case connectionUpdateSecret:
		// As with RabbitMQ's own users, a login does not expire, so there is nothing to renew.
		c.send(0, connectionUpdateSecretOK, nil)
		return nil
	default:
		return newException(channelError, "unexpected %v on channel 0", m)
	}
}

// end releases what the connection holds, and then takes leave of the client as the reason calls for.
func (c *connection) end(reason error) {
	e := asException(reason, 0)
	orderly := e != nil || errors.Is(reason, errGoodbye)
	if c.link != nil {
		c.link.Close()
		if orderly && c.link.Sync() != nil {
			orderly = false
		}
	}
	for _, ch := range c.channels {
		ch.closeConfirms()
	}
	switch {
	case e != nil:
		c.logEnd(e)
		c.socket.BeginCloseHandshake()
		c.send(0, connectionClose, closeArguments(e))
		c.awaitCloseOK()
	case orderly:
		c.send(0, connectionCloseOK, nil)
	case !errors.Is(reason, io.EOF):
		c.logEnd(reason)
	}
}

func (c *connection) logEnd(reason error) {
	if !errors.Is(c.socket.Reason(nil), engine.ErrShutdown) {
		c.Logger.Warn("closing an AMQP connection", "connection", c.peer.Name(), "reason", reason)
	}
}

// awaitCloseOK reads on until the client answers.
func (c *connection) awaitCloseOK() {
	c.socket.Flush()
	in := &c.socket.In
	for {
		f, size, err := parseFrame(in.Bytes(), offeredFrameMax)
		if err != nil {
			in.Skip(len(in.Bytes()))
		}
		if size == 0 {
			if in.Fill() != nil {
				return
			}
			continue
		}
		in.Skip(size)
		if d := (decoder{data: f.payload}); f.kind == frameMethod && f.channel == 0 {
			switch method(d.long()) {
			case connectionClose:
				c.send(0, connectionCloseOK, nil)
				return
			case connectionCloseOK:
				return
			default:
			}
		}
	}
}
