package seqset

import (
	"maps"
	"slices"
)

// PageSeqs is the number of seqs in a page of a Map.
const PageSeqs = 64

// Map gives seqs a value, page by page. Neighbours mostly have the same value, so a seq takes little
// more than a bit. A page is replaced, never changed, so a shallow copy of the map is a safe one.
type Map map[uint64][]Group

// Group has a bit in Seqs for each seq of its page that has this value.
type Group struct{ Value, Seqs uint64 }

// Get gives fallback for a seq that has no value.
func (m Map) Get(seq, fallback uint64) uint64 {
	for _, group := range m[seq/PageSeqs] {
		if group.Seqs>>(seq%PageSeqs)&1 != 0 {
			return group.Value
		}
	}
	return fallback
}

// Set gives one seq a value.
func (m *Map) Set(seq, value uint64) { m.SetGroup(seq/PageSeqs, Group{value, 1 << (seq % PageSeqs)}) }

// SetGroup gives several seqs of a page a value.
func (m *Map) SetGroup(page uint64, added Group) {
	if *m == nil {
		*m = Map{}
	}
	groups := m.without(page, added.Seqs)
	if i := slices.IndexFunc(groups, func(g Group) bool { return g.Value == added.Value }); i >= 0 {
		groups[i].Seqs |= added.Seqs
	} else {
		groups = append(groups, added)
	}
	(*m)[page] = groups
}

// without gives a copy of a page that lacks some seqs.
func (m Map) without(page, seqs uint64) (groups []Group) {
	for _, group := range m[page] {
		if group.Seqs &^= seqs; group.Seqs != 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// Remove forgets the values of a range.
func (m *Map) Remove(gone Range) {
	if len(*m) == 0 || gone.From >= gone.To {
		return
	}
	first, last := gone.From/PageSeqs, (gone.To-1)/PageSeqs
	m.clear(first, bitsFrom(gone.From%PageSeqs)&^bitsFrom(gone.To-first*PageSeqs))
	m.clear(last, ^bitsFrom(gone.To-last*PageSeqs)&bitsFrom(gone.From-min(gone.From, last*PageSeqs)))
	if last-first > uint64(len(*m)) {
		maps.DeleteFunc(*m, func(page uint64, _ []Group) bool { return first < page && page < last })
	} else {
		for page := first + 1; page < last; page++ {
			delete(*m, page)
		}
	}
	if len(*m) == 0 {
		*m = nil // a map never shrinks
	}
}

func bitsFrom(n uint64) uint64 { return ^uint64(0) << n }

func (m Map) clear(page, seqs uint64) {
	if !slices.ContainsFunc(m[page], func(g Group) bool { return g.Seqs&seqs != 0 }) {
		return
	}
	if m[page] = m.without(page, seqs); m[page] == nil {
		delete(m, page)
	}
}
