package codec_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"pgregory.net/rapid"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

func whole(t rapid.TB, encoded []byte) codec.Value {
	t.Helper()
	v, rest := codec.Split(encoded)
	if err := v.Validate(); err != nil || len(rest) > 0 {
		t.Fatalf("% x: %v, with %d bytes left", encoded, err, len(rest))
	}
	return v
}

func TestWhatAnotherLibraryEncodesIsRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		signed, unsigned := rapid.Int64().Draw(t, "signed"), rapid.Uint64().Draw(t, "unsigned")
		text, words := rapid.StringN(0, 300, -1).Draw(t, "text"), rapid.SliceOfN(rapid.String(), 1, 5).Draw(t, "words")
		encoded, err := (&amqp.Message{Value: []any{signed, int32(signed), unsigned, uint32(unsigned), words, map[string]any{"k": text}}}).MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		kind, list := whole(t, encoded).Described()
		f := list.Fields()
		long, _ := f.Next().Int()
		short, _ := f.Next().Int()
		ulong, _ := f.Next().Uint()
		if kind != codec.AMQPValue || long != signed || short != int64(int32(signed)) || ulong != unsigned || f.Required() != uint32(unsigned) {
			t.Fatalf("the numbers in % x were misread", encoded)
		}
		var read []string
		for item := range f.Next().Items() {
			read = append(read, string(item.Text()))
		}
		if !slices.Equal(read, words) || string(f.Next().Get("k").Text()) != text || f.Next() != nil || f.Err() != nil {
			t.Fatalf("the texts in % x were misread", encoded)
		}
	})
}

func TestWhatIsEncodedIsReadByAnotherLibrary(t *testing.T) {
	for size := 230; size < 270; size++ { // across the change from one-byte sizes to four
		text, n := strings.Repeat("x", size), uint32(size)
		encoded := codec.Encoder{}.Describe(codec.AMQPValue).List(codec.Encoder{}.
			List(codec.Encoder{}.String(text)).Uint(n).Array(codec.String, codec.Encoder{}.String(text)))
		whole(t, encoded)
		var m amqp.Message
		if err := m.UnmarshalBinary(encoded); err != nil {
			t.Fatal(err)
		}
		if items := m.Value.([]any); items[0].([]any)[0] != text || items[1] != n || items[2].([]string)[0] != text {
			t.Errorf("%d bytes came back as %v", size, items)
		}
	}
}

func nested(depth int) string {
	e := codec.Encoder{}.Null()
	for range depth {
		e = codec.Encoder{}.List(e)
	}
	return string(e)
}

var validity = map[string]struct {
	encoded string
	valid   bool
}{
	"lists up to the limit":               {nested(codec.MaxNesting), true},
	"lists past it":                       {nested(codec.MaxNesting + 1), false},
	"descriptors past it":                 {strings.Repeat("\x00\x40", codec.MaxNesting+1) + "\x40", false},
	"an array of described arrays":        {"\xe0\x09\x01\x00\x53\x01\xe0\x03\x01\x50\x07", true},
	"an array of a few nulls":             {"\xe0\x02\xff\x40", true},
	"an array of very many nulls":         {"\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40", false},
	"an array with fewer items than said": {"\xe0\x03\x02\x50\x07", false},
	"a list with more items than said":    {"\xc0\x03\x01\x40\x40", false},
	"a list with no room for its count":   {"\xd0\x00\x00\x00\x01\x00", false},
	"a map with half a pair":              {"\xc1\x02\x01\x40", false},
	"a string longer than its bytes":      {"\xb1\xff\xff\xff\xffx", false},
	"an unknown code":                     {"\x57\x00", false},
}

func TestMalformedAndExcessiveValuesAreRefused(t *testing.T) {
	for name, c := range validity {
		if v, _ := codec.Split([]byte(c.encoded)); (v.Validate() == nil) != c.valid {
			t.Errorf("%s: %v", name, v.Validate())
		}
	}
}

func TestAFieldOfTheWrongTypeIsReported(t *testing.T) {
	for _, field := range []codec.Encoder{codec.Encoder{}.Null(), codec.Encoder{}.String("1"), codec.Encoder{}.Ulong(math.MaxUint32 + 1)} {
		f := whole(t, codec.Encoder{}.List(field)).Fields()
		if f.Required(); f.Err() == nil {
			t.Errorf("% x passed for a number", field)
		}
	}
}

// FuzzValue reads any bytes in every way. What is inside a valid value must be valid too.
func FuzzValue(f *testing.F) {
	for _, c := range validity {
		f.Add([]byte(c.encoded))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		budget := 10_000
		var walk func(v codec.Value, valid bool)
		walk = func(v codec.Value, valid bool) {
			if err := v.Validate(); valid && err != nil {
				t.Fatalf("% x, inside a valid value: %v", v, err)
			}
			v.Int()
			v.Uint()
			v.True()
			v.Bytes()
			v.Get("k")
			_, content := v.Described()
			for item := range content.Items() {
				if budget--; budget < 0 {
					return
				}
				walk(item, valid)
			}
		}
		v, _ := codec.Split(data)
		walk(v, v.Validate() == nil)
	})
}
