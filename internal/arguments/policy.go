package arguments

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// What a policy can apply to. Each type of queue has a value too.
const (
	ApplyToAll       = "all"
	ApplyToExchanges = "exchanges"
	ApplyToQueues    = "queues"
)

// policyRules has the keys of a policy definition. registerQueueType adds those of single types.
var policyRules = func() map[string]check {
	rules := map[string]check{AlternateExchange: name, PolicyKey(QueueVersion): queueVersion, PolicyKey(StreamFilterBytes): between(16, 255)}
	for _, key := range []string{
		MessageTTL, Expires, MaxLength, MaxLengthBytes, Overflow, DeadLetterExchange, DeadLetterRoutingKey, QueueLeaderLocator,
		ConsumerTimeout, RetryType, RetryMin, RetryMax, RetryBackoff, DeduplicationWindow, MessageDeduplication,
	} {
		rules[PolicyKey(key)] = queueRules[key].check
	}
	maps.Copy(rules, cacheRules)
	return rules
}()

// ValidatePolicy checks what a policy applies to, and its definition. Unlike an argument,
// a key that is not known is refused.
func ValidatePolicy(applyTo string, definition map[string]any) error {
	targets := []string{ApplyToAll, ApplyToExchanges, ApplyToQueues}
	for _, queueType := range QueueTypes() {
		targets = append(targets, queueTypes[queueType].policyTarget)
	}
	if err := oneOf(targets...)(applyTo); err != nil {
		return fmt.Errorf("apply-to %w", err)
	}
	if len(definition) == 0 {
		return errors.New("the definition is empty: set at least one key, such as max-length")
	}
	for _, key := range sortedKeys(definition) {
		rule, known := policyRules[key]
		if !known {
			return refusePolicyKey(key, definition)
		}
		if err := rule.apply(key, definition); err != nil {
			return err
		}
	}
	return checkRetry(definition, PolicyKey)
}

// operatorKeys are those that an operator policy may set. They bound a queue, and do not route.
var operatorKeys = []string{
	"consumer-timeout", "delayed-retry-backoff", "delayed-retry-max", "delayed-retry-min", "delayed-retry-type", "delivery-limit", "expires",
	"max-in-memory-bytes", "max-in-memory-length", "max-length", "max-length-bytes", "message-ttl", "overflow", "queue-version", "target-group-size",
}

// CheckOperatorKeys refuses a key that only a regular policy may set.
func CheckOperatorKeys(definition map[string]any) error {
	for _, key := range sortedKeys(definition) {
		if !slices.Contains(operatorKeys, key) {
			return fmt.Errorf("an operator policy cannot set %s; its keys are %s", key, strings.Join(operatorKeys, ", "))
		}
	}
	return nil
}

// MergePolicies gives the definition that a policy and an operator policy come to. Where both set a number the stricter
// one wins, and otherwise the operator policy does. It may give regular itself.
func MergePolicies(regular, operator map[string]any) map[string]any {
	if len(operator) == 0 {
		return regular
	}
	merged := maps.Clone(operator)
	for key, value := range regular {
		ours, isNumber := value.(int64)
		if theirs, limited := merged[key].(int64); merged[key] == nil || isNumber && limited && isStricter(key, ours, theirs) {
			merged[key] = value
		}
	}
	return merged
}

// isStricter reports whether a policy's number bounds a queue more closely than another's.
func isStricter(key string, ours, theirs int64) bool {
	least := int64(0) // a lower number is no limit
	switch key {
	case PolicyKey(RetryMin):
		return theirs >= least && ours >= theirs
	case PolicyKey(ConsumerTimeout):
		least = 1
	}
	return ours >= least && (ours < theirs || theirs < least)
}

// IsMirroringKey reports whether a policy key is for RabbitMQ's mirrored queues. There it keeps its policy from quorum queues.
func IsMirroringKey(key string) bool { return strings.HasPrefix(key, "ha-") && len(key) <= maxQuoted }

func refusePolicyKey(key string, definition map[string]any) error {
	switch {
	case key == "federation-upstream", key == "federation-upstream-set":
		return unsupported("federation").apply(key, definition)
	case IsMirroringKey(key):
		return unsupported("mirrored queues").apply(key, definition)
	}
	if likely, ok := nearest(key, sortedKeys(policyRules)); ok {
		return fmt.Errorf("%.*q is not a policy key: did you mean %s?", maxQuoted, key, likely)
	}
	if _, ok := queueRules[ArgumentOf(key)]; ok {
		return fmt.Errorf("%s cannot be set by a policy: give it to the queue as the argument %s", key, ArgumentOf(key))
	}
	return fmt.Errorf("%.*q is not a policy key", maxQuoted, key)
}

// PolicyFitsQueue reports whether a policy can apply to a queue of this type. As in RabbitMQ, one
// key for another type rules the whole policy out, and leaves the queue to the next by priority.
func PolicyFitsQueue(applyTo string, definition map[string]any, queueType string) bool {
	t := LookupQueueType(queueType)
	for key := range definition {
		limitsRetries := key == PolicyKey(DeliveryLimit) && definition[PolicyKey(RetryType)] != nil
		if !limitsRetries && !t.takesPolicyKey(key) {
			return false
		}
	}
	return applyTo == ApplyToAll || applyTo == ApplyToQueues || applyTo == t.policyTarget
}
