package store

import (
	"maps"
	"math/bits"
	"slices"
)

const pageSeqs = 64

// histories has those that were set after their messages were stored, by pages of seqs. Neighbours
// mostly have the same one, so a message takes little more than a bit. A page is replaced, never
// changed, so that a snapshot can share it.
type histories map[uint64][]historyGroup

// historyGroup has a bit for each seq of its page that has this history.
type historyGroup struct{ history, seqs uint64 }

func (h histories) get(seq, fallback uint64) uint64 {
	for _, group := range h[seq/pageSeqs] {
		if group.seqs>>(seq%pageSeqs)&1 != 0 {
			return group.history
		}
	}
	return fallback
}

func (h *histories) set(seq, history uint64) {
	h.setGroup(seq/pageSeqs, historyGroup{history, 1 << (seq % pageSeqs)})
}

func (h *histories) setGroup(page uint64, added historyGroup) {
	if *h == nil {
		*h = histories{}
	}
	groups := h.without(page, added.seqs)
	if i := slices.IndexFunc(groups, func(g historyGroup) bool { return g.history == added.history }); i >= 0 {
		groups[i].seqs |= added.seqs
	} else {
		groups = append(groups, added)
	}
	(*h)[page] = groups
}

// without gives a copy of a page that lacks some seqs.
func (h histories) without(page, seqs uint64) (groups []historyGroup) {
	for _, group := range h[page] {
		if group.seqs &^= seqs; group.seqs != 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

func (h *histories) remove(gone span) {
	if len(*h) == 0 || gone.from >= gone.to {
		return
	}
	first, last := gone.from/pageSeqs, (gone.to-1)/pageSeqs
	h.clear(first, above(gone.from%pageSeqs)&^above(gone.to-first*pageSeqs))
	h.clear(last, ^above(gone.to-last*pageSeqs)&above(gone.from-min(gone.from, last*pageSeqs)))
	if last-first > uint64(len(*h)) {
		maps.DeleteFunc(*h, func(page uint64, _ []historyGroup) bool { return first < page && page < last })
	} else {
		for page := first + 1; page < last; page++ {
			delete(*h, page)
		}
	}
	if len(*h) == 0 {
		*h = nil // a map never shrinks
	}
}

// above has the bits from the n-th on.
func above(n uint64) uint64 { return ^uint64(0) << n }

func (h histories) clear(page, seqs uint64) {
	if !slices.ContainsFunc(h[page], func(g historyGroup) bool { return g.seqs&seqs != 0 }) {
		return
	}
	if h[page] = h.without(page, seqs); h[page] == nil {
		delete(h, page)
	}
}

// encode gives a list of page, history and seqs or, in format 1, of seq and history.
func (h histories) encode(out []byte, format uint32) []byte {
	var list []byte
	var length uint64
	for page, groups := range h {
		for _, group := range groups {
			if format > firstFormat {
				list, length = appendNumbers(list, page, group.history, group.seqs), length+1
				continue
			}
			for seqs := group.seqs; seqs != 0; seqs &= seqs - 1 {
				list, length = appendNumbers(list, page*pageSeqs+uint64(bits.TrailingZeros64(seqs)), group.history), length+1
			}
		}
	}
	return append(appendNumbers(out, length), list...)
}

func (h *histories) decode(d *decoder, format uint32) {
	for range d.count() {
		if format > firstFormat {
			h.setGroup(d.number(), historyGroup{d.number(), d.number()})
		} else {
			h.set(d.number(), d.number())
		}
	}
}
