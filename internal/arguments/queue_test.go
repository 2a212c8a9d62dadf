package arguments

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

type fields = map[string]any

// expectError takes an empty part to mean that there is no error.
func expectError(t *testing.T, input any, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || (err != nil && !strings.Contains(err.Error(), part)) {
		t.Errorf("%.200v: got the error %v, want %q", input, err, part)
	}
}

func TestQueueArgumentsAreTakenOrRefusedWithTheFix(t *testing.T) {
	for _, row := range []struct {
		queueType, key string
		value          any
		refusal        string
	}{
		{Classic, MessageTTL, int64(0), ""},
		{Classic, MessageTTL, int64(MaxMilliseconds), ""},
		{Classic, MessageTTL, int64(MaxMilliseconds + 1), "x-message-ttl must be at most 315360000000"},
		{Classic, MessageTTL, int64(-1), "x-message-ttl must be at least 0, not -1"},
		{Classic, MessageTTL, "60000", `x-message-ttl must be a whole number, not the text "60000": write 60000 without quotes`},
		{Classic, MessageTTL, "5m", `milliseconds, not the text "5m": write 300000`},
		{Classic, MessageTTL, 60000.0, "send 60000 as an integer"},
		{Classic, MessageTTL, nil, "not an empty value"},
		{Quorum, Expires, int64(0), "x-expires must be at least 1"},
		{Classic, MaxLength, int64(0), ""},
		{Classic, MaxLength, []any{int64(1)}, "x-max-length must be a whole number, not a list"},
		{Classic, MaxLengthBytes, int64(-1), "at least 0"},
		{Classic, Overflow, "drop-tail", "x-overflow must be drop-head, reject-publish or reject-publish-dlx"},
		{Classic, DeadLetterExchange, "", ""},
		{Classic, DeadLetterExchange, int64(7), "put it in quotes"},
		{Classic, DeadLetterExchange, strings.Repeat("x", 256), "has 256 bytes, and the limit is 255"},
		{Classic, DeadLetterRoutingKey, "k", "x-dead-letter-routing-key needs x-dead-letter-exchange"},
		{Classic, SingleActiveConsumer, "True", "write true without quotes"},
		{Classic, SingleActiveConsumer, int64(1), "must be true or false"},
		{Classic, MaxPriority, int64(255), ""},
		{Classic, MaxPriority, int64(256), "at most 255"},
		{Quorum, MaxPriority, int64(5), "x-max-priority is only for classic queues"},
		{Classic, DeliveryLimit, int64(3), "x-delivery-limit is only for quorum queues"},
		{Quorum, DeliveryLimit, int64(-1), ""},
		{Quorum, DeadLetterStrategy, "twice", "at-most-once or at-least-once"},
		{Classic, QueueMode, "lazy", ""},
		{Quorum, QueueMode, "lazy", "only for classic"},
		{Quorum, QuorumInitialGroupSize, int64(3), ""},
		{Classic, QueueType, "stream", ""},
		{Classic, QueueType, fields{}, "x-queue-type must be classic, quorum or stream, not a table"},
		{Classic, MaxAge, "7D", "x-max-age is only for stream queues"},
		{Stream, MaxAge, "7D", ""},
		{Stream, MaxAge, "0s", "at least 1s"},
		{Stream, MaxAge, int64(1000), "such as 7D"},
		{Stream, MessageTTL, int64(1), "x-message-ttl is not for stream queues"},
		{"mirrored", "x-note", "", "must be classic, quorum or stream"},
		{"", "x-note", []byte("anything"), ""},
	} {
		_, err := ParseQueue(fields{row.key: row.value}, row.queueType)
		expectError(t, row, err, row.refusal)
	}
}

func TestAQueueGetsWhatItsArgumentsSay(t *testing.T) {
	plain := Queue{Type: Classic, MessageTTL: Unset, Expires: Unset, MaxLength: Unset, MaxLengthBytes: Unset, DeliveryLimit: Unset, Overflow: DropHead}
	quorum := plain
	quorum.Type, quorum.DeliveryLimit, quorum.CountsDeliveries, quorum.ParksAtDeliveryLimit = Quorum, 20, true, true
	for _, row := range []struct {
		args        fields
		defaultType string
		want        Queue
	}{
		{nil, "", plain},
		{nil, Quorum, quorum},
		{fields{QueueType: Classic}, Quorum, plain},
		{
			fields{
				MessageTTL: int64(0), Expires: int64(2), MaxLength: int64(3), MaxLengthBytes: int64(4), Overflow: RejectPublish,
				DeadLetterExchange: "", DeadLetterRoutingKey: "k", MaxPriority: int64(9), SingleActiveConsumer: true,
			},
			Classic, Queue{Classic, 0, 2, 3, 4, Unset, RejectPublish, new(""), new("k"), 9, true, false, false, false, Retry{}, 0, Deduplication{}, Retention{}},
		},
	} {
		if got, err := ParseQueue(row.args, row.defaultType); err != nil || !reflect.DeepEqual(got, row.want) {
			t.Errorf("%v gives %+v, %v", row.args, got, err)
		}
	}
}

