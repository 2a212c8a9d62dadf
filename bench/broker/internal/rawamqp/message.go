package rawamqp

import (
	"bytes"
	"slices"
	"strings"
)

// Placeholders for a routing key or a header's value. Each is replaced, in every message, by as many
// hexadecimal digits as it has characters, so that frames keep their length.
const (
	// Slot takes each value below Message.Slots in turn, in a scattered order.
	Slot = "<slot>"
	// Unique never takes the same value twice.
	Unique = "<..unique..>"
)

// slotStride is a prime, so it visits every slot, and large, so neighbours in time are apart in memory.
const slotStride = 1_000_003

// Message is the pattern of all that a publisher sends.
type Message struct {
	Exchange, Key string
	Headers       Table
	Slots         int
	Size          int
	Persistent    bool
}

// FillSlot puts a slot's number in place of Slot.
func FillSlot(pattern string, slot int) string { return fill(pattern, Slot, uint64(slot)) }

// Fill gives the key or header value that the pattern has in the message with that sequence number.
func (m Message) Fill(pattern string, sequence uint64) string {
	return fill(fill(pattern, Slot, m.slot(sequence)), Unique, sequence)
}

func (m Message) slot(sequence uint64) uint64 { return sequence * slotStride % uint64(max(m.Slots, 1)) }

func fill(pattern, placeholder string, value uint64) string {
	at := strings.Index(pattern, placeholder)
	if at < 0 {
		return pattern
	}
	filled := []byte(pattern)
	putHex(filled[at:at+len(placeholder)], value)
	return string(filled)
}

func putHex(digits []byte, value uint64) {
	for i := len(digits) - 1; i >= 0; i-- {
		digits[i] = "0123456789abcdef"[value&15]
		value >>= 4
	}
}

// template is one message's frames, and the offsets to patch in them; -1 where there is nothing to patch.
type template struct {
	frames             []byte
	body, slot, unique int
}

func (m Message) template(frameMax int) template {
	const hasHeaders, hasDeliveryMode, persistent = 1 << 13, 1 << 12, 2
	var flags uint16
	var properties Method
	if m.Headers != nil {
		flags, properties = flags|hasHeaders, properties.table(m.Headers)
	}
	if m.Persistent {
		flags, properties = flags|hasDeliveryMode, properties.u8(persistent)
	}
	header := Method{}.u16(basicPublish >> 16).u16(0).u64(uint64(m.Size)).u16(flags)

	out := method(basicPublish).u16(0).short(m.Exchange).short(m.Key).u8(0).frame(nil, 1)
	out = appendFrame(out, frameHeader, 1, append(header, properties...))
	t := template{body: len(out) + framePrefix, slot: bytes.Index(out, []byte(Slot)), unique: bytes.Index(out, []byte(Unique))}
	for part := range slices.Chunk(make([]byte, m.Size), frameMax-frameOverhead) {
		out = appendFrame(out, frameBody, 1, part)
	}
	t.frames = out
	return t
}
