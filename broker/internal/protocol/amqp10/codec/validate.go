package codec

import (
	"errors"
	"fmt"
)

const (
	// MaxNesting is how deep lists, maps, arrays and described values may lie inside one another.
	MaxNesting = 32
	// MaxEmptyItems limits an array whose items take no bytes, such as nulls. Any other is limited by its size.
	MaxEmptyItems = 1024
)

var (
	// ErrMalformed is a value that is cut short, has an unknown format code, or disagrees with its own count.
	ErrMalformed  = errors.New("a value is cut short or is not of any AMQP type")
	errTooDeep    = fmt.Errorf("values are nested more than %d deep", MaxNesting)
	errEmptyItems = fmt.Errorf("an array has more than %d items that take no bytes", MaxEmptyItems)
)

// Validate checks all that is inside a value from Split. The other methods stop at a malformed item.
func (v Value) Validate() error { return v.validate(0) }

func (v Value) validate(depth int) error {
	switch {
	case v == nil:
		return ErrMalformed
	case depth > MaxNesting:
		return errTooDeep
	case v[0] != codeDescribed:
		return validateAfter(v[0], v[1:], depth)
	}
	descriptor, described := Split(v[1:])
	if err := descriptor.validate(depth + 1); err != nil {
		return err
	}
	return Value(described).validate(depth + 1)
}

func validateAfter(code byte, data []byte, depth int) error {
	if code < codeList {
		return nil
	}
	count, items, ok := content(code, data)
	switch {
	case depth > MaxNesting:
		return errTooDeep
	case !ok, kinds[code] == Map && count%2 != 0:
		return ErrMalformed
	case kinds[code] == Array:
		return validateArray(count, items, depth+1)
	}
	for range count {
		var item Value
		item, items = Split(items)
		if err := item.validate(depth + 1); err != nil {
			return err
		}
	}
	return noneLeft(items)
}

func validateArray(count uint64, items []byte, depth int) error {
	if count == 0 && len(items) == 0 {
		return nil // some clients leave out an empty array's constructor
	}
	code, items := elementCode(items)
	switch {
	case kinds[code] == unknown, code == codeDescribed:
		return ErrMalformed
	case widths[code>>4] == 0 && count > MaxEmptyItems:
		return errEmptyItems
	case widths[code>>4] == 0:
		return noneLeft(items)
	}
	for range count {
		size := sizeAfter(code, items)
		if size < 0 {
			return ErrMalformed
		}
		if err := validateAfter(code, items[:size], depth); err != nil {
			return err
		}
		items = items[size:]
	}
	return noneLeft(items)
}

func noneLeft(items []byte) error {
	if len(items) > 0 {
		return ErrMalformed
	}
	return nil
}
