package format

import (
	"encoding/binary"
	"hash/crc32"
)

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Checksum is CRC-32C.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// FrameHeaderSize is that of the length and the checksum before a frame's payload, which is at least one byte.
const FrameHeaderSize = 8

// BeginFrame leaves room for the header that EndFrame fills in.
func BeginFrame(out []byte) []byte { return order.AppendUint64(out, 0) }

// EndFrame takes all of a frame, from its header on.
func EndFrame(frame []byte) { EndFrameWith(Checksum(frame[FrameHeaderSize:]), frame) }

// EndFrameWith is EndFrame for a payload whose checksum is known.
func EndFrameWith(checksum uint32, frame []byte) {
	order.PutUint32(frame, uint32(len(frame)-FrameHeaderSize))
	order.PutUint32(frame[4:], checksum)
}

// FrameHeader gives the header alone, which saves copying a large payload behind it.
func FrameHeader(payload []byte) []byte {
	return order.AppendUint32(order.AppendUint32(nil, uint32(len(payload))), Checksum(payload))
}

// ParseFrameHeader gives what a header says of its payload.
func ParseFrameHeader(data []byte) (size uint64, checksum uint32) {
	return uint64(order.Uint32(data)), order.Uint32(data[4:])
}

// SplitFrame splits off the frame at the start of data. The payload of a damaged frame is nil, and
// rest is then what follows if its length is to be believed.
func SplitFrame(data []byte) (payload, rest []byte) {
	if len(data) < FrameHeaderSize {
		return nil, nil
	}
	size, checksum := ParseFrameHeader(data)
	if size == 0 || size > uint64(len(data)-FrameHeaderSize) {
		return nil, nil
	}
	payload, rest = data[FrameHeaderSize:][:size], data[FrameHeaderSize:][size:]
	if Checksum(payload) != checksum {
		return nil, rest
	}
	return payload, rest
}

// AppendNumbers writes each as a varint.
func AppendNumbers(out []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		out = binary.AppendUvarint(out, n)
	}
	return out
}

// AppendBytes writes data after its length.
func AppendBytes[T ~[]byte | ~string](out []byte, data T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(data))), data...)
}

// Bit gives 1 for true.
func Bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Decoder reads what the Append functions wrote. Past the end it gives zeros and sets Failed.
type Decoder struct {
	Data   []byte // what is left
	Failed bool
}

// More reports whether anything is left.
func (d *Decoder) More() bool { return len(d.Data) > 0 }

// Done reports whether all was read, and was well formed.
func (d *Decoder) Done() bool { return !d.Failed && !d.More() }

func (d *Decoder) fail() { d.Data, d.Failed = nil, true }

// Number reads a varint.
func (d *Decoder) Number() uint64 {
	n, size := binary.Uvarint(d.Data)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.Data = d.Data[size:]
	return n
}

// count reads the length of a list, whose elements take at least a byte each.
func (d *Decoder) count() int {
	n := d.Number()
	if n > uint64(len(d.Data)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *Decoder) take(n int) []byte {
	if n == 0 {
		return nil
	}
	taken := d.Data[:n:n]
	d.Data = d.Data[n:]
	return taken
}

// Bytes points into the data, and gives nil for none.
func (d *Decoder) Bytes() []byte { return d.take(d.count()) }
