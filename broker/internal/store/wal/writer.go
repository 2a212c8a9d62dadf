package wal

import (
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// A sync that grows the file also commits the file system's journal, which costs a small batch
// more than its own bytes do. So zeros are laid ahead of small batches, and they overwrite those.
const (
	smallBatchBytes = 32 << 10
	// The padding grows with the segment, so that fewer than one in 500 small batches wait for it.
	minPaddingBytes = 256 << 10
	// pageBytes is the size of each write of zeros. Larger writes make the kernel cache the file in
	// larger units, and every small batch then pays for a whole unit.
	pageBytes = 4 << 10
)

var zeroPage [pageBytes]byte

func (l *Log) activate(seg *Segment, next format.Index) {
	l.active, l.next, l.fileSize, l.marked = seg, next, seg.Offset(seg.End), false
}

func (l *Log) endOffset() int64 { return l.active.Offset(l.active.End) }

// Write appends the batches that NextGroup gave, syncs once, and tells how long that took. If the disk
// is full, it can be tried again.
func (l *Log) Write(group []*Batch) (time.Duration, error) {
	if err := l.RotateFrom(l.config.SegmentBytes); err != nil {
		return 0, err
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	began, seg, last := time.Now(), l.active, group[len(group)-1]
	kind, placements := format.HeaderBatch, 0
	for _, b := range group {
		records := b.Records()
		header := format.BatchHeader{Kind: kind, Index: b.Index, Term: b.Term, Size: uint64(len(records)), Checksum: format.Checksum(records)}
		l.config.Mu.Lock() // a ReadAt may be copying across the header
		header.Put(b.data, seg.salt)
		l.config.Mu.Unlock()
		if err := l.writeAt(b.data, seg.Offset(b.At)); err != nil {
			return 0, err
		}
		kind, placements = format.HeaderJoined, placements+b.Placements
	}
	if last.EndsAt()-seg.End <= smallBatchBytes {
		if err := l.pad(seg.Offset(last.EndsAt())); err != nil {
			return 0, err
		}
	}
	if err := seg.file.Sync(); err != nil {
		return 0, disk.Unretryable(err)
	}
	l.next, l.marked = last.Index+1, false
	l.config.Mu.Lock()
	defer l.config.Mu.Unlock()
	seg.End, seg.placements = last.EndsAt(), seg.placements+placements
	return time.Since(began), nil
}

// writeAt puts data past the last synced batch. If the disk is full, it leaves nothing there.
func (l *Log) writeAt(data []byte, offset int64) error {
	err := l.config.Reserve.SpendOn(int64(len(data)), func() error {
		_, err := l.active.file.WriteAt(data, offset)
		return err
	})
	if disk.IsFull(err) {
		l.fileSize = l.endOffset()
		if err := l.active.file.Truncate(l.fileSize); err != nil {
			return disk.Unretryable(err)
		}
	} else {
		l.fileSize = max(l.fileSize, offset+int64(len(data)))
	}
	return err
}

// pad lays zeros after a batch that has reached the end of the file, as far as the disk has room.
func (l *Log) pad(batchEnd int64) error {
	if batchEnd < l.fileSize || l.config.Reserve.Full() {
		return nil
	}
	for end := batchEnd + min(max(minPaddingBytes, batchEnd), l.config.SlackBytes); l.fileSize < end; {
		n, err := l.active.file.WriteAt(zeroPage[:min(pageBytes-l.fileSize%pageBytes, end-l.fileSize)], l.fileSize)
		if l.fileSize += int64(n); err != nil {
			return unlessFull(err)
		}
	}
	return nil
}

// unlessFull is for a write that the log can do without.
func unlessFull(err error) error {
	if disk.IsFull(err) {
		return nil
	}
	return err
}

// writeTrailer writes a header that has no records after the last batch.
func (l *Log) writeTrailer(kind format.HeaderKind) error {
	var trailer [format.BatchHeaderSize]byte
	format.BatchHeader{Kind: kind, Index: l.next}.Put(trailer[:], l.active.salt)
	return l.writeAt(trailer[:], l.endOffset())
}

// truncateFile durably ends the active segment's file.
func (l *Log) truncateFile(size int64) error {
	if err := l.active.file.Truncate(size); err != nil {
		return disk.Unretryable(err)
	}
	l.fileSize = size
	return disk.Unretryable(l.active.file.Sync())
}

// RotateFrom starts a new segment if the last has this weight. If room or file descriptors are short,
// the old one goes on.
func (l *Log) RotateFrom(weight int64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.active.Weight() < max(weight, 1) {
		return nil
	}
	if err := l.rotate(); !disk.IsShortage(err) {
		return err
	}
	return nil
}

// rotate makes the new segment before the old one points to it, so a missing segment is always damage.
func (l *Log) rotate() error {
	var seg *Segment
	err := l.config.Reserve.SpendOn(format.FileHeaderSize, func() (err error) {
		seg, err = l.createSegment(l.next, l.active.End)
		return err
	})
	if err != nil {
		return err
	}
	if err := l.writeTrailer(format.HeaderContinued); err != nil {
		return l.config.Dir.Discard(seg.Name(), seg.file, err)
	}
	if err := l.truncateFile(l.endOffset() + format.BatchHeaderSize); err != nil {
		return errors.Join(err, seg.file.Close())
	}
	l.activate(seg, l.next)
	l.config.Mu.Lock()
	defer l.config.Mu.Unlock()
	l.segments = append(l.segments, seg)
	l.config.OnRotate()
	return nil
}

// Truncate removes the written batches from this one on, which lies at that position. It works from
// the end, so a crash leaves a whole log that is only too long. Nothing else may be using the log.
func (l *Log) Truncate(from format.Index, at Position) error {
	if from >= l.next {
		return nil
	}
	if err := errors.Join(l.config.Dir.Remove(datadir.SyncedMark), l.config.Dir.Sync()); err != nil {
		return err
	}
	for _, seg := range slices.Backward(l.segments) {
		l.config.Mu.Lock()
		seg.End = max(at, seg.Start)
		l.config.Mu.Unlock()
		l.activate(seg, from)
		if err := l.truncateFile(l.endOffset()); err != nil || seg.First <= from {
			return err
		}
	}
	return nil
}
