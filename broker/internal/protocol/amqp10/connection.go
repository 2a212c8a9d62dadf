// Package amqp10 speaks AMQP 1.0, with addresses mapped onto exchanges and queues as RabbitMQ maps them.
package amqp10

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// maxChannel is the highest channel that a session may have.
const maxChannel = 255

// Server serves AMQP 1.0 clients.
type Server struct {
	Engine  *engine.Engine
	Logger  *slog.Logger
	Version string
	// Node is the broker's container id, and stands in for the cluster's name until that is set.
	Node string
}

type connection struct {
	*Server
	socket   *transport.Conn
	peer     engine.Peer
	opened   bool               // the broker has sent its open
	broker   *engine.Connection // nil until the handshake is over
	username string

	// mu guards the fields below, and all of sessions and links that is not marked otherwise. The
	// goroutine that reads holds it while it works, and so does the one that waits out an alarm.
	mu              sync.Mutex
	sessions        map[uint16]*session
	batch           *batch // nil while nothing is pending
	unfinishedBytes int    // of the messages that are still arriving
	// room is the sum of the publishers', and reserved what the socket was last told of it.
	room, reserved int
	blocked        *blockedTransfers
}

var errGoodbye = errors.New("the client closed the connection")

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{Server: s, socket: socket, sessions: map[uint16]*session{}}
	c.end(socket.Reason(socket.CatchPanic(c.run)))
}

func (c *connection) run() error {
	err := c.handshake()
	for err == nil {
		if err = c.handleLocked(c.handleBuffered); err == nil {
			c.socket.Out.WaitForClient(c.Engine.MaxMessageBytes())
			err = c.socket.In.Fill()
		}
	}
	return err
}

// handleLocked handles frames under the lock, and leaves no batch pending. An error ends the connection.
func (c *connection) handleLocked(handleFrames func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.socket.CatchPanic(func() error {
		err := handleFrames()
		// What came before a bad frame still counts.
		return cmp.Or(c.finishBatch(), err)
	})
	c.batch = nil // after a panic, a part of it may have been published
	if err != nil && !errors.Is(err, errGoodbye) {
		c.socket.Disconnect(err)
	}
	return err
}

// handleBuffered deals with every whole frame that has been read.
func (c *connection) handleBuffered() error {
	var err error
	var f frame
	for in := &c.socket.In; err == nil; {
		if c.room != c.reserved {
			f = frame{} // it would keep the inbox's buffer in memory
			err = c.reserve()
			continue
		}
		if err = f.parse(in.Bytes(), maxFrameBytes); err != nil || f.raw == nil {
			break
		}
		if c.blocked == nil || !c.mustFollowBlocked(&f) {
			if in.Skip(len(f.raw)); !c.bufferIfBlocked(&f) {
				err = c.handle(&f)
				continue
			}
			if len(c.blocked.frames) <= maxBlockedBytes && c.socket.CanBufferMore() {
				continue
			}
		}
		f = frame{} // it would keep the inbox's buffer in memory
		err = c.waitForBlocked()
	}
	return err
}

// reserve gives back the room of finished messages once the engine has them, or waits for more.
func (c *connection) reserve() error {
	if err := c.finishBatch(); err != nil {
		return err
	}
	c.reserved = c.room
	return c.socket.Reserve(c.room)
}

func (c *connection) handle(f *frame) error {
	switch {
	case f.kind != frameAMQP:
		return connectionError(framingError, "a frame of type %d came after the handshake", f.kind)
	case f.performative == 0:
		return nil
	case f.performative == codec.Close:
		return errGoodbye
	case f.performative < codec.Begin || f.performative > codec.End:
		return connectionError(illegalState, "the performative %#x is out of place", f.performative)
	}
	s := c.sessions[f.channel]
	if b := c.batch; b != nil && !b.takes(s, f.performative) {
		if err := c.flush(); err != nil {
			return err
		}
	}
	switch {
	case f.performative == codec.Begin:
		return c.begin(f.channel, &f.fields)
	case s == nil:
		return connectionError(illegalState, "channel %d has no session", f.channel)
	case f.performative == codec.End:
		delete(c.sessions, f.channel)
		return s.end(nil)
	case s.ended:
		return nil
	}
	err := s.handle(f)
	if err == nil {
		return nil
	}
	if refusal := asAMQPError(err); refusal != nil && refusal.scope < connectionScope {
		return cmp.Or(c.flush(), s.end(refusal))
	}
	return err
}

func (c *connection) send(channel uint16, performative codec.Descriptor, fields codec.Encoder) {
	c.socket.Out.Append(func(out []byte) []byte { return appendFrame(out, channel, performative, fields) })
}

// end releases what the connection holds, and then takes leave of the client as the reason calls for.
func (c *connection) end(reason error) {
	c.socket.Disconnect(reason)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocked != nil {
		_ = c.waitForBlocked() // its error is the reason
	}
	if c.broker != nil {
		c.broker.Close()
		if errors.Is(reason, errGoodbye) || asAMQPError(reason) != nil {
			reason = cmp.Or(c.broker.Sync(), reason)
		}
	}
	for _, s := range c.sessions {
		s.confirms.Close()
	}
	goodbye := errors.Is(reason, errGoodbye)
	if !goodbye && !errors.Is(reason, io.EOF) && !errors.Is(reason, engine.ErrShutdown) {
		c.Logger.Warn("closing an AMQP 1.0 connection", "connection", c.peer.Name(), "reason", reason)
	}
	if errors.Is(reason, transport.ErrMissedHeartbeats) {
		reason = connectionError(limitExceeded, "nothing came from the client for %v", 2*idleTimeout)
	}
	if c.opened && (goodbye || asAMQPError(reason) != nil) {
		c.socket.BeginCloseHandshake()
		c.send(0, codec.Close, asAMQPError(reason).appendTo(nil))
	}
}
