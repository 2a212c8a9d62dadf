package store

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	compactorTick = 500 * time.Millisecond
	// messageOverhead is roughly what a stored message takes besides its body.
	messageOverhead = 64
)

// mode is the circumstance of a checkpoint, which decides how much is worth copying.
type mode int

const (
	// modeBusy spares the newest messages and files that are being drained: they will soon be gone.
	modeBusy mode = iota
	// modeIdle leaves the folder as small as it can be.
	modeIdle
	// modeFull copies only what fits, and only in order to free something.
	modeFull
	// modeNoRoom copies nothing, and only deletes what is dead.
	modeNoRoom
)

// compactor is the goroutine that decides when to make a checkpoint, and makes it.
type compactor struct {
	store *Store

	// mu guards the rest, and lets one checkpoint run at a time.
	mu          sync.Mutex
	lastBacklog uint64
	// untidy says that a checkpoint in another mode might free more, and unfinished that one in the same would.
	untidy, unfinished bool
	lastMode           mode
	// measured has the last count of what is live in each backlog file that needed one.
	measured map[uint64]measurement
	// salvage is set in a repair.
	salvage *salvage
}

// slackBytes is how much waste is not worth a checkpoint.
func (s *Store) slackBytes() int64 { return max(s.options.SegmentBytes/16, 16) }

// checkpointWeight is how much old log calls for a checkpoint. It grows with the manifest, so that
// rewriting that stays a fraction of the work. It needs mu.
func (s *Store) checkpointWeight() int64 { return max(s.options.SegmentBytes*3/2, 3*s.manifestBytes) }

// oldSegments gives all but the last two, whose messages are likely to be consumed yet. It needs mu.
func (s *Store) oldSegments() []*segment { return s.segments[:max(0, len(s.segments)-2)] }

// oldLogWeight needs mu.
func (s *Store) oldLogWeight() (weight int64) {
	for _, seg := range s.oldSegments() {
		weight += seg.weight()
	}
	return weight
}

// noteFreed needs mu.
func (s *Store) noteFreed(t Totals) { s.freedBytes += t.Bytes + t.Messages*messageOverhead }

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
			err, seen = c.tidy(committed == seen), committed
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

// keepUp makes a checkpoint if the log has grown enough, or the last one left work.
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
		return c.checkpoint(modeIdle)
	case overgrown:
		return c.checkpoint(modeBusy)
	case c.unfinished:
		return c.checkpoint(c.lastMode)
	}
	return nil
}

// tidy gives back the disk, and the memory, that the store no longer needs.
func (c *compactor) tidy(idle bool) error {
	s := c.store
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	if m, due := c.modeDue(idle); due {
		err = c.checkpoint(m)
	}
	if err != nil && !disk.IsShortage(err) {
		return err
	}
	s.mu.Lock()
	reserve := s.reserveWanted()
	// With no room to copy the log, the next checkpoint would fill the disk again at once.
	spare := reserve/4 + s.unwrittenBytes() + s.logBytes()
	if idle && s.open.isEmpty() && len(s.sealed) == 0 {
		s.open.data, s.spare = resize(nil, batchHeaderSize), nil
	}
	s.mu.Unlock()
	return s.reserve.settle(reserve, spare)
}

func (c *compactor) modeDue(idle bool) (mode, bool) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	worthwhile := max(s.slackBytes(), s.manifestBytes)
	switch {
	case s.Full():
		return modeFull, s.freedBytes > 0 || c.unfinished || c.lastMode != modeFull
	case idle || s.checkpointWanted:
		return modeIdle, s.checkpointWanted || c.untidy || s.freedBytes+s.logBytes() >= worthwhile
	default:
		return modeBusy, s.oldLogWeight() >= s.checkpointWeight() || min(s.freedBytes, s.backlogBytes) >= 4*worthwhile
	}
}

// checkpoint makes one in a mode, and falls back on deleting alone if the disk is too full for that.
func (c *compactor) checkpoint(m mode) error {
	c.lastMode, c.untidy, c.unfinished = m, true, false
	err := c.attempt(m)
	if disk.IsFull(err) {
		if _, err := c.store.reserve.spend(0); err != nil {
			return err
		}
		err, c.unfinished = c.attempt(modeNoRoom), true
	}
	if c.unfinished {
		c.store.compactorWork.raise()
	}
	return err
}
