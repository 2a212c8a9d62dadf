package store

import "slices"

// salvageLog replays every segment, as far as each can be read. It finds fault with whatever Open does.
func (r *repairer) salvageLog(log *replay) error {
	s := r.store
	sealed := slices.Contains(r.names, sealName)
	awaited := true // something says that a segment begins with the next batch
	for _, name := range r.names {
		number, isSegment := numberIn(name, segmentSuffix)
		first := Index(number)
		if !isSegment || first < log.next {
			continue
		}
		r.next = first + 1
		if used, err := s.folder.hasBatches(name); err != nil {
			return err
		} else if !used && (!awaited || first > log.next) {
			continue
		}
		if first > log.next {
			r.lostBatches(log, first, awaited)
		}
		seg, err := log.openSegment(first)
		if err != nil {
			return err
		}
		followed, err := s.folder.hasBatchesAfter(r.names, first)
		if err != nil {
			return err
		}
		r.salvageSegment(log, seg, followed, sealed)
		awaited = log.isContinued(seg)
	}
	end, err := r.provenEnd(log, sealed)
	if err == nil && (awaited || log.next < end) {
		r.lostBatches(log, end, awaited)
	}
	r.next = max(r.next, log.next)
	return err
}

// provenEnd gives the index below which the other files show every batch to have existed.
func (r *repairer) provenEnd(log *replay, sealed bool) (Index, error) {
	if !sealed {
		return r.synced + 1, nil
	}
	last, err := r.store.folder.readSeal()
	if err != nil {
		return r.synced + 1, r.excuse(err)
	}
	if last+1 < log.next {
		r.note(r.store.folder.damage(sealName, "it is older than the log"))
	}
	return max(r.synced, last) + 1, nil
}

// lostBatches notes that the log has nothing from its next batch up to another, for want of a
// whole segment or of the end of one.
func (r *repairer) lostBatches(log *replay, upTo Index, wholeSegment bool) {
	s := r.store
	if wholeSegment {
		r.note(s.folder.damage(segmentName(log.next), "it is missing"))
	} else {
		r.note(s.folder.damage(s.lastSegment().name(), "it lacks batches %d to %d", log.next, upTo-1))
	}
	r.warnOfLostRecords()
	log.next = max(log.next, upTo)
}

// salvageSegment applies what is intact of each batch, except a torn last one.
func (r *repairer) salvageSegment(log *replay, seg *segment, followed, sealed bool) {
	f := r.store.folder
	r.blame = func(problem error) error { return f.damage(seg.name(), "in batch %d, %v", log.next, problem) }
	if r.isDamaged(seg.name()) {
		seg.salt = recoverSalt(log.rest, seg.salt)
	}
	for {
		_ = log.applyWholeBatches(seg) // with a salvage it notes its errors and goes on
		if log.isContinued(seg) || len(log.rest) == 0 && !followed {
			return
		}
		later, size, wentOn := findHeader(log.rest, seg.salt, log.next)
		if !wentOn && !followed && !sealed && log.next > r.synced {
			if log.isTorn(seg) {
				r.torn = seg.name()
			}
			return
		}
		r.note(f.damage(seg.name(), "batch %d at byte %d is unreadable", log.next, seg.offset(seg.end)))
		if !wentOn && size <= batchHeaderSize {
			return
		}
		_ = log.applyNext(seg, size) // as above
		log.next++
		if later.index > log.next {
			r.lostBatches(log, later.index, false)
		}
	}
}
