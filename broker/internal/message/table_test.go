package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

// everyKind has the wire form of each kind of value, and what it stands for.
var everyKind = []struct {
	encoded string
	value   any
}{
	{"t\x02", true},
	{"b\xff", int64(-1)},
	{"B\xff", int64(255)},
	{"s\xff\xfe", int64(-2)},
	{"u\xff\xfe", int64(65534)},
	{"I\xff\xff\xff\xfd", int64(-3)},
	{"i\xff\xff\xff\xfd", int64(4294967293)},
	{"l\x80\x00\x00\x00\x00\x00\x00\x00", int64(math.MinInt64)},
	{"L\x00\x00\x00\x00\x00\x00\x01\x00", int64(256)},
	{"f\x3f\xc0\x00\x00", 1.5},
	{"d\xc0\x04\x00\x00\x00\x00\x00\x00", -2.5},
	{"D\x02\x00\x00\x04\xe2", 12.5},
	{"T\x00\x00\x00\x00\x00\x00\x00\x3c", time.Unix(60, 0).UTC()},
	{"S\x00\x00\x00\x02hi", "hi"},
	{"x\x00\x00\x00\x01\xff", []byte{0xff}},
	{"A\x00\x00\x00\x03Vb\x07", []any{nil, int64(7)}},
	{"F\x00\x00\x00\x04\x01kt\x00", map[string]any{"k": false}},
	{"V", nil},
}

func TestEveryKindIsReadAndWritten(t *testing.T) {
	for _, row := range everyKind {
		table := Table("\x01k" + row.encoded)
		if err := table.Validate(); err != nil {
			t.Errorf("%q: %v", row.encoded, err)
		}
		if got := table.Get("k").Any(); !reflect.DeepEqual(got, row.value) {
			t.Errorf("%q reads as %#v, want %#v", row.encoded, got, row.value)
		}
		if written, err := valueOf(row.value, 0); err != nil || !reflect.DeepEqual(written.Any(), row.value) {
			t.Errorf("%#v is written as %q, %v", row.value, written, err)
		}
		for size := 1; size < len(table); size++ {
			if !errors.Is(table[:size].Validate(), errTableCutShort) || table[:size].Get("k") != nil {
				t.Errorf("%q is not seen to be cut short", table[:size])
			}
		}
	}
}

func TestAnAbsentValueIsNothing(t *testing.T) {
	absent := Table(nil).Get("k")
	_, isInt := absent.Int()
	_, isFloat := absent.Float()
	_, isBool := absent.Bool()
	_, isText := absent.Text()
	_, isTable := absent.Table()
	if isInt || isFloat || isBool || isText || isTable || absent.Any() != nil {
		t.Error("an absent value has a type")
	}
}

func TestAMalformedTableIsRefusedWithItsCause(t *testing.T) {
	for encoded, cause := range map[string]string{
		"\x03ttlZ":                        `"ttl" has the unknown type 'Z'`,
		"\x01kF\x00\x00\x00\x03\x01nZ":    `"n" has the unknown type 'Z'`,
		"\x01kA\x00\x00\x00\x02VZ":        `an array has an item of the unknown type 'Z'`,
		"\x01kS\xff\xff\xff\xff":          "cut short",
		"\x01kA\x00\x00\x00\x01I\x00\x00": "cut short",
	} {
		if err := Table(encoded).Validate(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %s", encoded, err, cause)
		}
	}
}

func TestReadingAndWritingShareOneNestingLimit(t *testing.T) {
	for name, wrap := range map[string]func(Value) Value{
		"tables": func(v Value) Value { return Nested(Table{}.Append("k", v)) },
		"arrays": func(v Value) Value { return Array(v) },
	} {
		value := Void()
		for depth := 1; depth <= MaxNesting+1; depth++ {
			table := Table{}.Append("k", value)
			_, writeErr := TableOf(table.Map())
			if readErr, tooDeep := table.Validate(), depth > MaxNesting; errors.Is(readErr, errTooDeep) != tooDeep || errors.Is(writeErr, errTooDeep) != tooDeep {
				t.Errorf("%s %d deep: reading gives %v, writing %v", name, depth, readErr, writeErr)
			}
			value = wrap(value)
		}
	}
}

