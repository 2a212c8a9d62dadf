package store

import (
	"errors"
	"maps"
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// compact saves a checkpoint, with the live messages of the oldest segments and of wasteful backlog
// files in one new backlog file, and then deletes the files that this replaces.
func (c *compactor) compact(mode backlog.Mode) error {
	s := c.store
	s.mu.Lock()
	damaged := maps.Clone(s.damagedFiles)
	s.checkpointWanted = s.checkpointWanted && mode != backlog.Idle
	s.mu.Unlock()
	if mode != backlog.Busy {
		worthRotating := s.slackBytes()
		if mode == backlog.Idle && len(damaged) > 0 {
			worthRotating = 1
		}
		if err := s.wal.RotateFrom(worthRotating); err != nil {
			return err
		}
	}
	s.mu.Lock()
	segments, budget := slices.Clone(s.wal.Segments()), s.checkpointWeight()
	leaving := len(segments) - 1
	if mode == backlog.Busy {
		leaving = len(s.oldSegments())
	}
	s.mu.Unlock()

	cp := s.takeCheckpoint(segments[leaving].Start)
	// A message may be dropped only once its removal is committed.
	if err := s.Wait(cp.Index); err != nil {
		return err
	}
	room, moreToLeave := s.Free(), false
	if mode >= backlog.DiskFull {
		space := s.spaceOnFullDisk(mode)
		leaving, moreToLeave = cp.limitLeaving(segments[:leaving+1], space)
		room = space.room
	}
	files, err := c.meter.Measure(s.source, &cp.Manifest, mode)
	if err != nil {
		return err
	}
	rewrites := backlog.ChooseRewrites(files, mode, budget, room)
	for name := range damaged {
		if number, ok := datadir.BacklogNumber(name); ok && mode < backlog.DiskFull {
			rewrites.Files[number] = true
		}
	}
	var reserve *datadir.Reserve
	if mode == backlog.DiskFull {
		reserve = s.reserve
	}
	var keep []*wal.Segment
	for i, seg := range segments[:leaving] {
		// Only a later batch tells a start that the extents after a segment's end are no torn write.
		followed := segments[i+1].First <= cp.Index
		if mode < backlog.DiskFull && cp.Version > format.First && followed && !damaged[seg.Name()] && cp.isWorthKeeping(seg, s.options.SegmentBytes) {
			keep = append(keep, seg)
		}
	}
	if err := c.save(cp, segments[leaving].First, rewrites.Files, keep, reserve); err != nil {
		return err
	}
	c.wasteLeft = rewrites.Skipped || mode != backlog.Idle && len(cp.Backlogs) > 0
	c.unfinished = rewrites.OverBudget || moreToLeave || mode == backlog.DiskFull && rewrites.Skipped && leaving > 0
	return c.deleteReplaced(cp, leaving)
}

func (cp *checkpoint) isWorthKeeping(seg *wal.Segment, segmentBytes int64) bool {
	var census backlog.Census
	for i := range cp.subQueues {
		census.Add(&cp.subQueues[i].SubQueue, backlog.Within(seg, cp.subQueues[i].leaving))
	}
	return census.IsWorthKeeping(seg, segmentBytes)
}

// save writes the new backlog file, with room from a reserve if there is one, and the extents of the segments that it
// keeps, and then the manifest. It updates the checkpoint to match.
func (c *compactor) save(cp *checkpoint, logFirst Index, rewrite map[uint64]bool, keep []*wal.Segment, reserve *datadir.Reserve) error {
	s := c.store
	var kept []*backlog.Kept
	for _, seg := range keep {
		k, err := backlog.Keep(s.dir, seg, s.closing)
		if err != nil {
			return err
		}
		defer k.Close() // what counts is synced by then
		kept = append(kept, k)
	}
	c.lastBacklog++
	w := &backlog.Writer{Dir: s.dir, Number: c.lastBacklog, Version: cp.Version, Reserve: reserve, Interrupted: s.closing}
	if err := c.writeBacklog(cp, rewrite, w, kept); err != nil {
		return w.Close(err)
	}
	sizes, written := map[uint64]int64{w.Number: w.Size()}, w.Size()
	maps.Copy(sizes, cp.Backlogs)
	for _, k := range kept {
		sizes[k.Number()], written = k.Size(), written+k.AddedBytes()
	}
	cp.Backlogs, cp.LogFirst, cp.LastBacklog = map[uint64]int64{}, logFirst, c.lastBacklog
	for _, q := range cp.SubQueues {
		for _, x := range q.Extents {
			cp.Backlogs[x.File] = sizes[x.File]
		}
	}
	if w.Size() > 0 {
		cp.Backlogs[w.Number] = w.Size()
	}
	manifestBytes, err := s.dir.WriteManifest(&cp.Manifest, cp.sizeHint, s.reserve)
	if err := w.Close(err); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.manifestBytes = manifestBytes
	s.stats.BytesWritten += uint64(manifestBytes + written)
	s.stats.Checkpoints++
	return nil
}

func (c *compactor) writeBacklog(cp *checkpoint, rewrite map[uint64]bool, w *backlog.Writer, kept []*backlog.Kept) error {
	sc := &backlog.Scanner{Source: c.store.source}
	defer sc.Close()
	for i := range cp.subQueues {
		q := &cp.subQueues[i]
		if err := w.Copy(sc, &q.SubQueue, rewrite, q.leaving, kept); err != nil {
			return err
		}
		q.leaving = nil
	}
	for _, k := range kept {
		if err := k.Sync(); err != nil {
			return err
		}
	}
	return w.Sync()
}

// deleteReplaced points the sub-queues to where a saved checkpoint has their messages. It takes so
// many of the oldest segments out of the log, and of those and the backlog files deletes the ones that it does not name.
func (c *compactor) deleteReplaced(cp *checkpoint, segments int) (err error) {
	s := c.store
	s.mu.Lock()
	oldBacklogs, logStart := s.backlogs, s.wal.Segments()[segments].Start
	s.mu.Unlock()
	for i := range cp.subQueues {
		saved, q := &cp.subQueues[i], cp.subQueues[i].original
		s.mu.Lock()
		if q.state.Extents = saved.Extents; q.state.StaleBelow > saved.StaleBelow {
			// A new leader began while they were being written. The live seqs are for its engine alone to change.
			q.markExtentsStale()
		}
		q.inLog.DropBelow(q.inLog.SeqAt(logStart))
		q.inLog.Shrink()
		s.mu.Unlock()
	}

	s.filesMu.Lock()
	s.mu.Lock()
	oldSegments := s.wal.DropSegments(segments)
	if l := s.replicated; l != nil {
		l.retired = append(l.retired, oldSegments...)
	}
	s.setBacklogs(cp.Backlogs)
	s.updateThrottle()
	s.mu.Unlock()
	s.filesMu.Unlock()

	if s.replicated == nil {
		err = wal.CloseSegments(oldSegments)
	}
	for _, seg := range oldSegments {
		if _, kept := cp.Backlogs[format.KeptNumber(seg.First)]; !kept {
			err = errors.Join(err, s.deleteFile(seg.Name()))
		}
	}
	for number := range oldBacklogs {
		if _, kept := cp.Backlogs[number]; !kept {
			err = errors.Join(err, s.deleteFile(datadir.BacklogName(number)))
			delete(c.meter, number)
		}
	}
	return err
}

func (s *Store) deleteFile(name string) error {
	s.mu.Lock()
	delete(s.damagedFiles, name)
	s.mu.Unlock()
	return s.dir.Remove(name)
}

// setBacklogs needs mu.
func (s *Store) setBacklogs(sizes map[uint64]int64) {
	s.backlogs, s.backlogBytes = sizes, 0
	for _, size := range sizes {
		s.backlogBytes += size
	}
}

// copySpace is what a compaction on a full disk may still copy.
type copySpace struct {
	// room is the free disk and the reserve, less a margin. Up to ample fits in the free disk with ease.
	room, ample int64
	// worthFreeing is the least waste in the log for which the live messages before it are copied.
	worthFreeing int64
}

func (s *Store) spaceOnFullDisk(mode backlog.Mode) *copySpace {
	if mode == backlog.DeleteOnly {
		return &copySpace{}
	}
	free := s.Free()
	return &copySpace{room: (free + s.reserve.Size()) / 8 * 7, ample: free / 2, worthFreeing: s.slackBytes()}
}

// limitLeaving gives how many of the segments, never the last, can go on a full disk, and keeps the
// messages of the others in the log. more says that further ones can go after that.
func (cp *checkpoint) limitLeaving(segments []*wal.Segment, space *copySpace) (count int, more bool) {
	liveBytes := cp.leavingBytes(segments)
	var worthwhile int
	var copied int64
	for i, next := range segments[1:] {
		if copied += liveBytes[i]; copied <= space.ample || int64(next.Start-segments[0].Start)-copied >= max(space.worthFreeing, copied/8) {
			worthwhile = i + 1
		}
	}
	for ; count < worthwhile && liveBytes[count] <= space.room; count++ {
		space.room -= liveBytes[count]
	}
	for i := range cp.subQueues {
		q := &cp.subQueues[i]
		q.leaving = slices.DeleteFunc(q.leaving, func(ref wal.NumberedRef) bool { return ref.At >= segments[count].Start })
	}
	return count, 0 < count && count < worthwhile
}

// leavingBytes gives about how much the live messages of each segment would take in a backlog file.
func (cp *checkpoint) leavingBytes(segments []*wal.Segment) []int64 {
	bytes, counted := make([]int64, len(segments)), map[wal.Position]bool{}
	for i := range cp.subQueues {
		for _, ref := range cp.subQueues[i].leaving {
			size := int64(ref.Size)
			if ref.Shared && ref.Size >= backlog.MinSharedBytes && cp.Version > format.First {
				if counted[ref.At] {
					size = backlog.ReferenceBytes
				}
				counted[ref.At] = true
			}
			bytes[sort.Search(len(segments), func(i int) bool { return segments[i].Start > ref.At })-1] += size
		}
	}
	return bytes
}
