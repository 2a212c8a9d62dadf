package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/brokerclient"
)

const (
	// maxTableSize is the most bytes of JSON in a table. However it is encoded, it then fits one AMQP frame.
	maxTableSize = 16 << 10
	// maxTableDepth is how deep a table's lists and maps may nest.
	maxTableDepth = 16
	// maxName is the most bytes in a name or a table's key.
	maxName = 255
)

// checkValue refuses what AMQP cannot carry.
func checkValue(where string, value any, depth int) error {
	if depth > maxTableDepth {
		return fmt.Errorf("%s nests more than %d deep", where, maxTableDepth)
	}
	switch v := value.(type) {
	case float64:
		if v == math.Trunc(v) {
			return fmt.Errorf("%s is too large for a 64-bit integer: put it in quotes if it is text", where)
		}
	case []any:
		for i, item := range v {
			if err := checkValue(fmt.Sprintf("%s[%d]", where, i), item, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if len(key) > maxName {
				return fmt.Errorf("%s has a key of %d bytes, and the limit is %d", where, len(key), maxName)
			}
			if err := checkValue(where+"."+key, v[key], depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckName refuses a name that no broker would keep as it is.
func CheckName(key brokerclient.Key) error {
	switch name := key.Name; {
	case len(name) > maxName:
		return fmt.Errorf("the name has %d bytes, and the limit is %d", len(name), maxName)
	case !utf8.ValidString(name):
		return errors.New("the name is not UTF-8 text")
	case strings.ContainsAny(name+key.Destination+key.Exchange, "\r\n\x00"):
		return errors.New("a name cannot hold a line break or a zero byte: in YAML, write it on one line and without | or >")
	}
	return nil
}

// Validate says why Warren would refuse an object. The dependencies are the objects of its Key.Dependencies, as far
// as they are known: a vhost has a default queue type, and an exchange's type decides what a binding may be.
// Regular expressions are left to the broker, whose dialect they are in.
func Validate(object brokerclient.Object, dependencies []brokerclient.Object) error {
	switch o := object.(type) {
	case brokerclient.Exchange:
		_, err := arguments.ParseExchange(o.Type, o.Arguments)
		return err
	case brokerclient.Queue:
		return validateQueue(o, dependencies)
	case brokerclient.Binding:
		for _, dependency := range dependencies {
			if source, ok := dependency.(brokerclient.Exchange); ok && source.Key() == o.Key().Source() {
				return arguments.ValidateBinding(arguments.RoutesAs(source.Type, source.Arguments), o.RoutingKey, o.Arguments)
			}
		}
	case brokerclient.Shovel:
		return validateShovel(o)
	case brokerclient.Policy:
		if err := arguments.ValidatePolicy(o.ApplyTo, o.Definition); err != nil || !o.Operator {
			return err
		}
		return arguments.CheckOperatorKeys(o.Definition)
	}
	return nil
}

func validateQueue(queue brokerclient.Queue, dependencies []brokerclient.Object) error {
	_, err := arguments.ParseQueue(queue.Arguments, QueueType(queue, dependencies...))
	if err == nil {
		return nil
	}
	// The error starts with the argument that is at fault.
	key, _, _ := strings.Cut(err.Error(), " ")
	return errors.New(asWritten(queue, key) + strings.TrimPrefix(err.Error(), key))
}

// QueueType gives the type that a queue names, or else the default of its vhost, if that is among the dependencies.
func QueueType(queue brokerclient.Queue, dependencies ...brokerclient.Object) string {
	queueType := queue.Type
	for _, dependency := range dependencies {
		if vhost, ok := dependency.(brokerclient.Vhost); ok && slices.Contains(arguments.QueueTypes(), vhost.DefaultQueueType) && !IsParkedQueue(queue) {
			queueType = cmp.Or(queueType, vhost.DefaultQueueType)
		}
	}
	return queueType
}

// Warnings names what a broker would accept but is probably a slip.
func Warnings(object brokerclient.Object) []string {
	var args brokerclient.Table
	switch o := object.(type) {
	case brokerclient.Exchange:
		args = o.Arguments
	case brokerclient.Queue:
		args = o.Arguments
	case brokerclient.Binding:
		args = o.Arguments
	case brokerclient.Policy:
		return policyWarnings(o)
	}
	_, headers := object.(brokerclient.Binding)
	var warnings []string
	for _, key := range slices.Sorted(maps.Keys(args)) {
		// A binding's other arguments are the names of an application's headers.
		if likely, ok := arguments.LikelyKey(key); ok && (!headers || likely == arguments.Match) {
			warnings = append(warnings, fmt.Sprintf("the broker does not know the argument %q: did you mean %s?", key, likely))
		}
	}
	return warnings
}

// policyWarnings tells of a pattern that names the parked queue in vain. One that only happens to match it is meant to miss.
func policyWarnings(policy brokerclient.Policy) []string {
	if policy.Pattern == arguments.ParkedPattern || !strings.Contains(strings.ReplaceAll(policy.Pattern, `\`, ""), arguments.ParkedQueue) {
		return nil
	}
	// A pattern that only the broker can read is most likely a look-ahead that rules the queue out.
	if matches, _ := regexp.MatchString(policy.Pattern, arguments.ParkedQueue); !matches {
		return nil
	}
	return []string{fmt.Sprintf("with this pattern the policy does not apply to %s: for that, write exactly %s", arguments.ParkedQueue, arguments.ParkedPattern)}
}

// RemovesItself reports whether the broker removes the object by itself once it is unused.
func RemovesItself(object brokerclient.Object) bool {
	switch o := object.(type) {
	case brokerclient.Exchange:
		return o.AutoDelete
	case brokerclient.Queue:
		return o.AutoDelete || o.Arguments[arguments.Expires] != nil
	}
	return false
}

// SetsAlternateExchange reports whether a policy gives the exchanges that it matches an alternate one.
func SetsAlternateExchange(policy brokerclient.Policy) bool {
	return AppliesToExchanges(policy) && policy.Definition[arguments.AlternateExchange] != nil
}

// AppliesToExchanges reports whether a policy governs the exchanges that it matches.
func AppliesToExchanges(policy brokerclient.Policy) bool {
	return !policy.Operator && (policy.ApplyTo == arguments.ApplyToAll || policy.ApplyTo == arguments.ApplyToExchanges)
}

// IsParkedQueue reports whether a queue is the one in which Warren parks its vhost's messages.
func IsParkedQueue(queue brokerclient.Queue) bool { return queue.Name == arguments.ParkedQueue }

// BuiltIn reports whether the broker comes with the object.
func BuiltIn(key brokerclient.Key) bool {
	return key == brokerclient.VhostKey("/") || key.Kind == brokerclient.KindExchange && (key.Name == "" || strings.HasPrefix(key.Name, "amq."))
}

// CheckLimits refuses a field that limits bytes, on a broker that cannot.
func CheckLimits(field string, limits *v1beta1.VhostLimits, broker brokerclient.Info) error {
	if _, set := VhostLimits(limits)[brokerclient.MaxBytes]; set && !broker.LimitsBytes() {
		return fmt.Errorf("%s %s cannot limit the bytes of a vhost: remove %s.bytes", broker.Product, broker.Version, field)
	}
	return nil
}