func TestEqualityIgnoresOrderAndWidthButNotType(t *testing.T) {
	ab := Table{}.Append("a", Int(1)).Append("b", Text("x"))
	ba := Table{}.Append("b", Bytes([]byte("x"))).Append("a", Value("B\x01"))
	for _, row := range []struct {
		a, b  Value
		equal bool
	}{
		{Nested(ab), Nested(ba), true},
		{Array(Nested(ab), Bool(true)), Array(Nested(ba), Value("t\x09")), true},
		{Float(1.5), Value("f\x3f\xc0\x00\x00"), true},
		{Int(1), Float(1), false},
		{Int(1), Text("1"), false},
		{Int(255), Value("b\xff"), false},
		{Void(), Text(""), false},
		{Array(Int(1), Int(2)), Array(Int(2), Int(1)), false},
		{Nested(ab), Nested(ab.Without("b")), false},
	} {
		if got := equal(Table{}.Append("k", row.a), Table{}.Append("k", row.b)); got != row.equal {
			t.Errorf("%q equals %q is %t", row.a, row.b, got)
		}
	}
}

func TestEditsLeaveTheOriginalAlone(t *testing.T) {
	original := Table{}.Append("a", Int(1)).Append("b", Int(2)).Append("a", Int(3))
	before := bytes.Clone(original)
	for _, row := range []struct {
		table Table
		want  map[string]any
	}{
		{original, map[string]any{"a": int64(1), "b": int64(2)}},
		{original.With("a", Text("new")), map[string]any{"a": "new", "b": int64(2)}},
		{original.Without("a", "absent"), map[string]any{"b": int64(2)}},
	} {
		if got := row.table.Map(); !reflect.DeepEqual(got, row.want) || !bytes.Equal(original, before) {
			t.Errorf("got %v, want %v, from %q", got, row.want, original)
		}
	}
}

func TestWhatNoFieldCanHoldIsRefused(t *testing.T) {
	for cause, fields := range map[string]map[string]any{
		"the limit is 255":      {"k": map[string]any{strings.Repeat("n", 256): 1}},
		"cannot hold a complex": {"k": []any{1i}},
		"out of range":          {"k": json.Number("1e999")},
	} {
		if _, err := TableOf(fields); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}

func TestNumbersKeepTheirTypeThroughJSON(t *testing.T) {
	table := Table{}.Append("float", Float(1)).Append("int", Int(math.MaxInt64)).Append("list", Array(Float(0.5), Float(1e30)))
	written, err := json.Marshal(table.JSONMap())
	if err != nil {
		t.Fatal(err)
	}
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(written))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		t.Fatal(err)
	}
	if back, err := TableOf(fields); err != nil || !equal(back, table) {
		t.Errorf("%s came back as %v, %v", written, back.Map(), err)
	}
}

func FuzzTable(f *testing.F) {
	for _, row := range everyKind {
		f.Add([]byte("\x01z" + row.encoded + "\x01a" + row.encoded))
	}
	f.Add([]byte(Table{}.Append("nan", Float(math.NaN())).Append("ms", Time(time.Unix(1<<41, 0)))))
	f.Fuzz(func(t *testing.T, data []byte) {
		table := Table(data)
		canonical, fields := Table(table.AppendCanonical(nil)), table.Map()
		if table.Validate() != nil {
			return
		}
		if err := canonical.Validate(); err != nil || !bytes.Equal(canonical.AppendCanonical(nil), canonical) || !equal(table, canonical) {
			t.Errorf("the canonical form %q is not valid, stable and equal: %v", canonical, err)
		}
		if !bytes.Equal(table.Without(), table) {
			t.Error("copying the fields changed them")
		}
		if written, err := TableOf(fields); err != nil || written.Validate() != nil || len(written.Map()) != len(fields) {
			t.Errorf("%v is written as %q, %v", fields, written, err)
		}
		if _, err := json.Marshal(table.JSONMap()); err != nil {
			t.Error(err)
		}
	})
}

func equal(a, b Table) bool { return bytes.Equal(a.AppendCanonical(nil), b.AppendCanonical(nil)) }
