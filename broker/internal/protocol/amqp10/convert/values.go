package convert

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/internal/arguments"
)

// numbers pairs the kinds that have the same bytes in both protocols.
var numbers = []struct {
	amqp10 codec.Kind
	field  message.Kind
	width  int
}{
	{codec.Long, message.KindInt64, 8}, {codec.Int, message.KindInt32, 4}, {codec.Short, message.KindInt16, 2},
	{codec.Byte, message.KindInt8, 1}, {codec.Uint, message.KindUint32, 4}, {codec.Ushort, message.KindUint16, 2},
	{codec.Ubyte, message.KindUint8, 1}, {codec.Double, message.KindFloat64, 8}, {codec.Float, message.KindFloat32, 4},
	{codec.Ulong, message.KindInt64, 8},
}

// appendField leaves out a name that is too long for a table.
func appendField(t message.Table, name []byte, v codec.Value) message.Table {
	if len(name) > message.MaxShortString {
		return t
	}
	if milliseconds, _ := v.Int(); v.Kind() == codec.Timestamp && string(name) == arguments.DeliveryTimeHeader {
		return t.Append(arguments.DeliveryTimeHeader, message.Int(milliseconds)) // a table's timestamp has only seconds
	}
	return appendFieldValue(append(append(t, byte(len(name))), name...), v)
}

// FieldValue converts a value for a field table. One that comes to more than MaxEnvelopeBytes may have lost items.
func FieldValue(v codec.Value) message.Value { return appendFieldValue(nil, v) }

// appendFieldValue stops adding items once out is over MaxEnvelopeBytes, since an array's may take no bytes as sent.
func appendFieldValue(out []byte, v codec.Value) []byte {
	switch v.Kind() {
	case codec.Null:
		return append(out, message.Void()...)
	case codec.Bool:
		return append(out, message.Bool(v.True())...)
	case codec.Timestamp:
		milliseconds, _ := v.Int()
		return binary.BigEndian.AppendUint64(append(out, byte(message.KindTime)), uint64(milliseconds/1000))
	case codec.String, codec.Symbol, codec.Binary:
		return appendSized(out, message.KindText, v.Bytes())
	case codec.Decimal:
		return appendSized(out, message.KindBytes, v.Bytes())
	case codec.UUID:
		return appendSized(out, message.KindText, appendURN(nil, v.Bytes()))
	case codec.Char:
		return appendSized(out, message.KindText, utf8.AppendRune(nil, rune(binary.BigEndian.Uint32(v.Bytes()))))
	case codec.Described:
		_, content := v.Described()
		return appendFieldValue(out, content)
	case codec.List, codec.Array, codec.Map:
		return appendContainer(out, v)
	default:
		return appendNumber(out, v)
	}
}

func appendSized(out []byte, kind message.Kind, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(out, byte(kind)), uint32(len(data))), data...)
}

func appendContainer(out []byte, v codec.Value) []byte {
	if v.Kind() == codec.Map {
		out = appendSized(out, message.KindTable, nil)
		start := len(out)
		return endLength(AppendTable(out, v), start)
	}
	out = appendSized(out, message.KindArray, nil)
	start := len(out)
	for item := range v.Items() {
		if out = appendFieldValue(out, item); len(out) > MaxEnvelopeBytes {
			break
		}
	}
	return endLength(out, start)
}

func appendNumber(out []byte, v codec.Value) []byte {
	var full [8]byte
	if n, ok := v.Int(); ok {
		binary.BigEndian.PutUint64(full[:], uint64(n))
	} else {
		copy(full[len(full)-len(v.Bytes()):], v.Bytes())
	}
	for _, number := range numbers {
		if number.amqp10 == v.Kind() {
			return append(append(out, byte(number.field)), full[len(full)-number.width:]...)
		}
	}
	return append(out, message.Void()...)
}

// appendValue converts the other way, from a field table's value to AMQP 1.0.
func appendValue(e codec.Encoder, v message.Value) codec.Encoder {
	switch v.Kind() {
	case message.KindVoid, 0:
		return e.Null()
	case message.KindBool:
		b, _ := v.Bool()
		return e.Bool(b)
	case message.KindText:
		text, _ := v.Text()
		return appendText(e, text)
	case message.KindBytes:
		data, _ := v.Text()
		return e.Binary(data)
	case message.KindTime:
		return e.Timestamp(int64(binary.BigEndian.Uint64(v[1:])) * 1000)
	case message.KindDecimal:
		f, _ := v.Any().(float64)
		return e.Fixed(codec.Double, binary.BigEndian.AppendUint64(nil, math.Float64bits(f)))
	case message.KindArray:
		return e.List(itemsOf(v))
	case message.KindTable:
		table, _ := v.Table()
		return e.Map(pairsOf(table))
	}
	for _, number := range numbers {
		if number.field == v.Kind() {
			return e.Fixed(number.amqp10, v[1:])
		}
	}
	return e.Fixed(codec.Long, v[1:]) // a field table has two type letters for a 64-bit integer
}

func itemsOf(array message.Value) (items codec.Encoder) {
	for item := range array.Items() {
		items = appendValue(items, item)
	}
	return items
}

func pairsOf(table message.Table) (pairs codec.Encoder) {
	for name, value := range table.All() {
		if utf8.Valid(name) {
			pairs = appendValue(pairs.SymbolBytes(name), value)
		}
	}
	return pairs
}

// appendText gives a string or, since a client would fail to decode that, a binary for what is not UTF-8.
func appendText(e codec.Encoder, text []byte) codec.Encoder {
	if utf8.Valid(text) {
		return e.StringBytes(text)
	}
	return e.Binary(text)
}

const urnPrefix = "urn:uuid:"

func appendURN(out, uuid []byte) []byte {
	out = append(out, urnPrefix...)
	for _, size := range [...]int{4, 2, 2, 2} {
		out, uuid = append(hex.AppendEncode(out, uuid[:size]), '-'), uuid[size:]
	}
	return hex.AppendEncode(out, uuid)
}

// appendID gives a UUID for the text that appendURN makes of one.
func appendID(e codec.Encoder, id []byte) codec.Encoder {
	if digits, ok := bytes.CutPrefix(id, []byte(urnPrefix)); ok {
		uuid, err := hex.AppendDecode(nil, bytes.ReplaceAll(digits, []byte("-"), nil))
		if err == nil && len(uuid) == 16 && bytes.EqualFold(appendURN(nil, uuid), id) {
			return e.Fixed(codec.UUID, uuid)
		}
	}
	return appendText(e, id)
}

// AppendTable appends a map's entries to a field table, except those whose keys are not text.
func AppendTable(t message.Table, v codec.Value) message.Table {
	for key, value := range v.Pairs() {
		if name := key.Text(); name != nil {
			t = appendField(t, name, value)
		}
	}
	return t
}

// AppendMap appends a field table as a map whose keys are strings.
func AppendMap(e codec.Encoder, t message.Table) codec.Encoder {
	var pairs codec.Encoder
	for name, value := range t.All() {
		if utf8.Valid(name) {
			pairs = appendValue(pairs.StringBytes(name), value)
		}
	}
	return e.Map(pairs)
}
