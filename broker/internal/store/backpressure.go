package store

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/store/wal"
)

const (
	// maxUnwrittenBytes is how far publishers may run ahead of the disk, and maxUncommittedBytes how far
	// a leader's may run ahead of the majority.
	maxUnwrittenBytes   = wal.FullBatchBytes - wal.LargeBatchBytes
	maxUncommittedBytes = 8 << 20
	// maxBulkWait is how long a share of bulk work waits for compaction, which publishers may never let catch up.
	maxBulkWait  = 250 * time.Millisecond
	bulkInterval = 5 * time.Millisecond
)

// Throttle holds up a publisher while the disk or compaction is far behind. It returns when the
// store is full, failed or closed. The caller must hold no Tx.
func (s *Store) Throttle() {
	if !s.throttled.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.throttled.Load() {
		s.unthrottled.Wait()
	}
}

// updateThrottle needs mu.
func (s *Store) updateThrottle() {
	behind := s.wal.UnwrittenBytes() >= maxUnwrittenBytes || s.oldLogWeight() >= 3*s.checkpointWeight() ||
		s.replicated != nil && s.wal.OpenBatch().EndsAt()-s.replicated.committedEnd >= maxUncommittedBytes
	throttled := behind && s.err == nil && !s.Full()
	if s.throttled.Swap(throttled) && !throttled {
		s.unthrottled.Broadcast()
	}
}

// ThrottleBulkWork holds up the next share of bulk work, such as a mass dead-lettering, until the last is committed.
// It also gives way to compaction well before publishers have to. The caller must hold no Tx.
func (s *Store) ThrottleBulkWork(last Index) {
	committed := make(chan error, 1)
	s.Notify(last, func(err error) { committed <- err })
	for waiting := true; waiting; {
		select {
		case <-committed:
			waiting = false
		case <-time.After(fullRetryInterval):
			waiting = !s.Full()
		}
	}
	for waited := time.Duration(0); waited < maxBulkWait && s.isCompactionBehind(); waited += bulkInterval {
		time.Sleep(bulkInterval)
	}
}

func (s *Store) isCompactionBehind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.oldLogWeight() >= 2*s.checkpointWeight() && s.err == nil && !s.Full()
}

// Full reports that the disk has filled and the reserve is not whole again. Publishers should wait.
func (s *Store) Full() bool { return s.reserve.Full() }

func (s *Store) noteFull(full bool) {
	if full {
		s.options.Logger.Warn("the disk is full: publishers wait until queues drain or room is made", "folder", s.dir.Path)
	} else {
		s.options.Logger.Info("the disk has room again", "folder", s.dir.Path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wal.OpenBatch() != nil {
		s.updateThrottle()
	}
}

// HasRoomToMove reports whether a message may be written anew in order to end its old copy. On a full
// disk that may take all of the reserve but what compaction needs, since the old copies free their room
// only file by file.
func (s *Store) HasRoomToMove() bool {
	if !s.Full() {
		return true
	}
	room := s.Free() + s.reserve.Size()
	s.mu.Lock()
	defer s.mu.Unlock()
	return room-s.wal.UnwrittenBytes() >= min(s.reserveWanted()/2, s.options.SegmentBytes*3/2+2*s.manifestBytes)
}

// reserveWanted grows with what the store holds, so that an empty folder stays small. It needs mu.
func (s *Store) reserveWanted() int64 {
	step := s.slackBytes()
	needed := min(s.diskBytes()+s.wal.UnwrittenBytes(), 4*s.options.SegmentBytes) + 2*s.manifestBytes
	return (needed/step + 1) * step
}
