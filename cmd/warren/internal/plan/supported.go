package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// Supported gives a policy without the keys that Warren refuses, and those keys. The policy still governs just what it
// did, since only one applies to an object: another must not take over its queues, nor it those of another.
// One that governed nothing that Warren has comes back with an empty definition.
func Supported(policy brokerclient.Policy) (_ brokerclient.Policy, dropped []string) {
	if dropped = refusedKeys(policy); len(dropped) == 0 {
		return policy, nil
	}
	policy.Definition = maps.Clone(policy.Definition)
	for _, key := range dropped {
		delete(policy.Definition, key)
	}
	onlyClassic := slices.ContainsFunc(dropped, arguments.IsMirroringKey)
	forClassic := arguments.PolicyFitsQueue(policy.ApplyTo, nil, arguments.Classic)
	switch {
	case policy.ApplyTo == arguments.ApplyToExchanges:
	case onlyClassic && !forClassic:
		policy.Definition = nil
		return policy, dropped
	case onlyClassic && topology.AppliesToExchanges(policy):
		// No applyTo stands for exchanges and classic queues, but this key rules out the other types, and does nothing else.
		policy.Definition[arguments.PolicyKey(arguments.QueueMode)] = "default"
	case onlyClassic:
		policy.ApplyTo = arguments.Classic + "_queues"
	}
	if len(policy.Definition) == 0 {
		// A broker takes no empty definition. This key fits every type, and does nothing.
		policy.Definition[arguments.PolicyKey(arguments.QueueVersion)] = int64(2)
	}
	return policy, dropped
}

// refusedKeys gives, sorted, those without which Warren takes the definition.
func refusedKeys(policy brokerclient.Policy) (refused []string) {
	isValid := func(definition brokerclient.Table) bool {
		return topology.Validate(brokerclient.Policy{Operator: policy.Operator, ApplyTo: arguments.ApplyToAll, Definition: definition}, nil) == nil
	}
	rest := brokerclient.Table{}
	for key, value := range policy.Definition {
		// A retry type is not valid without a first wait.
		alone := brokerclient.Table{arguments.PolicyKey(arguments.RetryMin): int64(1)}
		if alone[key] = value; isValid(alone) {
			rest[key] = value
		} else {
			refused = append(refused, key)
		}
	}
	// Only the keys of a retry depend on each other.
	if !isValid(rest) {
		for key := range rest {
			if strings.HasPrefix(key, "delayed-retry-") {
				refused = append(refused, key)
			}
		}
	}
	slices.Sort(refused)
	return refused
}
