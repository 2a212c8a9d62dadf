package routing

import (
	"iter"
	"slices"
)

// An import is a binding to a queue of any vhost. Imports have matchers of their own, so none changes
// where the ordinary bindings, the alternate exchange or a consistent hash take a message.

// Import names one. Queue is the importer's own, of which this router reads only the name and the value.
type Import[X, Q any] struct {
	Binding[X, Q]
	Vhost string
}

// importGroup is the imports that compete for a message. On an exchange that picks one binding, each importing
// vhost has one. On any other there is no competition, so all share one.
type importGroup[X, Q any] struct {
	Exchange[X, Q]
	vhost string
}

// proxy takes the place of an importer's queue, whose marks belong to another router.
type proxy[X, Q any] struct {
	original *Queue[X, Q]
	vhost    string
	// seen is the original's if that is in this router, so that it gets one copy.
	seen *mark
}

// ImportedBy gives the vhost of an import's queue, or "" for an ordinary binding.
func (b *Binding[X, Q]) ImportedBy() string {
	if b.Queue == nil || b.Queue.proxy == nil {
		return ""
	}
	return b.Queue.proxy.vhost
}

// AddImport stores a valid import, unless the router has it already.
func (r *Router[X, Q]) AddImport(i Import[X, Q]) (stored *Binding[X, Q], added bool) {
	if stored = r.FindImport(i); stored != nil {
		return stored, false
	}
	if r.imports == nil {
		r.imports, r.proxies = map[identity[X, Q]]*Binding[X, Q]{}, map[*Queue[X, Q]]*Queue[X, Q]{}
	}
	i.Queue = r.proxyFor(i.Queue, i.Vhost)
	stored = newBinding(i.Binding)
	r.imports[stored.identity()] = stored
	group := i.Source.importGroupOf(i.Vhost)
	group.outgoing.push(&stored.fromSource)
	i.Queue.incoming.push(&stored.toDestination)
	group.matcher.add(stored.rule())
	return stored, true
}

func (r *Router[X, Q]) proxyFor(original *Queue[X, Q], vhost string) *Queue[X, Q] {
	q := r.proxies[original]
	if q == nil {
		q = &Queue[X, Q]{Name: original.Name, Value: original.Value}
		q.proxy = &proxy[X, Q]{original, vhost, &q.seen}
		if r.queues[q.Name] == original {
			q.proxy.seen = &original.seen
		}
		r.proxies[original] = q
	}
	return q
}

func (e *Exchange[X, Q]) importGroupOf(vhost string) *importGroup[X, Q] {
	if _, compete := e.matcher.(picker); !compete {
		vhost = ""
	}
	if i := slices.IndexFunc(e.importGroups, func(group *importGroup[X, Q]) bool { return group.vhost == vhost }); i >= 0 {
		return e.importGroups[i]
	}
	group := &importGroup[X, Q]{Exchange[X, Q]{matcher: newMatcher(e.Type, e.arguments)}, vhost}
	group.SetArguments(e.arguments)
	e.importGroups = append(e.importGroups, group)
	return group
}

// FindImport gives the stored import that is the same, or nil.
func (r *Router[X, Q]) FindImport(i Import[X, Q]) *Binding[X, Q] {
	if i.Queue = r.proxies[i.Queue]; i.Queue == nil {
		return nil
	}
	return r.imports[i.identity()]
}

// RemoveImport removes a stored import. Imports do not go with their ends by themselves.
func (r *Router[X, Q]) RemoveImport(b *Binding[X, Q]) {
	delete(r.imports, b.identity())
	e, group := b.Source, b.Source.importGroupOf(b.ImportedBy())
	group.outgoing.remove(&b.fromSource)
	if group.matcher.remove(b.rule()); !group.HasOutgoing() {
		e.importGroups = slices.DeleteFunc(e.importGroups, func(other *importGroup[X, Q]) bool { return other == group })
	}
	if b.Queue.incoming.remove(&b.toDestination); b.Queue.incoming.empty() {
		delete(r.proxies, b.Queue.proxy.original)
		clear(r.search.found[:cap(r.search.found)])
	}
}

// Imports yields the imports from the exchange. The loop may remove none.
func (e *Exchange[X, Q]) Imports() iter.Seq[*Binding[X, Q]] {
	return func(yield func(*Binding[X, Q]) bool) {
		for _, group := range e.importGroups {
			for b := range group.Outgoing() {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// RouteImports follows a Route of the same message. It appends the queues that only imports lead to, each once.
func (r *Router[X, Q]) RouteImports(in *Input, into []Q) []Q { return r.walkImports(in, into, nil) }

func (r *Router[X, Q]) walkImports(in *Input, into []Q, explainer *explainer[X, Q]) []Q {
	for hop, e := range r.visited {
		if e.Closed {
			continue
		}
		for _, group := range e.importGroups {
			group.match(in, &r.search)
			for _, bindings := range r.search.found {
				for at := bindings.first; at != nil; at = at.next {
					b := at.item.(*Binding[X, Q])
					first := b.Queue.proxy.seen.stamp(r.search.now)
					if first {
						into = append(into, b.Queue.Value)
					}
					if explainer != nil {
						explainer.addImport(hop, b, first)
					}
				}
			}
		}
	}
	return into
}
