package message

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
)

// Value is one encoded field value: its Kind, then its bytes. The nil Value means "absent".
type Value []byte

// Kind is a field's type letter, as RabbitMQ reads them.
type Kind byte

// The kinds of field value.
const (
	KindBool    Kind = 't'
	KindInt8    Kind = 'b'
	KindUint8   Kind = 'B'
	KindInt16   Kind = 's'
	KindUint16  Kind = 'u'
	KindInt32   Kind = 'I'
	KindUint32  Kind = 'i'
	KindInt64   Kind = 'l'
	KindFloat32 Kind = 'f'
	KindFloat64 Kind = 'd'
	KindDecimal Kind = 'D'
	KindTime    Kind = 'T'
	KindText    Kind = 'S'
	KindBytes   Kind = 'x'
	KindArray   Kind = 'A'
	KindTable   Kind = 'F'
	KindVoid    Kind = 'V'

	// kindLong is the specification's letter for a signed 64-bit integer, which some clients send.
	kindLong Kind = 'L'
)

const lengthPrefixed = -1

// valueSizes has each kind's encoded size, with its letter. It is zero for an unknown kind.
var valueSizes = [256]int8{
	KindVoid: 1, KindBool: 2, KindInt8: 2, KindUint8: 2, KindInt16: 3, KindUint16: 3,
	KindInt32: 5, KindUint32: 5, KindFloat32: 5, KindDecimal: 6,
	KindInt64: 9, kindLong: 9, KindFloat64: 9, KindTime: 9,
	KindText: lengthPrefixed, KindBytes: lengthPrefixed, KindArray: lengthPrefixed, KindTable: lengthPrefixed,
}

func knownKind(kind Kind) bool { return valueSizes[kind] != 0 }

// splitValue splits off the value at the start of data, or gives nil if no whole one is there.
func splitValue(data []byte) (value Value, rest []byte) {
	if len(data) == 0 {
		return nil, nil
	}
	size := int(valueSizes[data[0]])
	if size == lengthPrefixed {
		size = 1 + sizeWithLength(data[1:])
	}
	if size == 0 || size > len(data) {
		return nil, nil
	}
	return data[:size:size], data[size:]
}

// sizeWithLength is the size of the 32-bit length at the start of data plus what it counts,
// capped just past the end of data.
func sizeWithLength(data []byte) int {
	if len(data) < 4 {
		return 4
	}
	return 4 + int(min(uint64(binary.BigEndian.Uint32(data)), uint64(len(data))))
}

func appendWithLength[T ~[]byte | ~string](out []byte, data T) []byte {
	return append(binary.BigEndian.AppendUint32(out, uint32(len(data))), data...)
}

// Kind gives the value's type, or zero for an absent value.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return 0
	}
	return Kind(v[0])
}

// Int gives an integer of any width.
func (v Value) Int() (int64, bool) {
	switch v.Kind() {
	case KindInt8:
		return int64(int8(v[1])), true
	case KindUint8:
		return int64(v[1]), true
	case KindInt16:
		return int64(int16(binary.BigEndian.Uint16(v[1:]))), true
	case KindUint16:
		return int64(binary.BigEndian.Uint16(v[1:])), true
	case KindInt32:
		return int64(int32(binary.BigEndian.Uint32(v[1:]))), true
	case KindUint32:
		return int64(binary.BigEndian.Uint32(v[1:])), true
	case KindInt64, kindLong:
		return int64(binary.BigEndian.Uint64(v[1:])), true
	default:
		return 0, false
	}
}

// Float gives a floating-point number of either width.
func (v Value) Float() (float64, bool) {
	switch v.Kind() {
	case KindFloat32:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v[1:]))), true
	case KindFloat64:
		return math.Float64frombits(binary.BigEndian.Uint64(v[1:])), true
	default:
		return 0, false
	}
}

// Bool gives a boolean.
func (v Value) Bool() (value, ok bool) {
	ok = v.Kind() == KindBool
	return ok && v[1] != 0, ok
}

// Text gives the bytes of a text or a byte array.
func (v Value) Text() ([]byte, bool) {
	if kind := v.Kind(); kind != KindText && kind != KindBytes {
		return nil, false
	}
	return v[5:], true
}

// Table gives a nested table.
func (v Value) Table() (Table, bool) {
	if v.Kind() != KindTable {
		return nil, false
	}
	return Table(v[5:]), true
}

// Items yields the items of an array, and nothing for any other kind.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != KindArray {
			return
		}
		item, rest := splitValue(v[5:])
		for item != nil && yield(item) {
			item, rest = splitValue(rest)
		}
	}
}

func (v Value) validate(depth int) error {
	if table, ok := v.Table(); ok {
		return table.validate(depth + 1)
	}
	if v.Kind() != KindArray {
		return nil
	}
	if depth >= MaxNesting {
		return errTooDeep
	}
	left := len(v) - 5
	for item := range v.Items() {
		if err := item.validate(depth + 1); err != nil {
			return err
		}
		left -= len(item)
	}
	switch {
	case left == 0:
		return nil
	case knownKind(Kind(v[len(v)-left])):
		return errTableCutShort
	default:
		return fmt.Errorf("an array has an item of the unknown type %q", v[len(v)-left])
	}
}

// AppendCanonical appends an encoding of v that is the same for equal values: integers and floats
// at their widest, byte arrays as text, and tables sorted. The result is itself a valid Value.
func (v Value) AppendCanonical(out []byte) []byte {
	if n, ok := v.Int(); ok {
		return binary.BigEndian.AppendUint64(append(out, byte(KindInt64)), uint64(n))
	}
	if f, ok := v.Float(); ok {
		return binary.BigEndian.AppendUint64(append(out, byte(KindFloat64)), math.Float64bits(f))
	}
	switch v.Kind() {
	case KindBool:
		return append(out, byte(KindBool), min(v[1], 1))
	case KindBytes:
		return append(append(out, byte(KindText)), v[1:]...)
	case KindTable, KindArray:
		return v.appendCanonicalContainer(out)
	default:
		return append(out, v...)
	}
}

func (v Value) appendCanonicalContainer(out []byte) []byte {
	out = append(out, v[0], 0, 0, 0, 0)
	start := len(out)
	if table, ok := v.Table(); ok {
		out = table.AppendCanonical(out)
	} else {
		for item, rest := splitValue(v[5:]); item != nil; item, rest = splitValue(rest) {
			out = item.AppendCanonical(out)
		}
	}
	binary.BigEndian.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}
