package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	r := replay{applier: applier{store: s}, known: bounds.known, next: bounds.first}
	if err := r.followLog(); err != nil {
		return err
	}
	sealed := slices.Contains(names, sealName)
	if err := r.checkEnd(names, sealed); err != nil {
		return err
	}
	if err := s.resume(&r, names, sealed); err != nil {
		return err
	}
	s.recordRestart(!sealed)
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
	_, err = s.writeManifest(&snapshot{logFirst: 1})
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

// replay reads the log into a store that holds the manifest's state.
type replay struct {
	applier
	known Index // the last batch whose changes the manifest has
	next  Index
	end   position

	data      []byte // all of the segment at hand
	lastBatch []byte // the last whole one in data
	rest      []byte // what follows it
}

// followLog goes from each segment to the one that it points to.
func (r *replay) followLog() error {
	for {
		seg, err := r.openSegment(r.next)
		if err != nil {
			return err
		}
		if err := r.applyWholeBatches(seg); err != nil {
			return err
		}
		h, ok := parseBatchHeader(r.rest, seg.salt)
		if !ok || h.kind != headerContinued || h.index != r.next || r.next == seg.first || len(r.rest) > batchHeaderSize {
			return nil
		}
	}
}

func (r *replay) openSegment(first Index) (*segment, error) {
	s := r.store
	seg := &segment{first: first, start: r.end, end: r.end}
	var err error
	if seg.file, err = s.folder.openExpected(seg.name()); err != nil {
		return nil, err
	}
	s.segments = append(s.segments, seg)
	if r.data, err = readAll(seg.file, r.data); err != nil {
		return nil, err
	}
	header, err := s.folder.parseHeader(seg.name(), r.data)
	if err == nil && header.number != uint64(first) {
		err = s.folder.damage(seg.name(), "it holds another file's content")
	}
	seg.salt, r.lastBatch, r.rest = header.salt, nil, r.data[min(fileHeaderSize, len(r.data)):]
	return seg, r.salvage.excuse(err)
}

func (r *replay) applyWholeBatches(seg *segment) error {
	for {
		h, records, ok := parseBatch(r.rest, seg.salt, r.next)
		if !ok {
			return nil
		}
		r.store.term, r.lastBatch = h.term, r.rest[:batchHeaderSize+len(records)]
		if err := r.applyNext(seg, len(r.lastBatch)); err != nil {
			return r.store.folder.damage(seg.name(), "in batch %d, %v", r.next, err)
		}
		r.next++
	}
}

// applyNext applies the first size bytes of rest as the next batch.
func (r *replay) applyNext(seg *segment, size int) error {
	r.applier.known, r.places = r.next <= r.known, 0
	err := r.applyBatch(r.rest[min(batchHeaderSize, size):size], r.end+batchHeaderSize)
	r.rest, r.end = r.rest[size:], r.end+position(size)
	seg.end, seg.places = r.end, seg.places+r.places
	return err
}

// checkEnd makes sure that nothing shows the log to have gone further than it could be read.
func (r *replay) checkEnd(names []string, sealed bool) error {
	s := r.store
	seg := s.lastSegment()
	_, _, wentOn := findHeader(r.rest, seg.salt, r.next)
	wentOn = wentOn || r.next <= r.known
	for _, name := range names {
		if first, ok := numberIn(name, segmentSuffix); ok && Index(first) > seg.first {
			used, err := s.folder.hasBatches(name)
			if err != nil {
				return err
			}
			wentOn = wentOn || used
		}
	}
	if sealed {
		last, err := s.folder.readSeal()
		if err != nil {
			return err
		}
		wentOn = wentOn || len(r.rest) > 0 || r.next != last+1
	}
	if wentOn {
		return s.folder.damage(seg.name(), "batch %d at byte %d is unreadable or missing, and not from a torn write",
			r.next, seg.offset(seg.end))
	}
	return nil
}

// readSeal gives the index of the last batch before a clean stop.
func (f folder) readSeal() (Index, error) {
	data, err := f.readFile(sealName)
	if err != nil {
		return 0, err
	}
	header, err := f.parseHeader(sealName, data)
	return Index(header.number), err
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
		leftover := name == sealName || strings.HasSuffix(name, draftSuffix)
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
	seg, torn := s.lastSegment(), r.rest
	if h, ok := parseBatchHeader(torn, seg.salt); ok && h.kind != headerBatch {
		torn = torn[batchHeaderSize:]
	}
	if len(bytes.TrimRight(torn, "\x00")) > 0 {
		if err := s.saveTorn(bytes.TrimRight(r.rest, "\x00"), unusedName(names, seg.name(), tornSuffix)); err != nil {
			return err
		}
	}
	// If the last batch's sync failed, the kernel may show its bytes and yet never write them.
	if len(r.lastBatch) > 0 {
		if _, err := seg.file.WriteAt(r.lastBatch, s.tail.endOffset()-int64(len(r.lastBatch))); err != nil && !disk.IsFull(err) {
			return err
		}
	}
	return s.tail.cut()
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
	s.open.end(appendNumbers(s.open.begin(recordRestart), flag(crashed)))
	s.restart(crashed)
	tx.End()
}
