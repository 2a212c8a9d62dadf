package arguments

import (
	"errors"
	"fmt"
	"maps"
	"strings"
)

// What a policy can apply to. See also policyTarget.
const (
	ApplyToAll       = "all"
	ApplyToExchanges = "exchanges"
	ApplyToQueues    = "queues"
)

// policyRules has the keys of a policy definition. registerQueueType adds those of single types.
var policyRules = func() map[string]check {
	rules := map[string]check{AlternateExchange: name, policyKey(QueueVersion): queueVersion}
	for _, key := range []string{
		MessageTTL, Expires, MaxLength, MaxLengthBytes, Overflow, DeadLetterExchange, DeadLetterRoutingKey, QueueLeaderLocator,
		ConsumerTimeout, RetryType, RetryMin, RetryMax, RetryBackoff, DeduplicationWindow, MessageDeduplication,
	} {
		rules[policyKey(key)] = queueRules[key].check
	}
	maps.Copy(rules, cacheRules)
	return rules
}()

// ValidatePolicy checks what a policy applies to, and its definition. Unlike an argument,
// a key that is not known is refused.
func ValidatePolicy(applyTo string, definition map[string]any) error {
	targets := []string{ApplyToAll, ApplyToExchanges, ApplyToQueues}
	for _, queueType := range QueueTypes() {
		targets = append(targets, policyTarget(queueType))
	}
	if applyTo == "streams" {
		return errors.New("apply-to is streams, and Warren has no streams")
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
	return checkRetry(definition, policyKey)
}

func refusePolicyKey(key string, definition map[string]any) error {
	switch {
	case key == "federation-upstream", key == "federation-upstream-set":
		return unsupported("federation").apply(key, definition)
	case strings.HasPrefix(key, "ha-") && len(key) <= maxQuoted:
		return unsupported("mirrored queues").apply(key, definition)
	case key == "max-age", key == "initial-cluster-size", key == "stream-max-segment-size-bytes", key == "stream-filter-size-bytes":
		return streams.apply(key, definition)
	}
	if likely, ok := nearest(key, sortedKeys(policyRules)); ok {
		return fmt.Errorf("%.*q is not a policy key: did you mean %s?", maxQuoted, key, likely)
	}
	if _, ok := queueRules["x-"+policyKey(key)]; ok {
		return fmt.Errorf("%s cannot be set by a policy: give it to the queue as the argument x-%s", key, policyKey(key))
	}
	return fmt.Errorf("%.*q is not a policy key", maxQuoted, key)
}

// PolicyFitsQueue reports whether a policy can apply to a queue of this type. As in RabbitMQ, one
// key for another type rules the whole policy out, and leaves the queue to the next by priority.
func PolicyFitsQueue(applyTo string, definition map[string]any, queueType string) bool {
	for key := range definition {
		limitsRetries := key == policyKey(DeliveryLimit) && definition[policyKey(RetryType)] != nil
		if !limitsRetries && !LookupQueueType(queueType).takesPolicyKey(key) {
			return false
		}
	}
	return applyTo == ApplyToAll || applyTo == ApplyToQueues || applyTo == policyTarget(queueType)
}
