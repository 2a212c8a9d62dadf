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

// usage is how much of a backlog file is still needed.
type usage struct {
	number          uint64
	size, liveBytes int64
	extents         int64
}

func (u usage) isSparse() bool { return 2*u.liveBytes < u.size-fileHeaderSize }

func (u usage) isScrap(budget int64) bool {
	return u.liveBytes < budget/16 || u.liveBytes < 2*budget && u.liveBytes < u.extents*smallExtentBytes
}

// survey gives the usage of each backlog file that has a live message, the emptiest first.
func survey(snap *snapshot) []usage {
	byNumber := map[uint64]usage{}
	for i := range snap.lanes {
		l := &snap.lanes[i]
		scale := l.bodyScale()
		for _, e := range l.extents {
			if e.isDead(&l.live) {
				continue
			}
			bytes := float64(e.size + e.tableSize)
			if share := e.liveShare(&l.live); share < 1 {
				bytes = share * (bytes - float64(e.bodies)*(1-scale))
			}
			u := byNumber[e.file]
			byNumber[e.file] = usage{e.file, snap.backlogs[e.file], u.liveBytes + int64(bytes), u.extents + 1}
		}
	}
	files := make([]usage, 0, len(byNumber))
	for _, u := range byNumber {
		files = append(files, u)
	}
	share := func(u usage) float64 { return float64(u.liveBytes) / float64(u.size) }
	slices.SortFunc(files, func(a, b usage) int {
		return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(a.number, b.number))
	})
	return files
}

// bodyScale corrects the guess that the live messages of a partly live extent are of its average
// size. It is below 1 if the lane's tally shows that the large ones have gone and the small are left.
func (l *laneSnapshot) bodyScale() float64 {
	var certain, guessed float64
	for _, e := range l.extents {
		if share := e.liveShare(&l.live); share < 1 {
			guessed += share * float64(e.bodies)
		} else {
			certain += float64(e.bodies)
		}
	}
	return min(max(float64(l.tally.Bytes)-certain, 0)/max(guessed, 1), 1)
}

// plan is the backlog files that a checkpoint rewrites.
type plan struct {
	rewrite map[uint64]bool
	// passedOver says that a sparse file stays, and overBudget that it does so only for now.
	passedOver, overBudget bool
}

// planRewrites picks sparse files with up to about budget live bytes, or else scraps to merge.
func planRewrites(snap *snapshot, m mode, budget int64) plan {
	files := survey(snap)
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
		case copied > 0 && (copied+u.liveBytes > budget || m == modeFull):
			p.passedOver, p.overBudget = true, true
		default:
			p.rewrite[u.number] = true
			copied += u.liveBytes + 1
		}
	}
	if m < modeFull {
		for _, number := range scrapsToMerge(files, p.rewrite, budget) {
			p.rewrite[number] = true
		}
	}
	return p
}

// scrapsToMerge merges only within a size class, each mergeWidth times the one before, so that a
// message is copied a logarithmic number of times.
func scrapsToMerge(files []usage, taken map[uint64]bool, budget int64) []uint64 {
	var classes [64/3 + 1][]uint64
	for _, u := range files {
		if !taken[u.number] && u.isScrap(budget) {
			class := bits.Len64(uint64(u.liveBytes)) / 3
			classes[class] = append(classes[class], u.number)
		}
	}
	var merge []uint64
	for _, class := range classes {
		if len(class) >= mergeWidth {
			slices.Sort(class)
			merge = append(merge, class[:mergeWidth]...)
		}
	}
	return merge
}

// limitLeaving gives how many of the segments, never the last, can go on a full disk, and keeps the
// messages of the others in the log.
func (snap *snapshot) limitLeaving(segments []*segment, m mode) (count int) {
	liveBytes := make([]int64, len(segments))
	for i := range snap.lanes {
		for _, e := range snap.lanes[i].leaving {
			liveBytes[sort.Search(len(segments), func(i int) bool { return segments[i].start > e.at })-1] += int64(e.size)
		}
	}
	var copied int64
	for i, next := range segments[1:] {
		copied += liveBytes[i]
		if copied == 0 || m == modeFull && 2*copied <= int64(next.start-segments[0].start) {
			count = i + 1
		}
	}
	for i := range snap.lanes {
		l := &snap.lanes[i]
		l.leaving = slices.DeleteFunc(l.leaving, func(e numberedEntry) bool { return e.at >= segments[count].start })
	}
	return count
}
