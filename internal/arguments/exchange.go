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
)

// Exchange is what an exchange's arguments say.
type Exchange struct {
	// Alternate is nil when absent, since the empty name is the default exchange.
	Alternate *string
	// At most one of these is set, and only a consistent-hash exchange heeds it.
	HashHeader, HashProperty string
}

// ParseExchange checks an exchange's arguments, and passes over keys that it does not know. Which types
// exist is decided by the broker's package routing and, for a resource, by its schema.
func ParseExchange(exchangeType string, args map[string]any) (Exchange, error) {
	if err := check(name).apply(AlternateExchange, args); err != nil {
		return Exchange{}, err
	}
	if exchangeType == ConsistentHash {
		if err := validateHashSource(args); err != nil {
			return Exchange{}, err
		}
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
		Alternate:    firstText(args[AlternateExchange], policy[AlternateExchange]),
		HashHeader:   *firstText(args[HashHeader], ""),
		HashProperty: *firstText(args[HashProperty], ""),
	}
}

// ExchangeDifferences gives the keys that a redeclare compares and that differ.
// As in RabbitMQ, it compares only the alternate exchange.
func ExchangeDifferences(current, wanted map[string]any) []string {
	if differs(AlternateExchange, current, wanted) {
		return []string{AlternateExchange}
	}
	return nil
}

// ValidateBinding checks the key and arguments of a binding from an exchange of this type.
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
	default:
		return nil
	}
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
