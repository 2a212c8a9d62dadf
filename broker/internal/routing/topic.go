package routing

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/arguments"
)

const (
	oneWord  = "*"
	anyWords = "#"
)

func init() { register(arguments.Topic, func() matcher { return &topicMatcher{} }) }

// topicMatcher is a trie of patterns, a word to each edge. A match keeps the set of nodes that the
// key's words so far lead to, and so never backtracks: it costs at most words × nodes.
type topicMatcher struct {
	root topicNode
	// now counts matches. A message with CC keys needs several.
	now mark
}

type topicNode struct {
	// label leads here from the parent, unless a wildcard does.
	label             label
	words             children
	oneWord, anyWords *topicNode
	// bindings are those whose pattern ends here.
	bindings list[any]
	// seen is marked only in the node of a "#", which stays in the set for the rest of a match.
	seen mark
}

// splitWords gives no words for the empty key. Elsewhere an empty word counts.
func splitWords(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func (n *topicNode) child(word string) *topicNode {
	switch word {
	case oneWord:
		return n.oneWord
	case anyWords:
		return n.anyWords
	default:
		return n.words.get([]byte(word))
	}
}

func (n *topicNode) setChild(word string, child *topicNode) {
	switch word {
	case oneWord:
		n.oneWord = child
	case anyWords:
		n.anyWords = child
	default:
		if child == nil {
			n.words.remove(word)
		} else {
			n.words.add(word, child)
		}
	}
}

func (n *topicNode) unused() bool {
	return n.bindings.empty() && n.words == children{} && n.oneWord == nil && n.anyWords == nil
}

func (t *topicMatcher) add(r rule) {
	n := &t.root
	for _, word := range splitWords(r.key) {
		if n.child(word) == nil {
			n.setChild(word, &topicNode{})
		}
		n = n.child(word)
	}
	n.bindings.push(r.link)
}

func (t *topicMatcher) remove(r rule) {
	words := splitWords(r.key)
	path := append(make([]*topicNode, 0, len(words)+1), &t.root)
	for i, word := range words {
		path = append(path, path[i].child(word))
	}
	path[len(words)].bindings.remove(r.link)
	for i, word := range slices.Backward(words) {
		if path[i+1].unused() {
			path[i].setChild(word, nil)
		}
	}
}

func (t *topicMatcher) match(in *Input, s *search) {
	for _, key := range in.Keys {
		t.matchKey(key, s)
	}
}

func (t *topicMatcher) matchKey(key []byte, s *search) {
	t.now++
	nodes, next := t.enter(s.topicNodes[:0], &t.root), s.nextTopicNodes
	for more := len(key) > 0; more && len(nodes) > 0; {
		word := key
		dot := bytes.IndexByte(key, '.')
		if more = dot >= 0; more {
			word, key = key[:dot], key[dot+1:]
		}
		nodes, next = t.step(nodes, word, next[:0]), nodes
	}
	for _, n := range nodes {
		s.add(n.bindings)
	}
	s.topicNodes, s.nextTopicNodes = nodes, next
}

// step appends to next the nodes that one more word leads to.
func (t *topicMatcher) step(nodes []*topicNode, word []byte, next []*topicNode) []*topicNode {
	for _, n := range nodes {
		if child := n.words.get(word); child != nil {
			next = t.enter(next, child)
		}
		if n.oneWord != nil {
			next = t.enter(next, n.oneWord)
		}
		if n.seen == t.now {
			next = append(next, n)
		}
	}
	return next
}

// enter adds n and, since a "#" may stand for no word, each "#" that follows it. No node gets
// into the set twice: a "#" is entered once, and any other node only from its one parent.
func (t *topicMatcher) enter(nodes []*topicNode, n *topicNode) []*topicNode {
	nodes = append(nodes, n)
	for n = n.anyWords; n != nil && n.seen.stamp(t.now); n = n.anyWords {
		nodes = append(nodes, n)
	}
	return nodes
}

// MatchTopic reports whether a topic exchange would pass the key along a binding with this
// pattern. It builds a trie for each call, so it is not for the path of every message.
func MatchTopic(pattern string, key []byte) bool { return NewTopicPattern(pattern).Matches(key) }

// TopicPattern is MatchTopic for many keys, one at a time.
type TopicPattern struct {
	matcher topicMatcher
	search  search
}

// NewTopicPattern reads a pattern as a topic exchange reads a binding's key.
func NewTopicPattern(pattern string) *TopicPattern {
	p := &TopicPattern{}
	p.matcher.add(rule{key: pattern, link: &link[any]{}})
	return p
}

// Matches reports whether the key matches.
func (p *TopicPattern) Matches(key []byte) bool {
	p.search.now, p.search.found = p.search.now+1, p.search.found[:0]
	p.matcher.matchKey(key, &p.search)
	return len(p.search.found) > 0
}

// alignment lays a key's words against a pattern's with the least fault.
type alignment struct {
	pattern, key []string
	// distances has, for each i and j, the least fault between pattern[i:] and key[j:].
	distances []int
}

func (t *topicMatcher) diagnose(r rule, p *probe) diagnosis {
	a := alignment{pattern: splitWords(r.key), key: splitWords(p.key)}
	a.distances = make([]int, (len(a.pattern)+1)*(len(a.key)+1))
	for i := len(a.pattern); i >= 0; i-- {
		for j := len(a.key); j >= 0; j-- {
			*a.distance(i, j) = a.bestStep(i, j).distance
		}
	}
	return diagnosis{*a.distance(0, 0), a.reason}
}

func (a alignment) distance(i, j int) *int { return &a.distances[i*(len(a.key)+1)+j] }

// step moves on to the words i and j. It adds fault, and distance is that plus all to come.
type step struct{ i, j, fault, distance int }

func (a alignment) bestStep(i, j int) (best step) {
	try := func(i, j, fault int) {
		if distance := fault + *a.distance(i, j); best == (step{}) || distance < best.distance {
			best = step{i, j, fault, distance}
		}
	}
	inPattern, inKey := i < len(a.pattern), j < len(a.key)
	unpaired := missingPart
	switch {
	case inPattern && a.pattern[i] == anyWords:
		unpaired = 0
	case inPattern && inKey && a.pattern[i] == oneWord:
		try(i+1, j+1, 0)
		// Sooner blame the "*" for a short key than a word that the key has.
		try(i+1, j, missingPart-nearMiss)
	case inPattern && inKey:
		try(i+1, j+1, textDistance(a.pattern[i], a.key[j]))
	}
	if inKey {
		try(i, j+1, unpaired)
	}
	if inPattern {
		try(i+1, j, unpaired)
	}
	return best
}

func (a alignment) reason() string {
	var faults []diagnosis
	for i, j := 0, 0; i < len(a.pattern) || j < len(a.key); {
		next := a.bestStep(i, j)
		switch {
		case next.fault == 0:
		case next.i == i:
			faults = append(faults, because(next.fault, "word %d, %q, is one too many for the binding", j+1, a.key[j]))
		case next.j == j:
			faults = append(faults, because(next.fault, "the key has no word for the binding's %q", a.pattern[i]))
		default:
			faults = append(faults, because(next.fault, "%s", wrongWord(j+1, a.key[j], a.pattern[i])))
		}
		i, j = next.i, next.j
	}
	return joinFaults(faults)
}

func wrongWord(number int, got, wanted string) string {
	fault := diagnoseText(fmt.Sprintf("word %d", number), got, "the binding has", wanted).reason()
	switch {
	case got == oneWord || got == anyWords:
		return fault + " (in a published key it is a plain word)"
	case strings.ContainsAny(wanted, oneWord+anyWords):
		return fault + " (* and # are wildcards only as whole words)"
	default:
		return fault
	}
}
