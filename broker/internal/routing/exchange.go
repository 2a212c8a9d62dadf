package routing

import (
	"iter"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// Exchange passes each message on along the bindings that match it.
type Exchange[X, Q any] struct {
	Name, Type string
	Value      X
	// Closed makes it pass nothing on. The caller sets it to learn where a message would go without this exchange.
	Closed bool

	seen               mark
	outgoing, incoming list[*Binding[X, Q]]
	alternate          *string
	importGroups       []*importGroup[X, Q]

	arguments message.Table
	matcher   matcher
}

// SetAlternate names the exchange that takes what no binding matches, which need not exist. nil is none.
func (e *Exchange[X, Q]) SetAlternate(name *string) { e.alternate = name }

// SetArguments replaces the arguments, which must be valid.
func (e *Exchange[X, Q]) SetArguments(args message.Table) {
	e.arguments = args
	if m, ok := e.matcher.(configurable); ok {
		_ = m.configure(args.Map())
	}
	for _, group := range e.importGroups {
		group.SetArguments(args)
	}
}

// CheckBinding says why the exchange could not have a binding with this key and these arguments.
func (e *Exchange[X, Q]) CheckBinding(key string, args map[string]any) error {
	err := arguments.ValidateRoutingKey(key)
	if checker, checks := e.matcher.(bindingChecker); checks && err == nil {
		return checker.checkBinding(key, args)
	}
	return err
}

// Outgoing yields the bindings from the exchange, oldest first. The loop may remove the one it was given.
func (e *Exchange[X, Q]) Outgoing() iter.Seq[*Binding[X, Q]] { return e.outgoing.all() }

// Incoming yields the bindings to the exchange, oldest first. The loop may remove the one it was given.
func (e *Exchange[X, Q]) Incoming() iter.Seq[*Binding[X, Q]] { return e.incoming.all() }

// HasOutgoing reports whether the exchange is the source of any binding. An import is none.
func (e *Exchange[X, Q]) HasOutgoing() bool { return !e.outgoing.empty() }

// match leaves the bindings that take the message in s.found.
func (e *Exchange[X, Q]) match(in *Input, s *search) {
	s.found = s.found[:0]
	// The cases only spare the common types an indirect call. A type needs none to work.
	switch m := e.matcher.(type) {
	case *directMatcher:
		m.match(in, s)
	case *topicMatcher:
		m.match(in, s)
	case *fanoutMatcher:
		m.match(in, s)
	case *headersMatcher:
		m.match(in, s)
	case *hashMatcher:
		m.match(in, s)
	default:
		m.match(in, s)
	}
}
