package store

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
)

// Repair makes a damaged data folder usable again. It saves everything that is intact, keeps each
// damaged file under a name that ends in ".damaged", and reports what is lost. It leaves a sound
// folder as it is.
func Repair(dir string, report io.Writer) error { return repair(dir, Options{}, report) }

func repair(dir string, o Options, report io.Writer) error {
	s, err := newStore(dir, o)
	if err != nil {
		return err
	}
	r := repairer{store: s, salvage: &salvage{}}
	err = r.run()
	_, reportErr := io.WriteString(report, r.report.String())
	if err := errors.Join(err, reportErr, s.release()); err != nil {
		return fmt.Errorf("repairing the data folder %s: %w", dir, err)
	}
	return nil
}

// repairer loads a store past its damage, and saves it with a checkpoint that replaces the whole
// log and every damaged file.
type repairer struct {
	store *Store
	*salvage
	names []string
	next  Index // above every batch that the folder has had
}

func (r *repairer) run() (err error) {
	s := r.store
	if r.names, err = s.folder.List(); err != nil {
		return err
	}
	if used, err := s.folder.hasBeenUsed(r.names); err != nil {
		return err
	} else if !used {
		return errors.New("it holds no data of Warren's")
	}
	if err := r.load(); err != nil {
		return err
	}
	for _, q := range s.Queues() {
		for _, l := range q.lanes {
			if err := r.recount(l); err != nil {
				return err
			}
		}
	}
	if len(r.damaged) == 0 {
		r.printf("No damage found: %s.", r.holdings())
		return nil
	}
	if err := r.setAside(); err != nil {
		return err
	}
	if err := r.save(); err != nil {
		return err
	}
	r.printf("Repaired. Saved: %s. Known to be lost: %s.", r.holdings(), plural(r.lostMessages, "message"))
	return nil
}

func (r *repairer) load() error {
	s := r.store
	bounds, err := s.loadManifest(r.salvage)
	if err != nil {
		if err := r.excuse(err); err != nil {
			return err
		}
		r.doWithoutManifest()
	}
	for _, number := range slices.Sorted(maps.Keys(s.backlogs)) {
		if err := r.excuse(s.checkBacklog(number)); err != nil {
			return err
		}
	}
	log := replay{applier: applier{store: s, salvage: r.salvage}, known: bounds.known, next: max(bounds.first, 1)}
	if err := r.salvageLog(&log); err != nil {
		return err
	}
	s.lastQueueID = max(s.lastQueueID, r.lastQueueID)
	return nil
}

// doWithoutManifest starts from nothing. That loses nothing only if the log still has its first batch.
func (r *repairer) doWithoutManifest() {
	s := r.store
	clear(s.catalog)
	clear(s.queues)
	s.lastQueueID = 0
	s.setBacklogs(nil)
	if !slices.Contains(r.names, segmentName(1)) {
		r.printf("Lost: the queues, their messages and the other definitions from before the oldest file of the log.")
	}
	for _, name := range r.names {
		if number, ok := numberIn(name, backlogSuffix); ok {
			s.compactor.lastBacklog = max(s.compactor.lastBacklog, number)
			_ = r.excuse(s.folder.damage(name, "no manifest tells whose messages it holds")) // damage is always excused
		}
	}
}

// salvageLog replays every segment, as far as each can be read.
func (r *repairer) salvageLog(log *replay) error {
	s := r.store
	slices.Sort(r.names)
	sealed, last := slices.Contains(r.names, sealName), log.known
	if sealed {
		index, err := s.folder.readSeal()
		if err == nil {
			last = max(last, index)
		} else if err := r.excuse(err); err != nil {
			return err
		}
	}
	var segments []Index
	for _, name := range r.names {
		number, ok := numberIn(name, segmentSuffix)
		if !ok || Index(number) < log.next {
			continue
		}
		segments, r.next = append(segments, Index(number)), Index(number)+1
	}
	expected := true // that a segment begins with the next batch
	for i, first := range segments {
		if first < log.next {
			continue
		}
		if used, err := s.folder.hasBatches(segmentName(first)); err != nil {
			return err
		} else if !used && (!expected || first > log.next) {
			continue
		}
		if first > log.next {
			r.lostBatches(log, first, expected)
		}
		seg, err := log.openSegment(first)
		if err != nil {
			return err
		}
		followed, err := r.anyHasBatches(segments[i+1:])
		if err != nil {
			return err
		}
		expected = r.salvageSegment(log, seg, sealed || followed)
	}
	if expected || log.next <= last {
		r.lostBatches(log, last+1, expected)
	}
	r.next = max(r.next, log.next)
	return nil
}

