package lint

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/cmd/warren/internal/text"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// fieldOf gives the place in a Queue at which an argument is written, or would be.
func fieldOf(q brokerclient.Queue, key string) string {
	return "spec." + cmp.Or(q.Fields[key], "arguments."+key)
}

// whyIdle says why an argument does nothing in a queue that comes to these settings. It is empty if it does something.
// It names other arguments as spelt gives them.
func whyIdle(key string, q arguments.Queue, spelt func(argument string) string) string {
	switch dedup := q.Deduplication; key {
	case arguments.RetryMin, arguments.RetryMax, arguments.RetryBackoff:
		switch {
		case q.Retry.Type == "":
			return "without " + spelt(arguments.RetryType) + ": add that, such as " + arguments.RetryAll
		case q.Retry.Min == 0:
			return "while " + spelt(arguments.RetryType) + " is " + q.Retry.Type
		case q.DeliveryLimit == 0 && key == arguments.RetryMin:
			return "when a message gets only one attempt"
		}
	case arguments.MessageDeduplication, arguments.CacheTTL, arguments.CacheSize:
		switch {
		case dedup.ByMessageID:
			return "beside a deduplication window, which takes its place"
		case key != arguments.MessageDeduplication && dedup == arguments.Deduplication{}:
			return "without " + arguments.MessageDeduplication + ": set that to true"
		case key == arguments.CacheSize && dedup.WhileQueued:
			return "in a queue without " + arguments.CacheTTL
		}
	}
	return ""
}

func (l *linter) checkQueueSettings(item plan.Item, q brokerclient.Queue) {
	settings, _ := l.Model.Queue(q.Vhost, q.Name)
	for _, key := range slices.Sorted(maps.Keys(q.Arguments)) {
		// Of the arguments that retry stands for, one finding is enough.
		if why := whyIdle(key, settings, arguments.ArgumentOf); why != "" && (q.Fields[key] == "" || key == arguments.RetryMin) {
			l.report(item, fieldOf(q, key), plan.Warning, ruleNoEffect, "%s does nothing %s", cmp.Or(q.Fields[key], key), why)
		}
	}
	if ttl := settings.MessageTTL; ttl != arguments.Unset && settings.Retry.Min > 0 && ttl <= settings.Retry.Min {
		l.report(item, fieldOf(q, arguments.MessageTTL), plan.Warning, ruleNoEffect,
			"a message expires after %s, and its first retry comes after %s, so none is ever retried", topology.Duration(ttl), topology.Duration(settings.Retry.Min))
	}
	if settings.Retention == (arguments.Retention{MaxAge: arguments.Unset, MaxBytes: arguments.Unset}) {
		l.report(item, "spec.type", plan.Warning, ruleUnboundedStream, "a stream without maxAge or maxBytes grows until the disk is full: set one of them")
	}
	if settings.DeliveryLimit != arguments.Unset && settings.DeadLetterExchange == nil && !settings.ParksAtDeliveryLimit {
		fix := "add a deadLetter, or use retry.attempts, which parks it"
		if q.Arguments[arguments.DeliveryLimit] == nil {
			fix = "a policy sets that limit, so give it or the queue a dead-letter exchange"
		}
		l.report(item, fieldOf(q, arguments.DeliveryLimit), plan.Warning, ruleDeadLetterTarget, "a message is dropped after delivery %d: %s", uint64(settings.DeliveryLimit)+1, fix)
	}
}

// checkExchangeArguments finds the arguments that are for another type of exchange.
func (l *linter) checkExchangeArguments(item plan.Item, x brokerclient.Exchange) {
	for key, exchangeType := range map[string]string{
		arguments.DelayedType: arguments.Delayed, arguments.CacheSize: arguments.Deduplicating, arguments.CacheTTL: arguments.Deduplicating,
	} {
		if x.Arguments[key] != nil && x.Type != exchangeType {
			l.report(item, "spec.arguments."+key, plan.Warning, ruleNoEffect, "%s does nothing in a %s exchange: it needs type %s", key, x.Type, exchangeType)
		}
	}
}

// checkPolicies finds the queues that a policy passes over, and the keys that do nothing in any that it governs.
func (l *linter) checkPolicies() {
	var objects []brokerclient.Object
	governed := map[brokerclient.Key][]arguments.Queue{}
	for _, item := range l.Items {
		if q, isQueue := item.Object.(brokerclient.Queue); isQueue {
			settings, _ := l.Model.Queue(q.Vhost, q.Name)
			regular, operator := l.Model.QueuePolicy(q.Vhost, q.Name)
			for _, policy := range []brokerclient.Key{brokerclient.PolicyKey(q.Vhost, regular), brokerclient.OperatorPolicyKey(q.Vhost, operator)} {
				governed[policy] = append(governed[policy], settings)
			}
			q.Type = settings.Type
			item.Object = q
		}
		objects = append(objects, item.Object)
	}
	var census topology.Census
	census.Update(objects)
	for _, item := range l.Items {
		policy, isPolicy := item.Object.(brokerclient.Policy)
		if !isPolicy {
			continue
		}
		if reach, _ := census.Of(policy); reach.Why != "" {
			l.report(item, "spec.definition", plan.Warning, rulePassedOver, "it passes over %s: %s", text.Count(*reach.PassedOver, "queue"), reach.Why)
		}
		alone := arguments.EffectiveQueue(nil, policy.Definition, "")
		for _, key := range slices.Sorted(maps.Keys(policy.Definition)) {
			argument := arguments.ArgumentOf(key)
			tunesExchanges := (argument == arguments.CacheSize || argument == arguments.CacheTTL) && topology.AppliesToExchanges(policy)
			used := func(q arguments.Queue) bool { return whyIdle(argument, q, arguments.PolicyKey) == "" }
			if !tunesExchanges && !used(alone) && !slices.ContainsFunc(governed[policy.Key()], used) {
				l.report(item, "spec.definition."+key, plan.Warning, ruleNoEffect, "%s does nothing %s", key, whyIdle(argument, alone, arguments.PolicyKey))
			}
		}
	}
}
