package routing

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// matcher is what an exchange's type does: it keeps the exchange's bindings, and finds those that match a message.
// Each type is one file, which implements this and calls register. fanout.go is the smallest.
type matcher interface {
	add(rule)
	remove(rule)
	// match passes the lists of matching bindings to s.add. It is on each message's path, and must not allocate.
	match(in *Input, s *search)
	// diagnose says why a binding did not match, for Explain.
	diagnose(rule, *probe) diagnosis
}

// configurable is a matcher that heeds its exchange's arguments. They may change while it has bindings.
type configurable interface {
	configure(args map[string]any) error
}

// bindingChecker is a matcher that refuses some bindings.
type bindingChecker interface {
	checkBinding(key string, args map[string]any) error
}

// picker is a matcher that picks one binding for each message, so that its bindings compete.
type picker interface {
	// explainPick says in a sentence how it picks.
	explainPick(*probe) string
}

// rule is a binding as a matcher sees it.
type rule struct {
	key       string
	arguments message.Table
	// destinationKind is "queue" or "exchange".
	destinationKind, destination string
	// link is the binding's place in one of the matcher's lists.
	link *link[any]
}

var exchangeTypes = map[string]func() matcher{}

// register adds a type of exchange. Clients can then declare it, and the management API and the page list it.
func register(name string, constructor func() matcher) { exchangeTypes[name] = constructor }

// typesWithoutMatcher route as other types do.
var typesWithoutMatcher = []string{arguments.Delayed, arguments.Deduplicating}

// Types gives the names of all exchange types, sorted.
func Types() []string {
	names := slices.AppendSeq(slices.Clone(typesWithoutMatcher), maps.Keys(exchangeTypes))
	slices.Sort(names)
	return names
}

// HasType reports whether there is an exchange type of that name.
func HasType(name string) bool {
	return exchangeTypes[name] != nil || slices.Contains(typesWithoutMatcher, name)
}

// CheckArguments says why an exchange of this type, which must exist, could not route with these arguments.
func CheckArguments(exchangeType string, args message.Table) error {
	if m, ok := newMatcher(exchangeType, args).(configurable); ok {
		return m.configure(args.Map())
	}
	return nil
}

func newMatcher(exchangeType string, args message.Table) matcher {
	if construct := exchangeTypes[arguments.RoutesAs(exchangeType, args.Map())]; construct != nil {
		return construct()
	}
	return &fanoutMatcher{} // a newer release has stored the exchange
}
