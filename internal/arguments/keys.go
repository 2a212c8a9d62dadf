// Package arguments knows the names, types and ranges of queue, exchange, binding and consumer
// arguments and of policy definitions, so that each rule lives once for the broker, the operator
// and the command line. The rules are RabbitMQ's.
//
// Values are nil, bool, int64, float64, string, []byte, time.Time, []any or map[string]any.
package arguments

// The arguments of a queue.
const (
	QueueType            = "x-queue-type"
	MessageTTL           = "x-message-ttl"
	Expires              = "x-expires"
	MaxLength            = "x-max-length"
	MaxLengthBytes       = "x-max-length-bytes"
	Overflow             = "x-overflow"
	DeadLetterExchange   = "x-dead-letter-exchange"
	DeadLetterRoutingKey = "x-dead-letter-routing-key"
	DeadLetterStrategy   = "x-dead-letter-strategy"
	DeliveryLimit        = "x-delivery-limit"
	MaxPriority          = "x-max-priority"
	SingleActiveConsumer = "x-single-active-consumer"
	ConsumerTimeout      = "x-consumer-timeout"
	RetryType            = "x-delayed-retry-type"
	RetryMin             = "x-delayed-retry-min"
	RetryMax             = "x-delayed-retry-max"
	RetryBackoff         = "x-delayed-retry-backoff"
	DeduplicationWindow  = "x-deduplication-window"
	MaxAge               = "x-max-age"
)

// The arguments of a stream's consumer. StreamOffset is also the header in which each delivery has its offset.
const (
	StreamOffset          = "x-stream-offset"
	StreamFilter          = "x-stream-filter"
	StreamMatchUnfiltered = "x-stream-match-unfiltered"
	StreamConsumerName    = "x-stream-consumer-name"
)

// FilterValueHeader is what StreamFilter picks messages by.
const FilterValueHeader = "x-stream-filter-value"

// The arguments of RabbitMQ's deduplication plugin. A policy has them under the same names.
const (
	MessageDeduplication = "x-message-deduplication"
	CacheSize            = "x-cache-size"
	CacheTTL             = "x-cache-ttl"
	CachePersistence     = "x-cache-persistence"
)

// The headers that hold a message back, and the one that names it for deduplication. CacheTTL is a header too.
const (
	DeliveryTimeHeader  = "x-opt-delivery-time"
	DeliveryDelayHeader = "x-opt-delivery-delay"
	DelayHeader         = "x-delay"
	DeduplicationHeader = "x-deduplication-header"
)

// Queue arguments that only tune how RabbitMQ stores and places a queue. They are checked and
// kept, and change nothing that a client can see.
const (
	QueueMode              = "x-queue-mode"
	QueueVersion           = "x-queue-version"
	QueueLeaderLocator     = "x-queue-leader-locator"
	QueueMasterLocator     = "x-queue-master-locator"
	QuorumInitialGroupSize = "x-quorum-initial-group-size"
	MaxInMemoryLength      = "x-max-in-memory-length"
	MaxInMemoryBytes       = "x-max-in-memory-bytes"
	StreamSegmentBytes     = "x-stream-max-segment-size-bytes"
	StreamFilterBytes      = "x-stream-filter-size-bytes"
	InitialClusterSize     = "x-initial-cluster-size"
)

// The arguments of an exchange.
const (
	AlternateExchange = "alternate-exchange"
	HashHeader        = "hash-header"
	HashProperty      = "hash-property"
	DelayedType       = "x-delayed-type"
)

// Match is the argument of a binding that says how a headers exchange combines its conditions.
const Match = "x-match"

// Priority is the argument that ranks a consumer.
const Priority = "x-priority"

// Editable reports whether a queue's or an exchange's argument can be changed in place.
// Keys that mean nothing to the broker can.
func Editable(key string) bool {
	if rule, known := queueRules[key]; known {
		return rule.editable
	}
	return key != HashHeader && key != HashProperty && key != DelayedType
}
