package arguments

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// What a full queue does with another message.
const (
	DropHead         = "drop-head"
	RejectPublish    = "reject-publish"
	RejectPublishDLX = "reject-publish-dlx"
)

const (
	// Unset stands for a limit that a queue does not have.
	Unset = -1
	// DefaultDeliveryLimit is the delivery limit of a queue that counts deliveries, when nothing sets one.
	DefaultDeliveryLimit = 20
	// MaxMilliseconds is the longest TTL or expiry: ten years.
	MaxMilliseconds = 10 * 365 * 24 * 60 * 60 * 1000
)

const (
	// ParkedQueue is where a vhost keeps the stored messages that nobody asked to be dropped. It is made when it is first needed.
	ParkedQueue = "warren.parked"
	// ParkedPattern is the only pattern by which a policy applies to the ParkedQueue, so that no catch-all policy empties it.
	ParkedPattern = `^warren\.parked$`
	// ParkedReasonHeader is the header of a parked message that says why it was parked.
	ParkedReasonHeader = "x-parked-reason"
)

const atLeastOnce = "at-least-once"

// Queue is how a queue behaves.
type Queue struct {
	Type string
	// Each of these may be Unset. Times are in milliseconds.
	MessageTTL, Expires, MaxLength, MaxLengthBytes, DeliveryLimit int64
	// Overflow is never empty.
	Overflow string
	// These are nil when absent, since the empty name and the empty key are both valid.
	DeadLetterExchange, DeadLetterRoutingKey *string
	MaxPriority                              uint8
	SingleActiveConsumer                     bool
	// CountsDeliveries says that it counts how often each message comes back, as its type or its Retry asks.
	CountsDeliveries bool
	// ParksAtDeliveryLimit keeps a message that reaches the limit from being dropped. It is set if
	// nobody asked for the limit, or the queue has a retry type.
	ParksAtDeliveryLimit bool
	// DeadLetterAtLeastOnce keeps a dead letter in its quorum queue until another queue has taken it.
	DeadLetterAtLeastOnce bool

	Retry Retry
	// ConsumerTimeout is how long a delivery may stay unacknowledged, or zero for ever.
	ConsumerTimeout int64
	Deduplication   Deduplication
	// Retention takes the place of MaxLengthBytes in a stream.
	Retention Retention
}

type queueRule struct {
	check    check
	editable bool
	// omissible lets a redeclare leave it out, so that an application need not know of it.
	omissible bool
}

var (
	queueVersion    = between(1, 2)
	consumerTimeout = lenient(milliseconds(0))
)

// queueRules has the arguments that every type of queue takes. registerQueueType adds those of single types.
var queueRules = map[string]queueRule{
	QueueType:            {check: checkQueueType},
	MessageTTL:           {check: milliseconds(0), editable: true},
	Expires:              {check: milliseconds(1), editable: true},
	MaxLength:            {check: nonNegative, editable: true},
	MaxLengthBytes:       {check: nonNegative, editable: true},
	Overflow:             {check: oneOf(DropHead, RejectPublish, RejectPublishDLX), editable: true},
	DeadLetterExchange:   {check: name, editable: true},
	DeadLetterRoutingKey: {check: name, editable: true},
	SingleActiveConsumer: {check: boolean},

	ConsumerTimeout:      {consumerTimeout, true, true},
	RetryType:            {oneOf(RetryDisabled, RetryAll, RetryFailed, RetryReturned), true, true},
	RetryMin:             {lenient(milliseconds(1)), true, true},
	RetryMax:             {lenient(milliseconds(1)), true, true},
	RetryBackoff:         {oneOf(Linear, Exponential), true, true},
	DeduplicationWindow:  {lenient(milliseconds(0)), true, true},
	MessageDeduplication: {boolean, true, true},
	CacheSize:            {cacheRules[CacheSize], true, true},
	CacheTTL:             {cacheRules[CacheTTL], true, true},

	QueueLeaderLocator: {check: oneOf("client-local", "balanced", "random", "least-leaders")},
}

// ParseQueue checks a queue's arguments, and passes over keys that it does not know. The queue is
// of defaultType, or classic if that is empty, unless the arguments name a type.
func ParseQueue(args map[string]any, defaultType string) (Queue, error) {
	given, named := args[QueueType]
	if !named || given == "undefined" { // as RabbitMQ exports a queue of the default type
		given = cmp.Or(defaultType, Classic)
	}
	if err := checkQueueType(given); err != nil {
		return Queue{}, fmt.Errorf("%s %w", QueueType, err)
	}
	kind, _ := given.(string)
	for _, key := range sortedKeys(args) {
		if err := queueTypes[kind].checkArgument(key, args); err != nil && key != QueueType {
			return Queue{}, err
		}
	}
	if args[DeadLetterRoutingKey] != nil && args[DeadLetterExchange] == nil {
		return Queue{}, fmt.Errorf(`%s needs %s: add it ("" is the default exchange)`, DeadLetterRoutingKey, DeadLetterExchange)
	}
	if err := checkRetry(args, func(argument string) string { return argument }); err != nil {
		return Queue{}, err
	}
	return EffectiveQueue(args, nil, kind), nil
}

