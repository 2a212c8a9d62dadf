package backlog

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

// Usage is how much of a backlog file is still needed.
type Usage struct {
	number          uint64
	size, liveBytes int64
	extents         int64
}

func (u Usage) isSparse() bool { return 2*u.liveBytes < u.size-format.FileHeaderSize }

func isDead(x *format.Extent, live *seqset.Set) bool { return live.Seek(x.Seqs.From) >= x.Seqs.To }

// liveShare estimates what part of an extent's messages is still needed.
func liveShare(x *format.Extent, live *seqset.Set) float64 {
	messages := float64(max(x.Messages, 1))
	return min(float64(live.Count(x.Seqs))/messages, 1) * (1 - float64(x.Stale)/messages)
}

// estimate is what the manifest alone tells of one file.
type estimate struct {
	// Usage leaves out the extents that have references. The other fields are about those.
	Usage
	referring []ownedExtent
	// wholeBytes is that of those of which nothing is gone, with the messages that they refer to.
	wholeBytes int64
	// liveSeqs changes whenever one of their messages goes.
	liveSeqs uint64
}

type ownedExtent struct {
	owner  *format.SubQueue
	extent *format.Extent
}

// Meter measures backlog files. It remembers each count that took a read, by the file's number.
type Meter map[uint64]measurement

// measurement is the live bytes of a file's extents with references, when they had so many live seqs.
type measurement struct {
	liveSeqs  uint64
	liveBytes int64
}

// Measure gives the usage of each of a manifest's files that has a live message, the emptiest first.
func (m Meter) Measure(source *Source, manifest *format.Manifest, mode Mode) ([]Usage, error) {
	estimates := map[uint64]*estimate{}
	for _, q := range manifest.SubQueues {
		scale := bodyScale(q)
		for i := range q.Extents {
			x := &q.Extents[i]
			if isDead(x, &q.Live) {
				continue
			}
			if estimates[x.File] == nil {
				estimates[x.File] = &estimate{Usage: Usage{number: x.File, size: manifest.Backlogs[x.File]}}
			}
			estimates[x.File].add(q, x, scale)
		}
	}
	sc := &Scanner{Source: source}
	defer sc.Close()
	files := make([]Usage, 0, len(estimates))
	for _, f := range estimates {
		referred, err := m.referredBytes(f, mode, sc)
		if err != nil {
			return nil, err
		}
		f.liveBytes += referred
		files = append(files, f.Usage)
	}
	share := func(u Usage) float64 { return float64(u.liveBytes) / float64(u.size) }
	slices.SortFunc(files, func(a, b Usage) int {
		return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(a.number, b.number))
	})
	return files, nil
}

func (f *estimate) add(q *format.SubQueue, x *format.Extent, bodyScale float64) {
	bytes, share := float64(x.Size+x.TableSize), liveShare(x, &q.Live)
	f.extents++
	switch {
	case x.References > 0:
		f.referring = append(f.referring, ownedExtent{q, x})
		f.liveSeqs += q.Live.Count(x.Seqs) + uint64(x.Transient-x.Stale)
		if share == 1 {
			f.wholeBytes += int64(bytes) + int64(x.ReferredBytes)
		}
	case share < 1:
		f.liveBytes += int64(share * (bytes - float64(x.BodyBytes)*(1-bodyScale)))
	default:
		f.liveBytes += int64(bytes)
	}
}

// referredBytes gives what is live of the extents with references, and of the messages that they refer
// to. No sub-queue knows which of those another still needs, so where it matters the entries are read.
func (m Meter) referredBytes(f *estimate, mode Mode, sc *Scanner) (int64, error) {
	if atLeast := (Usage{size: f.size, liveBytes: f.liveBytes + f.wholeBytes}); len(f.referring) == 0 || !atLeast.isSparse() {
		return f.wholeBytes, nil
	}
	last, known := m[f.number]
	if known && (last.liveSeqs == f.liveSeqs || mode == Busy && f.liveSeqs > last.liveSeqs/8*7) {
		return last.liveBytes, nil
	}
	var bytes int64
	counted := map[format.Location]bool{}
	for _, r := range f.referring {
		err := sc.ScanExtent(*r.extent, &r.owner.Live, 0, func(e *format.QueueEntry) bool {
			if !r.owner.IsStale(e) {
				bytes += int64(sc.entrySize) + int64(e.Where.Size)*int64(format.Bit(!counted[e.Where]))
				counted[e.Where] = true
			}
			return true
		})
		if err != nil {
			return 0, err
		}
	}
	m[f.number] = measurement{f.liveSeqs, bytes}
	return bytes, nil
}

// bodyScale corrects the guess that the live messages of a partly live extent are of its average
// size. It is below 1 if the sub-queue's totals show that the large ones have gone and the small are left.
func bodyScale(q *format.SubQueue) float64 {
	var certain, guessed float64
	for _, x := range q.Extents {
		if share := liveShare(&x, &q.Live); share < 1 {
			guessed += share * float64(x.BodyBytes)
		} else {
			certain += float64(x.BodyBytes)
		}
	}
	return min(max(float64(q.Totals.Bytes)-certain, 0)/max(guessed, 1), 1)
}
