package importer

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// splitArguments splits a queue's arguments into the fields that say exactly the same, and the rest. It leaves among the
// rest what RabbitMQ takes only as an argument, so that the result can still adopt the queue there.
func splitArguments(queue brokerclient.Queue) (fields v1beta1.QueueSettings, rest brokerclient.Table) {
	rest = maps.Clone(queue.Arguments)
	if _, err := arguments.ParseQueue(rest, queue.Type); err != nil {
		return fields, rest
	}
	// take moves a number out of the rest, if its field can hold it.
	take := func(key string, least, most int64) (n int64, taken bool) {
		if n, taken = rest[key].(int64); !taken || n < least || n > most {
			return 0, false
		}
		delete(rest, key)
		return n, true
	}
	duration := func(key string, least int64) v1beta1.Duration {
		if n, taken := take(key, least, arguments.MaxMilliseconds); taken {
			return topology.Duration(n)
		}
		return ""
	}
	fields.MessageTTL, fields.Expires = v1beta1.DurationOrZero(duration(arguments.MessageTTL, 0)), duration(arguments.Expires, 1)
	if n, taken := take(arguments.MaxLength, 0, maxFieldSize); taken {
		fields.MaxLength = &n
	}
	if n, taken := take(arguments.MaxLengthBytes, 0, maxFieldSize); taken {
		fields.MaxBytes = resource.NewQuantity(n, resource.DecimalSI)
		if n%1024 == 0 && n%1000 != 0 || n%(1<<20) == 0 {
			fields.MaxBytes = resource.NewQuantity(n, resource.BinarySI)
		}
	}
	if age, _ := rest[arguments.MaxAge].(string); age != "" && len(age) <= maxFieldText {
		fields.MaxAge = age
		delete(rest, arguments.MaxAge)
	}
	if n, taken := take(arguments.MaxPriority, 1, 255); taken {
		fields.MaxPriority = new(int32(n))
	}
	if overflow, _ := rest[arguments.Overflow].(string); overflow != arguments.RejectPublishDLX || queue.Type == arguments.Classic {
		fields.Overflow = overflow
		delete(rest, arguments.Overflow)
	}
	if rest[arguments.SingleActiveConsumer] == true {
		fields.SingleActiveConsumer = new(true)
		delete(rest, arguments.SingleActiveConsumer)
	}
	fields.DeadLetter = takeDeadLetter(rest)

	hasAny := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return rest[key] != nil })
	}
	if !hasAny(arguments.MessageDeduplication, arguments.CacheSize, arguments.CacheTTL) {
		if window := duration(arguments.DeduplicationWindow, 1); window != "" {
			fields.Deduplication = &v1beta1.Deduplication{Window: window}
		}
	}
	if rest[arguments.RetryType] == arguments.RetryAll && rest[arguments.RetryBackoff] == arguments.Exponential {
		before := maps.Clone(rest)
		retry := v1beta1.Retry{Delay: duration(arguments.RetryMin, 1), MaxDelay: duration(arguments.RetryMax, 1)}
		if limit, taken := take(arguments.DeliveryLimit, 0, maxAttempts-1); taken {
			retry.Attempts = new(int32(limit + 1))
		}
		if hasAny(arguments.RetryMin, arguments.RetryMax, arguments.DeliveryLimit) {
			return fields, before
		}
		fields.Retry = &retry
		delete(rest, arguments.RetryType)
		delete(rest, arguments.RetryBackoff)
	}
	return fields, rest
}

// The schema's limits on maxBytes, retry.attempts and maxAge.
const maxFieldSize, maxAttempts, maxFieldText = 1 << 50, 1_000_000, 32

func takeDeadLetter(args brokerclient.Table) (to *v1beta1.DeadLetter) {
	own := arguments.EffectiveQueue(args, nil, "")
	switch exchange, key := ptr.Deref(own.DeadLetterExchange, ""), ptr.Deref(own.DeadLetterRoutingKey, ""); {
	case exchange != "":
		to = &v1beta1.DeadLetter{Exchange: v1beta1.Name(exchange), RoutingKey: own.DeadLetterRoutingKey}
	case key != "":
		to = &v1beta1.DeadLetter{Queue: v1beta1.Name(key)}
	default:
		return nil
	}
	delete(args, arguments.DeadLetterExchange)
	delete(args, arguments.DeadLetterRoutingKey)
	return to
}

// setSettings writes a queue's arguments, as fields where it can.
func (s spec) setSettings(queue brokerclient.Queue) {
	fields, rest := splitArguments(queue)
	written, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&fields) // every field has a JSON form
	maps.Copy(s, written)
	s.setTable("arguments", rest)
}
