// Package codec reads and writes AMQP 1.0's type system. Values stay encoded and are read in place,
// so no length or count that a peer declares allocates anything.
package codec

import (
	"iter"
)

// Value is one encoded value, constructor first, as Split gives it. The nil Value is absent, and reads as null.
type Value []byte

// Kind is a type, whichever of its encodings a value has.
type Kind uint8

// The kinds of value.
const (
	unknown Kind = iota
	Null
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

// The format codes that are written, or that stand for a value by themselves.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeUUID       = 0x98
	codeBinary     = 0xa0
	codeString     = 0xa1
	codeSymbol     = 0xa3
	codeList       = 0xc0
	codeMap        = 0xc1
	codeArray      = 0xe0
	// wide turns the code of a value with a one-byte size into that for four bytes.
	wide = 0x10
)

var kinds = [256]Kind{
	codeDescribed: Described, codeNull: Null, codeTrue: Bool, codeFalse: Bool, 0x56: Bool,
	codeUbyte: Ubyte, codeUshort: Ushort, codeUint0: Uint, codeSmallUint: Uint, codeUint: Uint,
	codeUlong0: Ulong, codeSmallUlong: Ulong, codeUlong: Ulong,
	codeByte: Byte, codeShort: Short, 0x54: Int, codeInt: Int, 0x55: Long, codeLong: Long,
	codeFloat: Float, codeDouble: Double, 0x74: Decimal, 0x84: Decimal, 0x94: Decimal,
	0x73: Char, codeTimestamp: Timestamp, codeUUID: UUID,
	codeBinary: Binary, codeBinary | wide: Binary, codeString: String, codeString | wide: String,
	codeSymbol: Symbol, codeSymbol | wide: Symbol, 0x45: List, codeList: List, codeList | wide: List,
	codeMap: Map, codeMap | wide: Map, codeArray: Array, codeArray | wide: Array,
}

// widths has, by a code's upper half, the size of a fixed value or of the size that any other starts with.
var widths = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

func sized(code byte) bool { return code >= codeBinary }

// sizeAfter is how many bytes of data belong to a value with that code, or -1 if they are not all there.
func sizeAfter(code byte, data []byte) int {
	width := widths[code>>4]
	switch {
	case kinds[code] == unknown, code == codeDescribed, len(data) < width:
		return -1
	case !sized(code):
		return width
	}
	if size := unsigned(data[:width]); size <= uint64(len(data)-width) {
		return width + int(size)
	}
	return -1
}

// unsigned reads a big-endian number of up to eight bytes.
func unsigned(data []byte) (n uint64) {
	for _, b := range data {
		n = n<<8 | uint64(b)
	}
	return n
}

// Split splits off the first value, without looking inside it. It gives nil if there is no whole one.
func Split(data []byte) (value Value, rest []byte) {
	at := 0
	// A described value is two values, and either may be described in turn.
	for missing := 1; missing > 0; {
		if at == len(data) {
			return nil, nil
		}
		code := data[at]
		if at++; code == codeDescribed {
			missing++
			continue
		}
		size := sizeAfter(code, data[at:])
		if size < 0 {
			return nil, nil
		}
		at, missing = at+size, missing-1
	}
	return data[:at:at], data[at:]
}

// Kind gives the value's type.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return Null
	}
	return kinds[v[0]]
}

// Bytes gives the content of a binary, a string or a symbol, or the big-endian bytes of a value of fixed size.
func (v Value) Bytes() []byte {
	switch {
	case len(v) == 0:
		return nil
	case sized(v[0]):
		return v[1+widths[v[0]>>4]:]
	default:
		return v[1:]
	}
}

// Text gives the content of a string or a symbol, and nil for any other kind.
func (v Value) Text() []byte {
	if kind := v.Kind(); kind != String && kind != Symbol {
		return nil
	}
	return v.Bytes()
}

// True reports whether the value is the boolean true.
func (v Value) True() bool {
	return v.Kind() == Bool && (v[0] == codeTrue || len(v) == 2 && v[1] != 0)
}

// Uint gives an unsigned integer of any width.
func (v Value) Uint() (uint64, bool) {
	if kind := v.Kind(); kind < Ubyte || kind > Ulong {
		return 0, false
	}
	return unsigned(v[1:]), true
}

// Int gives a signed integer of any width, or a timestamp's milliseconds.
func (v Value) Int() (int64, bool) {
	if kind := v.Kind(); (kind < Byte || kind > Long) && kind != Timestamp {
		return 0, false
	}
	unused := 64 - 8*(len(v)-1)
	return int64(unsigned(v[1:])<<unused) >> unused, true
}

// Described gives what a described value is, and its content. Any other value is its own content.
func (v Value) Described() (Descriptor, Value) {
	switch {
	case v.Kind() != Described:
		return Unknown, v
	case v[1] == codeSmallUlong:
		return Descriptor(v[2]), v[3:]
	}
	name, content := Split(v[1:])
	if code, ok := name.Uint(); ok && code < uint64(Unknown) {
		return Descriptor(code), content
	}
	if descriptor, ok := descriptorNames[string(name.Text())]; ok {
		return descriptor, content
	}
	return Unknown, content
}

// content splits a list, a map or an array into its count and what follows that.
func content(code byte, data []byte) (count uint64, items []byte, ok bool) {
	width := widths[code>>4]
	if len(data) < 2*width {
		return 0, nil, false
	}
	return unsigned(data[width : 2*width]), data[2*width:], true
}

// Items yields what is in a list or an array, or a map's keys and values in turn. An array's items
// come without the descriptor that they share.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		switch v.Kind() {
		case List, Map:
			_, items, _ := content(v[0], v[1:])
			for item, rest := Split(items); item != nil && yield(item); {
				item, rest = Split(rest)
			}
		case Array:
			count, items, _ := content(v[0], v[1:])
			code, items := elementCode(items)
			for range min(count, MaxEmptyItems+uint64(len(items))) {
				size := sizeAfter(code, items)
				if size < 0 || !yield(append(Value{code}, items[:size]...)) {
					return
				}
				items = items[size:]
			}
		default:
		}
	}
}

// elementCode splits off an array's constructor. A bad one gives a code that no value has.
func elementCode(data []byte) (code byte, elements []byte) {
	for len(data) > 0 && data[0] == codeDescribed {
		_, data = Split(data[1:])
	}
	if len(data) == 0 {
		return codeDescribed, nil
	}
	return data[0], data[1:]
}

// Pairs yields a map's keys and values.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if v.Kind() != Map {
			return
		}
		_, rest, _ := content(v[0], v[1:])
		for {
			var key, value Value
			key, rest = Split(rest)
			if value, rest = Split(rest); value == nil || !yield(key, value) {
				return
			}
		}
	}
}

// Get gives a map's value for a key that is a string or a symbol, or nil.
func (v Value) Get(name string) Value {
	for key, value := range v.Pairs() {
		if string(key.Text()) == name {
			return value
		}
	}
	return nil
}

// Has reports whether a field that takes one symbol or several has this one.
func (v Value) Has(symbol string) bool {
	for item := range v.Items() {
		if string(item.Text()) == symbol {
			return true
		}
	}
	return string(v.Text()) == symbol
}
