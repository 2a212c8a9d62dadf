package message

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"
)

// Int makes a 64-bit integer value.
func Int(n int64) Value { return binary.BigEndian.AppendUint64([]byte{byte(KindInt64)}, uint64(n)) }

// Float makes a 64-bit floating-point value.
func Float(f float64) Value {
	return binary.BigEndian.AppendUint64([]byte{byte(KindFloat64)}, math.Float64bits(f))
}

// Bool makes a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{byte(KindBool), 1}
	}
	return Value{byte(KindBool), 0}
}

// Text makes a text value.
func Text[T ~[]byte | ~string](text T) Value { return appendWithLength([]byte{byte(KindText)}, text) }

// Bytes makes a byte array value.
func Bytes(data []byte) Value { return appendWithLength([]byte{byte(KindBytes)}, data) }

// Time makes a timestamp value, which has whole seconds.
func Time(t time.Time) Value {
	return binary.BigEndian.AppendUint64([]byte{byte(KindTime)}, uint64(t.Unix()))
}

// Void makes the value that has no content.
func Void() Value { return Value{byte(KindVoid)} }

// Nested makes a value of a table.
func Nested(t Table) Value { return appendWithLength([]byte{byte(KindTable)}, t) }

// Array makes an array value.
func Array(items ...Value) Value {
	var encoded []byte
	for _, item := range items {
		encoded = append(encoded, item...)
	}
	return appendWithLength([]byte{byte(KindArray)}, encoded)
}

// Any gives the value as nil, bool, int64, float64 (decimals too), string, []byte, time.Time,
// []any or map[string]any.
func (v Value) Any() any {
	if n, ok := v.Int(); ok {
		return n
	}
	if f, ok := v.Float(); ok {
		return f
	}
	switch v.Kind() {
	case KindBool:
		return v[1] != 0
	case KindDecimal:
		return float64(int32(binary.BigEndian.Uint32(v[2:]))) / math.Pow10(int(v[1]))
	case KindTime:
		return time.Unix(int64(binary.BigEndian.Uint64(v[1:])), 0).UTC()
	case KindText:
		return string(v[5:])
	case KindBytes:
		return bytes.Clone(v[5:])
	case KindTable:
		return Table(v[5:]).Map()
	case KindArray:
		items := []any{}
		for item := range v.Items() {
			items = append(items, item.Any())
		}
		return items
	default:
		return nil
	}
}

func valueOf(value any, depth int) (Value, error) {
	switch v := value.(type) {
	case nil:
		return Void(), nil
	case bool:
		return Bool(v), nil
	case int:
		return Int(int64(v)), nil
	case int64:
		return Int(v), nil
	case float64:
		return Float(v), nil
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return Int(n), nil
		}
		f, err := v.Float64()
		return Float(f), err
	case string:
		return Text(v), nil
	case []byte:
		return Bytes(v), nil
	case time.Time:
		return Time(v), nil
	case map[string]any:
		table, err := tableOf(v, depth+1)
		return Nested(table), err
	case []any:
		return arrayOf(v, depth+1)
	case []string:
		return arrayOf(v, depth+1)
	default:
		return nil, fmt.Errorf("a field cannot hold a %T", value)
	}
}

func arrayOf[T any](items []T, depth int) (Value, error) {
	if depth > MaxNesting {
		return nil, errTooDeep
	}
	values := make([]Value, len(items))
	for i, item := range items {
		var err error
		if values[i], err = valueOf(item, depth); err != nil {
			return nil, err
		}
	}
	return Array(values...), nil
}

// JSON gives the value as Any does, but in a form that encoding/json never refuses: a timestamp is
// its seconds, a byte array is text, and so are NaN and the infinities. A whole
// float is written as "1.0", so that it does not come back as an integer.
func (v Value) JSON() any { return forJSON(v.Any()) }

// JSONMap gives the fields as Map does, with the values of Value.JSON.
func (t Table) JSONMap() map[string]any {
	fields := t.Map()
	forJSON(fields)
	return fields
}

// forJSON changes lists and maps in place.
func forJSON(value any) any {
	switch v := value.(type) {
	case time.Time:
		return v.Unix()
	case []byte:
		return string(v)
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return strconv.FormatFloat(v, 'g', -1, 64)
		}
		if v == math.Trunc(v) {
			return json.Number(strconv.FormatFloat(v, 'f', 1, 64))
		}
	case []any:
		for i, item := range v {
			v[i] = forJSON(item)
		}
	case map[string]any:
		for name, field := range v {
			v[name] = forJSON(field)
		}
	}
	return value
}
