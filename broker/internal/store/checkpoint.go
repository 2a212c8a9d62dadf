package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// attempt saves the state in a new manifest, with the live messages of the oldest segments and of
// wasteful backlog files in one new backlog file, and then deletes the files that this replaces.
func (c *compactor) attempt(m mode) error {
	s := c.store
	s.mu.Lock()
	damaged := maps.Clone(s.damagedFiles)
	s.checkpointWanted = s.checkpointWanted && m != modeIdle
	s.mu.Unlock()
	if m != modeBusy {
		worthRotating := s.slackBytes()
		if m == modeIdle && len(damaged) > 0 {
			worthRotating = 1
		}
		if err := s.tail.rotateFrom(worthRotating); err != nil {
			return err
		}
	}
	s.mu.Lock()
	segments, budget := slices.Clone(s.segments), s.checkpointWeight()
	leaving := len(segments) - 1
	if m == modeBusy {
		leaving = len(s.oldSegments())
	}
	s.mu.Unlock()
	snap := s.takeSnapshot(segments[leaving].start)
	// A message may be dropped only once its removal is committed.
	if err := s.Wait(snap.index); err != nil {
		return err
	}
	room, moreToLeave := s.free(), false
	if m >= modeFull {
		short := s.shortage(m)
		leaving, moreToLeave = snap.limitLeaving(segments[:leaving+1], short)
		room = short.room
	}
	files, err := c.survey(snap, m)
	if err != nil {
		return err
	}
	p := planRewrites(files, m, budget, room)
	for _, u := range files {
		p.rewrite[u.number] = p.rewrite[u.number] || m < modeFull && damaged[backlogName(u.number)]
	}
	if err := c.save(snap, segments[leaving].first, p.rewrite, m == modeFull); err != nil {
		return err
	}
	c.untidy, c.unfinished = p.passedOver || m != modeIdle && len(snap.backlogs) > 0, p.overBudget || moreToLeave || m == modeFull && p.passedOver && leaving > 0
	return c.retire(snap, leaving)
}

// save writes the new backlog file and the manifest, and updates snap to match.
func (c *compactor) save(snap *snapshot, logFirst Index, rewrite map[uint64]bool, frugal bool) error {
	s := c.store
	c.lastBacklog++
	w := &backlogWriter{store: s, number: c.lastBacklog, format: snap.format, frugal: frugal}
	if err := c.copyLanes(snap, rewrite, w); err != nil {
		return w.close(err)
	}
	sizes := maps.Clone(snap.backlogs)
	snap.backlogs = map[uint64]int64{}
	for i := range snap.lanes {
		for _, e := range snap.lanes[i].extents {
			snap.backlogs[e.file] = sizes[e.file]
		}
	}
	if w.size() > 0 {
		snap.backlogs[w.number] = w.size()
	}
	snap.logFirst, snap.lastBacklog = logFirst, c.lastBacklog
	manifestBytes, err := s.writeManifest(snap)
	if err := w.close(err); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.manifestBytes = manifestBytes
	s.stats.BytesWritten += uint64(manifestBytes + w.size())
	s.stats.Checkpoints++
	return nil
}

func (c *compactor) copyLanes(snap *snapshot, rewrite map[uint64]bool, w *backlogWriter) error {
	sc := &scanner{store: c.store, salvage: c.salvage}
	defer sc.closeFiles()
	for i := range snap.lanes {
		if err := snap.lanes[i].copy(sc, rewrite, w); err != nil {
			return err
		}
	}
	return w.finish()
}

// copy moves the lane's live messages out of the files that go, and forgets its dead extents.
func (l *laneSnapshot) copy(sc *scanner, rewrite map[uint64]bool, w *backlogWriter) error {
	var writeErr error
	add := func(it *item) bool {
		if !l.isStale(it) {
			writeErr = w.add(it, sc)
		}
		return writeErr == nil
	}
	for _, e := range l.extents {
		switch {
		case e.isDead(&l.live):
		case !rewrite[e.file]:
			w.keep(e)
		default:
			if err := sc.scanExtent(e, &l.live, 0, add); err != nil || writeErr != nil {
				return errors.Join(err, writeErr)
			}
		}
	}
	sc.scanLog(l.leaving, add)
	l.extents, l.leaving = w.endLane(), nil
	return cmp.Or(writeErr, w.err)
}

// retire points the lanes to where a saved snapshot has their messages, and deletes the first
// segments and the backlog files that it does not name.
func (c *compactor) retire(snap *snapshot, segments int) error {
	s := c.store
	s.mu.Lock()
	oldSegments, oldBacklogs, logStart := s.segments[:segments], s.backlogs, s.segments[segments].start
	s.mu.Unlock()
	for i := range snap.lanes {
		l := snap.lanes[i].lane
		s.mu.Lock()
		l.extents = snap.lanes[i].extents
		if l.staleBelow > snap.lanes[i].staleBelow {
			// A new leader began while they were being written. The live seqs are for its engine alone to change.
			l.extents = withTransientEnded(l.extents)
		}
		l.inLog.dropBelow(l.inLog.seqAt(logStart))
		l.inLog.shrink()
		s.mu.Unlock()
	}

	s.files.Lock()
	s.mu.Lock()
	s.segments = slices.Clone(s.segments[segments:])
	if s.log != nil {
		s.log.retired = append(s.log.retired, oldSegments...)
	}
	s.setBacklogs(snap.backlogs)
	s.updateThrottle()
	s.mu.Unlock()
	s.files.Unlock()

	var err error
	for _, seg := range oldSegments {
		if s.log == nil {
			err = errors.Join(err, seg.file.Close())
		}
		err = errors.Join(err, s.removeReplaced(seg.name()))
	}
	for number := range oldBacklogs {
		if _, kept := snap.backlogs[number]; !kept {
			err = errors.Join(err, s.removeReplaced(backlogName(number)))
			delete(c.measured, number)
		}
	}
	return err
}

func (s *Store) removeReplaced(name string) error {
	s.mu.Lock()
	delete(s.damagedFiles, name)
	s.mu.Unlock()
	return s.folder.Remove(name)
}
