package amqp10

import (
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

const (
	roleSender, roleReceiver = false, true

	sendUnsettled, sendSettled, sendMixed = 0, 1, 2
	receiveFirst                          = 0
)

// link is what publishers and consumers have in common.
type link struct {
	session *session
	handle  uint32
	// detached says that the broker's detach is sent or about to be. The engine may set it from any goroutine.
	detached atomic.Bool
	// exclusiveQueue was declared for this link, and is deleted with it.
	exclusiveQueue string
	// pair is the link's name if it leads to or from the management node, and otherwise nil.
	pair *string
}

// attachFrame is a client's attach.
type attachFrame struct {
	name                         []byte
	handle                       uint32
	isReceiver                   bool // the client's role
	sndSettleMode, rcvSettleMode uint32
	source, target               codec.Value
	initialDeliveryCount         uint32
	maxMessageBytes              uint64
	properties                   codec.Value
}

// terminus is the end of a link that lies in the broker.
type terminus struct {
	address               string
	durable, dynamic      bool
	filters, capabilities codec.Value
}

func (s *session) attach(f *codec.Fields) error {
	a := attachFrame{name: f.Bytes(), handle: f.Required(), isReceiver: f.Bool(), sndSettleMode: f.Uint(sendMixed), rcvSettleMode: f.Uint(receiveFirst)}
	a.source, a.target = f.Next(), f.Next()
	f.Skip(2) // unsettled and incomplete-unsettled: links are not resumed
	a.initialDeliveryCount = f.Uint(0)
	a.maxMessageBytes, _ = f.Next().Uint()
	f.Skip(2) // capabilities
	a.properties = f.Next()
	switch {
	case f.Err() != nil:
		return decodingError(f.Err())
	case a.handle > maxHandle:
		return connectionError(framingError, "link handle value (%d) exceeds maximum link handle value (%d)", a.handle, maxHandle)
	case s.publishers[a.handle] != nil || s.consumers[a.handle] != nil:
		return sessionError(handleInUse, "a link is attached with the handle %d already", a.handle)
	case !a.isReceiver:
		return s.attachPublisher(&a)
	default:
		return s.attachConsumer(&a)
	}
}

// readTerminus reads a source or a target.
func readTerminus(v codec.Value, wanted codec.Descriptor) (t terminus, err error) {
	kind, list := v.Described()
	if kind == codec.Coordinator {
		return t, linkError(notImplemented, "transactions are not supported over AMQP 1.0")
	}
	f := list.Fields()
	t.address, t.durable = string(f.Bytes()), f.Uint(0) > 0
	f.Skip(2) // expiry-policy, timeout
	t.dynamic = f.Bool()
	if f.Skip(1); kind == codec.Source { // dynamic-node-properties
		f.Skip(1) // distribution-mode
		t.filters = f.Next()
		f.Skip(2) // default-outcome, outcomes
	}
	if t.capabilities = f.Next(); kind != wanted || f.Err() != nil {
		return t, linkError(invalidField, "the link's source or target is missing or malformed")
	}
	return t, nil
}

// fields gives those that a source and a target both start with.
func (t *terminus) fields() codec.Encoder {
	fields := codec.Encoder{}
	switch {
	case t.dynamic:
		lifetime := codec.Encoder{}.Symbol("lifetime-policy").Composite(codec.DeleteOnClose, nil)
		return fields.String(t.address).Uint(0).Symbol("link-detach").Uint(0).Bool(true).Map(lifetime)
	case t.address == "":
		return fields.Nulls(6)
	default:
		return fields.String(t.address).Nulls(5)
	}
}

// replyFields gives the fields of the broker's attach, up to its target.
func (a *attachFrame) replyFields(rcvSettleMode uint32, source, target []byte) codec.Encoder {
	return codec.Encoder{}.StringBytes(a.name).Uint(a.handle).Bool(!a.isReceiver).
		Ubyte(uint8(a.sndSettleMode)).Ubyte(uint8(rcvSettleMode)).Value(source).Value(target)
}

// refuse replies to an attach with a null terminus and then detaches, which is how the specification refuses a link.
func (l *link) refuse(a *attachFrame, reason error) error {
	f := asAMQPError(reason)
	if f == nil || f.scope != linkScope {
		return reason
	}
	fields := a.replyFields(receiveFirst, a.source, nil)
	if a.isReceiver {
		fields = a.replyFields(receiveFirst, nil, a.target).Nulls(2).Uint(0)
	}
	l.session.conn.send(l.session.channel, codec.Attach, fields)
	l.deleteExclusiveQueue()
	return l.sendDetach(true, f)
}

// declareExclusiveQueue declares the link's own queue, and gives its address.
func (l *link) declareExclusiveQueue() (address string, err error) {
	declared, err := l.session.conn.EngineConn.DeclareQueue(catalog.Queue{Exclusive: true})
	l.exclusiveQueue = declared.Name
	return convert.QueueAddress(declared.Name), err
}

func (l *link) deleteExclusiveQueue() {
	if l.exclusiveQueue != "" {
		// If the user may no longer delete the queue, it is deleted with the connection.
		_, _, _ = l.session.conn.EngineConn.DeleteQueue(l.exclusiveQueue, engine.DeleteIf{})
		l.exclusiveQueue = ""
	}
}

func (l *link) appendDetach(out []byte, closed bool, reason *amqpError) []byte {
	return appendFrame(out, l.session.channel, codec.Detach, reason.appendTo(newFields().Uint(l.handle).Bool(closed)))
}

// sendDetach sends at most one detach. It first waits for the store, so that the link's pending confirms go before it.
func (l *link) sendDetach(closed bool, reason *amqpError) error {
	if l.detached.Swap(true) {
		return nil
	}
	err := l.session.conn.EngineConn.Sync()
	if err == nil {
		l.session.confirms.Add(0, l.appendDetach(nil, closed, reason))
	}
	return err
}

func (s *session) detach(f *codec.Fields) error {
	handle, closed := f.Required(), f.Bool()
	if f.Err() != nil {
		return decodingError(f.Err())
	}
	if p := s.publishers[handle]; p != nil {
		delete(s.publishers, handle)
		p.release()
		return p.sendDetach(closed, nil)
	}
	if c := s.consumers[handle]; c != nil {
		delete(s.consumers, handle)
		c.release()
		return c.sendDetach(closed, nil)
	}
	return nil
}
