package arguments

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxName is the most bytes in a name or a routing key.
	maxName = 255
	// maxQuoted is how many characters of a user's text an error repeats.
	maxQuoted = 64
)

// A check says what is wrong with a value, in words that follow the name of its key.
type check func(value any) error

// apply checks the value under key, if there is one.
func (c check) apply(key string, values map[string]any) error {
	value, present := values[key]
	if !present {
		return nil
	}
	if err := c(value); err != nil {
		return fmt.Errorf("%s %w", key, err)
	}
	return nil
}

var (
	anyInteger  = between(math.MinInt64, math.MaxInt64)
	nonNegative = between(0, math.MaxInt64)
	positive    = between(1, math.MaxInt64)
)

func between(least, most int64) check {
	return func(value any) error {
		n, ok := value.(int64)
		switch {
		case !ok:
			return notAnInteger(value)
		case n < least:
			return fmt.Errorf("must be at least %d, not %d", least, n)
		case n > most:
			return fmt.Errorf("must be at most %d, not %d", most, n)
		}
		return nil
	}
}

// milliseconds checks a time span, and converts one such as "30s" for the user.
func milliseconds(least int64) check {
	inRange := between(least, MaxMilliseconds)
	return func(value any) error {
		text, _ := value.(string)
		if span, err := time.ParseDuration(text); err == nil && span >= time.Millisecond {
			return fmt.Errorf("must be a whole number of milliseconds, not %s: write %d", describe(value), span.Milliseconds())
		}
		return inRange(value)
	}
}

// lenient also takes a number that is written as text of digits, as STOMP and some clients send it.
func lenient(c check) check { return func(value any) error { return c(asNumber(value)) } }

// asNumber gives the number that a text of digits stands for, and any other value as it is.
func asNumber(value any) any {
	if text, isText := value.(string); isText {
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
			return n
		}
	}
	return value
}

func notAnInteger(value any) error {
	fix := ""
	switch v := value.(type) {
	case string:
		if n, err := strconv.ParseInt(strings.TrimSpace(v), 10, 64); err == nil {
			fix = fmt.Sprintf(": write %d without quotes", n)
		}
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<53 {
			fix = fmt.Sprintf(": send %d as an integer", int64(v))
		}
	}
	return fmt.Errorf("must be a whole number, not %s%s", describe(value), fix)
}

func boolean(value any) error {
	if _, ok := value.(bool); ok {
		return nil
	}
	if text, _ := value.(string); strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		return fmt.Errorf("must be true or false, not %s: write %s without quotes", describe(value), strings.ToLower(text))
	}
	return fmt.Errorf("must be true or false, not %s", describe(value))
}

func name(value any) error {
	switch v := value.(type) {
	case string:
		if len(v) > maxName {
			return fmt.Errorf("has %d bytes, and the limit is %d", len(v), maxName)
		}
		return nil
	case int64, float64, bool:
		return fmt.Errorf("must be text, not %s: put it in quotes", describe(value))
	default:
		return fmt.Errorf("must be text, not %s", describe(value))
	}
}

func oneOf(choices ...string) check {
	return func(value any) error {
		if text, ok := value.(string); ok && slices.Contains(choices, text) {
			return nil
		}
		return fmt.Errorf("must be %s, not %s", listChoices(choices), describe(value))
	}
}

// listChoices gives "a, b or c".
func listChoices(choices []string) string {
	last := len(choices) - 1
	if last == 0 {
		return choices[0]
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

// unsupported refuses every value, because the key belongs to a feature that Warren lacks.
func unsupported(feature string) check {
	err := errors.New("is for " + feature + ", which Warren does not have: remove it")
	return func(any) error { return err }
}

func describe(value any) string {
	switch v := value.(type) {
	case nil:
		return "an empty value"
	case string:
		return fmt.Sprintf("the text %.*q", maxQuoted, v)
	case bool:
		return fmt.Sprintf("the boolean %t", v)
	case int64:
		return fmt.Sprintf("the number %d", v)
	case float64:
		return fmt.Sprintf("the floating-point number %v", v)
	case []byte:
		return "a byte array"
	case time.Time:
		return "a timestamp"
	case []any:
		return "a list"
	case map[string]any:
		return "a table"
	default:
		return fmt.Sprintf("a value of type %T", v)
	}
}

// sortedKeys makes the first fault of several the same one every time.
func sortedKeys[V any](values map[string]V) []string { return slices.Sorted(maps.Keys(values)) }

func differs(key string, current, wanted map[string]any) bool {
	was, had := current[key]
	is, has := wanted[key]
	return had != has || !reflect.DeepEqual(was, is)
}

// firstText gives the first of the values that is text, or nil.
func firstText(values ...any) *string {
	for _, value := range values {
		if text, ok := value.(string); ok {
			return &text
		}
	}
	return nil
}
