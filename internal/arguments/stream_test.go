package arguments

import (
	"strings"
	"testing"
	"time"
)

func TestEachFormOfAnOffsetIsRead(t *testing.T) {
	for given, want := range map[any]Offset{
		"first": {OffsetNumber, 0}, "last": {OffsetLast, 0}, "next": {}, int64(7): {OffsetNumber, 7}, int64(-1): {OffsetNumber, 0}, "7": {OffsetNumber, 7},
		"90s": {OffsetAge, 90_000}, "2M": {OffsetAge, 60 * 86_400_000}, "0s": {OffsetAge, 0},
		time.Unix(5, 0): {OffsetTime, 5000}, time.Unix(1<<62, 0): {OffsetTime, 1000 << 40}, "1970-01-01T02:00:01.25+02:00": {OffsetTime, 1250},
	} {
		if got, err := ParseOffset(given); got != want || err != nil {
			t.Errorf("%v gives %+v (%v), and should give %+v", given, got, err, want)
		}
	}
	for given, cause := range map[any]string{"First": "must be first", "-1h": "must be first", "7d": "must be first", 1.5: "must be first", "251Y": "at most 250Y", nil: "empty"} {
		if _, err := ParseOffset(given); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v gives %v, and should name %q", given, err, cause)
		}
	}
}

func TestAPolicysRetentionWinsAndOneWithAQueuesKeysPassesAStreamBy(t *testing.T) {
	own := fields{MaxAge: "1h", MaxLengthBytes: int64(10)}
	if q := EffectiveQueue(own, fields{"max-age": "1D"}, Stream); q.Retention != (Retention{86_400_000, 10}) || q.MaxLengthBytes != Unset {
		t.Errorf("the settings are %+v", q)
	}
	for key, fits := range map[string]bool{"max-length-bytes": true, "max-age": true, "max-length": false, "message-ttl": false, MessageDeduplication: false, "delivery-limit": false} {
		if got := PolicyFitsQueue(ApplyToAll, fields{key: int64(1)}, Stream); got != fits {
			t.Errorf("a policy with %s fits a stream: %t", key, got)
		}
	}
	if PolicyFitsQueue(ApplyToAll, fields{"max-age": "1D"}, Classic) || PolicyFitsQueue(ApplyToStreams, nil, Quorum) {
		t.Error("a policy for streams fits another queue")
	}
}

func FuzzParseOffset(f *testing.F) {
	for _, seed := range []string{"first", "12", "15m", "99999999999999999999Y", "2030-01-31T12:00:00Z"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		offset, err := ParseOffset(text)
		if offset.Value < 0 {
			t.Fatalf("%q gives %+v", text, offset)
		}
		if err == nil && offset.Kind == OffsetAge {
			if again, err := ParseInterval(FormatInterval(time.Duration(offset.Value) * time.Millisecond)); again != offset.Value || err != nil {
				t.Fatalf("%q is written as %d (%v)", text, again, err)
			}
		}
	})
}
