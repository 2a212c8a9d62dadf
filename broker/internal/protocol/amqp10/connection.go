// Package amqp10 speaks AMQP 1.0, with addresses mapped onto exchanges and queues as RabbitMQ maps them.
package amqp10

import (
	"cmp"
	"errors"
	"sync"

	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

const (
	// maxChannel is the highest channel that a session may have.
	maxChannel = 255
	// maxBatchBytes bounds the converted properties in a batch.
	maxBatchBytes = 256 << 10
)

// Server serves AMQP 1.0 clients.
type Server protocol.Server

type connection struct {
	opened          bool // the broker has sent its open
	username, vhost string

	// mu guards the batch, the unfinished bodies, the fields below, and all of sessions and links that is not marked
	// otherwise. The goroutine that reads holds it while it works, and so does the one that resumes after an alarm.
	mu sync.Mutex
	protocol.Connection[batchExtra]
	sessions map[uint16]*session
	blocked  *blockedTransfers
	// waitingResponseBytes is the size of the management node's responses that are not sent yet.
	waitingResponseBytes int
}

// batch has the performative of its frames as its Kind.
type batch = protocol.Batch[batchExtra]

type batchExtra struct {
	channel    uint16
	inbound    convert.Inbound
	deliveries []delivery // one for each publish
}

var batches sync.Pool

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{sessions: map[uint16]*session{}}
	c.Init(protocol.Server(*s), socket, &batches, c.handleBatch)
	c.end(socket.Reason(c.Run(c.readLoop)))
}

func (c *connection) readLoop() error {
	err := c.handshake()
	for err == nil {
		if err = c.handleLocked(c.handleBuffered); err == nil {
			c.WaitForClient()
			err = c.Socket.In.FillFrame(frameSize(c.Socket.In.Bytes()))
		}
	}
	return err
}

// handleLocked handles frames under the lock, and leaves no batch pending. An error ends the connection.
func (c *connection) handleLocked(handleFrames func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.Socket.CatchPanic(func() error {
		err := handleFrames()
		// The frames before a bad one still take effect.
		return cmp.Or(c.FinishBatch(), err)
	})
	c.Batch = nil // only a panic leaves one, and it must not be published later
	if err != nil && !errors.Is(err, protocol.ErrClientClosed) {
		c.Socket.Disconnect(err)
	}
	return err
}

// handleBuffered handles every whole frame that has been read.
func (c *connection) handleBuffered() error {
	var err error
	var f frame
	for in := &c.Socket.In; err == nil; {
		if c.MustReserve() {
			f = frame{} // it would keep the read buffer in memory
			err = c.Reserve()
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
			if len(c.blocked.frames) <= maxBlockedBytes && c.Socket.CanBufferMore() {
				continue
			}
		}
		f = frame{} // it would keep the read buffer in memory
		err = c.waitForBlocked()
	}
	return err
}

func (c *connection) handle(f *frame) error {
	switch {
	case f.kind != frameAMQP:
		return connectionError(framingError, "a frame of type %d came after the handshake", f.kind)
	case f.performative == 0:
		return nil
	case f.performative == codec.Close:
		return protocol.ErrClientClosed
	case f.performative < codec.Begin || f.performative > codec.End:
		return connectionError(illegalState, "the performative %#x is out of place", f.performative)
	}
	s := c.sessions[f.channel]
	if err := c.prepareBatchFor(s, f.performative); err != nil {
		return err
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
		return cmp.Or(c.Submit(), s.end(refusal))
	}
	return err
}

// prepareBatchFor submits the batch unless the frame is a transfer or a disposition that can join it.
func (c *connection) prepareBatchFor(s *session, performative codec.Descriptor) error {
	if s == nil || c.Batch != nil && c.Batch.Extra.inbound.Size() >= maxBatchBytes {
		if err := c.Submit(); err != nil || s == nil {
			return err
		}
	}
	err := c.PrepareBatch(s.engineSession, uint32(performative))
	c.Batch.Extra.channel = s.channel
	return err
}

func (c *connection) send(channel uint16, performative codec.Descriptor, fields codec.Encoder) {
	c.Socket.Out.Append(func(out []byte) []byte { return appendFrame(out, channel, performative, fields) })
}

// end leaves the vhost, and then closes the connection as the reason calls for.
func (c *connection) end(reason error) {
	c.Socket.Disconnect(reason)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocked != nil {
		_ = c.waitForBlocked() // its error is the reason
	}
	reason = cmp.Or(c.LeaveVhost(isGraceful(reason)), reason)
	for _, s := range c.sessions {
		s.confirms.Close()
	}
	c.LogEnd("closing an AMQP 1.0 connection", reason)
	if errors.Is(reason, transport.ErrMissedHeartbeats) {
		reason = connectionError(limitExceeded, "nothing came from the client for %v", 2*idleTimeout)
	}
	if c.opened && isGraceful(reason) {
		c.Socket.BeginCloseHandshake()
		c.send(0, codec.Close, asAMQPError(reason).appendTo(nil))
	}
}

// isGraceful reports whether a connection that ends for this reason gets a close frame.
func isGraceful(reason error) bool {
	return errors.Is(reason, protocol.ErrClientClosed) || asAMQPError(reason) != nil
}
