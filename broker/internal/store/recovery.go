package store

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// recover loads the manifest and replays the log. It changes no file until all have been checked.
func (s *Store) recover() error {
	names, err := s.dir.List()
	if err != nil {
		return err
	}
	if err := s.createIfNew(names); err != nil {
		return err
	}
	var manifest *format.Manifest
	if manifest, s.manifestBytes, err = s.dir.ReadManifest(); err != nil {
		return err
	}
	s.load(manifest)
	if err := backlog.CheckFiles(s.dir, s.backlogs); err != nil {
		return err
	}
	log := s.wal.NewReader(manifest.LogFirst, func(b wal.StoredBatch) (int, error) { return s.replay(b, manifest.Index) })
	log.AcceptDamagedMessages = s.onlyCopy.Load()
	if err := log.Replay(names, manifest.Index); err != nil {
		return err
	}
	crashed := !slices.Contains(names, datadir.CleanShutdown)
	if l := s.replicated; l != nil && crashed && log.IsTorn() && l.hooks.BeforeCuttingTornWrite != nil {
		if err := l.hooks.BeforeCuttingTornWrite(); err != nil {
			return err
		}
	}
	if err := s.prepareFiles(log, names, crashed); err != nil {
		return err
	}
	if s.replicated == nil {
		s.raiseFormat()
		s.logRestart(crashed)
	} else {
		s.replicated.resume(manifest)
	}
	s.compactor.wasteLeft = len(s.backlogs) > 0
	return s.reserve.Grow(s.reserveWanted())
}

// createIfNew makes the first segment and manifest, unless the folder has ever held anything.
func (s *Store) createIfNew(names []string) error {
	if used, err := s.dir.HasData(names); used || err != nil {
		return err
	}
	if _, err := s.wal.BeginAnew(1); err != nil {
		return err
	}
	first := &format.Manifest{LogFirst: 1, Version: format.Latest}
	if s.replicated != nil {
		first.Version = format.First // a cluster raises its format once it knows its members
	}
	_, err := s.dir.WriteManifest(first, 0, s.reserve)
	return errors.Join(err, wal.CloseSegments(s.wal.DropSegments(1)))
}

// load puts a manifest's state into an empty store.
func (s *Store) load(m *format.Manifest) {
	s.wal.Term, s.lastQueueID, s.compactor.lastBacklog = m.Term, m.LastQueueID, m.LastBacklog
	s.setBacklogs(m.Backlogs)
	s.version.Store(m.Version)
	for d := (format.Decoder{Data: m.Catalog}); d.More(); {
		s.put(string(d.Bytes()), d.Bytes())
	}
	for _, q := range m.Queues {
		s.createQueue(q.ID, q.Definition)
	}
	for _, state := range m.SubQueues {
		s.queues[state.QueueID].subQueueLocked(state.Priority).state = *state
	}
}

// replay applies a batch of the log. The damaged messages of one are set aside when they are next read.
func (s *Store) replay(b wal.StoredBatch, checkpoint Index) (placements int, err error) {
	if b.DamagedMessages {
		s.options.Logger.Error("a batch of the log holds a damaged message", "folder", s.dir.Path, "file", b.File, "batch", b.Index)
		s.replaceDamaged(b.File)
	}
	if l := s.replicated; l != nil {
		l.batches = append(l.batches, batchRef{b.At, b.Term, format.IsMembership(b.Records)})
	}
	return (&applier{store: s, checkpointed: b.Index <= checkpoint}).applyBatch(b)
}

// prepareFiles makes the folder ready for the next batch.
func (s *Store) prepareFiles(log *wal.Reader, names []string, crashed bool) error {
	s.wal.StartAt(log.Next)
	s.committed.Store(uint64(log.Next - 1))
	if err := s.wal.SyncAll(); err != nil {
		return err
	}
	if err := s.removeLeftovers(names); err != nil {
		return err
	}
	if err := s.reserve.Open(); err != nil {
		return err
	}
	if crashed {
		if err := log.CutTornWrite(names); err != nil {
			return err
		}
	}
	if err := s.dir.Sync(); err != nil {
		return err
	}
	return s.noteSynced(log.Next - 1)
}

// removeLeftovers removes the clean-shutdown marker, and the files that a crash caught half made or half deleted.
func (s *Store) removeLeftovers(names []string) error {
	for _, name := range names {
		leftover := name == datadir.CleanShutdown || datadir.IsDraft(name)
		if number, ok := datadir.BacklogNumber(name); ok {
			_, named := s.backlogs[number]
			leftover = !named && !slices.ContainsFunc(s.wal.Segments(), func(seg *wal.Segment) bool { return seg.Name() == name })
		}
		if !leftover {
			continue
		}
		// A listed draft is gone if it has just become a new folder's first manifest.
		if err := s.dir.RemoveIfExists(name); err != nil {
			return err
		}
	}
	return nil
}