func (r *repairer) anyHasBatches(segments []Index) (bool, error) {
	for _, first := range segments {
		if used, err := r.store.folder.hasBatches(segmentName(first)); used || err != nil {
			return used, err
		}
	}
	return false, nil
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

// salvageSegment applies what is intact of each batch, and reports whether the segment points to
// another. Unless the segment is known to be complete, an unreadable end is a torn write.
func (r *repairer) salvageSegment(log *replay, seg *segment, complete bool) (continued bool) {
	s := r.store
	r.segment = func(problem error) error { return s.folder.damage(seg.name(), "in batch %d, %v", log.next, problem) }
	if _, ok := parseBatchHeader(log.rest, seg.salt); !ok && r.isDamaged(seg.name()) {
		seg.salt = recoverSalt(log.rest, seg.salt)
	}
	for {
		_ = log.applyWholeBatches(seg) // a salvage notes its errors and goes on
		h, isHeader := parseBatchHeader(log.rest, seg.salt)
		isMark := isHeader && h.kind != headerBatch && h.index == log.next
		if isMark && len(log.rest) == batchHeaderSize && h.kind == headerContinued {
			return true
		}
		later, size, found := findHeader(log.rest, seg.salt, log.next)
		if len(log.rest) == 0 && (!complete || slices.Contains(r.names, sealName) && seg.first+1 == r.next) ||
			!found && !complete && log.next > log.known {
			return false
		}
		r.note(s.folder.damage(seg.name(), "batch %d at byte %d is unreadable", log.next, seg.offset(seg.end)))
		if size <= batchHeaderSize && !found {
			return false
		}
		_ = log.applyNext(seg, size)
		if !found {
			log.next++
			return false
		}
		log.next = later.index
	}
}

// recount reads all of a lane's messages, removes the seqs that have none, and sets its tally.
func (r *repairer) recount(l *Lane) error {
	sc := &scanner{store: r.store, salvage: r.salvage}
	defer sc.closeFiles()
	var tally Tally
	var missing []span
	next := l.live.first
	pass := func(to uint64) {
		if from := l.live.from(next); from < to {
			missing = append(missing, span{from, to})
		}
	}
	count := func(it item) bool {
		pass(it.seq)
		if next = it.seq + 1; !l.isStale(it) {
			d := decoder{data: it.message}
			tally.add(tallyOf(d.bodySize(), it.transient), +1)
		}
		return true
	}
	for _, e := range l.extents {
		if err := sc.scanExtent(e, &l.live, 0, count); err != nil {
			return err
		}
	}
	entries := l.inLog.pick(nil, &l.live, span{0, l.live.next}, math.MaxInt)
	entries = slices.DeleteFunc(entries, func(e numberedEntry) bool { return e.size == 0 })
	if err := sc.scanLog(entries, count); err != nil {
		return err
	}
	pass(l.live.next)
	r.reportLost(l, missing, tally)
	for _, gone := range missing {
		l.remove(gone, Tally{})
	}
	l.tally = tally
	return nil
}

// setAside copies the damaged files, so that a repair that is interrupted can be run again.
func (r *repairer) setAside() error {
	f := r.store.folder
	if err := f.removeIfThere(reserveName); err != nil {
		return err
	}
	for _, name := range r.damaged {
		if !slices.Contains(r.names, name) {
			continue
		}
		aside := unusedName(r.names, name, damagedSuffix)
		data, err := f.readFile(name)
		if err != nil {
			return err
		}
		if err := f.replace(aside, data); err != nil {
			return err
		}
		r.printf("Kept the original of %s as %s.", name, aside)
	}
	return nil
}

func (r *repairer) save() error {
	s := r.store
	var end position
	if len(s.segments) > 0 {
		end = s.lastSegment().end
	}
	seg, err := s.folder.createSegment(r.next, end)
	if err != nil {
		return err
	}
	s.segments = append(s.segments, seg)
	s.startLogAt(r.next)
	rewrite := map[uint64]bool{}
	for number := range s.backlogs {
		rewrite[number] = r.isDamaged(backlogName(number))
	}
	// Without a seal the next start is as after a crash, which marks every message as perhaps sent.
	if err := s.folder.removeIfThere(sealName); err != nil {
		return err
	}
	if err := s.folder.Sync(); err != nil {
		return err
	}
	snap := s.takeSnapshot(end + 1)
	s.compactor.salvage = r.salvage
	if err := s.compactor.save(snap, r.next, rewrite, false); err != nil {
		return err
	}
	s.setBacklogs(snap.backlogs)
	for _, old := range s.segments[:len(s.segments)-1] {
		err = errors.Join(err, old.file.Close())
	}
	s.segments = []*segment{seg}
	return errors.Join(err, s.removeLeftovers(r.names))
}

func (r *repairer) holdings() string {
	var messages int64
	for _, q := range r.store.queues {
		for _, l := range q.lanes {
			messages += l.tally.Messages
		}
	}
	return fmt.Sprintf("%s in %s, and %s", plural(messages, "message"),
		plural(int64(len(r.store.queues)), "queue"), plural(int64(len(r.store.catalog)), "other definition"))
}
