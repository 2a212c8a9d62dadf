package routing

import (
	"hash/maphash"
	"unique"
)

// label is a word of a pattern. A short one lies within the struct, so that comparing it reads no other memory.
type label struct {
	length uint8
	short  [15]byte
	long   unique.Handle[string]
}

func newLabel(word string) (l label) {
	if l.length = uint8(min(len(word), len(l.short)+1)); len(word) > len(l.short) {
		l.long = unique.Make(word)
	} else {
		copy(l.short[:], word)
	}
	return l
}

func (l *label) is(word []byte) bool {
	if int(l.length) > len(l.short) {
		return l.long.Value() == string(word)
	}
	return string(l.short[:l.length]) == string(word)
}

// children has those nodes below one of the topic trie that plain words lead to. Most have one or none.
type children struct {
	only *topicNode
	many *wordTable
}

// get gives nil for a word that has no node.
func (c *children) get(word []byte) *topicNode {
	if c.many != nil {
		return c.many.slots[c.many.find(word)].node
	} else if c.only != nil && c.only.label.is(word) {
		return c.only
	}
	return nil
}

// add takes a word that has no node yet.
func (c *children) add(word string, n *topicNode) {
	switch n.label = newLabel(word); {
	case c.many != nil:
		c.many.add(n)
	case c.only == nil:
		c.only = n
	default:
		c.many = &wordTable{}
		c.many.add(c.only)
		c.many.add(n)
		c.only = nil
	}
}

// remove takes a word that has a node.
func (c *children) remove(word string) {
	if c.many == nil || c.many.count == 1 {
		*c = children{}
	} else {
		c.many.remove([]byte(word))
	}
}

// wordTable is a hash table with open addressing. A match is bound by cache misses, and here a word costs one and its
// node another, where Go's map takes four.
type wordTable struct {
	// slots has a length that is a power of two, and at most half are in use.
	slots []wordSlot
	count int
}

type wordSlot struct {
	hash uint64
	node *topicNode
}

var wordSeed = maphash.MakeSeed()

func (l *label) hash() uint64 {
	if int(l.length) > len(l.short) {
		return maphash.String(wordSeed, l.long.Value())
	}
	return maphash.Bytes(wordSeed, l.short[:l.length])
}

// find gives the position of the word's slot, or else of an empty one.
func (t *wordTable) find(word []byte) uint64 {
	hash, mask := maphash.Bytes(wordSeed, word), uint64(len(t.slots)-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if s := &t.slots[i]; s.node == nil || s.hash == hash && s.node.label.is(word) {
			return i
		}
	}
}

func (t *wordTable) add(n *topicNode) {
	if t.count++; 2*t.count > len(t.slots) {
		t.resize(max(2*len(t.slots), 4))
	}
	t.place(wordSlot{n.label.hash(), n})
}

func (t *wordTable) place(s wordSlot) {
	i, mask := s.hash, uint64(len(t.slots)-1)
	for t.slots[i&mask].node != nil {
		i++
	}
	t.slots[i&mask] = s
}

func (t *wordTable) remove(word []byte) {
	i, mask := t.find(word), uint64(len(t.slots)-1)
	// Those that follow may have been placed past this slot only because it was in use.
	for t.slots[i], i = (wordSlot{}), (i+1)&mask; t.slots[i].node != nil; i = (i + 1) & mask {
		moved := t.slots[i]
		t.slots[i] = wordSlot{}
		t.place(moved)
	}
	if t.count--; 8*t.count <= len(t.slots) {
		t.resize(len(t.slots) / 2)
	}
}

func (t *wordTable) resize(size int) {
	old := t.slots
	t.slots = make([]wordSlot, size)
	for _, s := range old {
		if s.node != nil {
			t.place(s)
		}
	}
}
