package routing

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

// headersIndex first looks each of a message's headers up, to learn which conditions it satisfies.
// A binding that needs any condition hangs on each of its own. One that needs all lies in a trie,
// at the end of the path of its sorted conditions, and a match enters only satisfied edges. So
// neither kind costs a message anything for sharing a condition with many others.
type headersIndex[T any] struct {
	names sparse[string, *headerName[T]]
	root  headersNode[T]
	// anyLinks has, for each binding that needs any condition, a link for each of them.
	anyLinks sparse[*link[T], *[]link[T]]
}

// headerName has the conditions on one header.
type headerName[T any] struct {
	seen    mark
	present *condition[T]
	// values is keyed by canonical value.
	values sparse[string, *condition[T]]
}

type condition[T any] struct {
	seen mark
	// suffices has the bindings that need nothing more.
	suffices list[T]
	users    int
}

type headersNode[T any] struct {
	children sparse[*condition[T], *headersNode[T]]
	bindings list[T]
}

// term is a condition as a binding states it. With a void value it asks only that the header be present.
type term struct {
	name  string
	value message.Value
}

// parseTerms gives a binding's conditions in canonical form and order, and whether one is enough.
func parseTerms(args message.Table) (terms []term, needsAny bool) {
	text, _ := args.Get(arguments.Match).Text()
	mode := string(text)
	withX := mode == arguments.MatchAllWithX || mode == arguments.MatchAnyWithX
	for field, value := range message.Table(args.AppendCanonical(nil)).All() {
		if name := string(field); name != arguments.Match && (withX || !strings.HasPrefix(name, "x-")) {
			terms = append(terms, term{name, value})
		}
	}
	return terms, mode == arguments.MatchAny || mode == arguments.MatchAnyWithX
}

func (n *headerName[T]) get(value message.Value) *condition[T] {
	if value.Kind() == message.KindVoid {
		return n.present
	}
	return getBytes(&n.values, value)
}

func (n *headerName[T]) set(value message.Value, c *condition[T]) {
	if value.Kind() == message.KindVoid {
		n.present = c
	} else {
		n.values.set(string(value), c)
	}
}

// acquire gives the one condition that all bindings with this term share.
func (h *headersIndex[T]) acquire(t term) *condition[T] {
	name := ensure(&h.names, t.name)
	c := name.get(t.value)
	if c == nil {
		c = &condition[T]{}
		name.set(t.value, c)
	}
	c.users++
	return c
}

// release undoes acquire, and gives the same condition.
func (h *headersIndex[T]) release(t term) *condition[T] {
	name := h.names.get(t.name)
	c := name.get(t.value)
	if c.users--; c.users == 0 {
		name.set(t.value, nil)
	}
	if name.present == nil && name.values.empty() {
		h.names.set(t.name, nil)
	}
	return c
}

func (h *headersIndex[T]) add(args message.Table, binding *link[T]) {
	terms, needsAny := parseTerms(args)
	if needsAny {
		links := make([]link[T], len(terms))
		for i, t := range terms {
			links[i].item = binding.item
			h.acquire(t).suffices.push(&links[i])
		}
		h.anyLinks.set(binding, &links)
		return
	}
	n := &h.root
	for _, t := range terms {
		n = ensure(&n.children, h.acquire(t))
	}
	n.bindings.push(binding)
}

func (h *headersIndex[T]) remove(args message.Table, binding *link[T]) {
	terms, needsAny := parseTerms(args)
	if needsAny {
		links := *h.anyLinks.get(binding)
		for i, t := range terms {
			h.release(t).suffices.remove(&links[i])
		}
		h.anyLinks.set(binding, nil)
		return
	}
	path, edges := []*headersNode[T]{&h.root}, make([]*condition[T], len(terms))
	for i, t := range terms {
		edges[i] = h.release(t)
		path = append(path, path[i].children.get(edges[i]))
	}
	path[len(edges)].bindings.remove(binding)
	for i, edge := range slices.Backward(edges) {
		if n := path[i+1]; n.bindings.empty() && n.children.empty() {
			path[i].children.set(edge, nil)
		}
	}
}

func (h *headersIndex[T]) match(headers message.Table, s *search[T]) {
	h.findSatisfied(headers, s)
	nodes := append(s.headersNodes[:0], &h.root)
	for i := 0; i < len(nodes); i++ {
		s.add(nodes[i].bindings)
		children := &nodes[i].children
		if children.more == nil {
			if children.key != nil && children.key.seen == s.now {
				nodes = append(nodes, children.value)
			}
			continue
		}
		for _, c := range s.satisfied {
			if child := children.more[c]; child != nil {
				nodes = append(nodes, child)
			}
		}
	}
	s.headersNodes = nodes
}

// findSatisfied heeds only the first of two headers with one name, as Table.Get does.
func (h *headersIndex[T]) findSatisfied(headers message.Table, s *search[T]) {
	s.satisfied = s.satisfied[:0]
	for field, value, rest := headers.Next(); value != nil; field, value, rest = rest.Next() {
		name := getBytes(&h.names, field)
		if name == nil || !name.seen.visit(s.now) {
			continue
		}
		s.satisfy(name.present)
		if !name.values.empty() {
			s.satisfy(getBytes(&name.values, s.canonicalOf(value)))
		}
	}
}

func (s *search[T]) satisfy(c *condition[T]) {
	if c != nil {
		c.seen = s.now
		s.satisfied = append(s.satisfied, c)
		s.add(c.suffices)
	}
}

// canonicalOf gives bytes that are valid until its next call.
func (s *search[T]) canonicalOf(value message.Value) []byte {
	if kind := value.Kind(); kind == message.KindText || kind == message.KindInt64 {
		return value
	}
	s.canonical = value.AppendCanonical(s.canonical[:0])
	return s.canonical
}
