package routing

import (
	"iter"

	"github.com/warrenmq/warren/internal/arguments"
)

// Exchange passes each message on along the bindings that match it.
type Exchange[X, Q any] struct {
	Name, Type string
	Value      X

	seen               mark
	outgoing, incoming list[*Binding[X, Q]]
	alternate          *string
	rings              []*importRing[X, Q]

	// The index for the type is set, and a fanout needs none. They are not behind an interface
	// because a call through one would move the caller's Input to the heap.
	direct  *directIndex[*Binding[X, Q]]
	topic   *topicIndex[*Binding[X, Q]]
	headers *headersIndex[*Binding[X, Q]]
	hash    *hashIndex[*Binding[X, Q]]
}

// Configure names the exchange that takes what no binding matches, which need not exist, and
// what a consistent-hash exchange hashes in place of the routing key.
func (e *Exchange[X, Q]) Configure(alternate *string, hashHeader, hashProperty string) {
	e.alternate = alternate
	if e.hash != nil {
		e.hash.header, e.hash.property = hashHeader, hashProperty
	}
	for _, ring := range e.rings {
		ring.Configure(nil, hashHeader, hashProperty)
	}
}

// Outgoing yields the bindings from the exchange, oldest first. The loop may remove the one it was given.
func (e *Exchange[X, Q]) Outgoing() iter.Seq[*Binding[X, Q]] { return e.outgoing.all() }

// Incoming yields the bindings to the exchange, oldest first. The loop may remove the one it was given.
func (e *Exchange[X, Q]) Incoming() iter.Seq[*Binding[X, Q]] { return e.incoming.all() }

// HasOutgoing reports whether the exchange is the source of any binding. An import is none.
func (e *Exchange[X, Q]) HasOutgoing() bool { return !e.outgoing.empty() }

func (e *Exchange[X, Q]) makeIndex() {
	switch e.Type {
	case arguments.Direct:
		e.direct = &directIndex[*Binding[X, Q]]{}
	case arguments.Topic:
		e.topic = &topicIndex[*Binding[X, Q]]{}
	case arguments.Headers:
		e.headers = &headersIndex[*Binding[X, Q]]{}
	case arguments.ConsistentHash:
		e.hash = &hashIndex[*Binding[X, Q]]{}
	}
}

func (e *Exchange[X, Q]) index(b *Binding[X, Q]) {
	switch {
	case e.direct != nil:
		e.direct.add(b.Key, &b.indexed)
	case e.topic != nil:
		e.topic.add(b.Key, &b.indexed)
	case e.headers != nil:
		e.headers.add(b.Arguments, &b.indexed)
	case e.hash != nil:
		kind, name := b.destination()
		e.hash.add(b.Key, kind+" "+name, &b.indexed)
	}
}

func (e *Exchange[X, Q]) unindex(b *Binding[X, Q]) {
	switch {
	case e.direct != nil:
		e.direct.remove(b.Key, &b.indexed)
	case e.topic != nil:
		e.topic.remove(b.Key, &b.indexed)
	case e.headers != nil:
		e.headers.remove(b.Arguments, &b.indexed)
	case e.hash != nil:
		e.hash.remove(&b.indexed)
	}
}

// match leaves the bindings that take the message in s.found.
func (e *Exchange[X, Q]) match(in *Input, s *search[*Binding[X, Q]]) {
	s.found = s.found[:0]
	switch {
	case e.direct != nil:
		for _, key := range in.Keys {
			e.direct.match(key, s)
		}
	case e.topic != nil:
		for _, key := range in.Keys {
			e.topic.match(key, s)
		}
	case e.headers != nil:
		e.headers.match(in.headers(), s)
	case e.hash != nil:
		e.hash.match(in, s)
	default:
		s.add(e.outgoing)
	}
}
