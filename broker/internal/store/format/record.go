package format

import (
	"hash/crc32"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
)

// RecordKind is the first byte of a record, which is a frame in a batch.
type RecordKind byte

// The kinds of record, with their fields. A sub-queue is its queue's ID and its priority.
const (
	RecordPut           RecordKind = 1 + iota // key, value
	RecordDelete                              // key
	RecordCreateQueue                         // ID, definition
	RecordDefineQueue                         // ID, definition
	RecordDeleteQueue                         // ID
	RecordMessage                             // a message
	RecordPlacements                          // a sub-queue and a placement for each that got the message just before
	RecordRemove                              // sub-queue, first seq, count, totals
	RecordDeliveryState                       // sub-queue, seq, state
	RecordDelivered                           // sub-queue, a seq from which none has been sent
	RecordRestart                             // whether every message counts as sent
	RecordMembership                          // Raft's data, alone in its batch
	RecordVersion                             // the version that the format moves to
)

// IsMembership reports whether a batch is a change of Raft's membership.
func IsMembership(records []byte) bool {
	return len(records) > FrameHeaderSize && RecordKind(records[FrameHeaderSize]) == RecordMembership
}

// OnlyMessagesAreDamaged reports whether some records fail their checksums, and all of those are
// messages. It goes by the record after each, since only a message is followed by placements.
func OnlyMessagesAreDamaged(records []byte) (damaged bool) {
	for len(records) > 0 {
		record, rest := SplitFrame(records)
		if records = rest; record != nil {
			continue
		}
		if next, _ := SplitFrame(rest); next == nil || RecordKind(next[0]) != RecordPlacements {
			return false
		}
		damaged = true
	}
	return damaged
}

// AppendDefinition keeps nil, which marks a temporary queue, apart from empty.
func AppendDefinition(out, definition []byte) []byte {
	return AppendBytes(AppendNumbers(out, Bit(definition != nil)), definition)
}

// Definition reads a queue's definition.
func (d *Decoder) Definition() []byte {
	durable, definition := d.Number() != 0, d.Bytes()
	if durable && definition == nil {
		return []byte{}
	}
	return definition
}

// Totals counts messages and the bytes of their bodies. The first two include the transient ones.
type Totals struct {
	Messages, Bytes, TransientMessages, TransientBytes int64
}

// TotalsOf gives the totals of one message.
func TotalsOf(bodySize int, transient bool) Totals {
	if transient {
		return Totals{1, int64(bodySize), 1, int64(bodySize)}
	}
	return Totals{Messages: 1, Bytes: int64(bodySize)}
}

// Add adds other totals, or with a sign of -1 subtracts them.
func (t *Totals) Add(other Totals, sign int64) {
	t.Messages += sign * other.Messages
	t.Bytes += sign * other.Bytes
	t.TransientMessages += sign * other.TransientMessages
	t.TransientBytes += sign * other.TransientBytes
}

// AppendTotals writes all four.
func AppendTotals(out []byte, t Totals) []byte {
	return AppendNumbers(out, uint64(t.Messages), uint64(t.Bytes), uint64(t.TransientMessages), uint64(t.TransientBytes))
}

// Totals reads all four.
func (d *Decoder) Totals() Totals {
	return Totals{int64(d.Number()), int64(d.Number()), int64(d.Number()), int64(d.Number())}
}

// AppendMessage puts the body last and without a length, so a message ends its frame.
func AppendMessage(out []byte, m *message.Message) []byte {
	return append(appendEnvelope(out, m), m.Body...)
}

// envelopes has buffers for MessageChecksum, since any that is given to a checksum is on the heap.
var envelopes = sync.Pool{New: func() any { return new([]byte) }}

// MessageChecksum gives the checksum of a message's record, without a copy of its body.
func MessageChecksum(m *message.Message) uint32 {
	envelope := envelopes.Get().(*[]byte)
	*envelope = appendEnvelope(append((*envelope)[:0], byte(RecordMessage)), m)
	checksum := crc32.Update(Checksum(*envelope), castagnoli, m.Body)
	envelopes.Put(envelope)
	return checksum
}

func appendEnvelope(out []byte, m *message.Message) []byte {
	out = AppendBytes(out, m.Exchange)
	out = AppendBytes(out, m.RoutingKey)
	out = AppendBytes(out, m.Properties)
	return AppendBytes(out, m.Annotations)
}

// Message points m into the data. It keeps m's Exchange if that is the same, to save an allocation.
func (d *Decoder) Message(m *message.Message) {
	if exchange := d.Bytes(); m.Exchange != string(exchange) {
		m.Exchange = string(exchange)
	}
	m.RoutingKey, m.Properties, m.Annotations = d.Bytes(), d.Bytes(), d.Bytes()
	m.Body = d.take(len(d.Data))
}

// SkipMessage gives the size of the message's body.
func (d *Decoder) SkipMessage() uint32 {
	for range 4 {
		d.Bytes()
	}
	return uint32(len(d.take(len(d.Data))))
}

// The flags of a QueueEntry. A placement has the first two, and version 1 only the first.
const (
	flagTransient = 1 << iota
	flagDeliveryState
	flagReference
	flagLost
	flagUnshared
)

// AppendPlacement writes what one sub-queue knows of a message.
func AppendPlacement(out []byte, seq uint64, expires int64, deliveryState uint64, transient bool) []byte {
	return appendPlacement(out, seq, expires, deliveryState, Bit(transient)*flagTransient)
}

func appendPlacement(out []byte, seq uint64, expires int64, deliveryState, flags uint64) []byte {
	if deliveryState == 0 {
		return AppendNumbers(out, seq, uint64(expires), flags)
	}
	return AppendNumbers(out, seq, uint64(expires), flags|flagDeliveryState, deliveryState)
}

// Placement reads what AppendPlacement wrote.
func (d *Decoder) Placement() (seq uint64, expires int64, deliveryState uint64, transient bool) {
	seq, expires, deliveryState, flags := d.placement()
	return seq, expires, deliveryState, flags&flagTransient != 0
}

func (d *Decoder) placement() (seq uint64, expires int64, deliveryState, flags uint64) {
	seq, expires, flags = d.Number(), int64(d.Number()), d.Number()
	if flags&flagDeliveryState != 0 {
		deliveryState = d.Number()
	}
	return seq, expires, deliveryState, flags
}
