package store

import (
	"cmp"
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
	r := repairer{store: s, salvage: &salvage{problems: map[string][]string{}, undefined: map[uint64]int{}}}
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
	// synced is the last batch that the manifest or the reach shows to have been synced.
	synced Index
	torn   string // the segment that ends in a torn write, if any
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
	slices.Sort(r.names)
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
	if len(r.problems) == 0 {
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
	reached, err := s.folder.readReach()
	if err != nil {
		return err
	}
	r.synced = max(bounds.known, reached)
	log := replay{applier: applier{store: s, salvage: r.salvage}, known: bounds.known, next: max(bounds.first, 1)}
	if err := r.salvageLog(&log); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(r.undefined)) {
		s.lastQueueID = max(s.lastQueueID, id)
		r.printf("Lost: the definition of queue %d, and so its messages, of which the log has %d.", id, r.undefined[id])
	}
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
			r.note(s.folder.damage(name, "no manifest tells whose messages it holds"))
		}
	}
}

// recount reads all of a lane's messages, removes the seqs that have none, and sets its tally.
func (r *repairer) recount(l *SubQueue) error {
	r.endExtentsAtLog(l)
	sc := &scanner{store: r.store, salvage: r.salvage}
	defer sc.closeFiles()
	var tally Totals
	var missing []span
	next := l.live.first
	pass := func(to uint64) {
		for from := l.live.from(next); from < to; {
			run := span{from, min(l.live.runEnd(from), to)}
			missing, from = append(missing, run), l.live.from(run.to)
		}
	}
	var loadErr error
	count := func(it *item) bool {
		if loadErr = sc.load(it); loadErr != nil || it.lost {
			return loadErr == nil
		}
		pass(it.seq)
		if next = it.seq + 1; !l.isStale(it) {
			tally.Add(tallyOf(int(it.bodySize), it.transient), +1)
		}
		return true
	}
	for _, e := range l.extents {
		if err := sc.scanExtent(e, &l.live, 0, count); err != nil || loadErr != nil {
			return cmp.Or(err, loadErr)
		}
	}
	entries := l.inLog.pick(nil, &l.live, span{0, l.live.next}, math.MaxInt)
	entries = slices.DeleteFunc(entries, func(e numberedEntry) bool { return e.size == 0 })
	if sc.scanLog(entries, count); loadErr != nil {
		return loadErr
	}
	pass(l.live.next)
	for _, gone := range missing {
		// A read stops at such a message, so it is damage even if every file is whole.
		if lost := max(gone.from, l.staleBelow); lost < gone.to && len(r.problems) == 0 {
			r.note(l.missingMessage(lost))
		}
	}
	r.reportLost(l, missing, tally)
	for _, gone := range missing {
		l.remove(gone, Totals{})
	}
	l.tally = tally
	return nil
}

// endExtentsAtLog leaves each seq in one place. A read looks in the log only past the last extent.
func (r *repairer) endExtentsAtLog(l *SubQueue) {
	first := l.inLog.first
	if len(l.inLog.held()) == 0 || len(l.extents) == 0 || l.extents[len(l.extents)-1].seqs.to <= first {
		return
	}
	r.note(r.store.folder.damage(manifestName, "it has message %d of queue %d in a backlog file, though the log holds it", first, l.queue.id))
	l.extents = slices.DeleteFunc(l.extents, func(e extent) bool { return e.seqs.from >= first })
	for i := range l.extents {
		l.extents[i].seqs.to = min(l.extents[i].seqs.to, first)
	}
}

// setAside copies the damaged files, so that a repair that is interrupted can be run again.
func (r *repairer) setAside() error {
	f := r.store.folder
	if err := f.removeIfThere(reserveName); err != nil {
		return err
	}
	for _, name := range r.names {
		if !r.isDamaged(name) && name != r.torn {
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
	// Without a seal the next start is as after a crash, which marks every message as perhaps sent.
	return errors.Join(err, s.removeLeftovers(r.names), s.folder.Sync())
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
