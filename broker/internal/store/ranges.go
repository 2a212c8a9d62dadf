package store

import (
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

// Any goroutine may call the exported methods in this file, while the owner adds messages and removes the oldest. They
// are for a sub-queue that has no transient messages and no delivery states, and whose Expires never fall. They look only at the
// seqs below end, which must be at most Next.

// ListRange is List. It passes over what is removed meanwhile.
func (q *SubQueue) ListRange(from, end uint64, maxBytes int) ([]StoredMessage, error) {
	return q.newRangeReader(from, end, maxBytes, false).finish(nil)
}

// ReadRange is Read. It passes over what is removed meanwhile.
func (q *SubQueue) ReadRange(from, end uint64, maxBytes int) ([]StoredMessage, error) {
	return q.newRangeReader(from, end, maxBytes, true).finish(nil)
}

func (q *SubQueue) newRangeReader(from, end uint64, maxBytes int, readsLarge bool) *reader {
	r := q.newReader(from, maxBytes, readsLarge)
	r.window, r.live = seqset.Set{Next: end}, &r.window
	return r
}

// liveBelow needs Store.mu. Only a repair leaves such a sub-queue with holes.
func (q *SubQueue) liveBelow(end uint64) seqset.Set {
	return seqset.Set{First: q.state.Live.First, Next: end, Holes: slices.Clone(q.state.Live.Holes)}
}

// SeekExpires gives the seq from which on every message has at least that Expires. It reads a few blocks of one extent.
func (q *SubQueue) SeekExpires(at int64, end uint64) (seq uint64, err error) {
	within := q.bracket(at, end)
	found := sort.Search(int(within.To-within.From), func(i int) bool {
		for from := within.From + uint64(i); err == nil; {
			var page []StoredMessage
			if page, err = q.ListRange(from, within.To, 1); len(page) == 0 || !page[0].Lost {
				return len(page) == 0 || page[0].Expires >= at
			}
			from = page[0].Seq + 1
		}
		return true
	})
	return within.From + uint64(found), err
}

// bracket gives the seqs among which, or just after which, the messages reach that Expires.
func (q *SubQueue) bracket(at int64, end uint64) (within seqset.Range) {
	q.queue.store.mu.Lock()
	defer q.queue.store.mu.Unlock()
	extents, refs := q.state.Extents, q.inLog.Refs()
	if i := sort.Search(len(refs), func(i int) bool { return refs[i].Expires >= at }); i > 0 {
		within.From = q.inLog.First() + uint64(i)
		within.To = within.From
	} else if i := sort.Search(len(extents), func(i int) bool { return extents[i].Earliest >= at }); i > 0 {
		within = extents[i-1].Seqs
	}
	first := q.state.Live.First
	return seqset.Between(min(max(within.From, first), end), min(max(within.To, first), end))
}

// Excess is what has to go from the front of a sub-queue: the messages below a seq, and more until their bodies come to so many bytes.
type Excess struct {
	Below uint64
	Bytes int64
}

// Prefix is the messages below a seq, for Tx.Remove.
type Prefix struct {
	Below  uint64
	Totals Totals
}

func (p *Prefix) covers(excess Excess) bool {
	return p.Below >= excess.Below && p.Totals.Bytes >= excess.Bytes
}

// MeasurePrefix gives the shortest that covers an excess, or else all. Nothing may be removed meanwhile. It reads only
// the extents in which the prefix begins and ends.
func (q *SubQueue) MeasurePrefix(excess Excess, end uint64) (p Prefix, err error) {
	s := q.queue.store
	s.filesMu.RLock()
	defer s.filesMu.RUnlock()
	scanner := backlog.Scanner{Source: s.source}
	defer scanner.Close()
	take := func(seq uint64, bodySize uint32) bool {
		p.Below = seq + 1
		p.Totals.Add(TotalsOf(int(bodySize), false), +1)
		return !p.covers(excess)
	}
	for {
		x, live, err := q.takeUnread(&p, excess, end, take)
		if x == nil {
			return p, err
		}
		if err := scanner.ScanExtent(*x, &live, p.Below, func(e *format.QueueEntry) bool { return take(e.Seq, e.BodySize) }); err != nil {
			return p, s.failUnlessShortage(err)
		} else if !p.covers(excess) {
			p.Below = min(x.Seqs.To, end)
		}
	}
}

// takeUnread extends a prefix by what memory knows. It gives the extent that must be read to go on, if any.
func (q *SubQueue) takeUnread(p *Prefix, excess Excess, end uint64, take func(seq uint64, bodySize uint32) bool) (*format.Extent, seqset.Set, error) {
	s := q.queue.store
	s.mu.Lock()
	defer s.mu.Unlock()
	live := q.liveBelow(end)
	for p.Below = max(p.Below, live.First); p.Below < end && !p.covers(excess) && s.err == nil; {
		x, found := q.extentFrom(p.Below)
		if !found {
			for seq := live.Seek(max(p.Below, q.inLog.First())); seq < min(end, q.inLog.End()); seq = live.Seek(seq + 1) {
				if !take(seq, q.inLog.Refs()[seq-q.inLog.First()].BodySize) {
					break
				}
			}
			break
		}
		isWhole := x.Seqs.From >= p.Below && live.Count(x.Seqs) == uint64(x.Messages)
		if !isWhole || x.Seqs.To > excess.Below && p.Totals.Bytes+int64(x.BodyBytes) >= excess.Bytes {
			return &x, live, nil
		}
		p.Below = x.Seqs.To
		p.Totals.Add(Totals{Messages: int64(x.Messages), Bytes: int64(x.BodyBytes)}, +1)
	}
	return nil, live, s.err
}
