package raw

import (
	"math/bits"
	"strings"
)

// Placeholders for a routing key or a header's value. Each is replaced, in every message, by as many
// hexadecimal digits as it has characters, so that frames keep their length.
const (
	// Slot takes each value below Message.Slots in turn, in a scattered order.
	Slot = "<slot>"
	// Unique never takes the same value twice.
	Unique = "<..unique..>"
	// Scattered is a decimal number, for a header. It takes values from Message.From on, within Message.Spread, in no order.
	Scattered = "<.scattered.>"
)

// slotStride is a prime, so it visits every slot, and large, so neighbours in time are apart in memory.
const slotStride = 1_000_003

// Message is the pattern of all that a publisher sends.
type Message struct {
	Exchange, Key string
	Headers       Table
	ID            string
	Slots         int
	From, Spread  uint64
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

func (m Message) putScattered(digits []byte, sequence uint64) {
	const golden = 0x9e3779b97f4a7c15
	offset, _ := bits.Mul64(sequence*golden, m.Spread)
	for i, value := len(digits)-1, m.From+offset; i >= 0; i, value = i-1, value/10 {
		digits[i] = '0' + byte(value%10)
	}
}

func putHex(digits []byte, value uint64) {
	for i := len(digits) - 1; i >= 0; i-- {
		digits[i] = "0123456789abcdef"[value&15]
		value >>= 4
	}
}
