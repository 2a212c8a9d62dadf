package arguments

import (
	"slices"
	"testing"
)

func TestTheLikelyKeyOfAMisspeltOne(t *testing.T) {
	for key, want := range map[string]string{
		"x-mesage-ttl":           MessageTTL,
		"message-ttl":            MessageTTL,
		"messageTTL":             MessageTTL,
		"X_MESSAGE_TTL":          MessageTTL,
		"x-ttl":                  MessageTTL,
		"x-max-legnth":           MaxLength,
		"x-max-length-byte":      MaxLengthBytes,
		"x-deadletter-exchagne":  DeadLetterExchange,
		"x-alternate-exchange":   AlternateExchange,
		"alternative-exchange":   AlternateExchange,
		"x_match":                Match,
		"x-message-ttl ":         MessageTTL,
		MessageTTL:               "",
		Match:                    "",
		"":                       "",
		"x-batch":                "",
		"x-owner":                "",
		"x-delayed-type":         "",
		"x-queue-name":           "",
		"x-consumer-timeout":     "",
		"x-message-deduplicated": "",
	} {
		if got, ok := LikelyKey(key); got != want || ok != (want != "") {
			t.Errorf("LikelyKey(%q) = %q, %t, want %q", key, got, ok, want)
		}
	}
}

func FuzzKeysAndValues(f *testing.F) {
	f.Add(MessageTTL, "30s", int64(-1))
	f.Add("max-legnth", "7", int64(256))
	f.Add(MaxPriority, "", int64(256))
	f.Fuzz(func(t *testing.T, key, text string, number int64) {
		if likely, ok := LikelyKey(key); ok && (likely == key || !slices.Contains(knownKeys(), likely)) {
			t.Errorf("%q is likely %q", key, likely)
		}
		for _, value := range []any{text, number, []byte(text), []any{text}, nil} {
			given := fields{key: value}
			q, err := ParseQueue(given, Quorum)
			if err != nil {
				q = EffectiveQueue(nil, nil, Quorum)
			}
			if ValidatePolicy(ApplyToAll, given) == nil {
				q = EffectiveQueue(nil, given, Quorum)
			}
			if queueRules[Overflow].check(q.Overflow) != nil || q.Expires == 0 || max(q.MessageTTL, q.Expires) > MaxMilliseconds {
				t.Errorf("%v was taken and gives %+v", given, q)
			}
		}
	})
}
