package arguments

import (
	"fmt"
	"math/bits"
)

// The values of RetryType. They say which returned messages wait, and mean what they do in RabbitMQ 4.3.
const (
	RetryDisabled = "disabled"
	RetryAll      = "all"
	// RetryFailed is for a basic.reject, a modified outcome with delivery-failed, and a lost consumer.
	RetryFailed = "failed"
	// RetryReturned is for every other return, such as a basic.nack or a timeout.
	RetryReturned = "returned"
)

// The values of RetryBackoff.
const (
	Linear      = "linear"
	Exponential = "exponential"
)

// Retry is how long a returned message waits before it is ready again.
type Retry struct {
	// Type is empty if the queue has none.
	Type string
	// Min and Max are in milliseconds. They are zero if no message waits.
	Min, Max    int64
	Exponential bool
}

// Delay gives the wait, or zero, of a message that has just come back for the nth time. failures is
// how many of its deliveries have failed, and failed says whether the last one did.
func (r Retry) Delay(returns, failures uint32, failed bool) int64 {
	switch {
	case r.Min == 0, r.Type == RetryFailed && !failed, r.Type == RetryReturned && failed:
		return 0
	case !r.Exponential:
		return min(r.Min*int64(max(failures, 1)), r.Max)
	case int(returns) > bits.LeadingZeros64(uint64(r.Min)):
		return r.Max
	}
	return min(r.Min<<(max(returns, 1)-1), r.Max)
}

// effectiveRetry is as in RabbitMQ: a policy's type wins, and of two times the lower.
func effectiveRetry(both func(key string) (argument, fromPolicy any)) Retry {
	ownType, policyType := both(RetryType)
	r := Retry{Type: *firstText(policyType, ownType, "")}
	least, most := lowerLimit(both(RetryMin)), lowerLimit(both(RetryMax))
	if r.Type != RetryAll && r.Type != RetryFailed && r.Type != RetryReturned || least <= 0 {
		return r
	}
	ownBackoff, policyBackoff := both(RetryBackoff)
	r.Exponential = *firstText(policyBackoff, ownBackoff, Linear) == Exponential
	switch r.Min, r.Max = min(least, MaxMilliseconds), min(most, MaxMilliseconds); {
	case most > 0:
	case r.Exponential:
		r.Max = MaxMilliseconds
	default:
		r.Max = r.Min
	}
	return r
}

// checkRetry takes valid arguments or, with PolicyKey as name, a valid policy definition.
func checkRetry(values map[string]any, name func(argument string) string) error {
	kind := values[name(RetryType)]
	least, most := lowerLimit(values[name(RetryMin)], nil), lowerLimit(values[name(RetryMax)], nil)
	switch {
	case kind != nil && kind != RetryDisabled && least == Unset:
		return fmt.Errorf("%s is %s, and needs %s: add the first wait, in milliseconds", name(RetryType), kind, name(RetryMin))
	case most != Unset && most < least:
		return fmt.Errorf("%s must be at least %s, which is %d, not %d", name(RetryMax), name(RetryMin), least, most)
	}
	return nil
}
