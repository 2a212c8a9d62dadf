package store

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/warrenmq/warren/broker/internal/message"
)

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// A frame is a payload of at least one byte, after its length and its checksum.
const frameHeaderSize = 8

// beginFrame leaves room for the header that endFrame fills in.
func beginFrame(out []byte) []byte { return order.AppendUint64(out, 0) }

func endFrame(frame []byte) {
	payload := frame[frameHeaderSize:]
	order.PutUint32(frame, uint32(len(payload)))
	order.PutUint32(frame[4:], checksum(payload))
}

// frameHeader is for a payload that is not to be copied behind it.
func frameHeader(payload []byte) []byte {
	return order.AppendUint32(order.AppendUint32(nil, uint32(len(payload))), checksum(payload))
}

// splitFrame splits off the frame at the start of data. The payload of a damaged frame is nil, and
// rest is then what follows if its length is to be believed.
func splitFrame(data []byte) (payload, rest []byte) {
	if len(data) < frameHeaderSize {
		return nil, nil
	}
	size := uint64(order.Uint32(data))
	if size == 0 || size > uint64(len(data)-frameHeaderSize) {
		return nil, nil
	}
	payload, rest = data[frameHeaderSize:][:size], data[frameHeaderSize:][size:]
	if checksum(payload) != order.Uint32(data[4:]) {
		return nil, rest
	}
	return payload, rest
}

func appendNumbers(out []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		out = binary.AppendUvarint(out, n)
	}
	return out
}

func appendBytes[T ~[]byte | ~string](out []byte, data T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(data))), data...)
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// appendDefinition keeps nil, which marks a temporary queue, apart from empty.
func appendDefinition(out, definition []byte) []byte {
	return appendBytes(appendNumbers(out, bit(definition != nil)), definition)
}

func appendTally(out []byte, t Totals) []byte {
	return appendNumbers(out, uint64(t.Messages), uint64(t.Bytes), uint64(t.TransientMessages), uint64(t.TransientBytes))
}

// appendMessage puts the body last and without a length, so a message ends its frame.
func appendMessage(out []byte, m *message.Message) []byte {
	out = appendBytes(out, m.Exchange)
	out = appendBytes(out, m.RoutingKey)
	out = appendBytes(out, m.Properties)
	out = appendBytes(out, m.Annotations)
	return append(out, m.Body...)
}

// decoder reads what the append functions wrote. Past the end it gives zeros and sets bad.
type decoder struct {
	data []byte
	bad  bool
}

func (d *decoder) more() bool { return len(d.data) > 0 }

func (d *decoder) fail() { d.data, d.bad = nil, true }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.data = d.data[size:]
	return n
}

func (d *decoder) flag() bool { return d.number() != 0 }

// count reads the length of a list, whose items take at least a byte each.
func (d *decoder) count() int {
	n := d.number()
	if n > uint64(len(d.data)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) take(n int) []byte {
	if n == 0 {
		return nil
	}
	taken := d.data[:n:n]
	d.data = d.data[n:]
	return taken
}

func (d *decoder) bytes() []byte { return d.take(d.count()) }

func (d *decoder) definition() []byte {
	durable, definition := d.flag(), d.bytes()
	if durable && definition == nil {
		return []byte{}
	}
	return definition
}

func (d *decoder) tally() Totals {
	return Totals{int64(d.number()), int64(d.number()), int64(d.number()), int64(d.number())}
}

// message points m into the data. It keeps m's Exchange if that is the same, to save an allocation.
func (d *decoder) message(m *message.Message) {
	if exchange := d.bytes(); m.Exchange != string(exchange) {
		m.Exchange = string(exchange)
	}
	m.RoutingKey, m.Properties, m.Annotations = d.bytes(), d.bytes(), d.bytes()
	m.Body = d.take(len(d.data))
}

func isMessage(data []byte) bool {
	d := decoder{data: data}
	d.bodySize()
	return !d.bad
}

// bodySize skips over a message and gives the size of its body.
func (d *decoder) bodySize() int {
	for range 4 {
		d.bytes()
	}
	return len(d.take(len(d.data)))
}
