package arguments

// Stream is the type of queue that consumers read without emptying it. Only its retention removes messages.
const Stream = "stream"

// ApplyToStreams is the apply-to of a policy that is only for streams.
const ApplyToStreams = "streams"

// maxSegmentBytes is RabbitMQ's limit.
const maxSegmentBytes = 3_000_000_000

func init() {
	segmentSize := between(0, maxSegmentBytes)
	registerQueueType(QueueTypeSpec{
		Name: Stream,
		arguments: map[string]queueRule{
			MaxAge:             {check: interval, editable: true},
			StreamSegmentBytes: {check: segmentSize, editable: true},
			InitialClusterSize: {check: positive},
		},
		policyKeys: map[string]check{
			PolicyKey(MaxAge): interval, PolicyKey(StreamSegmentBytes): segmentSize, PolicyKey(InitialClusterSize): positive,
		},
		lacks: []string{
			MessageTTL, Expires, MaxLength, Overflow, DeadLetterExchange, DeadLetterRoutingKey, SingleActiveConsumer,
			RetryType, RetryMin, RetryMax, RetryBackoff, MessageDeduplication, CacheSize, CacheTTL,
		},
		policyTarget: ApplyToStreams,

		MustBePermanent: true,
		StoresTransient: true,
		Replicated:      true,
		IsLog:           true,

		NoGlobalPrefetch: true,
	})
}
