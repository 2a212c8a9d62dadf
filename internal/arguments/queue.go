package arguments

import (
	"cmp"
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
	// DeliveryLimitIsDefault says that nobody asked for the limit, so a message that reaches it is never dropped.
	DeliveryLimitIsDefault bool
	// DeadLetterAtLeastOnce keeps a dead letter in its quorum queue until another queue has taken it.
	DeadLetterAtLeastOnce bool
}

type queueRule struct {
	check    check
	editable bool
}

var (
	queueVersion    = between(1, 2)
	streams         = unsupported("streams")
	consumerTimeout = unsupported("consumer timeouts")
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

	QueueLeaderLocator: {check: oneOf("client-local", "balanced", "random", "least-leaders")},

	"x-max-age":                       {check: streams},
	"x-stream-max-segment-size-bytes": {check: streams},
	"x-initial-cluster-size":          {check: streams},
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
	return EffectiveQueue(args, nil, kind), nil
}

// EffectiveQueue combines valid arguments with a valid policy definition. Of two limits the lower
// holds. Otherwise the argument wins, except for the overflow of some types.
func EffectiveQueue(args, policy map[string]any, queueType string) Queue {
	both := func(key string) (argument, fromPolicy any) { return args[key], policy[policyKey(key)] }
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
	}
	overflow, otherOverflow := both(Overflow)
	t := LookupQueueType(queueType)
	if t.policyOverflowWins {
		overflow, otherOverflow = otherOverflow, overflow
	}
	if t.CountsDeliveries {
		q.DeliveryLimit, q.DeliveryLimitIsDefault = deliveryLimit(both(DeliveryLimit))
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

// policyKey is the name that a queue argument has in a policy.
func policyKey(argument string) string { return strings.TrimPrefix(argument, "x-") }

// lowerLimit takes an absent or negative value as no limit.
func lowerLimit(a, b any) int64 {
	limit := int64(Unset)
	for _, value := range []any{a, b} {
		if n, ok := value.(int64); ok && n >= 0 && (limit == Unset || n < limit) {
			limit = n
		}
	}
	return limit
}

func deliveryLimit(argument, fromPolicy any) (limit int64, isDefault bool) {
	if argument == nil && fromPolicy == nil {
		return DefaultDeliveryLimit, true
	}
	return lowerLimit(argument, fromPolicy), false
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

// ConsumerPriority checks a consumer's arguments and gives its priority, which is 0 by default.
func ConsumerPriority(args map[string]any) (int64, error) {
	for _, key := range []string{"x-stream-offset", "x-stream-filter", "x-stream-match-unfiltered"} {
		if err := streams.apply(key, args); err != nil {
			return 0, err
		}
	}
	priority, _ := args[Priority].(int64)
	return priority, anyInteger.apply(Priority, args)
}
