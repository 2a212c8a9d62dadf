package arguments

// Quorum is the type of queue that behaves as RabbitMQ's quorum queues do. In Warren it is no safer
// than a classic queue, since a cluster replicates every stored message.
const Quorum = "quorum"

func init() {
	strategy := oneOf("at-most-once", atLeastOnce)
	registerQueueType(QueueTypeSpec{
		Name: Quorum,
		arguments: map[string]queueRule{
			DeadLetterStrategy:     {check: strategy, editable: true},
			DeliveryLimit:          {check: anyInteger, editable: true},
			QuorumInitialGroupSize: {check: positive},
			MaxInMemoryLength:      {check: nonNegative},
			MaxInMemoryBytes:       {check: nonNegative},
		},
		policyKeys: map[string]check{
			"dead-letter-strategy": strategy, "delivery-limit": anyInteger, "target-group-size": positive,
			"max-in-memory-length": nonNegative, "max-in-memory-bytes": nonNegative,
		},
		policyOverflowWins: true,

		MustBePermanent: true,
		StoresTransient: true,
		Replicated:      true,

		MaxPriority:     31,
		DefaultPriority: 4,
		RequeuedFirst:   true,

		DeliversBeforeDropping: true,
		ReopenPercent:          80,

		CountsDeliveries:       true,
		PreemptsActiveConsumer: true,
		HidesStandbyConsumers:  true,

		NoGlobalPrefetch:              true,
		NoConditionalDelete:           true,
		NoGetWithSingleActiveConsumer: true,
	})
}
