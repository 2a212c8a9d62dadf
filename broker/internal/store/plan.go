package store

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"
)

const (
	// mergeWidth backlog files of a like size become one if they are scraps: small, or made of small
	// extents. That bounds the extents in memory when many queues grow at once, or one grows slowly.
	mergeWidth       = 8
	smallExtentBytes = 64 << 10
)

// plan is the backlog files that a checkpoint rewrites.
type plan struct {
	rewrite map[uint64]bool
	// passedOver says that a sparse file stays, and overBudget that it does so only for now.
	passedOver, overBudget bool
}

// planRewrites picks sparse files with up to about budget live bytes, or else scraps to merge.
func planRewrites(files []usage, m mode, budget, room int64) plan {
	var all usage
	for _, u := range files {
		all.size += u.size
		all.liveBytes += u.liveBytes
	}
	// A queue that drains makes one file after another sparse, just before it dies.
	patient := m == modeNoRoom || m == modeBusy && !all.isSparse()
	p := plan{rewrite: map[uint64]bool{}}
	var copied int64
	for _, u := range files {
		switch {
		case !u.isSparse():
		case patient:
			p.passedOver = true
		case m == modeFull && copied+u.liveBytes > room:
			p.passedOver = true
		case copied > 0 && (copied+u.liveBytes > budget || m == modeFull):
			p.passedOver, p.overBudget = true, true
		default:
			p.rewrite[u.number] = true
			copied += u.liveBytes + 1
		}
	}
	if m < modeFull {
		for _, number := range scrapsToMerge(files, p.rewrite, budget, room/4) {
			p.rewrite[number] = true
		}
	}
	return p
}

// scrapsToMerge merges only within a size class, each mergeWidth times the one before, so that a
// message is copied a logarithmic number of times. A merge frees no disk, so it must fit in room.
func scrapsToMerge(files []usage, taken map[uint64]bool, budget, room int64) (merge []uint64) {
	var classes [64/3 + 1][]usage
	for _, u := range files {
		if !taken[u.number] && u.isScrap(budget) {
			class := bits.Len64(uint64(u.liveBytes)) / 3
			classes[class] = append(classes[class], u)
		}
	}
	for _, class := range classes {
		if len(class) < mergeWidth {
			continue
		}
		slices.SortFunc(class, func(a, b usage) int { return cmp.Compare(a.number, b.number) })
		for _, u := range class[:mergeWidth] {
			room -= u.size
		}
		for i := 0; i < mergeWidth && room >= 0; i++ {
			merge = append(merge, class[i].number)
		}
	}
	return merge
}

// shortage is what a checkpoint on a full disk may still copy.
type shortage struct {
	// room is the free disk and the reserve, less a margin. Up to ample fits in the free disk with ease.
	room, ample int64
	// worthFreeing is the least waste in the log for which the live messages before it are copied.
	worthFreeing int64
}

func (s *Store) shortage(m mode) *shortage {
	if m == modeNoRoom {
		return &shortage{}
	}
	free := s.free()
	return &shortage{room: (free + s.reserve.size.Load()) / 8 * 7, ample: free / 2, worthFreeing: s.slackBytes()}
}

// limitLeaving gives how many of the segments, never the last, can go on a full disk, and keeps the
// messages of the others in the log. more says that further ones can go after that.
func (snap *snapshot) limitLeaving(segments []*segment, short *shortage) (count int, more bool) {
	liveBytes := snap.leavingBytes(segments)
	var worthwhile int
	var copied int64
	for i, next := range segments[1:] {
		if copied += liveBytes[i]; copied <= short.ample || int64(next.start-segments[0].start)-copied >= max(short.worthFreeing, copied/8) {
			worthwhile = i + 1
		}
	}
	for ; count < worthwhile && liveBytes[count] <= short.room; count++ {
		short.room -= liveBytes[count]
	}
	for i := range snap.lanes {
		l := &snap.lanes[i]
		l.leaving = slices.DeleteFunc(l.leaving, func(e numberedEntry) bool { return e.at >= segments[count].start })
	}
	return count, 0 < count && count < worthwhile
}

// leavingBytes gives about how much the live messages of each segment would take in a backlog file.
func (snap *snapshot) leavingBytes(segments []*segment) []int64 {
	bytes, counted := make([]int64, len(segments)), map[position]bool{}
	for i := range snap.lanes {
		for _, e := range snap.lanes[i].leaving {
			size := int64(e.size)
			if e.shared && e.size >= minSharedBytes && snap.format > firstFormat {
				if counted[e.at] {
					size = referenceBytes
				}
				counted[e.at] = true
			}
			bytes[sort.Search(len(segments), func(i int) bool { return segments[i].start > e.at })-1] += size
		}
	}
	return bytes
}
