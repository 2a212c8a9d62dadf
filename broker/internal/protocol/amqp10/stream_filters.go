package amqp10

import (
	"math"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
	"github.com/warrenmq/warren/internal/arguments"
)

// streamFilters has the consumer argument that each of RabbitMQ's source filters stands for.
var streamFilters = map[string]string{
	"rabbitmq:stream-offset-spec":      arguments.StreamOffset,
	"rabbitmq:stream-filter":           arguments.StreamFilter,
	"rabbitmq:stream-match-unfiltered": arguments.StreamMatchUnfiltered,
}

// filterExpressions has the descriptors of the filters that only RabbitMQ applies to a stream. They are refused, because
// libraries do not check which filters are in force, and their applications would be sent every message.
var filterExpressions = map[string]uint64{"amqp:sql-filter": 0x120, "amqp:properties-filter": 0x173, "amqp:application-properties-filter": 0x174}

// readStreamFilters adds a source's filters to a consumer's arguments, which the engine checks. It also gives the set of
// those that it has added.
func readStreamFilters(filters codec.Value, args message.Table) (_ message.Table, inForce codec.Encoder, err error) {
	for key, filter := range filters.Pairs() {
		name, value := filterType(key, filter)
		argument := streamFilters[name]
		switch {
		case filterExpressions[name] != 0:
			return nil, nil, linkError(notImplemented, "%s is not supported: publish with the annotation %s, and use rabbitmq:stream-filter", name, arguments.FilterValueHeader)
		case argument == "" || value.Kind() == codec.Null:
			continue
		case args.Get(argument) != nil:
			return nil, nil, linkError(invalidField, "the source has the filter %s twice", name)
		}
		converted := filterValue(value)
		if len(converted) > convert.MaxEnvelopeBytes {
			return nil, nil, linkError(invalidField, "the filter %s is over the limit of %d bytes", name, convert.MaxEnvelopeBytes)
		}
		args, inForce = args.Append(argument, converted), inForce.Value(key).Value(filter)
	}
	return args, inForce, nil
}

// filterType goes by the descriptor. Like RabbitMQ, it takes the key for a filter that lacks one.
func filterType(key, filter codec.Value) (name string, value codec.Value) {
	if filter.Kind() != codec.Described {
		return string(key.Text()), filter
	}
	descriptor, value := codec.Split(filter[1:])
	code, _ := descriptor.Uint()
	for name, known := range filterExpressions {
		if code == known {
			return name, value
		}
	}
	return string(descriptor.Text()), value
}

// filterValue keeps what a table's types would lose: a timestamp's milliseconds, and the top bit of a ulong.
func filterValue(v codec.Value) message.Value {
	if n, isUnsigned := v.Uint(); isUnsigned {
		return message.Int(int64(min(n, math.MaxInt64)))
	}
	if milliseconds, _ := v.Int(); v.Kind() == codec.Timestamp {
		const year9999 = 253_370_764_800_000
		return message.Text(time.UnixMilli(min(max(milliseconds, 0), year9999)).UTC().Format(time.RFC3339Nano))
	}
	return convert.FieldValue(v)
}
