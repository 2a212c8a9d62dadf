// Package seqset has compact sets and maps of seqs, the numbers that a sub-queue gives its messages
// in the order of their arrival.
package seqset

import (
	"fmt"
	"slices"
	"sort"
)

// Range is the seqs from From up to, but not including, To.
type Range struct{ From, To uint64 }

// Between gives the Range with these ends.
func Between(from, to uint64) Range { return Range{from, to} }

// Has reports whether seq is in the range.
func (r Range) Has(seq uint64) bool { return r.From <= seq && seq < r.To }

func (r Range) String() string {
	if r.To == r.From+1 {
		return fmt.Sprint(r.From)
	}
	return fmt.Sprintf("%d to %d", r.From, r.To-1)
}

// Set is the seqs from First up to Next, less its holes. Messages mostly go in order, so holes are few.
type Set struct {
	First, Next uint64
	// Holes are in order, and touch neither First nor one another.
	Holes []Range
}

// holeAfter gives the position of the first hole that ends after seq.
func (s *Set) holeAfter(seq uint64) int {
	return sort.Search(len(s.Holes), func(i int) bool { return s.Holes[i].To > seq })
}

// Seek gives the lowest member that is at least seq. If there is none, it gives Next or more.
func (s *Set) Seek(seq uint64) uint64 {
	if seq <= s.First {
		return s.First
	}
	if i := s.holeAfter(seq); i < len(s.Holes) && s.Holes[i].From <= seq {
		return s.Holes[i].To
	}
	return seq
}

// RunEnd gives the first seq after a member that is not one.
func (s *Set) RunEnd(seq uint64) uint64 {
	if i := s.holeAfter(seq); i < len(s.Holes) {
		return s.Holes[i].From
	}
	return s.Next
}

// Has reports whether seq is a member.
func (s *Set) Has(seq uint64) bool { return seq < s.Next && s.Seek(seq) == seq }

// Count gives the number of members in a range.
func (s *Set) Count(within Range) uint64 {
	from, to := max(within.From, s.First), min(within.To, s.Next)
	if from >= to {
		return 0
	}
	n := to - from
	for _, hole := range s.Holes[s.holeAfter(from):] {
		if hole.From >= to {
			break
		}
		n -= min(hole.To, to) - max(hole.From, from)
	}
	return n
}

// Window gives a copy of the members in a range. If that has over maxHoles holes, the copy ends earlier.
func (s *Set) Window(within Range, maxHoles int) Set {
	window := Set{First: s.Seek(within.From), Next: within.To}
	holes := s.Holes[s.holeAfter(window.First):]
	holes = holes[:sort.Search(len(holes), func(i int) bool { return holes[i].From >= within.To })]
	if len(holes) > maxHoles {
		window.Next, holes = holes[maxHoles].From, holes[:maxHoles]
	}
	window.Holes = slices.Clone(holes)
	return window
}

// Remove takes a range out. Some of it may be gone already.
func (s *Set) Remove(gone Range) {
	from, to := max(gone.From, s.First), min(gone.To, s.Next)
	if from >= to {
		return
	}
	start := s.holeAfter(from - 1)
	end := start
	for ; end < len(s.Holes) && s.Holes[end].From <= to; end++ {
		from, to = min(from, s.Holes[end].From), max(to, s.Holes[end].To)
	}
	switch {
	case from > s.First:
		s.Holes = slices.Replace(s.Holes, start, end, Range{from, to})
	case end == len(s.Holes):
		s.First, s.Holes = to, s.Holes[:0]
	default:
		s.First, s.Holes = to, s.Holes[end:]
	}
}
