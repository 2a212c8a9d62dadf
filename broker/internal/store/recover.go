package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// recover loads the manifest and replays the log. It changes no file until all have been checked.
func (s *Store) recover() error {
	names, err := s.folder.List()
	if err != nil {
		return err
	}
	if err := s.createIfNew(names); err != nil {
		return err
	}
	bounds, err := s.loadManifest(nil)
	if err != nil {
		return err
	}
	for number := range s.backlogs {
		if err := s.checkBacklog(number); err != nil {
			return err
		}
	}
	reached, err := s.folder.readReach()
	if err != nil {
		return err
	}
	sealed := slices.Contains(names, sealName)
	r := replay{applier: applier{store: s}, known: bounds.known, next: bounds.first, synced: max(reached, bounds.known), sealed: sealed}
	if err := r.followLog(); err != nil {
		return err
	}
	if err := r.checkEnd(names, sealed); err != nil {
		return err
	}
	if err := s.checkReach(&r, reached); err != nil {
		return err
	}
	if err := s.resume(&r, names, sealed); err != nil {
		return err
	}
	if err := s.createReach(r.next - 1); err != nil {
		return err
	}
	if s.log == nil {
		s.raiseFormat()
		s.recordRestart(!sealed)
	} else {
		s.log.resume(bounds)
	}
	s.compactor.untidy = len(s.backlogs) > 0
	return s.reserve.grow(s.reserveWanted())
}

// createIfNew makes the first segment and manifest, unless the folder has ever held anything.
func (s *Store) createIfNew(names []string) error {
	if used, err := s.folder.hasBeenUsed(names); used || err != nil {
		return err
	}
	seg, err := s.folder.createSegment(1, 0)
	if err != nil {
		return err
	}
	// A cluster raises its format once it knows its members.
	first := &snapshot{logFirst: 1, format: LatestFormat}
	if s.log != nil {
		first.format = firstFormat
	}
	_, err = s.writeManifest(first)
	return errors.Join(err, seg.file.Close())
}

func (f folder) hasBeenUsed(names []string) (bool, error) {
	for _, name := range names {
		_, isBacklog := numberIn(name, backlogSuffix)
		first, isSegment := numberIn(name, segmentSuffix)
		if name == manifestName || name == sealName || isBacklog || first > 1 && isSegment {
			return true, nil
		}
	}
	if !slices.Contains(names, segmentName(1)) {
		return false, nil
	}
	return f.hasBatches(segmentName(1))
}

func (f folder) hasBatches(segment string) (bool, error) {
	file, err := f.Open(segment)
	if err != nil {
		return false, err
	}
	size, err := file.Size()
	return size > fileHeaderSize, errors.Join(err, file.Close())
}

// hasBatchesAfter reports whether any segment later than this one has a batch.
func (f folder) hasBatchesAfter(names []string, segment Index) (bool, error) {
	for _, name := range names {
		if first, ok := numberIn(name, segmentSuffix); ok && Index(first) > segment {
			if used, err := f.hasBatches(name); used || err != nil {
				return used, err
			}
		}
	}
	return false, nil
}

// resume makes the files ready for the next batch.
func (s *Store) resume(r *replay, names []string, sealed bool) error {
	s.startLogAt(r.next)
	// What a killed process left may be only in the kernel's cache. Nothing may rest on it, or be
	// deleted because of it, until it is on the disk.
	if err := s.folder.Sync(); err != nil {
		return err
	}
	for _, seg := range s.segments {
		if err := seg.file.Sync(); err != nil {
			return err
		}
	}
	if err := s.removeLeftovers(names); err != nil {
		return err
	}
	if err := s.reserve.open(); err != nil {
		return err
	}
	if !sealed {
		if err := s.mendTail(r, names); err != nil {
			return err
		}
	}
	return s.folder.Sync()
}

// startLogAt readies the store to put the batch of this index at the end of its last segment.
func (s *Store) startLogAt(next Index) {
	seg := s.lastSegment()
	s.tail.moveTo(seg, next)
	s.open = newBatch(next, seg.end, nil)
	s.committed.Store(uint64(next - 1))
}

// removeLeftovers removes the seal, and the files that a crash caught half made or half deleted.
func (s *Store) removeLeftovers(names []string) error {
	for _, name := range names {
		leftover := name == sealName || isDraft(name)
		if number, ok := numberIn(name, backlogSuffix); ok {
			_, named := s.backlogs[number]
			leftover = !named
		} else if first, ok := numberIn(name, segmentSuffix); ok {
			leftover = !slices.ContainsFunc(s.segments, func(seg *segment) bool { return seg.first == Index(first) })
		}
		if !leftover {
			continue
		}
		// A new folder's first manifest has taken the place of a draft that was listed.
		if err := s.folder.removeIfThere(name); err != nil {
			return err
		}
	}
	return nil
}

// mendTail cuts the log after its last whole batch, and saves aside a torn one.
func (s *Store) mendTail(r *replay, names []string) error {
	if seg := s.lastSegment(); r.isTorn(seg) {
		if err := s.saveTorn(bytes.TrimRight(r.rest, "\x00"), unusedName(names, seg.name(), tornSuffix)); err != nil {
			return err
		}
	}
	if err := r.lastWrite.repeat(); err != nil {
		return err
	}
	return s.tail.cut()
}

// logWrite is the last bytes of a segment.
type logWrite struct {
	file   disk.File
	offset int64
	data   []byte
}

// repeat makes a write durable even if its sync failed, after which the kernel may go on showing
// its bytes and yet never write them.
func (w logWrite) repeat() error {
	if w.file == nil {
		return nil
	}
	if _, err := w.file.WriteAt(w.data, w.offset); err != nil && !disk.IsFull(err) {
		return err
	}
	if err := w.file.Truncate(w.offset + int64(len(w.data))); err != nil {
		return err
	}
	return w.file.Sync()
}

func (s *Store) saveTorn(torn []byte, name string) error {
	log := s.options.Logger.With("folder", s.folder.path, "file", s.lastSegment().name(), "bytes", len(torn))
	err := s.reserve.spendOn(int64(len(torn)), func() error { return s.folder.replace(name, torn) })
	if disk.IsFull(err) {
		log.Warn("cut an unfinished write from the end of the log; the disk has no room to save it")
		return nil
	}
	if err == nil {
		log.Warn("cut an unfinished write from the end of the log", "saved", name)
	}
	return err
}

// unusedName gives a name for what is set aside from a file.
func unusedName(names []string, file, suffix string) string {
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s.%d%s", file, n, suffix); !slices.Contains(names, name) {
			return name
		}
	}
}

// recordRestart logs the start, so that a replay ends the same queues and messages at the same point.
func (s *Store) recordRestart(crashed bool) {
	if len(s.queues) == 0 {
		return
	}
	tx := s.Begin()
	s.mu.Lock()
	s.open.end(appendNumbers(s.open.begin(recordRestart), bit(crashed)))
	s.restart(crashed)
	s.mu.Unlock()
	tx.End()
}
