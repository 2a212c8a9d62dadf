package amqp10

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

// transferOverhead is the most that a transfer frame has before its payload.
const transferOverhead = 32

// outgoing is a session's sending side. It is guarded by the vhost's lock.
type outgoing struct {
	lastTag atomic.Uint64
	// nextOutgoingID changes only while the write buffer is locked too, so either lock will do to read it.
	nextOutgoingID uint32
	// remoteIncomingWindow is how many more transfer frames the client takes.
	remoteIncomingWindow uint32
	converter            convert.Outbound

	// sending is the link whose message is partly sent, and the fields after it describe that message. Outside
	// Deliver it is set only while the window is closed, and the session then starts no other message.
	sending     *consumer
	message     *message.Message
	settled     bool
	pieces      []convert.Piece
	unsentBytes int
	charged     int // the memory charged for the message while it waits
}

// Deliver encodes a message straight into the connection's write buffer, as far as the window allows.
func (s *session) Deliver(engineConsumer *engine.Consumer, d *engine.Delivery) (room bool) {
	c := engineConsumer.FlowControl.(*consumer)
	s.lastTag.Store(d.Tag)
	c.deliveryCount, c.linkCredit = c.deliveryCount+1, c.linkCredit-1
	s.pieces, s.unsentBytes = s.converter.Convert(d)
	s.sending, s.message, s.settled = c, d.Message, d.Settled
	if c.maxMessageBytes > 0 && uint64(s.unsentBytes) > c.maxMessageBytes {
		return s.abort(c)
	}
	if uint64(s.unsentBytes) > uint64(s.remoteIncomingWindow)*uint64(s.payloadPerFrame()) {
		kept := *d
		kept.Message = d.Message.Clone()
		s.holdOutgoing(kept.Message)
		s.pieces, s.unsentBytes = s.converter.Convert(&kept)
	}
	c.flowPending = c.draining && c.linkCredit == 0
	return s.sendFrames()
}

func (s *session) payloadPerFrame() int { return s.conn.Peer.FrameMax - transferOverhead }

func (s *session) sendFrames() (room bool) {
	c := s.sending
	if room = s.conn.Socket.Out.Append(s.appendFrames); s.unsentBytes == 0 {
		if s.dropOutgoing(c); c.flowPending {
			c.sendFlow()
		}
	}
	return room
}

