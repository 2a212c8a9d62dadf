package codec

import (
	"fmt"
	"math"
)

// Fields reads the fields of a composite value in order. Those past its end are null. The first
// that is not what was asked for is kept for Err.
type Fields struct {
	rest []byte
	read int
	err  error
}

// Fields starts reading a list.
func (v Value) Fields() Fields {
	if v.Kind() != List {
		return Fields{err: fmt.Errorf("a list of fields is missing: %w", ErrMalformed)}
	}
	_, items, _ := content(v[0], v[1:])
	return Fields{rest: items}
}

// Err reports the first field that was missing or of the wrong type.
func (f *Fields) Err() error { return f.err }

func (f *Fields) fail(wanted string) {
	if f.err == nil {
		f.err = fmt.Errorf("field %d must be %s", f.read, wanted)
	}
}

// Next gives a field of any type, and nil for a null.
func (f *Fields) Next() (v Value) {
	f.read++
	if v, f.rest = Split(f.rest); v.Kind() == Null {
		return nil
	}
	return v
}

// Skip passes over n fields.
func (f *Fields) Skip(n int) {
	for range n {
		f.Next()
	}
}

// Bool gives a boolean, which is false if absent.
func (f *Fields) Bool() bool {
	v := f.Next()
	if v != nil && v.Kind() != Bool {
		f.fail("a boolean")
	}
	return v.True()
}

// Optional gives an unsigned integer of up to 32 bits, and whether it is there.
func (f *Fields) Optional() (n uint32, present bool) {
	v := f.Next()
	number, ok := v.Uint()
	if v != nil && (!ok || number > math.MaxUint32) {
		f.fail("an unsigned integer")
	}
	return uint32(number), ok
}

// Uint is Optional with a default.
func (f *Fields) Uint(otherwise uint32) uint32 {
	if n, present := f.Optional(); present {
		return n
	}
	return otherwise
}

// Required is Optional for a field that must be there.
func (f *Fields) Required() uint32 {
	n, present := f.Optional()
	if !present {
		f.fail("present")
	}
	return n
}

// Bytes gives a binary, a string or a symbol, and nil if absent.
func (f *Fields) Bytes() []byte {
	v := f.Next()
	if v != nil && (v.Kind() < Binary || v.Kind() > Symbol) {
		f.fail("text or binary")
		return nil
	}
	return v.Bytes()
}
