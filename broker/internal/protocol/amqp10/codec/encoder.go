package codec

import (
	"encoding/binary"
	"math"
)

// Encoder is a run of encoded values. Each method appends one, in place as the built-in append does.
type Encoder []byte

// Null appends a null.
func (e Encoder) Null() Encoder { return append(e, codeNull) }

// Nulls appends n nulls.
func (e Encoder) Nulls(n int) Encoder {
	for range n {
		e = e.Null()
	}
	return e
}

// Value appends a value that is encoded already, or a null for nil.
func (e Encoder) Value(v []byte) Encoder {
	if len(v) == 0 {
		return e.Null()
	}
	return append(e, v...)
}

// Bool appends a boolean.
func (e Encoder) Bool(b bool) Encoder {
	if b {
		return append(e, codeTrue)
	}
	return append(e, codeFalse)
}

// Ubyte appends an 8-bit unsigned integer.
func (e Encoder) Ubyte(n uint8) Encoder { return append(e, codeUbyte, n) }

// Ushort appends a 16-bit unsigned integer.
func (e Encoder) Ushort(n uint16) Encoder {
	return binary.BigEndian.AppendUint16(append(e, codeUshort), n)
}

// Uint appends a 32-bit unsigned integer.
func (e Encoder) Uint(n uint32) Encoder {
	switch {
	case n == 0:
		return append(e, codeUint0)
	case n <= math.MaxUint8:
		return append(e, codeSmallUint, byte(n))
	default:
		return binary.BigEndian.AppendUint32(append(e, codeUint), n)
	}
}

// Ulong appends a 64-bit unsigned integer.
func (e Encoder) Ulong(n uint64) Encoder {
	return binary.BigEndian.AppendUint64(append(e, codeUlong), n)
}

// Timestamp appends a time in Unix milliseconds.
func (e Encoder) Timestamp(milliseconds int64) Encoder {
	return binary.BigEndian.AppendUint64(append(e, codeTimestamp), uint64(milliseconds))
}

var fullWidthCodes = [...]byte{
	Ubyte: codeUbyte, Ushort: codeUshort, Uint: codeUint, Ulong: codeUlong, Byte: codeByte, Short: codeShort,
	Int: codeInt, Long: codeLong, Float: codeFloat, Double: codeDouble, UUID: codeUUID,
	Binary: codeBinary | wide, String: codeString | wide, Symbol: codeSymbol | wide, Map: codeMap | wide,
}

// Fixed appends a number or a UUID, from its big-endian bytes at the kind's full width.
func (e Encoder) Fixed(kind Kind, data []byte) Encoder {
	return append(append(e, fullWidthCodes[kind]), data...)
}

func (e Encoder) size(code byte, size int) Encoder {
	if size <= math.MaxUint8 {
		return append(e, code, byte(size))
	}
	return binary.BigEndian.AppendUint32(append(e, code|wide), uint32(size))
}

// BinaryHead appends the start of a binary, whose bytes must follow.
func (e Encoder) BinaryHead(size int) Encoder { return e.size(codeBinary, size) }

// Binary appends a binary.
func (e Encoder) Binary(data []byte) Encoder { return append(e.BinaryHead(len(data)), data...) }

// String appends a string, which must be UTF-8.
func (e Encoder) String(text string) Encoder { return append(e.size(codeString, len(text)), text...) }

// StringBytes is String for bytes.
func (e Encoder) StringBytes(text []byte) Encoder {
	return append(e.size(codeString, len(text)), text...)
}

// Symbol appends a symbol.
func (e Encoder) Symbol(text string) Encoder { return append(e.size(codeSymbol, len(text)), text...) }

// SymbolBytes is Symbol for bytes.
func (e Encoder) SymbolBytes(text []byte) Encoder {
	return append(e.size(codeSymbol, len(text)), text...)
}

// Describe makes the next value a described one.
func (e Encoder) Describe(d Descriptor) Encoder {
	return append(e, codeDescribed, codeSmallUlong, byte(d))
}

// List appends a list of the items.
func (e Encoder) List(items Encoder) Encoder { return e.compound(codeList, items) }

// Map appends a map of the items, which are keys and values in turn.
func (e Encoder) Map(items Encoder) Encoder { return e.compound(codeMap, items) }

// Composite appends a described list.
func (e Encoder) Composite(d Descriptor, fields Encoder) Encoder { return e.Describe(d).List(fields) }

func (e Encoder) compound(code byte, items Encoder) Encoder {
	count := 0
	for item, rest := Split(items); item != nil; item, rest = Split(rest) {
		count++
	}
	return append(e.counted(code, len(items), count), items...)
}

func (e Encoder) counted(code byte, size, count int) Encoder {
	if size < math.MaxUint8 {
		return append(e, code, byte(size+1), byte(count))
	}
	return binary.BigEndian.AppendUint32(e.size(code, size+4), uint32(count))
}

// Array appends an array of the items, which are all of that kind: strings, symbols or maps.
func (e Encoder) Array(kind Kind, items Encoder) Encoder {
	elements, count := []byte{fullWidthCodes[kind]}, 0
	for item, rest := Split(items); item != nil; item, rest = Split(rest) {
		data := item.Bytes()
		if kind == Map {
			n, pairs, _ := content(item[0], item[1:])
			data = append(binary.BigEndian.AppendUint32(nil, uint32(n)), pairs...)
		}
		elements = append(binary.BigEndian.AppendUint32(elements, uint32(len(data))), data...)
		count++
	}
	return append(e.counted(codeArray, len(elements), count), elements...)
}

// Symbols appends an array of symbols.
func (e Encoder) Symbols(symbols ...string) Encoder {
	var items Encoder
	for _, symbol := range symbols {
		items = items.Symbol(symbol)
	}
	return e.Array(Symbol, items)
}
