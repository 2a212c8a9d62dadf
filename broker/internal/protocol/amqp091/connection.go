// Package amqp091 speaks AMQP 0-9-1 with RabbitMQ's extensions. It has the wire format and the
// state of connections and channels, and turns each method into a call to the engine. Client is the other
// side, with which a shovel reaches another broker.
package amqp091

import (
	"cmp"
	"errors"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// Server serves AMQP 0-9-1 clients.
type Server protocol.Server

// connection belongs to the goroutine that reads its socket. Others only add to the socket's write buffer.
type connection struct {
	protocol.Connection[struct{}]

	frameMax, channelMax int
	// The capabilities that the client has announced.
	supportsCancelNotify, supportsBlocked, supportsAuthFailureClose bool

	channels map[uint16]*channel
	// current had the last frame. Only this channel can have work in the batch, or point into the read buffer.
	current *channel
}

// batch has the method of its frames as its Kind.
type batch = protocol.Batch[struct{}]

var batches sync.Pool

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{frameMax: handshakeFrameMax, channels: map[uint16]*channel{}}
	c.Init(protocol.Server(*s), socket, &batches, c.handleBatch)
	c.end(socket.Reason(c.Run(c.readLoop)))
}

func (c *connection) readLoop() error {
	err := c.handshake()
	for err == nil {
		switch alarm, failure := c.handleBuffered(); {
		case failure != nil:
			err = failure
		case alarm != nil:
			err = c.block(alarm)
		case c.MustReserve():
			err = c.Reserve()
		default:
			err = c.FillFrame(frameSize(c.Socket.In.Bytes()))
		}
	}
	return err
}

// handleBuffered handles every whole frame that has been read. It stops early at a publish that an
// alarm blocks, and at the start or end of a large body.
func (c *connection) handleBuffered() (blockedBy *engine.Alarm, err error) {
	in := &c.Socket.In
	for alarm := c.Socket.Alarm(); err == nil && !c.MustReserve(); {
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
	// The frames before a bad one still take effect.
	return blockedBy, cmp.Or(c.finishChannel(), err)
}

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

// finishChannel submits the current channel's work, so that nothing points into the read buffer any more.
func (c *connection) finishChannel() error {
	if c.current == nil {
		return nil
	}
	c.current.incoming.copyBorrowed()
	err := c.Submit()
	c.current = nil
	return err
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
		return protocol.ErrClientClosed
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

// end leaves the vhost, and then closes the connection as the reason calls for.
func (c *connection) end(reason error) {
	e, clientClosed := asException(reason, 0), errors.Is(reason, protocol.ErrClientClosed)
	syncErr := c.LeaveVhost(e != nil || clientClosed)
	for _, ch := range c.channels {
		ch.closeConfirms()
	}
	if e != nil && !errors.Is(reason, engine.ErrShutdown) {
		reason = e // so that the log has the reply code
	}
	c.LogEnd("closing an AMQP connection", cmp.Or(syncErr, reason))
	if e != nil {
		c.Socket.BeginCloseHandshake()
		c.send(0, connectionClose, closeArguments(e))
		c.awaitCloseOK()
	} else if clientClosed && syncErr == nil {
		c.send(0, connectionCloseOK, nil)
	}
}

// awaitCloseOK discards what the client sends until it agrees to the close.
func (c *connection) awaitCloseOK() {
	for {
		f, err := c.readFrame(offeredFrameMax)
		d := decoder{data: f.payload}
		switch m := method(d.long()); {
		case asException(err, 0) != nil:
			c.Socket.In.Skip(len(c.Socket.In.Bytes())) // the frames' boundaries are lost
		case err != nil:
			return
		case f.kind != frameMethod || f.channel != 0:
		case m == connectionClose:
			c.send(0, connectionCloseOK, nil)
			return
		case m == connectionCloseOK:
			return
		}
	}
}

// readFrame sends what is buffered and waits for one frame. It serves the handshakes, which batch nothing.
func (c *connection) readFrame(maxPayload int) (frame, error) {
	c.Socket.Flush()
	for in := &c.Socket.In; ; {
		f, size, err := parseFrame(in.Bytes(), maxPayload)
		if err == nil && size == 0 {
			err = in.Fill()
		}
		if in.Skip(size); size > 0 || err != nil {
			return f, err
		}
	}
}
