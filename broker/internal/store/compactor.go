package store

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

const (
	compactorTick = 500 * time.Millisecond
	// messageOverhead is roughly what a stored message takes besides its body.
	messageOverhead = 64
)

// compactor is the goroutine that decides when a compaction is due, and runs it. It ends when the
// store is closed or fails.
type compactor struct {
	store *Store

	// mu guards the rest, and lets one compaction run at a time.
	mu          sync.Mutex
	lastBacklog uint64
	// wasteLeft says that a compaction in another mode might free more, and unfinished that one in lastMode would.
	wasteLeft, unfinished bool
	lastMode              backlog.Mode
	meter                 backlog.Meter
}

// slackBytes is how much waste is not worth a compaction.
func (s *Store) slackBytes() int64 { return max(s.options.SegmentBytes/16, 16) }

// checkpointWeight is how much old log calls for a checkpoint. It grows with the manifest, so that
// rewriting that stays a fraction of the work. It needs mu.
func (s *Store) checkpointWeight() int64 { return max(s.options.SegmentBytes*3/2, 3*s.manifestBytes) }

// oldSegments gives all but the last two, whose messages are likely to be consumed yet. It needs mu.
func (s *Store) oldSegments() []*wal.Segment {
	all := s.wal.Segments()
	return all[:max(0, len(all)-2)]
}

// oldLogWeight needs mu.
func (s *Store) oldLogWeight() (weight int64) {
	for _, seg := range s.oldSegments() {
		weight += seg.Weight()
	}
	return weight
}

// requestCheckpoint needs mu.
func (s *Store) requestCheckpoint() {
	s.checkpointWanted = true
	s.compactorWork.raise()
}

func (c *compactor) run() {
	s := c.store
	ticker := time.NewTicker(compactorTick)
	defer ticker.Stop()
	seen := s.Committed()
	for {
		var err error
		select {
		case <-s.stop:
			return
		case <-s.compactorWork:
			err = c.keepUp()
		case <-ticker.C:
			committed := s.Committed()
			err, seen = c.reclaim(committed == seen), committed
		}
		if errors.Is(err, ErrClosed) || s.Err() != nil {
			return
		} else if disk.IsShortage(err) {
			s.options.Logger.Debug("compaction has to wait", "error", err)
		} else if err != nil {
			s.fail(fmt.Errorf("compacting: %w", err))
			return
		}
	}
}

// keepUp compacts if the log has grown enough, or the last compaction left work.
func (c *compactor) keepUp() error {
	s := c.store
	c.mu.Lock()
	defer c.mu.Unlock()
	s.mu.Lock()
	overgrown, wanted := s.oldLogWeight() >= s.checkpointWeight(), s.checkpointWanted
	s.mu.Unlock()
	switch {
	case s.Full():
		return nil
	case wanted:
		return c.compactOrDelete(backlog.Idle)
	case overgrown:
		return c.compactOrDelete(backlog.Busy)
	case c.unfinished:
		return c.compactOrDelete(c.lastMode)
	}
	return nil
}

// reclaim gives back the disk that the store no longer needs.
func (c *compactor) reclaim(idle bool) error {
	s := c.store
	c.mu.Lock()
	defer c.mu.Unlock()
	if mode, due := c.modeDue(idle); due {
		if err := c.compactOrDelete(mode); err != nil && !disk.IsShortage(err) {
			return err
		}
	}
	s.mu.Lock()
	reserve := s.reserveWanted()
	// With no room to copy the log, the next compaction would fill the disk again at once.
	spare := reserve/4 + s.wal.UnwrittenBytes() + s.wal.WrittenBytes()
	s.mu.Unlock()
	return s.reserve.Restore(reserve, spare)
}

func (c *compactor) modeDue(idle bool) (backlog.Mode, bool) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	worthwhile := max(s.slackBytes(), s.manifestBytes)
	switch {
	case s.Full():
		return backlog.DiskFull, s.freedBytes > 0 || c.unfinished || c.lastMode != backlog.DiskFull
	case idle || s.checkpointWanted:
		return backlog.Idle, s.checkpointWanted || c.wasteLeft || s.freedBytes+s.wal.WrittenBytes() >= worthwhile
	default:
		return backlog.Busy, s.oldLogWeight() >= s.checkpointWeight() || min(s.freedBytes, s.backlogBytes) >= 4*worthwhile
	}
}

// compactOrDelete falls back on deleting alone if the disk is too full for the mode.
func (c *compactor) compactOrDelete(mode backlog.Mode) error {
	c.lastMode, c.wasteLeft, c.unfinished = mode, true, false
	err := c.compact(mode)
	if disk.IsFull(err) {
		if _, err := c.store.reserve.Spend(0); err != nil {
			return err
		}
		err, c.unfinished = c.compact(backlog.DeleteOnly), true
	}
	if c.unfinished {
		c.store.compactorWork.raise()
	}
	return err
}
