package arguments

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"
)

// maxFilterValues is how many a consumer may ask for.
const maxFilterValues = 1024

// Retention is how much a stream keeps. Each limit may be Unset.
type Retention struct {
	// MaxAge is in milliseconds.
	MaxAge, MaxBytes int64
}

// effectiveRetention lets the policy win, as RabbitMQ does. The lower of the two would delete what that keeps.
func effectiveRetention(both func(key string) (argument, fromPolicy any)) Retention {
	r := Retention{MaxAge: Unset}
	ownAge, policyAge := both(MaxAge)
	if text := firstText(policyAge, ownAge); text != nil {
		r.MaxAge, _ = ParseInterval(*text)
	}
	ownBytes, policyBytes := both(MaxLengthBytes)
	if r.MaxBytes = lowerLimit(policyBytes, nil); r.MaxBytes == Unset {
		r.MaxBytes = lowerLimit(ownBytes, nil)
	}
	return r
}

const day = 24 * time.Hour

// intervalUnits is from the longest to the shortest.
var intervalUnits = []struct {
	letter byte
	span   time.Duration
}{{'Y', 365 * day}, {'M', 30 * day}, {'D', day}, {'h', time.Hour}, {'m', time.Minute}, {'s', time.Second}}

// maxIntervalYears keeps an interval within a time.Duration.
const maxIntervalYears = 250

var errInterval = errors.New("must be a whole number and one of the units Y, M, D, h, m and s, such as 7D")

// ParseInterval gives the milliseconds of a span in RabbitMQ's notation for streams.
func ParseInterval(text string) (int64, error) {
	for _, unit := range intervalUnits {
		if len(text) < 2 || text[len(text)-1] != unit.letter {
			continue
		}
		n, err := strconv.ParseUint(text[:len(text)-1], 10, 64)
		if errors.Is(err, strconv.ErrSyntax) {
			break
		} else if n > uint64(maxIntervalYears*365*day/unit.span) {
			return 0, fmt.Errorf("must be at most %dY, not %.*s", maxIntervalYears, maxQuoted, text)
		}
		return int64(n) * unit.span.Milliseconds(), nil
	}
	return 0, fmt.Errorf("%w, not %s", errInterval, describe(text))
}

// FormatInterval writes whole seconds in the longest unit that is exact, and that is no longer than a day.
func FormatInterval(span time.Duration) string {
	for _, unit := range intervalUnits {
		if unit.span <= day && span%unit.span == 0 {
			return fmt.Sprintf("%d%c", span/unit.span, unit.letter)
		}
	}
	return span.String() // which is refused
}

func interval(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("%w, not %s", errInterval, describe(value))
	}
	span, err := ParseInterval(text)
	if err == nil && span == 0 {
		return fmt.Errorf("must be at least 1s, not %s", text)
	}
	return err
}

// OffsetKind is how a place in a stream is given.
type OffsetKind uint8

// The kinds of Offset.
const (
	// OffsetNext is just after the last message.
	OffsetNext OffsetKind = iota
	OffsetLast
	// OffsetNumber is the message with the offset Value, or the first that is left after it.
	OffsetNumber
	// OffsetTime is the first message that arrived at or after Value, in Unix milliseconds.
	OffsetTime
	// OffsetAge is the first that arrived no more than Value milliseconds ago.
	OffsetAge
)

// Offset is a place in a stream. The zero value is its end.
type Offset struct {
	Kind  OffsetKind
	Value int64
}

// ParseOffset reads what x-stream-offset takes. Beside RabbitMQ's forms it reads a number, or an RFC 3339 time, as text.
func ParseOffset(value any) (Offset, error) {
	switch v := asNumber(value).(type) {
	case int64:
		return Offset{OffsetNumber, max(v, 0)}, nil
	case time.Time:
		return offsetAt(v), nil
	case string:
		if named, ok := map[string]OffsetKind{"first": OffsetNumber, "last": OffsetLast, "next": OffsetNext}[v]; ok {
			return Offset{Kind: named}, nil
		} else if at, err := time.Parse(time.RFC3339Nano, v); err == nil {
			return offsetAt(at), nil
		} else if age, err := ParseInterval(v); !errors.Is(err, errInterval) {
			return Offset{OffsetAge, age}, err
		}
	}
	return Offset{}, fmt.Errorf("must be first, last, next, a number, a time such as 2030-01-31T12:00:00Z or an interval such as 15m, not %s", describe(value))
}

func offsetAt(at time.Time) Offset {
	const farSeconds = 1 << 40 // keeps the milliseconds within 64 bits
	return Offset{OffsetTime, min(max(at.Unix(), 0), farSeconds)*1000 + int64(at.Nanosecond()/1e6)}
}

// StreamConsumer is what a consumer's arguments say of how it reads a stream.
type StreamConsumer struct {
	Start Offset
	// Name, unless it is empty, has the broker keep the consumer's place. Start then counts only the first time.
	Name string
	// Filter, unless it is nil, has the values of FilterValueHeader that it wants. MatchUnfiltered adds the messages that have none.
	Filter          map[string]bool
	MatchUnfiltered bool
}

var streamConsumerKeys = []string{StreamOffset, StreamFilter, StreamMatchUnfiltered, StreamConsumerName}

func parseStreamConsumer(args map[string]any) (c StreamConsumer, err error) {
	err = cmp.Or(
		check(func(value any) (err error) { c.Start, err = ParseOffset(value); return err }).apply(StreamOffset, args),
		check(func(value any) (err error) { c.Filter, err = parseFilter(value); return err }).apply(StreamFilter, args),
		check(boolean).apply(StreamMatchUnfiltered, args),
		check(consumerName).apply(StreamConsumerName, args),
	)
	c.Name, _ = args[StreamConsumerName].(string)
	c.MatchUnfiltered = args[StreamMatchUnfiltered] == true
	return c, err
}

func consumerName(value any) error {
	if text, ok := value.(string); ok && (text == "" || !utf8.ValidString(text)) {
		return fmt.Errorf("must be a name in UTF-8, not %s", describe(value))
	}
	return name(value)
}

// parseFilter gives nil for an empty list, which RabbitMQ takes as no filter.
func parseFilter(value any) (filter map[string]bool, err error) {
	values, isList := value.([]any)
	if !isList {
		values = []any{value}
	} else if len(values) > maxFilterValues {
		return nil, fmt.Errorf("has %d values, and the limit is %d", len(values), maxFilterValues)
	}
	for _, item := range values {
		if err := name(item); err != nil {
			return nil, err
		} else if filter == nil {
			filter = map[string]bool{}
		}
		text, _ := item.(string)
		filter[text] = true
	}
	return filter, nil
}
