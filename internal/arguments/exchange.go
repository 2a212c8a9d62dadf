package arguments

import (
	"fmt"
	"strconv"
)

// The exchange types that have rules here, or that the command knows by name.
const (
	Direct         = "direct"
	Fanout         = "fanout"
	Topic          = "topic"
	Headers        = "headers"
	ConsistentHash = "x-consistent-hash"
	ModulusHash    = "x-modulus-hash"
	LocalRandom    = "x-local-random"
	// Delayed holds a message back by its DelayHeader, and routes as the type that DelayedType names.
	Delayed = "x-delayed-message"
	// Deduplicating is a fanout that passes on only the first message with each DeduplicationHeader.
	Deduplicating = "x-message-deduplication"
)

// The values of Match. Keys that start with "x-" are conditions only in the last two.
const (
	MatchAll      = "all"
	MatchAny      = "any"
	MatchAllWithX = "all-with-x"
	MatchAnyWithX = "any-with-x"
)

// The values of HashProperty.
const (
	HashCorrelationID = "correlation_id"
	HashMessageID     = "message_id"
	HashTimestamp     = "timestamp"
)

// MaxHashWeight is the highest weight of a binding from a consistent-hash exchange.
const MaxHashWeight = 1_000_000

var (
	matchMode        = oneOf(MatchAll, MatchAny, MatchAllWithX, MatchAnyWithX)
	hashableProperty = oneOf(HashCorrelationID, HashMessageID, HashTimestamp)
	delayedType      = oneOf(Direct, Fanout, Topic, Headers, ConsistentHash, ModulusHash, LocalRandom)
)

// Exchange is what an exchange's arguments say.
type Exchange struct {
	// Alternate is nil when absent, since the empty name is the default exchange.
	Alternate *string
	// At most one of these is set, and only a consistent-hash exchange heeds it.
	HashHeader, HashProperty string
	// Only a Deduplicating exchange heeds this.
	Deduplication Deduplication
}

// RoutesAs gives the type whose rules an exchange routes by.
func RoutesAs(exchangeType string, args map[string]any) string {
	switch exchangeType {
	case Delayed:
		return *firstText(args[DelayedType], "")
	case Deduplicating:
		return Fanout
	}
	return exchangeType
}

// ParseExchange checks an exchange's arguments, and passes over keys that it does not know. Which types
// exist is decided by the broker's package routing and, for a resource, by its schema.
func ParseExchange(exchangeType string, args map[string]any) (Exchange, error) {
	err := check(name).apply(AlternateExchange, args)
	switch {
	case err != nil:
	case exchangeType == Delayed && args[DelayedType] == nil:
		err = fmt.Errorf("an %s exchange needs %s: add the type that it routes as, such as %s", Delayed, DelayedType, Direct)
	case exchangeType == Delayed:
		err = delayedType.apply(DelayedType, args)
	case exchangeType == Deduplicating:
		err = checkCache(args)
	}
	if err == nil && RoutesAs(exchangeType, args) == ConsistentHash {
		err = validateHashSource(args)
	}
	if err != nil {
		return Exchange{}, err
	}
	return EffectiveExchange(args, nil), nil
}

func validateHashSource(args map[string]any) error {
	if err := check(name).apply(HashHeader, args); err != nil {
		return err
	}
	if args[HashHeader] == "" {
		return fmt.Errorf("%s is empty: name a header, or remove it to hash the routing key", HashHeader)
	}
	if args[HashHeader] != nil && args[HashProperty] != nil {
		return fmt.Errorf("%s and %s exclude each other: remove one", HashHeader, HashProperty)
	}
	return hashableProperty.apply(HashProperty, args)
}

// EffectiveExchange combines valid arguments with a valid policy definition. The argument wins.
func EffectiveExchange(args, policy map[string]any) Exchange {
	return Exchange{
		Alternate:     firstText(args[AlternateExchange], policy[AlternateExchange]),
		HashHeader:    *firstText(args[HashHeader], ""),
		HashProperty:  *firstText(args[HashProperty], ""),
		Deduplication: exchangeDeduplication(args, policy),
	}
}

// ExchangeDifferences gives the keys that a redeclare compares and that differ. RabbitMQ compares only
// the alternate exchange. But an exchange of another DelayedType would not route as its declarer expects.
func ExchangeDifferences(current, wanted map[string]any) (keys []string) {
	if differs(AlternateExchange, current, wanted) {
		keys = append(keys, AlternateExchange)
	}
	if current[DelayedType] != nil && wanted[DelayedType] != nil && differs(DelayedType, current, wanted) {
		keys = append(keys, DelayedType)
	}
	return keys
}

// ValidateBinding checks the key and arguments of a binding from an exchange that routes as this type.
func ValidateBinding(exchangeType, key string, args map[string]any) error {
	if err := ValidateRoutingKey(key); err != nil {
		return err
	}
	switch exchangeType {
	case Headers:
		return ValidateMatch(args)
	case ConsistentHash:
		_, err := HashWeight(key)
		return err
	case LocalRandom:
		if key != "" {
			return fmt.Errorf("a binding from an %s exchange takes no routing key: remove %.*q", LocalRandom, maxQuoted, key)
		}
	}
	return nil
}

// ValidateRoutingKey checks the key of a binding from any exchange.
func ValidateRoutingKey(key string) error {
	if err := name(key); err != nil {
		return fmt.Errorf("the routing key %w", err)
	}
	return nil
}

// ValidateMatch checks the arguments of a binding from a headers exchange.
func ValidateMatch(args map[string]any) error { return matchMode.apply(Match, args) }

// HashWeight reads the key of a binding from a consistent-hash exchange.
func HashWeight(key string) (int, error) {
	weight, err := strconv.Atoi(key)
	if err != nil || weight < 1 || weight > MaxHashWeight {
		return 0, fmt.Errorf(`the routing key of a binding from an %s exchange is its weight, from "1" to "%d", not %.*q`,
			ConsistentHash, MaxHashWeight, maxQuoted, key)
	}
	return weight, nil
}
