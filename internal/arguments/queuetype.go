package arguments

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// QueueTypeSpec is all that sets one type of queue apart from the others. The broker, the management
// API and the operator's checks read these fields, and never compare a type's name. So a new type is
// one file like queuetype_quorum.go. A field that is left zero gives a classic queue's behaviour.
type QueueTypeSpec struct {
	Name string

	// arguments and policyKeys are those that it takes, beside the ones that every type takes.
	arguments  map[string]queueRule
	policyKeys map[string]check
	// lacks has those of the other types' common arguments that it refuses. A policy that sets one does not apply to it.
	lacks []string
	// policyTarget is the value of a policy's apply-to that stands for the queues of this type. It defaults to NAME_queues.
	policyTarget string
	// policyOverflowWins puts a policy's overflow before the queue's own argument.
	policyOverflowWins bool

	// MustBePermanent says that such a queue is durable and named, and neither exclusive nor auto-delete.
	MustBePermanent bool
	// StoresTransient keeps every message across a restart, whatever its delivery mode.
	StoresTransient bool
	// Replicated makes the management API show its leader and members.
	Replicated bool
	// IsLog says that each consumer reads it from a place of its own, and that only its Retention removes messages.
	IsLog bool

	// MaxPriority, unless zero, gives every such queue the priorities up to it, in place of x-max-priority.
	// A message that has none gets DefaultPriority.
	MaxPriority, DefaultPriority uint8
	// RequeuedFirst serves the requeued messages before all others, whatever their priority.
	RequeuedFirst bool

	// DeliversBeforeDropping gives waiting consumers their messages before a queue over its limit drops its head.
	DeliversBeforeDropping bool
	// ReopenPercent, unless zero, lets one message past a length limit. The queue then refuses
	// messages until it is back at this percentage of the limit.
	ReopenPercent int64

	// CountsDeliveries says that it counts how often each message is requeued, and has a delivery limit.
	// A queue of another type does so if it has a retry type.
	CountsDeliveries bool
	// PreemptsActiveConsumer lets a consumer of higher priority displace the single active consumer.
	PreemptsActiveConsumer bool
	// HidesStandbyConsumers makes a declare count only the single active consumer.
	HidesStandbyConsumers bool

	// What it refuses as not implemented: a prefetch for the whole channel, if-empty and if-unused on a
	// delete, and a get from a queue with a single active consumer.
	NoGlobalPrefetch, NoConditionalDelete, NoGetWithSingleActiveConsumer bool
}

var queueTypes = map[string]*QueueTypeSpec{}

// registerQueueType is called by each type's init.
func registerQueueType(t QueueTypeSpec) {
	t.policyTarget = cmp.Or(t.policyTarget, t.Name+"_queues")
	queueTypes[t.Name] = &t
	maps.Copy(queueRules, t.arguments)
	maps.Copy(policyRules, t.policyKeys)
}

// QueueTypes gives the names of all queue types, sorted.
func QueueTypes() []string { return sortedKeys(queueTypes) }

// LookupQueueType gives the type of that name. For the empty name, or one that ParseQueue would refuse, that is classic.
func LookupQueueType(name string) *QueueTypeSpec {
	return cmp.Or(queueTypes[name], queueTypes[Classic])
}

func checkQueueType(value any) error { return oneOf(QueueTypes()...)(value) }

// checkArgument passes over a key that no type knows.
func (t *QueueTypeSpec) checkArgument(key string, args map[string]any) error {
	if rule, own := t.arguments[key]; own {
		return rule.check.apply(key, args)
	}
	if slices.Contains(t.lacks, key) || key == DeliveryLimit && slices.Contains(t.lacks, RetryType) {
		return fmt.Errorf("%s is not for %s queues: remove it or change the type", key, t.Name)
	}
	if key == DeliveryLimit && args[RetryType] != nil {
		return anyInteger.apply(key, args)
	}
	takers := slices.DeleteFunc(QueueTypes(), func(name string) bool { return queueTypes[name].arguments[key].check == nil })
	if key == DeliveryLimit {
		return fmt.Errorf("%s is only for %s queues and those with %s, and this is a %s queue: add that, or change the type", key, listChoices(takers), RetryType, t.Name)
	} else if len(takers) > 0 {
		return fmt.Errorf("%s is only for %s queues, and this is a %s queue: remove it or change the type", key, listChoices(takers), t.Name)
	}
	if rule, common := queueRules[key]; common {
		return rule.check.apply(key, args)
	}
	return nil
}

// takesPolicyKey is false for a key that only other types take.
func (t *QueueTypeSpec) takesPolicyKey(key string) bool {
	if slices.Contains(t.lacks, ArgumentOf(key)) {
		return false
	}
	for _, other := range queueTypes {
		if other.policyKeys[key] != nil {
			return t.policyKeys[key] != nil
		}
	}
	return true
}
