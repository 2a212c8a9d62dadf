package store

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

const (
	// A batch that nobody waits for stays open for linger or until it is large, so that the sync
	// of an ack is seldom in the way of a confirm.
	linger            = 2 * time.Millisecond
	fullRetryInterval = 50 * time.Millisecond
	// maxDirectNotifications is how many waiters the committer tells by itself. Each may write to a socket, and so delay the next sync.
	maxDirectNotifications = 4
)

// committer is the goroutine that does group commit: it seals the open batch, has the log write and
// sync it, and moves the commit index. It ends when the store is closed or fails.
type committer struct {
	*Store
	// timer is for a lingering batch, and for the trailer after the last one.
	timer    *time.Timer
	timerSet bool
	due      []waiter
}

func (s *Store) runCommitter() {
	c := committer{Store: s, timer: time.NewTimer(linger), timerSet: true}
	defer c.timer.Stop()
	s.fail(c.run())
	s.mu.Lock()
	err, waiters := s.err, s.waiters
	s.waiters = nil
	s.mu.Unlock()
	if !errors.Is(err, ErrClosed) {
		s.options.Logger.Error("the store has stopped", "error", err)
		if s.options.OnFailure != nil {
			s.options.OnFailure(err)
		}
	}
	notify(waiters, err)
}

func (c *committer) run() error {
	for {
		timedOut := false
		select {
		case <-c.stop:
			if c.replicated != nil {
				return ErrClosed
			}
			c.sealOpenBatch()
			return cmp.Or(c.syncSealed(), ErrClosed)
		case <-c.committerWork:
		case <-c.timer.C:
			timedOut, c.timerSet = true, false
		}
		if err := c.step(timedOut); err != nil {
			return err
		}
	}
}

// step seals the open batch if that is due, and syncs whatever is sealed.
func (c *committer) step(timedOut bool) error {
	c.mu.Lock()
	open := c.wal.OpenBatch()
	ready, wait := !open.ReadySince.IsZero(), linger
	if ready {
		wait -= time.Since(open.ReadySince)
	}
	due := ready && (c.awaited >= open.Index || open.Size() >= wal.LargeBatchBytes || wait <= 0)
	c.mu.Unlock()
	if due {
		c.sealOpenBatch()
		wait = linger
	}
	if err := c.syncSealed(); err != nil {
		return err
	}
	if timedOut && !ready {
		return c.wal.WriteSyncedTrailer()
	}
	if !c.timerSet {
		c.timer.Reset(wait)
		c.timerSet = true
	}
	return nil
}

// lockBetweenTxs waits until no Tx is open, and takes txMu and mu.
func (s *Store) lockBetweenTxs() {
	s.txMu.Lock()
	s.mu.Lock()
}

func (s *Store) unlockBetweenTxs() {
	s.mu.Unlock()
	s.txMu.Unlock()
}

func (s *Store) sealOpenBatch() {
	s.lockBetweenTxs()
	defer s.unlockBetweenTxs()
	s.seal()
}

// seal ends the open batch, unless that is empty. It needs lockBetweenTxs.
func (s *Store) seal() {
	if !s.wal.OpenBatch().IsEmpty() {
		s.sealEvenIfEmpty()
	}
}

func (s *Store) sealEvenIfEmpty() {
	s.batchFull.Store(false)
	if b := s.wal.Seal(); s.replicated != nil {
		s.replicated.noteSealed(b)
	}
}

// syncSealed syncs each group of batches before it writes the next. Recovery relies on that: only
// the last group can be torn.
func (c *committer) syncSealed() error {
	// A group is one batch, except in a cluster: a node whose syncs are slower than the leader's could
	// not keep up otherwise.
	var groupBytes int64
	if c.replicated != nil {
		groupBytes = c.slackBytes()
	}
	for {
		c.mu.Lock()
		group, reserve, err := c.wal.NextGroup(groupBytes), c.reserveWanted(), c.err
		c.mu.Unlock()
		if err != nil || len(group) == 0 {
			return err
		}
		if err := c.reserve.Grow(reserve); err != nil {
			return err
		}
		took, err := c.writeWhenThereIsRoom(group)
		if err != nil {
			return fmt.Errorf("writing the log: %w", err)
		}
		if err := c.commitSynced(group, took); err != nil {
			return err
		}
	}
}

func (c *committer) writeWhenThereIsRoom(group []*wal.Batch) (time.Duration, error) {
	for {
		took, err := c.wal.Write(group)
		if !disk.IsFull(err) {
			return took, err
		}
		select {
		case <-c.stop:
			if c.replicated != nil {
				return 0, ErrClosed
			}
			return 0, err
		case <-time.After(fullRetryInterval):
		}
		if err := c.Err(); err != nil {
			return 0, err
		}
	}
}

// commitSynced commits batches that are on the disk or, in a cluster, tells Raft that they are there.
func (c *committer) commitSynced(group []*wal.Batch, took time.Duration) error {
	last := group[len(group)-1]
	c.mu.Lock()
	c.stats.noteSync(int(last.EndsAt()-group[0].At), took)
	c.wal.Release(group)
	if c.err == nil && c.replicated == nil {
		c.due = c.commit(last.Index, c.due)
	}
	c.updateThrottle()
	c.mu.Unlock()
	if due := c.due; len(due) > maxDirectNotifications {
		c.due = nil
		c.workers.Go(func() { notify(due, nil) })
	} else {
		notify(due, nil)
		clear(due)
		c.due = due[:0]
	}
	return c.noteSynced(last.Index)
}

func (s *Store) noteSynced(i Index) error {
	err := s.wal.WriteSyncedMark(i)
	if l := s.replicated; l != nil && err == nil {
		l.synced.Store(uint64(i))
		l.wake()
	}
	return err
}