func TestAnArgumentAndAPolicyCombine(t *testing.T) {
	for _, row := range []struct {
		queueType, key         string
		argument, policy, want any
	}{
		{Classic, MessageTTL, int64(5), int64(0), int64(0)},
		{Classic, Expires, int64(5), int64(9), int64(5)},
		{Quorum, MaxLength, nil, int64(9), int64(9)},
		{Quorum, MaxLengthBytes, int64(9), int64(5), int64(5)},
		{Classic, Overflow, RejectPublishDLX, RejectPublish, RejectPublishDLX},
		{Quorum, Overflow, DropHead, RejectPublish, RejectPublish},
		{Quorum, DeadLetterExchange, "", "other", ""},
		{Classic, DeadLetterRoutingKey, nil, "k", "k"},
		{Classic, ConsumerTimeout, int64(0), int64(9), int64(9)},
		{Classic, DeduplicationWindow, int64(9), int64(0), int64(9)},
		{Quorum, DeliveryLimit, int64(50), int64(30), int64(30)},
		{Quorum, DeliveryLimit, int64(-1), int64(30), int64(30)},
		{Quorum, DeliveryLimit, nil, int64(-1), int64(Unset)},
	} {
		got := EffectiveQueue(fields{row.key: row.argument}, fields{PolicyKey(row.key): row.policy}, row.queueType)
		want := EffectiveQueue(fields{row.key: row.want}, nil, row.queueType)
		if !reflect.DeepEqual(got, want) || reflect.DeepEqual(got, EffectiveQueue(nil, nil, row.queueType)) {
			t.Errorf("%v gives %+v", row, got)
		}
	}
}

func TestARedeclareComparesOnlyKnownKeys(t *testing.T) {
	current := fields{QueueType: Classic, MessageTTL: int64(1), Expires: int64(1), MaxLength: int64(1), "x-note": "a"}
	wanted := fields{QueueType: Classic, MessageTTL: int64(2), Overflow: DropHead, MaxLength: int64(1), "x-note": "b"}
	if got := QueueDifferences(current, wanted); !slices.Equal(got, []string{Expires, MessageTTL, Overflow}) {
		t.Errorf("the queues differ in %q", got)
	}
	if got := ExchangeDifferences(current, wanted); got != nil {
		t.Errorf("the exchanges differ in %q", got)
	}
	if got := ExchangeDifferences(nil, fields{AlternateExchange: ""}); !slices.Equal(got, []string{AlternateExchange}) {
		t.Errorf("the exchanges differ in %q", got)
	}
}

func TestWhichArgumentsCanBeEdited(t *testing.T) {
	editable := []string{
		MessageTTL, Expires, MaxLength, MaxLengthBytes, Overflow, DeadLetterExchange, DeadLetterRoutingKey,
		DeadLetterStrategy, DeliveryLimit, AlternateExchange, "x-note",
		ConsumerTimeout, RetryType, RetryMin, RetryMax, RetryBackoff, DeduplicationWindow, MessageDeduplication, CacheSize, CacheTTL,
		MaxAge, StreamSegmentBytes,
	}
	for _, key := range slices.Concat(editable, sortedKeys(queueRules), []string{HashHeader, HashProperty, DelayedType}) {
		if Editable(key) != slices.Contains(editable, key) {
			t.Errorf("Editable(%q) is %t", key, Editable(key))
		}
	}
}

func TestAConsumersPriority(t *testing.T) {
	for _, row := range []struct {
		args    fields
		want    int64
		refusal string
	}{
		{nil, 0, ""},
		{fields{Priority: int64(-5), "x-note": 1.5}, -5, ""},
		{fields{Priority: "5"}, 0, "write 5 without quotes"},
		{fields{"x-stream-offset": "first"}, 0, "x-stream-offset is for another type of queue"},
	} {
		got, err := ParseConsumer(row.args, LookupQueueType(Classic))
		if expectError(t, row.args, err, row.refusal); got.Priority != row.want {
			t.Errorf("%v gives %d", row.args, got.Priority)
		}
	}
}
