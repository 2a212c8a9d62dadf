package store

import (
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// A sync that grows the file also commits the file system's journal, which costs a small batch
// more than its own bytes do. So zeros are laid ahead of small batches, and they overwrite those.
const (
	smallBatchBytes = 32 << 10
	paddingBytes    = 256 << 10
	// pageBytes is the size of each write of zeros. Larger writes make the kernel cache the file in
	// larger units, and every small batch then pays for a whole unit.
	pageBytes = 4 << 10
)

var zeroPage [pageBytes]byte

// tail is the end of the log on disk.
type tail struct {
	store *Store

	// mu guards the rest, and all writing to segments.
	mu       sync.Mutex
	segment  *segment
	next     Index
	fileSize int64
	marked   bool // the last batch has a headerSynced after it
}

func (t *tail) moveTo(seg *segment, next Index) {
	t.segment, t.next, t.fileSize, t.marked = seg, next, seg.offset(seg.end), false
}

func (t *tail) endOffset() int64 { return t.segment.offset(t.segment.end) }

// append writes batches and syncs once. If the disk is full, it can be tried again.
func (t *tail) append(group []*batch) error {
	s := t.store
	if err := t.rotateFrom(s.options.SegmentBytes); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	began, seg, last := time.Now(), t.segment, group[len(group)-1]
	kind, places, size := headerBatch, 0, int(last.endsAt()-seg.end)
	for _, b := range group {
		records := b.data[batchHeaderSize:]
		header := batchHeader{kind, b.index, b.term, uint64(len(records)), checksum(records)}
		s.mu.Lock() // a Read may be copying across the header
		header.put(b.data, seg.salt)
		s.mu.Unlock()
		if err := t.write(b.data, seg.offset(b.at)); err != nil {
			return err
		}
		kind, places = headerJoined, places+b.places
	}
	if size <= smallBatchBytes {
		if err := t.pad(seg.offset(last.endsAt())); err != nil {
			return err
		}
	}
	if err := seg.file.Sync(); err != nil {
		return final(err)
	}
	t.next, t.marked = last.index+1, false

	s.mu.Lock()
	defer s.mu.Unlock()
	seg.end, seg.places = last.endsAt(), seg.places+places
	s.stats.noteSync(size, time.Since(began))
	return nil
}

// write puts data past the last synced batch. If the disk is full, it leaves nothing there.
func (t *tail) write(data []byte, offset int64) error {
	err := t.store.reserve.spendOn(int64(len(data)), func() error {
		_, err := t.segment.file.WriteAt(data, offset)
		return err
	})
	if disk.IsFull(err) {
		t.fileSize = t.endOffset()
		if err := t.segment.file.Truncate(t.fileSize); err != nil {
			return final(err)
		}
	} else {
		t.fileSize = max(t.fileSize, offset+int64(len(data)))
	}
	return err
}

// pad lays zeros after a batch that has reached the end of the file, as far as the disk has room.
func (t *tail) pad(batchEnd int64) error {
	if batchEnd < t.fileSize || t.store.Full() {
		return nil
	}
	for end := batchEnd + min(paddingBytes, t.store.slackBytes()); t.fileSize < end; {
		n, err := t.segment.file.WriteAt(zeroPage[:min(pageBytes-t.fileSize%pageBytes, end-t.fileSize)], t.fileSize)
		t.fileSize += int64(n)
		if disk.IsFull(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) writeMark(kind headerKind) error {
	var mark [batchHeaderSize]byte
	batchHeader{kind: kind, index: t.next}.put(mark[:], t.segment.salt)
	return t.write(mark[:], t.endOffset())
}

// markSynced writes a headerSynced, which needs no sync of its own: it is only ever extra evidence.
func (t *tail) markSynced() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.marked || t.next == t.segment.first {
		return nil
	}
	t.marked = true
	if err := t.writeMark(headerSynced); !disk.IsFull(err) {
		return err
	}
	return nil
}

// cut durably removes whatever follows the last batch.
func (t *tail) cut() error { return t.endFileAt(t.endOffset()) }

func (t *tail) endFileAt(size int64) error {
	if err := t.segment.file.Truncate(size); err != nil {
		return final(err)
	}
	t.fileSize = size
	return final(t.segment.file.Sync())
}

// rotateFrom starts a new segment if the last has this weight. In a shortage the old one goes on.
func (t *tail) rotateFrom(weight int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.segment.weight() < max(weight, 1) {
		return nil
	}
	if err := t.rotate(); !disk.IsShortage(err) {
		return err
	}
	return nil
}

// rotate makes the new segment before the old one points to it, so a missing segment is always damage.
func (t *tail) rotate() error {
	s := t.store
	var seg *segment
	err := s.reserve.spendOn(fileHeaderSize, func() (err error) {
		seg, err = s.folder.createSegment(t.next, t.segment.end)
		return err
	})
	if err != nil {
		return err
	}
	if err := t.writeMark(headerContinued); err != nil {
		return s.folder.discard(seg.name(), seg.file, err)
	}
	if err := t.endFileAt(t.endOffset() + batchHeaderSize); err != nil {
		return errors.Join(err, seg.file.Close())
	}
	t.moveTo(seg, t.next)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = append(s.segments, seg)
	s.compactorWork.raise()
	return nil
}
