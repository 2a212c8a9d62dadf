package mqtt

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
)

// The types of packet.
const (
	typeConnect     = 1
	typeConnAck     = 2
	typePublish     = 3
	typePubAck      = 4
	typePubRel      = 6
	typeSubscribe   = 8
	typeSubAck      = 9
	typeUnsubscribe = 10
	typeUnsubAck    = 11
	typePingReq     = 12
	typePingResp    = 13
	typeDisconnect  = 14
)

// The flags of a PUBLISH.
const (
	flagRetain    = 1 << 0
	flagQoSShift  = 1
	flagDuplicate = 1 << 3
)

const (
	// maxLengthBytes is how many bytes a packet's length may take, and maxVarint is the highest that fits.
	maxLengthBytes = 4
	maxVarint      = 1<<(7*maxLengthBytes) - 1
	maxPacketSize  = 1 + maxLengthBytes + maxVarint
)

var (
	errBadLength = failf(malformedPacket, "a length or a subscription identifier has more than four bytes")
	errTruncated = failf(malformedPacket, "a packet is cut short")
	errTooLong   = failf(malformedPacket, "a packet is longer than its fields")
	errBadText   = failf(malformedPacket, "a text is not UTF-8, or has a zero byte")
	errNoID      = failf(protocolError, "a packet's identifier is zero")
)

// packet is MQTT's frame. It reads fields in place, and gives zeroes after an error, so callers check only once, with finish.
type packet struct {
	kind, flags byte
	rest        []byte
	err         error
	// memory is where a large packet lies.
	memory *message.Memory
}

// parseFixedHeader gives a packet's remaining length, and the size of its fixed header. That size
// is zero if the header has not all arrived.
func parseFixedHeader(data []byte) (length, size int, err error) {
	if len(data) < 2 {
		return 0, 0, nil
	}
	encoded := data[1:min(len(data), 1+maxLengthBytes)]
	n, used := binary.Uvarint(encoded)
	switch {
	case used > 0:
		return int(n), 1 + used, nil
	case len(encoded) == maxLengthBytes:
		return 0, 0, errBadLength
	default:
		return 0, 0, nil
	}
}

func (p *packet) fail(err error) {
	if p.rest = nil; p.err == nil {
		p.err = err
	}
}

func (p *packet) take(n int) []byte {
	if n > len(p.rest) {
		p.fail(errTruncated)
		return []byte{0, 0}
	}
	taken := p.rest[:n:n]
	p.rest = p.rest[n:]
	return taken
}

func (p *packet) byte() byte     { return p.take(1)[0] }
func (p *packet) uint16() uint16 { return binary.BigEndian.Uint16(p.take(2)) }
func (p *packet) bytes() []byte  { return p.take(int(p.uint16())) }

func (p *packet) varint() int {
	n, used := binary.Uvarint(p.rest[:min(len(p.rest), maxLengthBytes)])
	if used == 0 && len(p.rest) >= maxLengthBytes {
		p.fail(errBadLength)
	} else if used == 0 {
		p.fail(errTruncated)
	}
	p.rest = p.rest[used:]
	return int(n)
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func (p *packet) text() []byte {
	text := p.bytes()
	if !isText(text) {
		p.fail(errBadText)
	}
	return text
}

func (p *packet) id() uint16 {
	id := p.uint16()
	if id == 0 {
		p.fail(errNoID)
	}
	return id
}

func (p *packet) finish() error {
	if p.err == nil && len(p.rest) > 0 {
		return errTooLong
	}
	return p.err
}

func appendFixedHeader(out []byte, kind, flags byte, length int) []byte {
	return binary.AppendUvarint(append(out, kind<<4|flags), uint64(length))
}

// appendAck appends a PUBACK, a SUBACK or an UNSUBACK that has no properties.
func appendAck(out []byte, kind byte, id uint16, codes ...byte) []byte {
	return append(binary.BigEndian.AppendUint16(appendFixedHeader(out, kind, 0, 2+len(codes)), id), codes...)
}
