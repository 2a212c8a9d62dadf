package amqp10

import (
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

// maxModifiedBytes limits the annotations of a modified outcome, times the deliveries that it is for.
const maxModifiedBytes = 16 << 20

// appendDisposition settles a range of deliveries.
func (s *session) appendDisposition(out []byte, role bool, first, last uint32, state []byte) []byte {
	fields := newFields().Bool(role).Uint(first)
	if last == first {
		fields = fields.Null()
	} else {
		fields = fields.Uint(last)
	}
	return appendFrame(out, s.channel, codec.Disposition, fields.Bool(true).Value(state))
}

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
	var answer engine.RangeSettlement
	switch {
	case kind == codec.Accepted:
		answer.Disposition = engine.Accept
	case kind == codec.Rejected:
		answer.Disposition = engine.Reject
	case kind == codec.Released, kind == codec.Received, state == nil:
		answer.Disposition = engine.Requeue
	case kind == codec.Modified:
		answer.Disposition, answer.Modify = readModified(outcome.Fields())
	default:
		return sessionError(invalidField, "a disposition has a state that is no outcome")
	}
	answer.First, answer.Last = tagsOf(first, last, s.lastTag.Load())
	if answer.Modify != nil && (uint64(last-first)+1)*uint64(len(state)) > maxModifiedBytes {
		return sessionError(limitExceeded, "a disposition would add more than %d bytes of annotations to its messages", maxModifiedBytes)
	}
	b := s.openBatch()
	b.answers = append(b.answers, answer)
	if !settled {
		b.frames = s.appendDisposition(b.frames, roleSender, first, last, state)
	}
	return nil
}

func readModified(f codec.Fields) (engine.Disposition, engine.Modification) {
	failed, undeliverableHere, amend := f.Bool(), f.Bool(), convert.Annotate(f.Next())
	switch {
	case undeliverableHere:
		return engine.Reject, amend
	case failed:
		return engine.Fail, amend
	default:
		return engine.Requeue, amend
	}
}

// deliveryID is the engine's tag, counted from zero and wrapping round.
func deliveryID(tag uint64) uint32 { return uint32(tag - 1) }

// tagsOf gives the tags of a range of ids, as far as they have been sent. A client cannot answer what it has not seen.
func tagsOf(first, last uint32, lastTag uint64) (firstTag, endTag uint64) {
	end := int64(lastTag) + int64(int32(last-deliveryID(lastTag)))
	return uint64(max(end-int64(last-first), 1)), uint64(max(min(end, int64(lastTag)), 0))
}
