package message

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
)

// MaxNesting is how deep tables and arrays may lie inside one another.
const MaxNesting = 64

// Table is an encoded AMQP field table, without its length. It stays encoded so that every field
// keeps its exact type and reading one allocates nothing. The nil Table is empty.
type Table []byte

var (
	errTableCutShort = errors.New("a field table is cut short")
	errTooDeep       = fmt.Errorf("field tables are nested more than %d deep", MaxNesting)
)

// Next splits off the first field. It gives a nil value if there is no whole field.
func (t Table) Next() (name []byte, value Value, rest Table) {
	if len(t) == 0 || len(t) < 1+int(t[0]) {
		return nil, nil, nil
	}
	end := 1 + int(t[0])
	value, after := splitValue(t[end:])
	return t[1:end], value, after
}

// All yields each field's name and value in the order of their encoding.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		name, value, rest := t.Next()
		for value != nil && yield(name, value) {
			name, value, rest = rest.Next()
		}
	}
}

// Get gives the first field of that name, or nil.
func (t Table) Get(name string) Value {
	for field, value := range t.All() {
		if string(field) == name {
			return value
		}
	}
	return nil
}

// Append adds a field, in place as the built-in append does. The name must fit MaxShortString.
func (t Table) Append(name string, value Value) Table {
	return append(append(append(t, byte(len(name))), name...), value...)
}

// With gives a copy in which the field has this value.
func (t Table) With(name string, value Value) Table {
	return t.Without(name).Append(name, value)
}

// Without gives a copy that lacks the named fields.
func (t Table) Without(names ...string) Table {
	kept := make(Table, 0, len(t))
	for name, value := range t.All() {
		if !slices.Contains(names, string(name)) {
			kept = kept.Append(string(name), value)
		}
	}
	return kept
}

// Validate checks a table that came from outside. The other methods stop at a malformed field.
func (t Table) Validate() error { return t.validate(1) }

func (t Table) validate(depth int) error {
	if depth > MaxNesting {
		return errTooDeep
	}
	for len(t) > 0 {
		name, value, rest := t.Next()
		if value == nil {
			if at := 1 + int(t[0]); at < len(t) && !knownKind(Kind(t[at])) {
				return fmt.Errorf("the field %q has the unknown type %q", name, t[at])
			}
			return errTableCutShort
		}
		if err := value.validate(depth); err != nil {
			return err
		}
		t = rest
	}
	return nil
}

// AppendCanonical appends an encoding of t that is the same for equal tables: fields are sorted by
// name and their values are canonical. The result is itself a valid Table.
func (t Table) AppendCanonical(out []byte) []byte {
	// Sorting offsets, rather than fields, lets a small table be done on the stack.
	starts := make([]int, 0, 16)
	for at := 0; ; {
		name, value, _ := t[at:].Next()
		if value == nil {
			break
		}
		starts = append(starts, at)
		at += 1 + len(name) + len(value)
	}
	nameAt := func(start int) []byte { return t[start+1:][:t[start]] }
	slices.SortStableFunc(starts, func(a, b int) int { return bytes.Compare(nameAt(a), nameAt(b)) })
	for _, start := range starts {
		name, value, _ := t[start:].Next()
		out = value.AppendCanonical(append(append(out, byte(len(name))), name...))
	}
	return out
}

// Map gives the fields as Go values (see Value.Any). It is never nil.
func (t Table) Map() map[string]any {
	fields := map[string]any{}
	for name, value := range t.All() {
		if _, repeated := fields[string(name)]; !repeated {
			fields[string(name)] = value.Any()
		}
	}
	return fields
}

// TableOf encodes Go values, sorted by name. It takes what Value.Any gives, and also int, []string and
// json.Number, which is an integer if it is written as one and fits 64 bits.
func TableOf(fields map[string]any) (Table, error) { return tableOf(fields, 1) }

func tableOf(fields map[string]any, depth int) (Table, error) {
	if depth > MaxNesting {
		return nil, errTooDeep
	}
	var t Table
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if len(name) > MaxShortString {
			return nil, fmt.Errorf("a field name has %d bytes, and the limit is %d", len(name), MaxShortString)
		}
		value, err := valueOf(fields[name], depth)
		if err != nil {
			return nil, err
		}
		t = t.Append(name, value)
	}
	return t, nil
}
