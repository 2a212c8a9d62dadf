package amqp10

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

// transferHeadBytes is the most that a transfer frame has before its payload.
const transferHeadBytes = 32

// outflow is what a session sends. It is guarded by the vhost's lock, under which this file's methods run.
type outflow struct {
	lastTag atomic.Uint64
	// nextOutgoing changes only while the outbox is locked too, so either lock will do to read it.
	nextOutgoing uint32
	// window is how many more transfer frames the client takes.
	window    uint32
	converter convert.Outbound

	// sending is the link whose message is partly sent, and the rest describes that message.
	// Outside Deliver there is one only while the window is closed, and the session starts no other.
	sending *consumer
	message *message.Message
	settled bool
	pieces  []convert.Piece
	left    int
	held    int // what the socket counts for the message while it waits
}

// Deliver encodes a message straight into the connection's outbox, as far as the window allows.
func (s *session) Deliver(subscription *engine.Consumer, d *engine.Delivery) (room bool) {
	c := subscription.FlowControl.(*consumer)
	s.lastTag.Store(d.Tag)
	c.count, c.credit = c.count+1, c.credit-1
	s.pieces, s.left = s.converter.Convert(d)
	s.sending, s.message, s.settled = c, d.Message, d.Settled
	if c.maxMessageBytes > 0 && uint64(s.left) > c.maxMessageBytes {
		return s.abort(c)
	}
	if uint64(s.left) > uint64(s.window)*uint64(s.payloadPerFrame()) {
		kept := *d
		kept.Message = d.Message.Clone()
		s.message, s.held = kept.Message, kept.Message.Size()
		s.conn.socket.Hold(s.held)
		s.conn.socket.Pin(s.message.Body)
		s.pieces, s.left = s.converter.Convert(&kept)
	}
	c.owesFlow = c.draining && c.credit == 0
	return s.sendFrames()
}

func (s *session) payloadPerFrame() int { return s.conn.peer.FrameMax - transferHeadBytes }

func (s *session) sendFrames() (room bool) {
	c := s.sending
	if room = s.conn.socket.Out.Append(s.appendFrames); s.left == 0 {
		if s.abandon(c); c.owesFlow {
			c.sendState()
		}
	}
	return room
}

// appendFrames appends as much of the message as the window takes.
func (s *session) appendFrames(out []byte) []byte {
	for s.left > 0 && s.window > 0 {
		s.conn.socket.Out.MarkDelivery()
		size := min(s.left, s.payloadPerFrame())
		s.left -= size
		out = s.appendTransfer(out, s.transferFields(newFields()).Bool(s.left > 0), size)
		for size > 0 {
			piece := &s.pieces[0]
			part := piece.Data[:min(size, len(piece.Data))]
			if piece.OfBody && len(part) > 0 {
				out = s.conn.socket.Out.AppendBody(out, s.message, part)
			} else {
				out = append(out, part...)
			}
			if size, piece.Data = size-len(part), piece.Data[len(part):]; len(piece.Data) == 0 {
				s.pieces = s.pieces[1:]
			}
		}
	}
	return out
}

// transferFields appends those up to settled. The delivery's id is its tag too.
func (s *session) transferFields(fields codec.Encoder) codec.Encoder {
	var tag [4]byte
	id := deliveryID(s.lastTag.Load())
	binary.BigEndian.PutUint32(tag[:], id)
	return fields.Uint(s.sending.handle).Uint(id).Binary(tag[:]).Uint(0).Bool(s.settled)
}

// appendTransfer starts a frame whose payload is to follow. It needs the outbox's lock.
func (s *session) appendTransfer(out []byte, fields codec.Encoder, payloadSize int) []byte {
	start := len(out)
	out = appendFrame(out, s.channel, codec.Transfer, fields)
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start+payloadSize))
	s.window, s.nextOutgoing = s.window-1, s.nextOutgoing+1
	return out
}

// abort detaches a link that cannot take its message. The delivery's id is still sent, as clients allow no gap in those.
func (s *session) abort(c *consumer) (room bool) {
	reason := linkFault(sizeExceeded, "message size (%d bytes) > the link's max-message-size (%d bytes)", s.left, c.maxMessageBytes)
	room = s.conn.socket.Out.Append(func(out []byte) []byte {
		return s.appendTransfer(out, s.transferFields(newFields()).Bool(false).Nulls(3).Bool(true), 0)
	})
	s.abandon(c)
	c.expel(reason)
	return room
}

// abandon lets go of the message that is being sent, if it is that link's.
func (s *session) abandon(c *consumer) {
	if s.sending == c {
		if s.held > 0 {
			s.conn.socket.Hold(-s.held)
			s.conn.socket.Unpin(s.message.Body)
		}
		s.sending, s.message, s.pieces, s.held = nil, nil, nil, 0
		s.converter.Release()
	}
}

// setWindow takes the window that the client had after so many frames, and goes on with a message that waited for it.
func (s *session) setWindow(received, window uint32) {
	if s.window = remaining(window, s.nextOutgoing-received); s.sending != nil && s.window > 0 {
		s.sendFrames()
	}
}

// Cancelled detaches a link whose queue is gone, or whose user may no longer read it.
func (s *session) Cancelled(subscription *engine.Consumer) {
	c := subscription.FlowControl.(*consumer)
	s.abandon(c)
	c.expel(linkFault(resourceDeleted, "the queue '%s' has been deleted, or the user may no longer read it", subscription.Queue))
}