// appendFrames appends as much of the message as the window takes.
func (s *session) appendFrames(out []byte) []byte {
	for s.unsentBytes > 0 && s.remoteIncomingWindow > 0 {
		s.conn.Socket.Out.MarkDelivery()
		size := min(s.unsentBytes, s.payloadPerFrame())
		s.unsentBytes -= size
		out = s.appendTransfer(out, s.transferFields(newFields()).Bool(s.unsentBytes > 0), size)
		for size > 0 {
			piece := &s.pieces[0]
			part := piece.Data[:min(size, len(piece.Data))]
			if piece.InBody && len(part) > 0 {
				out = s.conn.Socket.Out.AppendBody(out, s.message, part)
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

// transferFields appends a transfer's fields up to settled. The delivery id is also the delivery tag.
func (s *session) transferFields(fields codec.Encoder) codec.Encoder {
	var tag [4]byte
	id := deliveryID(s.lastTag.Load())
	binary.BigEndian.PutUint32(tag[:], id)
	return fields.Uint(s.sending.handle).Uint(id).Binary(tag[:]).Uint(0).Bool(s.settled)
}

// appendTransfer starts a frame whose payload is to follow. It needs the write buffer's lock.
func (s *session) appendTransfer(out []byte, fields codec.Encoder, payloadSize int) []byte {
	start := len(out)
	out = appendFrame(out, s.channel, codec.Transfer, fields)
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start+payloadSize))
	s.remoteIncomingWindow, s.nextOutgoingID = s.remoteIncomingWindow-1, s.nextOutgoingID+1
	return out
}

// abort detaches a link that cannot take its message. An aborted transfer is still sent, as clients allow no gap in the ids.
func (s *session) abort(c *consumer) (room bool) {
	reason := linkError(sizeExceeded, "message size (%d bytes) > the link's max-message-size (%d bytes)", s.unsentBytes, c.maxMessageBytes)
	room = s.conn.Socket.Out.Append(func(out []byte) []byte {
		return s.appendTransfer(out, s.transferFields(newFields()).Bool(false).Nulls(3).Bool(true), 0)
	})
	s.dropOutgoing(c)
	c.forceDetach(reason)
	return room
}

// holdOutgoing charges the connection for a message that may have to wait for the window.
func (s *session) holdOutgoing(m *message.Message) {
	s.message, s.charged = m, m.Size()
	s.conn.Socket.ChargeMemory(s.charged)
	s.conn.Socket.Pin(m.Body)
}

// dropOutgoing releases the message that is being sent, if it belongs to that link.
func (s *session) dropOutgoing(c *consumer) {
	if s.sending == c {
		if s.charged > 0 {
			s.conn.Socket.ChargeMemory(-s.charged)
			s.conn.Socket.Unpin(s.message.Body)
		}
		s.sending, s.message, s.pieces, s.charged = nil, nil, nil, 0
		s.converter.Release()
	}
}

// setWindow takes the incoming window that the client had after it received so many frames, and resumes a waiting message.
func (s *session) setWindow(received, window uint32) {
	if s.remoteIncomingWindow = remaining(window, s.nextOutgoingID-received); s.sending != nil && s.remoteIncomingWindow > 0 {
		s.sendFrames()
	}
}

// maxModifiedBytes limits the annotations of a modified outcome, times the deliveries that it is for.
const maxModifiedBytes = 16 << 20

func (s *session) disposition(f *codec.Fields) error {
	fromReceiver, first := f.Bool(), f.Required()
	last, settled, state := f.Uint(first), f.Bool(), f.Next()
	kind, outcome := state.Described()
	switch {
	case f.Err() != nil:
		return decodingError(f.Err())
	case !fromReceiver, !settled && (state == nil || kind == codec.Received):
		return nil
	case int32(last-first) < 0:
		return sessionError(invalidField, "a disposition's last (%d) comes before its first (%d)", last, first)
	}
	var settlement engine.RangeSettlement
	switch {
	case kind == codec.Accepted:
		settlement.Disposition = engine.Accept
	case kind == codec.Rejected:
		settlement.Disposition = engine.Reject
	case kind == codec.Released, kind == codec.Received, state == nil:
		settlement.Disposition = engine.Requeue
	case kind == codec.Modified:
		settlement.Disposition, settlement.Modify = readModified(outcome.Fields())
	default:
		return sessionError(invalidField, "a disposition has a state that is no outcome")
	}
	settlement.First, settlement.Last = tagsOf(first, last, s.lastTag.Load())
	if settlement.Modify != nil {
		if (uint64(last-first)+1)*uint64(len(state)) > maxModifiedBytes {
			return sessionError(limitExceeded, "a disposition would add more than %d bytes of annotations to its messages", maxModifiedBytes)
		}
		if _, err := settlement.Modify.DueTime(time.Now().UnixMilli()); err != nil {
			return sessionError(invalidField, "%v", err)
		}
	}
	b := s.conn.Batch
	b.Ranges = append(b.Ranges, settlement)
	if !settled {
		b.Confirms = s.appendDisposition(b.Confirms, roleSender, first, last, state)
	}
	return nil
}

func readModified(f codec.Fields) (engine.Disposition, engine.Modification) {
	failed, undeliverableHere, modify := f.Bool(), f.Bool(), convert.Annotate(f.Next())
	switch {
	case undeliverableHere:
		return engine.Reject, modify
	case failed:
		return engine.Fail, modify
	default:
		return engine.Requeue, modify
	}
}

// deliveryID is the engine's tag, counted from zero and wrapping round.
func deliveryID(tag uint64) uint32 { return uint32(tag - 1) }

// tagsOf gives the engine's tags for a range of delivery ids, cut off at the last delivery that was sent.
func tagsOf(first, last uint32, lastTag uint64) (firstTag, endTag uint64) {
	end := int64(lastTag) + int64(int32(last-deliveryID(lastTag)))
	return uint64(max(end-int64(last-first), 1)), uint64(max(min(end, int64(lastTag)), 0))
}
