package routing

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
)

// Binding leads from an exchange to a queue or to another exchange. A stored one must not be changed.
type Binding[X, Q any] struct {
	Source *Exchange[X, Q]
	// Exactly one of these two destinations is set.
	Queue    *Queue[X, Q]
	Exchange *Exchange[X, Q]

	// indexed is the binding's place in its source's matcher.
	indexed link[any]

	Key       string
	Arguments message.Table

	fromSource, toDestination link[*Binding[X, Q]]
}

// identity is the same for two bindings if their ends and keys are, and their arguments are equal.
type identity[X, Q any] struct {
	source, exchange *Exchange[X, Q]
	queue            *Queue[X, Q]
	key, arguments   string
}

func (b *Binding[X, Q]) identity() identity[X, Q] {
	return identity[X, Q]{b.Source, b.Exchange, b.Queue, b.Key, string(b.Arguments.AppendCanonical(nil))}
}

func (b *Binding[X, Q]) destination() (kind, name string) {
	if b.Queue != nil {
		return "queue", b.Queue.Name
	}
	return "exchange", b.Exchange.Name
}

func (b *Binding[X, Q]) rule() rule {
	kind, name := b.destination()
	return rule{b.Key, b.Arguments, kind, name, &b.indexed}
}

func (b *Binding[X, Q]) destinationList() *list[*Binding[X, Q]] {
	if b.Queue != nil {
		return &b.Queue.incoming
	}
	return &b.Exchange.incoming
}

func newBinding[X, Q any](b Binding[X, Q]) *Binding[X, Q] {
	made := &Binding[X, Q]{Source: b.Source, Queue: b.Queue, Exchange: b.Exchange, Key: b.Key, Arguments: slices.Clone(b.Arguments)}
	made.indexed.item, made.fromSource.item, made.toDestination.item = made, made, made
	return made
}

// Bind stores a copy of a valid binding, unless the router has it already.
func (r *Router[X, Q]) Bind(b Binding[X, Q]) (stored *Binding[X, Q], added bool) {
	id := b.identity()
	if stored = r.bindings[id]; stored != nil {
		return stored, false
	}
	stored = newBinding(b)
	r.bindings[id] = stored
	b.Source.outgoing.push(&stored.fromSource)
	b.destinationList().push(&stored.toDestination)
	b.Source.matcher.add(stored.rule())
	return stored, true
}

// Find gives the stored binding that is the same as b, or nil.
func (r *Router[X, Q]) Find(b Binding[X, Q]) *Binding[X, Q] { return r.bindings[b.identity()] }

// Unbind removes the stored binding that is the same as b and gives it, or nil if there is none.
func (r *Router[X, Q]) Unbind(b Binding[X, Q]) (removed *Binding[X, Q]) {
	if removed = r.Find(b); removed != nil {
		r.remove(removed)
	}
	return removed
}

func (r *Router[X, Q]) remove(b *Binding[X, Q]) {
	delete(r.bindings, b.identity())
	b.Source.outgoing.remove(&b.fromSource)
	b.destinationList().remove(&b.toDestination)
	b.Source.matcher.remove(b.rule())
}

func (r *Router[X, Q]) removeAll(bindings *list[*Binding[X, Q]]) []*Binding[X, Q] {
	removed := slices.Collect(bindings.all())
	for _, b := range removed {
		r.remove(b)
	}
	return removed
}
