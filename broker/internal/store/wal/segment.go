package wal

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// placementWeight is the least that one message in one sub-queue adds to a segment's weight. It bounds
// the memory of each MessageIndex when messages are tiny or go to many queues.
const placementWeight = 384

// Segment is one file of the log: a header, then batches.
type Segment struct {
	First format.Index
	Start Position
	// End and placements change under both of the log's locks, so either will do for reading them.
	End        Position
	placements int

	salt uint32
	file disk.File
}

// Name gives the name of the file.
func (seg *Segment) Name() string { return datadir.SegmentName(seg.First) }

// Offset gives where a position lies in the file.
func (seg *Segment) Offset(at Position) int64 { return format.FileHeaderSize + int64(at-seg.Start) }

// Weight is the segment's size, or more if it has many small messages.
func (seg *Segment) Weight() int64 {
	return max(int64(seg.End-seg.Start), int64(seg.placements)*placementWeight)
}

// CloseSegments closes their files.
func CloseSegments(segments []*Segment) (err error) {
	for _, seg := range segments {
		err = errors.Join(err, seg.file.Close())
	}
	return err
}

// createSegment durably makes a segment that has no batch yet.
func (l *Log) createSegment(first format.Index, start Position) (seg *Segment, err error) {
	seg = &Segment{First: first, salt: rand.Uint32(), Start: start, End: start}
	seg.file, err = l.config.Dir.CreateSynced(seg.Name(), format.FileHeader{Number: uint64(first), Salt: seg.salt}.Encode())
	if err != nil {
		return nil, err
	}
	if err := l.config.Dir.Sync(); err != nil {
		return nil, errors.Join(disk.Unretryable(err), seg.file.Close())
	}
	return seg, nil
}

// BeginAnew adds a segment that no earlier one points to, as a new or repaired folder needs. Nothing
// else may be using the log.
func (l *Log) BeginAnew(first format.Index) (*Segment, error) {
	var start Position
	if len(l.segments) > 0 {
		start = l.lastSegment().End
	}
	seg, err := l.createSegment(first, start)
	if err == nil {
		l.segments = append(l.segments, seg)
	}
	return seg, err
}

// Segments gives them all, the oldest first. Those in the slice stay in it.
func (l *Log) Segments() []*Segment { return l.segments }

// DropSegments takes the oldest segments out of the log, and leaves them open.
func (l *Log) DropSegments(count int) (dropped []*Segment) {
	dropped, l.segments = l.segments[:count], slices.Clone(l.segments[count:])
	return dropped
}

func (l *Log) lastSegment() *Segment { return l.segments[len(l.segments)-1] }

// SegmentAt gives nil for a position that is not written yet.
func (l *Log) SegmentAt(at Position) *Segment {
	if i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].End > at }); i < len(l.segments) {
		return l.segments[i]
	}
	return nil
}

// Locate gives the file that holds a position, and the offset there. It takes Config.Mu.
func (l *Log) Locate(at Position) (name string, offset int64) {
	l.config.Mu.Lock()
	defer l.config.Mu.Unlock()
	seg := cmp.Or(l.SegmentAt(at), l.lastSegment())
	return seg.Name(), seg.Offset(at)
}

// ReadBatch reads and checks the batch between two positions of a segment, which may have been dropped.
func (l *Log) ReadBatch(seg *Segment, index format.Index, at, end Position) (term uint64, records []byte, err error) {
	data := make([]byte, end-at)
	if err := l.readSegment(seg, data, at); err != nil {
		return 0, nil, err
	}
	h, records, ok := format.ParseBatch(data, seg.salt, index)
	if !ok {
		return 0, nil, l.config.Dir.Damage(seg.Name(), "batch %d at byte %d fails its checksum", index, seg.Offset(at))
	}
	return h.Term, records, nil
}

func (l *Log) readSegment(seg *Segment, into []byte, at Position) error {
	_, err := seg.file.ReadAt(into, seg.Offset(at))
	if errors.Is(err, io.EOF) {
		return l.config.Dir.Damage(seg.Name(), "it is cut short")
	}
	return err
}