// EffectiveQueue combines valid arguments with a valid policy definition. Of two limits the lower
// holds. Otherwise the argument wins, except for the overflow of some types.
func EffectiveQueue(args, policy map[string]any, queueType string) Queue {
	both := func(key string) (argument, fromPolicy any) { return args[key], policy[PolicyKey(key)] }
	q := Queue{
		Type:                 queueType,
		MessageTTL:           lowerLimit(both(MessageTTL)),
		Expires:              lowerLimit(both(Expires)),
		MaxLength:            lowerLimit(both(MaxLength)),
		MaxLengthBytes:       lowerLimit(both(MaxLengthBytes)),
		DeliveryLimit:        Unset,
		DeadLetterExchange:   firstText(both(DeadLetterExchange)),
		DeadLetterRoutingKey: firstText(both(DeadLetterRoutingKey)),
		SingleActiveConsumer: args[SingleActiveConsumer] == true,
		Retry:                effectiveRetry(both),
		ConsumerTimeout:      shorterSpan(both(ConsumerTimeout)),
		Deduplication:        queueDeduplication(both),
	}
	overflow, otherOverflow := both(Overflow)
	t := LookupQueueType(queueType)
	if t.IsLog {
		q.Retention, q.MaxLengthBytes = effectiveRetention(both), Unset
	}
	if t.policyOverflowWins {
		overflow, otherOverflow = otherOverflow, overflow
	}
	ownLimit, policyLimit := both(DeliveryLimit)
	limited := ownLimit != nil || policyLimit != nil
	if q.CountsDeliveries = t.CountsDeliveries || q.Retry.Min > 0 || q.Retry.Type != "" && limited; q.CountsDeliveries {
		q.DeliveryLimit, q.ParksAtDeliveryLimit = DefaultDeliveryLimit, !limited || q.Retry.Type != ""
		if limited {
			q.DeliveryLimit = lowerLimit(ownLimit, policyLimit)
		}
	}
	q.Overflow = *firstText(overflow, otherOverflow, DropHead)
	// As in RabbitMQ, a queue that may drop its head cannot promise this.
	strategy := firstText(both(DeadLetterStrategy))
	q.DeadLetterAtLeastOnce = strategy != nil && *strategy == atLeastOnce && q.Overflow != DropHead
	if n, ok := args[MaxPriority].(int64); ok {
		q.MaxPriority = uint8(max(n, 1)) // RabbitMQ takes 0 as 1
	}
	return q
}

// PolicyKey is the name that a queue argument has in a policy.
func PolicyKey(argument string) string {
	if argument == MessageDeduplication || cacheRules[argument] != nil {
		return argument
	}
	return strings.TrimPrefix(argument, "x-")
}

// ArgumentOf is the queue argument that a key of a policy stands for.
func ArgumentOf(policyKey string) string { return "x-" + strings.TrimPrefix(policyKey, "x-") }

// lowerLimit takes an absent or negative value as no limit.
func lowerLimit(a, b any) int64 {
	limit := int64(Unset)
	for _, value := range []any{a, b} {
		if n, ok := asNumber(value).(int64); ok && n >= 0 && (limit == Unset || n < limit) {
			limit = n
		}
	}
	return limit
}

// shorterSpan is lowerLimit for a time of which zero means none, so that the one cannot turn the other off.
func shorterSpan(a, b any) int64 {
	if lower := lowerLimit(a, b); lower > 0 {
		return lower
	}
	return max(lowerLimit(a, nil), lowerLimit(b, nil), 0)
}

// QueueDifferences gives, sorted, the keys that a redeclare compares and that differ.
// The queue type is compared as given, so callers fill it in on both sides.
func QueueDifferences(current, wanted map[string]any) []string {
	var keys []string
	for key := range queueRules {
		if differs(key, current, wanted) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// MayOmit reports whether a redeclare of a queue of this type may leave out an argument that the queue has.
func MayOmit(key, queueType string) bool {
	return queueRules[key].omissible || key == DeliveryLimit && !LookupQueueType(queueType).CountsDeliveries
}

// Consumer is what a consumer's arguments say.
type Consumer struct {
	Priority int64
	// Timeout, unless it is Unset, takes the place of the queue's ConsumerTimeout.
	Timeout int64
	Stream  StreamConsumer
}

// ErrOtherQueueType is in the error for a consumer's argument that a queue of another type would take.
var ErrOtherQueueType = errors.New("is for another type of queue")

// ParseConsumer checks the arguments of a consumer on a queue of this type.
func ParseConsumer(args map[string]any, t *QueueTypeSpec) (c Consumer, err error) {
	foreign := streamConsumerKeys
	if t.IsLog {
		foreign = []string{Priority}
		c.Stream, err = parseStreamConsumer(args)
	}
	for _, key := range foreign {
		if _, given := args[key]; given {
			return c, fmt.Errorf("%s %w: this is a %s queue", key, ErrOtherQueueType, t.Name)
		}
	}
	c.Priority, _ = args[Priority].(int64)
	c.Timeout = lowerLimit(args[ConsumerTimeout], nil)
	return c, cmp.Or(err, anyInteger.apply(Priority, args), consumerTimeout.apply(ConsumerTimeout, args))
}
