package backlog

import (
	"errors"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// A segment that a growing backlog has filled is nearly all live, and in the order in which it will be read. To copy it
// would halve the rate at which a backlog can grow. So it is kept: it becomes a backlog file where it lies, with extents
// after its last batch whose entries refer to its records.

// runsPerSegment bounds how often a sub-queue's messages are interrupted by those of others, in a segment that is kept,
// and how many sub-queues that has.
const runsPerSegment = 256

// leastMeanBytes is the mean size of message below which a copy is better. The records that place a message, and the
// entry that refers to it, would add over a tenth to the disk that it takes.
const leastMeanBytes = 320

// Census counts what is live in a segment.
type Census struct {
	// bytes counts a message once, and placedBytes for each of its sub-queues.
	bytes, placedBytes          int64
	placements, runs, subQueues int64
	shared                      map[wal.Position]bool
}

// Add takes one sub-queue's messages in the segment.
func (c *Census) Add(q *format.SubQueue, refs []wal.NumberedRef) {
	c.subQueues += int64(min(len(refs), 1))
	for i, ref := range refs {
		if q.IsStale(&format.QueueEntry{Seq: ref.Seq, Transient: ref.Transient}) {
			continue
		}
		if i == 0 || ref.At-refs[i-1].At > wal.Position(refs[i-1].Size)+maxGapBytes {
			c.runs++
		}
		c.placements++
		if c.placedBytes += int64(ref.Size); ref.Shared {
			if c.shared[ref.At] {
				continue
			} else if c.shared == nil {
				c.shared = map[wal.Position]bool{}
			}
			c.shared[ref.At] = true
		}
		c.bytes += int64(ref.Size)
	}
}

// IsWorthKeeping reports whether a copy would be little smaller and little quicker to read, and need few extents less.
func (c *Census) IsWorthKeeping(seg *wal.Segment, segmentBytes int64) bool {
	size, leastRun := int64(seg.End-seg.Start), segmentBytes/runsPerSegment
	return size >= segmentBytes/4 && c.bytes >= size/8*7 && c.placedBytes >= c.placements*leastMeanBytes &&
		c.placedBytes >= c.runs*leastRun && c.bytes >= c.subQueues*leastRun
}

// Within gives the refs that lie in a segment.
func Within(seg *wal.Segment, refs []wal.NumberedRef) []wal.NumberedRef {
	from := sort.Search(len(refs), func(i int) bool { return refs[i].At >= seg.Start })
	to := sort.Search(len(refs), func(i int) bool { return refs[i].At >= seg.End })
	return refs[from:to]
}

// Kept adds the extents to a segment. Until a manifest names it as a backlog file, the log passes over them.
type Kept struct {
	out     Writer
	segment *wal.Segment
}

// Keep takes a segment that has ended, and that a committed batch follows. The Kept must be closed.
func Keep(dir *datadir.Dir, seg *wal.Segment, interrupted func() error) (k *Kept, err error) {
	k = &Kept{out: Writer{Dir: dir, Number: format.KeptNumber(seg.First), Interrupted: interrupted}, segment: seg}
	if k.out.file, err = dir.OpenExpected(seg.Name()); err != nil {
		return nil, err
	}
	k.out.written = k.logBytes()
	k.out.synced = k.out.written
	// A crash may have left the extents of an earlier try.
	if err := k.out.file.Truncate(k.out.written); err != nil {
		return nil, errors.Join(err, k.out.file.Close())
	}
	return k, nil
}

func (k *Kept) logBytes() int64 { return k.segment.Offset(k.segment.End) + format.BatchHeaderSize }

// Number gives that of the backlog file.
func (k *Kept) Number() uint64 { return k.out.Number }

// Size gives the bytes of the whole file so far.
func (k *Kept) Size() int64 { return k.out.Size() }

// AddedBytes gives the size of the extents so far.
func (k *Kept) AddedBytes() int64 { return k.Size() - k.logBytes() }

// index writes the entries of one sub-queue's messages, and gives their extents.
func (k *Kept) index(q *format.SubQueue, refs []wal.NumberedRef) ([]format.Extent, error) {
	w := &k.out
	w.extents = w.extents[:0]
	new(Scanner).ScanLog(refs, func(e *format.QueueEntry) bool {
		if q.IsStale(e) {
			return true
		}
		frame := w.copied[e.Where]
		if frame.Size == 0 {
			frame = format.Location{File: w.Number, Offset: k.segment.Offset(wal.Position(e.Where.Offset)), Size: e.Where.Size}
			w.noteReferred(e, frame)
		}
		if w.addEntry(e, frame); w.current.BodyBytes >= extentBytes {
			w.endExtent()
		}
		return w.err == nil
	})
	w.endExtent()
	return w.extents, w.err
}

// Sync makes the extents durable.
func (k *Kept) Sync() error { return k.out.syncFile() }

// Close leaves the file, which is the log's until a manifest says otherwise.
func (k *Kept) Close() error { return k.out.file.Close() }
