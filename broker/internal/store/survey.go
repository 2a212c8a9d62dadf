package store

import (
	"cmp"
	"slices"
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

// fileUse is what the lanes have in one backlog file.
type fileUse struct {
	usage
	// whole is the bytes of the extents of which nothing is gone, with the messages that they brought.
	whole int64
	// liveSeqs changes whenever a message of the file goes.
	liveSeqs uint64
	// referring has the extents with references, and their lanes.
	referring []laneExtent
}

type laneExtent struct {
	lane   *laneSnapshot
	extent *extent
}

// measurement is the live bytes of a file's extents with references, when it had so many live seqs.
type measurement struct {
	liveSeqs  uint64
	liveBytes int64
}

// survey gives the usage of each backlog file that has a live message, the emptiest first.
func (c *compactor) survey(snap *snapshot, m mode) ([]usage, error) {
	byNumber := map[uint64]*fileUse{}
	for i := range snap.lanes {
		l := &snap.lanes[i]
		scale := l.bodyScale()
		for j := range l.extents {
			e := &l.extents[j]
			if e.isDead(&l.live) {
				continue
			}
			if byNumber[e.file] == nil {
				byNumber[e.file] = &fileUse{usage: usage{number: e.file, size: snap.backlogs[e.file]}}
			}
			byNumber[e.file].add(l, e, scale)
		}
	}
	sc := &scanner{store: c.store}
	defer sc.closeFiles()
	files := make([]usage, 0, len(byNumber))
	for _, use := range byNumber {
		referred, err := c.referredBytes(use, m, sc)
		if err != nil {
			return nil, err
		}
		use.liveBytes += referred
		files = append(files, use.usage)
	}
	share := func(u usage) float64 { return float64(u.liveBytes) / float64(u.size) }
	slices.SortFunc(files, func(a, b usage) int {
		return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(a.number, b.number))
	})
	return files, nil
}

func (f *fileUse) add(l *laneSnapshot, e *extent, bodyScale float64) {
	bytes, share := float64(e.size+e.tableSize), e.liveShare(&l.live)
	f.extents++
	switch {
	case e.references > 0:
		f.referring = append(f.referring, laneExtent{l, e})
		f.liveSeqs += l.live.count(e.seqs) + uint64(e.transient-e.stale)
		if share == 1 {
			f.whole += int64(bytes) + int64(e.brought)
		}
	case share < 1:
		f.liveBytes += int64(share * (bytes - float64(e.bodies)*(1-bodyScale)))
	default:
		f.liveBytes += int64(bytes)
	}
}

// referredBytes gives what is live of the extents with references, and of the messages that they refer
// to. No lane knows which of those another still needs, so where it matters the items are read.
func (c *compactor) referredBytes(f *fileUse, m mode, sc *scanner) (int64, error) {
	if atLeast := (usage{size: f.size, liveBytes: f.liveBytes + f.whole}); len(f.referring) == 0 || !atLeast.isSparse() {
		return f.whole, nil
	}
	last, known := c.measured[f.number]
	if known && (last.liveSeqs == f.liveSeqs || m == modeBusy && f.liveSeqs > last.liveSeqs/8*7) {
		return last.liveBytes, nil
	}
	var bytes int64
	counted := map[location]bool{}
	for _, r := range f.referring {
		err := sc.scanExtent(*r.extent, &r.lane.live, 0, func(it *item) bool {
			if !r.lane.isStale(it) {
				bytes += int64(sc.itemSize) + int64(it.where.size)*int64(bit(!counted[it.where]))
				counted[it.where] = true
			}
			return true
		})
		if err != nil {
			return 0, err
		}
	}
	if c.measured == nil {
		c.measured = map[uint64]measurement{}
	}
	c.measured[f.number] = measurement{f.liveSeqs, bytes}
	return bytes, nil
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
