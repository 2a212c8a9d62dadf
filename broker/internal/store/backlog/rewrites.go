package backlog

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/format"
)

// Mode is the circumstance of a compaction, which decides how much is worth copying.
type Mode int

const (
	// Busy spares the newest messages and the files that are being drained: they will soon be gone.
	Busy Mode = iota
	// Idle leaves the folder as small as it can be.
	Idle
	// DiskFull copies only what fits, and only in order to free something.
	DiskFull
	// DeleteOnly copies nothing, and only deletes what is dead.
	DeleteOnly
)

const (
	// mergeWidth files of a like size become one if they are fragments: small, or made of small extents.
	// That bounds the extents in memory when many queues grow at once, or one grows slowly.
	mergeWidth       = 8
	smallExtentBytes = 64 << 10
)

// Rewrites is the backlog files that a compaction replaces.
type Rewrites struct {
	Files map[uint64]bool
	// Skipped says that a sparse file stays, and OverBudget that it does so only for now.
	Skipped, OverBudget bool
}

// ChooseRewrites picks sparse files with up to about budget live bytes, and fragments to merge. The
// disk has so much room for the copies.
func ChooseRewrites(files []Usage, mode Mode, budget, room int64) Rewrites {
	var all Usage
	for _, u := range files {
		all.size += u.size
		all.liveBytes += u.liveBytes
	}
	// A queue that drains makes one file after another sparse, just before that file is dead anyway.
	wait := mode == DeleteOnly || mode == Busy && !all.isSparse()
	r := Rewrites{Files: map[uint64]bool{}}
	var copied int64
	for _, u := range files {
		switch {
		case !u.isSparse():
		case wait, mode == DiskFull && copied+u.liveBytes > room:
			r.Skipped = true
		case copied > 0 && (copied+u.liveBytes > budget || mode == DiskFull):
			r.Skipped, r.OverBudget = true, true
		default:
			r.Files[u.number] = true
			copied += u.liveBytes + 1
		}
	}
	if mode < DiskFull {
		r.addFragments(files, budget, room/4)
	}
	return r
}

// addFragments merges only within a size class, each mergeWidth times the one before, so that a
// message is copied a logarithmic number of times. A merge frees no disk, so it must fit in room.
func (r Rewrites) addFragments(files []Usage, budget, room int64) {
	var classes [64/3 + 1][]Usage
	for _, u := range files {
		isFragment := u.liveBytes < budget/16 || u.liveBytes < 2*budget && u.liveBytes < u.extents*smallExtentBytes && !format.IsKept(u.number)
		if isFragment && !r.Files[u.number] {
			class := bits.Len64(uint64(u.liveBytes)) / 3
			classes[class] = append(classes[class], u)
		}
	}
	for _, class := range classes {
		if len(class) < mergeWidth {
			continue
		}
		slices.SortFunc(class, func(a, b Usage) int { return cmp.Compare(a.number, b.number) })
		for _, u := range class[:mergeWidth] {
			room -= u.size
		}
		for i := 0; i < mergeWidth && room >= 0; i++ {
			r.Files[class[i].number] = true
		}
	}
}
