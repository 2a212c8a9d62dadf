package store

import (
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// placeWeight is how many bytes of log one message in one lane counts for at least. It bounds the
// log's index in memory when messages are tiny or go to many queues.
const placeWeight = 384

// segment is one file of the log: a header, then batches.
type segment struct {
	first Index
	salt  uint32
	file  disk.File
	start position
	// end and places change under both tail.mu and Store.mu, so either will do for reading them.
	end    position
	places int
}

func (seg *segment) name() string { return segmentName(seg.first) }

func (seg *segment) offset(at position) int64 { return fileHeaderSize + int64(at-seg.start) }

func (seg *segment) weight() int64 {
	return max(int64(seg.end-seg.start), int64(seg.places)*placeWeight)
}

// createSegment durably makes a segment that has no batch yet.
func (f folder) createSegment(first Index, start position) (*segment, error) {
	seg := &segment{first: first, salt: rand.Uint32(), start: start, end: start}
	var err error
	seg.file, err = f.createSynced(seg.name(), fileHeader{number: uint64(first), salt: seg.salt}.encode())
	if err != nil {
		return nil, err
	}
	if err := f.Sync(); err != nil {
		return nil, errors.Join(final(err), seg.file.Close())
	}
	return seg, nil
}

// lastSegment, logBytes and segmentAt need mu.

func (s *Store) lastSegment() *segment { return s.segments[len(s.segments)-1] }

func (s *Store) logBytes() int64 { return int64(s.lastSegment().end - s.segments[0].start) }

// segmentAt gives nil for a position that is not written yet.
func (s *Store) segmentAt(at position) *segment {
	if i := sort.Search(len(s.segments), func(i int) bool { return s.segments[i].end > at }); i < len(s.segments) {
		return s.segments[i]
	}
	return nil
}

// readLog fills into with the log's bytes from a position on, whether they are written yet or not.
func (s *Store) readLog(into []byte, at position) error {
	for len(into) > 0 {
		s.mu.Lock()
		seg := s.segmentAt(at)
		if seg == nil {
			s.copyUnwritten(into, at)
			s.mu.Unlock()
			return nil
		}
		n := min(len(into), int(seg.end-at))
		s.mu.Unlock()
		if err := s.readSegment(seg, into[:n], at); err != nil {
			return err
		}
		into, at = into[n:], at+position(n)
	}
	return nil
}

func (s *Store) readSegment(seg *segment, into []byte, at position) error {
	_, err := seg.file.ReadAt(into, seg.offset(at))
	if errors.Is(err, io.EOF) {
		return s.folder.damage(seg.name(), "it is cut short")
	}
	return err
}

func (s *Store) copyUnwritten(into []byte, at position) {
	for _, b := range s.sealed {
		if at < b.endsAt() {
			n := copy(into, b.data[at-b.at:])
			into, at = into[n:], at+position(n)
			if len(into) == 0 {
				return
			}
		}
	}
	copy(into, s.open.data[at-s.open.at:])
}

// inSegment gives the file that holds a position, and the offset there.
func (s *Store) inSegment(at position) (name string, offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seg := cmp.Or(s.segmentAt(at), s.lastSegment())
	return seg.name(), seg.offset(at)
}
