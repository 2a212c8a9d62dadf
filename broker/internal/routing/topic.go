package routing

import (
	"bytes"
	"slices"
	"strings"
	"unique"
)

const (
	oneWord  = "*"
	anyWords = "#"
)

// topicIndex is a trie of patterns, a word to each edge. A match keeps the set of nodes that the
// key's words so far lead to, and so never backtracks: it costs at most words × nodes.
type topicIndex[T any] struct {
	root topicNode[T]
	// now counts matches. A message with CC keys needs several.
	now mark
}

type topicNode[T any] struct {
	words             sparse[string, *topicNode[T]]
	oneWord, anyWords *topicNode[T]
	// bindings are those whose pattern ends here.
	bindings list[T]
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

func (n *topicNode[T]) child(word string) *topicNode[T] {
	switch word {
	case oneWord:
		return n.oneWord
	case anyWords:
		return n.anyWords
	default:
		return n.words.get(word)
	}
}

func (n *topicNode[T]) setChild(word string, child *topicNode[T]) {
	switch word {
	case oneWord:
		n.oneWord = child
	case anyWords:
		n.anyWords = child
	default:
		// Shared words lie close together, where a pattern's own bytes would be one more cache miss.
		n.words.set(unique.Make(word).Value(), child)
	}
}

func (n *topicNode[T]) unused() bool {
	return n.bindings.empty() && n.words.empty() && n.oneWord == nil && n.anyWords == nil
}

func (t *topicIndex[T]) add(pattern string, binding *link[T]) {
	n := &t.root
	for _, word := range splitWords(pattern) {
		if n.child(word) == nil {
			n.setChild(word, &topicNode[T]{})
		}
		n = n.child(word)
	}
	n.bindings.push(binding)
}

func (t *topicIndex[T]) remove(pattern string, binding *link[T]) {
	words := splitWords(pattern)
	path := append(make([]*topicNode[T], 0, len(words)+1), &t.root)
	for i, word := range words {
		path = append(path, path[i].child(word))
	}
	path[len(words)].bindings.remove(binding)
	for i, word := range slices.Backward(words) {
		if path[i+1].unused() {
			path[i].setChild(word, nil)
		}
	}
}

func (t *topicIndex[T]) match(key []byte, s *search[T]) {
	t.now++
	nodes, next := t.enter(s.topicNodes[:0], &t.root), s.nextTopicNodes
	for more := len(key) > 0; more && len(nodes) > 0; {
		word := key
		dot := bytes.IndexByte(key, '.')
		if more = dot >= 0; more {
			word, key = key[:dot], key[dot+1:]
		}
		nodes, next = t.advance(nodes, word, next[:0]), nodes
	}
	for _, n := range nodes {
		s.add(n.bindings)
	}
	s.topicNodes, s.nextTopicNodes = nodes, next
}

// advance appends to next the nodes that one more word leads to.
func (t *topicIndex[T]) advance(nodes []*topicNode[T], word []byte, next []*topicNode[T]) []*topicNode[T] {
	for _, n := range nodes {
		if child := getBytes(&n.words, word); child != nil {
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
func (t *topicIndex[T]) enter(nodes []*topicNode[T], n *topicNode[T]) []*topicNode[T] {
	nodes = append(nodes, n)
	for n = n.anyWords; n != nil && n.seen.visit(t.now); n = n.anyWords {
		nodes = append(nodes, n)
	}
	return nodes
}

// MatchTopic reports whether a topic exchange would pass the key along a binding with this
// pattern. It builds an index for each call, so it is not for the path of every message.
func MatchTopic(pattern string, key []byte) bool {
	var index topicIndex[struct{}]
	index.add(pattern, &link[struct{}]{})
	s := search[struct{}]{now: 1}
	index.match(key, &s)
	return len(s.found) > 0
}
