package store

import (
	"bytes"
	"errors"
)

// replay reads the log into a store that holds the manifest's state.
type replay struct {
	applier
	known Index // the last batch whose changes the manifest has
	next  Index
	// The batches up to synced are known to have been synced, and with sealed all of them.
	synced Index
	sealed bool
	end    position

	data      []byte // all of the segment at hand
	rest      []byte // what is left of it
	lastWrite logWrite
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
		if !r.isContinued(seg) {
			return nil
		}
		r.lastWrite = logWrite{seg.file, seg.offset(seg.end), bytes.Clone(r.rest)}
	}
}

// isContinued reports whether all that is left of a segment points to the next.
func (r *replay) isContinued(seg *segment) bool {
	h, ok := parseBatchHeader(r.rest, seg.salt)
	return ok && h.kind == headerContinued && h.index == r.next && r.next > seg.first && len(r.rest) == batchHeaderSize
}

// isTorn reports whether more is left of the last segment than a mark and padding.
func (r *replay) isTorn(seg *segment) bool {
	rest := r.rest
	if h, ok := parseBatchHeader(rest, seg.salt); ok && !h.kind.hasRecords() {
		rest = rest[batchHeaderSize:]
	}
	return len(bytes.TrimRight(rest, "\x00")) > 0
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
	seg.salt, r.rest = header.salt, r.data[min(fileHeaderSize, len(r.data)):]
	return seg, r.salvage.excuse(err)
}

func (r *replay) applyWholeBatches(seg *segment) error {
	for {
		h, records, ok := parseBatch(r.rest, seg.salt, r.next)
		if r.passesDamagedMessages = !ok && r.mayPassDamage(seg, records); !ok && !r.passesDamagedMessages {
			return nil
		}
		size := batchHeaderSize + len(records)
		if h.kind == headerBatch || r.lastWrite.file != seg.file {
			r.lastWrite = logWrite{seg.file, seg.offset(seg.end), r.rest[:0]}
		}
		r.store.term, r.lastWrite.data = h.term, r.lastWrite.data[:len(r.lastWrite.data)+size]
		if l := r.store.log; l != nil {
			l.batches = append(l.batches, batchRef{r.end, h.term, isMembership(records)})
		}
		if err := r.applyNext(seg, size); errors.Is(err, ErrNewerFormat) {
			return err
		} else if err != nil {
			return r.store.folder.damage(seg.name(), "in batch %d, %v", r.next, err)
		}
		r.next++
	}
}

// mayPassDamage reports whether the only copy of a store can use a batch that fails its checksum: it
// is no torn write, and all that is hit is messages. Those are set aside when they are next read.
func (r *replay) mayPassDamage(seg *segment, records []byte) bool {
	s := r.store
	if records == nil || !s.alone.Load() || !hitsOnlyMessages(records) {
		return false
	}
	if !r.sealed && r.next > r.synced && !showsSync(r.rest[batchHeaderSize+len(records):], seg.salt, r.next) {
		return false
	}
	s.options.Logger.Error("a batch of the log holds a damaged message", "folder", s.folder.path, "file", seg.name(), "batch", r.next)
	s.replaceDamaged(seg.name())
	return true
}

// hitsOnlyMessages goes by the record after each damaged one, since only a message is followed by places.
func hitsOnlyMessages(records []byte) (hit bool) {
	for len(records) > 0 {
		record, rest := splitFrame(records)
		if records = rest; record != nil {
			continue
		}
		if next, _ := splitFrame(rest); next == nil || recordKind(next[0]) != recordPlaces {
			return false
		}
		hit = true
	}
	return hit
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
	wentOn := showsSync(r.rest, seg.salt, r.next)
	followed, err := s.folder.hasBatchesAfter(names, seg.first)
	if err != nil {
		return err
	}
	wentOn = wentOn || followed || r.next <= r.known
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
