package store

import (
	"fmt"
	"slices"
	"sort"
)

// span is the seqs from from up to, but not including, to.
type span struct{ from, to uint64 }

func (s span) has(seq uint64) bool { return s.from <= seq && seq < s.to }

func (s span) String() string {
	if s.to == s.from+1 {
		return fmt.Sprint(s.from)
	}
	return fmt.Sprintf("%d to %d", s.from, s.to-1)
}

// liveSet is the seqs of a lane that have been given out and not removed.
type liveSet struct {
	first, next uint64
	// holes are in order, and touch neither first nor one another.
	holes []span
}

// holeAfter gives the position of the first hole that ends after seq.
func (s *liveSet) holeAfter(seq uint64) int {
	return sort.Search(len(s.holes), func(i int) bool { return s.holes[i].to > seq })
}

// from gives the lowest live seq that is at least seq. If there is none, it gives next or more.
func (s *liveSet) from(seq uint64) uint64 {
	if seq <= s.first {
		return s.first
	}
	if i := s.holeAfter(seq); i < len(s.holes) && s.holes[i].from <= seq {
		return s.holes[i].to
	}
	return seq
}

// runEnd gives the first seq after a live one that is not live.
func (s *liveSet) runEnd(seq uint64) uint64 {
	if i := s.holeAfter(seq); i < len(s.holes) {
		return s.holes[i].from
	}
	return s.next
}

func (s *liveSet) has(seq uint64) bool { return seq < s.next && s.from(seq) == seq }

// count gives the number of live seqs in a span.
func (s *liveSet) count(within span) uint64 {
	from, to := max(within.from, s.first), min(within.to, s.next)
	if from >= to {
		return 0
	}
	n := to - from
	for _, hole := range s.holes[s.holeAfter(from):] {
		if hole.from >= to {
			break
		}
		n -= min(hole.to, to) - max(hole.from, from)
	}
	return n
}

func (s *liveSet) remove(gone span) {
	from, to := max(gone.from, s.first), min(gone.to, s.next)
	if from >= to {
		return
	}
	start := s.holeAfter(from - 1)
	end := start
	for ; end < len(s.holes) && s.holes[end].from <= to; end++ {
		from, to = min(from, s.holes[end].from), max(to, s.holes[end].to)
	}
	switch {
	case from > s.first:
		s.holes = slices.Replace(s.holes, start, end, span{from, to})
	case end == len(s.holes):
		s.first, s.holes = to, s.holes[:0]
	default:
		s.first, s.holes = to, s.holes[end:]
	}
}
