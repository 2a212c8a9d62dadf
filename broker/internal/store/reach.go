package store

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// After a crash, a log that was cut short looks whole or torn. So after each sync the store notes
// the index in a second file, which needs no sync: an old note is only less evidence.

// checkReach is the last check of recovery.
func (s *Store) checkReach(r *replay, reached Index) error {
	seg := s.lastSegment()
	if reached >= r.next {
		return s.folder.damage(seg.name(), "it ends before batch %d, and batch %d was synced", r.next, reached)
	}
	if l := s.log; l != nil && !r.sealed && r.isTorn(seg) && l.hooks.BeforeCutting != nil {
		return l.hooks.BeforeCutting()
	}
	return nil
}

// readReach gives zero if the note is missing or torn.
func (f folder) readReach() (Index, error) {
	file, err := f.Open(reachName)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	data, err := readAll(file, nil)
	header, torn := f.parseHeader(reachName, data)
	if torn != nil {
		header.number = 0
	}
	return Index(header.number), errors.Join(err, file.Close())
}

// resume follows recovery, which has put every batch of the log in batches.
func (l *Log) resume(bounds logBounds) {
	s := l.store
	l.base, l.baseTerm = bounds.first-1, bounds.term
	if bounds.first <= bounds.known {
		l.moveBase(bounds.first) // nothing has the term of the batch before
	}
	s.committed.Store(uint64(bounds.known))
	l.committedEnd = s.positionOf(bounds.known + 1)
}

func (s *Store) createReach(synced Index) (err error) {
	if s.reach, err = s.folder.Create(reachName); err != nil {
		return err
	}
	return s.noteSynced(synced)
}

func (s *Store) noteSynced(i Index) error {
	if _, err := s.reach.WriteAt(fileHeader{number: uint64(i)}.encode(), 0); err != nil && !disk.IsFull(err) {
		return err
	}
	if l := s.log; l != nil {
		l.synced.Store(uint64(i))
		l.wake()
	}
	return nil
}

// CloseAndCut is Close, but also removes the batches from an index on, which must not be committed.
func (l *Log) CloseAndCut(from Index) error {
	return l.store.closeAfter(func() error { return l.cut(from) })
}

// cut works from the end, so that a crash leaves a whole log that is only longer than it should be.
func (l *Log) cut(from Index) error {
	s := l.store
	if from <= s.Committed() {
		return errors.New("a committed batch cannot be cut from the log")
	} else if from >= s.tail.next {
		return nil
	}
	if err := errors.Join(s.folder.Remove(reachName), s.folder.Sync()); err != nil {
		return err
	}
	at := l.ref(from).at
	for _, seg := range slices.Backward(s.segments) {
		s.mu.Lock()
		seg.end = max(at, seg.start)
		s.mu.Unlock()
		s.tail.moveTo(seg, from)
		if err := s.tail.cut(); err != nil || seg.first <= from {
			return err
		}
	}
	return nil
}
