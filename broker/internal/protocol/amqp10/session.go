package amqp10

import (
	"math"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

const (
	// maxHandle is the highest handle that a link may have.
	maxHandle = 255
	// sessionWindow is both of the broker's session windows. Link credit and TCP hold publishers back instead.
	sessionWindow = math.MaxInt32
)

// session uses the client's channel and handles as its own.
type session struct {
	conn          *connection
	channel       uint16
	engineSession *engine.Session
	confirms      *protocol.PendingConfirms
	// ended says that the broker has sent its end, and waits for the client's.
	ended      bool
	publishers map[uint32]*publisher
	consumers  map[uint32]*consumer
	// responders has those of the consumers that receive from the management node.
	responders []*consumer

	nextIncomingID atomic.Uint32
	outgoing
}

func (c *connection) begin(channel uint16, f *codec.Fields) (err error) {
	s := &session{conn: c, channel: channel, publishers: map[uint32]*publisher{}, consumers: map[uint32]*consumer{}}
	_, isReply := f.Optional()
	s.nextIncomingID.Store(f.Required())
	s.remoteIncomingWindow = f.Required()
	switch {
	case f.Err() != nil:
		return decodingError(f.Err())
	case int(channel) > c.Peer.ChannelMax:
		return connectionError(framingError, "channel number (%d) exceeds maximum channel number (%d)", channel, c.Peer.ChannelMax)
	case c.sessions[channel] != nil:
		return connectionError(illegalState, "channel %d has a session already", channel)
	case isReply:
		return connectionError(illegalState, "a begin answers one that the broker never sent")
	}
	if s.engineSession, err = c.EngineConn.OpenSession(int(channel), s); err != nil {
		return err
	}
	s.confirms = c.NewPendingConfirms()
	c.sessions[channel] = s
	c.send(channel, codec.Begin, newFields().Ushort(channel).Uint(0).Uint(sessionWindow).Uint(sessionWindow).Uint(maxHandle))
	return nil
}

func (s *session) handle(f *frame) error {
	switch f.performative {
	case codec.Transfer:
		return s.transfer(&f.fields, f.payload)
	case codec.Disposition:
		return s.disposition(&f.fields)
	case codec.Flow:
		return s.flow(&f.fields)
	case codec.Attach:
		return s.attach(&f.fields)
	default:
		return s.detach(&f.fields)
	}
}

// end requeues what is unsettled, and sends the broker's end once all that the session did is stored.
func (s *session) end(reason *amqpError) error {
	if s.ended {
		return nil
	}
	s.ended = true
	s.engineSession.Close()
	s.dropOutgoing(s.sending) // the engine no longer calls the session
	for _, p := range s.publishers {
		p.release()
	}
	for _, c := range s.consumers {
		c.release()
	}
	s.publishers, s.consumers = nil, nil
	err := s.conn.EngineConn.Sync()
	if s.confirms.Close(); err == nil {
		s.conn.send(s.channel, codec.End, reason.appendTo(nil))
	}
	return err
}

// sendFlow sends the session's windows, followed by a link's fields if there are any.
func (s *session) sendFlow(link codec.Encoder) {
	s.conn.Socket.Out.Append(func(out []byte) []byte { // nextOutgoingID needs the write buffer's lock
		fields := newFields().Uint(s.nextIncomingID.Load()).Uint(sessionWindow).Uint(s.nextOutgoingID).Uint(sessionWindow)
		return appendFrame(out, s.channel, codec.Flow, append(fields, link...))
	})
}

func (s *session) flow(f *codec.Fields) error {
	received, window := f.Uint(0), f.Required()
	f.Skip(2) // the client's next-outgoing-id and outgoing-window
	handle, forLink := f.Optional()
	count, counted := f.Optional()
	credit, credited := f.Optional()
	f.Skip(1) // available
	drain, echo := f.Bool(), f.Bool()
	if f.Err() != nil {
		return decodingError(f.Err())
	}
	var c *consumer
	switch p := s.publishers[handle]; {
	case !forLink:
		if echo {
			s.sendFlow(nil)
		}
	case p != nil:
		if counted {
			p.deliveryCount = count
		}
		if echo || p.needsCredit() {
			p.grantCredit()
		}
	default:
		if c = s.consumers[handle]; c == nil {
			return unattachedError(handle)
		}
	}
	return s.engineSession.UpdateFlow(func() *engine.Consumer {
		defer s.sendResponses()
		s.setWindow(received, window)
		if c == nil {
			return nil
		}
		if credited {
			c.linkCredit = remaining(credit, c.deliveryCount-count)
		}
		return c.applyFlow(drain, echo)
	})
}

// remaining is what is left of a window or of link credit after what was in flight when the client granted it.
func remaining(allowance, inFlight uint32) uint32 { return allowance - min(inFlight, allowance) }

func unattachedError(handle uint32) error {
	return sessionError(unattachedHandle, "no link is attached with the handle %d", handle)
}
