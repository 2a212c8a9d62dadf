package routing

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/internal/arguments"
)

func init() { register(arguments.Headers, func() matcher { return &headersMatcher{} }) }

// headersMatcher first looks each of a message's headers up, to learn which conditions it satisfies.
// A binding that needs any condition hangs on each of its own. One that needs all lies in a trie,
// at the end of the path of its sorted conditions, and a match enters only satisfied edges. So
// neither kind costs a message anything for sharing a condition with many others.
type headersMatcher struct {
	names sparse[string, *headerName]
	root  headersNode
	// anyLinks has, for each binding that needs any condition, a link for each of them.
	anyLinks sparse[*link[any], *[]link[any]]
}

// headerName has the conditions on one header.
type headerName struct {
	seen    mark
	present *condition
	// values is keyed by canonical value.
	values sparse[string, *condition]
}

type condition struct {
	seen mark
	// suffices has the bindings that need nothing more.
	suffices list[any]
	users    int
}

type headersNode struct {
	children sparse[*condition, *headersNode]
	bindings list[any]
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

func (n *headerName) get(value message.Value) *condition {
	if value.Kind() == message.KindVoid {
		return n.present
	}
	return getBytes(&n.values, value)
}

func (n *headerName) set(value message.Value, c *condition) {
	if value.Kind() == message.KindVoid {
		n.present = c
	} else {
		n.values.set(string(value), c)
	}
}

// acquire gives the one condition that all bindings with this term share.
func (h *headersMatcher) acquire(t term) *condition {
	name := ensure(&h.names, t.name)
	c := name.get(t.value)
	if c == nil {
		c = &condition{}
		name.set(t.value, c)
	}
	c.users++
	return c
}

// release undoes acquire, and gives the same condition.
func (h *headersMatcher) release(t term) *condition {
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

func (h *headersMatcher) checkBinding(_ string, args map[string]any) error {
	return arguments.ValidateMatch(args)
}

func (h *headersMatcher) add(r rule) {
	terms, needsAny := parseTerms(r.arguments)
	if needsAny {
		links := make([]link[any], len(terms))
		for i, t := range terms {
			links[i].item = r.link.item
			h.acquire(t).suffices.push(&links[i])
		}
		h.anyLinks.set(r.link, &links)
		return
	}
	n := &h.root
	for _, t := range terms {
		n = ensure(&n.children, h.acquire(t))
	}
	n.bindings.push(r.link)
}

func (h *headersMatcher) remove(r rule) {
	terms, needsAny := parseTerms(r.arguments)
	if needsAny {
		links := *h.anyLinks.get(r.link)
		for i, t := range terms {
			h.release(t).suffices.remove(&links[i])
		}
		h.anyLinks.set(r.link, nil)
		return
	}
	path, edges := []*headersNode{&h.root}, make([]*condition, len(terms))
	for i, t := range terms {
		edges[i] = h.release(t)
		path = append(path, path[i].children.get(edges[i]))
	}
	path[len(edges)].bindings.remove(r.link)
	for i, edge := range slices.Backward(edges) {
		if n := path[i+1]; n.bindings.empty() && n.children.empty() {
			path[i].children.set(edge, nil)
		}
	}
}

func (h *headersMatcher) match(in *Input, s *search) {
	h.findSatisfied(in.headers(), s)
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
func (h *headersMatcher) findSatisfied(headers message.Table, s *search) {
	s.satisfied = s.satisfied[:0]
	for field, value, rest := headers.Next(); value != nil; field, value, rest = rest.Next() {
		name := getBytes(&h.names, field)
		if name == nil || !name.seen.stamp(s.now) {
			continue
		}
		s.satisfy(name.present)
		if !name.values.empty() {
			s.satisfy(getBytes(&name.values, s.canonicalOf(value)))
		}
	}
}

func (s *search) satisfy(c *condition) {
	if c != nil {
		c.seen = s.now
		s.satisfied = append(s.satisfied, c)
		s.add(c.suffices)
	}
}

// canonicalOf gives bytes that are valid until its next call.
func (s *search) canonicalOf(value message.Value) []byte {
	if kind := value.Kind(); kind == message.KindText || kind == message.KindInt64 {
		return value
	}
	s.canonical = value.AppendCanonical(s.canonical[:0])
	return s.canonical
}

// maxShown is how many characters of a header's value a reason repeats.
const maxShown = 80

func (h *headersMatcher) diagnose(r rule, p *probe) diagnosis {
	terms, needsAny := parseTerms(r.arguments)
	if len(terms) == 0 {
		return because(missingPart, "the binding needs any one of its conditions and has none (x- keys count only with any-with-x)")
	}
	var faults []diagnosis
	distance, least := 0, missingPart
	for _, t := range terms {
		var fault diagnosis
		switch got := p.headers[t.name]; {
		case got == nil:
			fault = missingHeader(t.name, p.headers)
		case t.value.Kind() != message.KindVoid && !bytes.Equal(got, t.value):
			fault = wrongHeader(t, got)
		default:
			continue
		}
		faults = append(faults, fault)
		distance, least = distance+fault.distance, min(least, fault.distance)
	}
	if needsAny {
		distance = least
	}
	return diagnosis{distance, func() string { return joinFaults(faults) }}
}

func missingHeader(name string, headers map[string]message.Value) diagnosis {
	return diagnosis{missingPart, func() string {
		otherCase := ""
		for present := range headers {
			if strings.EqualFold(present, name) {
				otherCase = max(otherCase, present)
			}
		}
		if otherCase != "" {
			return fmt.Sprintf("the header %q is missing (the message has %q, and case counts)", name, otherCase)
		}
		return fmt.Sprintf("the header %q is missing", name)
	}}
}

func wrongHeader(t term, got message.Value) diagnosis {
	distance, hint := missingPart-1, ""
	if gotText, wantedText, ok := asTexts(got, t.value); ok {
		distance = max(nearMiss, textDistance(gotText, wantedText))
		if got.Kind() == t.value.Kind() {
			hint = nearMissHint(gotText, wantedText)
		}
	}
	return diagnosis{distance, func() string {
		return fmt.Sprintf("the header %q is %s where the binding has %s%s", t.name, describeValue(got), describeValue(t.value), hint)
	}}
}

// asTexts writes two short values without their types, so that "3" and 3 come out alike.
func asTexts(a, b message.Value) (aText, bText string, ok bool) {
	if len(a) > maxShown || len(b) > maxShown {
		return "", "", false
	}
	return fmt.Sprint(a.Any()), fmt.Sprint(b.Any()), true
}

var kindNames = map[message.Kind]string{
	message.KindBool: "boolean", message.KindInt64: "integer", message.KindFloat64: "floating-point number",
	message.KindDecimal: "decimal", message.KindTime: "timestamp", message.KindArray: "list", message.KindTable: "table",
}

// describeValue takes a canonical value.
func describeValue(v message.Value) string {
	if text, ok := v.Text(); ok {
		return fmt.Sprintf("the text %.*q", maxShown, text)
	}
	if len(v) > 4*maxShown {
		return "a long " + kindNames[v.Kind()]
	}
	written, err := json.Marshal(v.JSON())
	if err != nil || v.Kind() == message.KindVoid {
		return "void"
	}
	return fmt.Sprintf("the %s %.*s", kindNames[v.Kind()], maxShown, written)
}
