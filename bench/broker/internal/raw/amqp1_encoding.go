package raw

import (
	"encoding/binary"
	"slices"
)

// The descriptors of AMQP 1.0 that the benchmark meets.
const (
	open          = 0x10
	begin         = 0x11
	attach        = 0x12
	flowState     = 0x13
	transfer      = 0x14
	disposition   = 0x15
	accepted      = 0x24
	source        = 0x28
	target        = 0x29
	saslOffer     = 0x40
	saslInit      = 0x41
	saslOutcome   = 0x44
	headerSection = 0x70
	dataSection   = 0x75
)

// Format codes.
const (
	codeNull, codeTrue, codeFalse      = 0x40, 0x41, 0x42
	codeUbyte, codeSmallUlong          = 0x50, 0x53
	codeUint                           = 0x70
	codeBinary, codeString, codeSymbol = 0xb0, 0xb1, 0xb3
	codeList                           = 0xc0
)

var null, yes, no = []byte{codeNull}, []byte{codeTrue}, []byte{codeFalse}

// number has the same length for any value, so that a frame can be patched.
func number(n uint32) []byte { return binary.BigEndian.AppendUint32([]byte{codeUint}, n) }

func sized(code byte, content string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{code}, uint32(len(content))), content...)
}

// composite is for fields of under 255 bytes together.
func composite(descriptor byte, fields ...[]byte) []byte {
	content := slices.Concat(fields...)
	return append([]byte{0, codeSmallUlong, descriptor, codeList, byte(len(content) + 1), byte(len(fields))}, content...)
}

const frameHeadSize = 8

func framed(parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	var kind byte
	if body[2] == saslInit {
		kind = 1
	}
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(frameHeadSize+len(body))), 2, kind, 0, 0), body...)
}

// values is a run of encoded values from a broker. Past its end, or once it is cut short, each is null.
type values []byte

// widths has, by a format code's upper half, the size of a fixed value or of the size that any other starts with.
var widths = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

func unsigned(digits []byte) (n int) {
	for _, digit := range digits {
		n = n<<8 | int(digit)
	}
	return n
}

// next gives a value's descriptor or zero, its format code, and its content, which for a list is the items.
func (v *values) next() (descriptor, code byte, content values) {
	rest := *v
	if *v = nil; len(rest) > 3 && rest[0] == 0 {
		descriptor, rest = rest[2], rest[3:]
	}
	if len(rest) == 0 || len(rest) <= widths[rest[0]>>4] {
		return 0, codeNull, nil
	}
	code, width := rest[0], widths[rest[0]>>4]
	start, end := 1, 1+width
	if code >= 0xa0 {
		start, end = end, end+unsigned(rest[1:end])
	}
	if code >= codeList {
		start += width
	}
	if start > end || end > len(rest) {
		return 0, codeNull, nil
	}
	*v = rest[end:]
	return descriptor, code, rest[start:end]
}

func (v *values) number() (n uint32, present bool) {
	_, code, content := v.next()
	return uint32(unsigned(content)), code != codeNull
}

func (v *values) skip(n int) {
	for range n {
		v.next()
	}
}

// body gives as much of a message's data section as there is.
func (v values) body() []byte {
	for len(v) > 3 && v[2] != dataSection {
		v.next()
	}
	if len(v) <= 3 {
		return nil
	}
	return v[min(4+widths[v[3]>>4], len(v)):]
}
