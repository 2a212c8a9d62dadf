package store

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// A batch that nobody waits for stays open for linger or until it is large, so that the sync
	// of an ack is seldom in the way of a confirm.
	linger          = 2 * time.Millisecond
	largeBatchBytes = 1 << 20
	// maxSpareBytes keeps the buffer of an unusually large batch from being held for reuse.
	maxSpareBytes     = maxUnwrittenBytes + largeBatchBytes
	fullRetryInterval = 50 * time.Millisecond
)

// writer is the goroutine that takes batches to the disk and commits them.
type writer struct {
	*Store
	alarm    *time.Timer
	alarmSet bool
	due      []waiter
}

func (s *Store) runWriter() {
	w := writer{Store: s, alarm: time.NewTimer(linger), alarmSet: true}
	defer w.alarm.Stop()
	s.fail(w.run())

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
	for _, w := range waiters {
		w.notify(err)
	}
}

func (w *writer) run() error {
	for {
		rang := false
		select {
		case <-w.stop:
			if w.log != nil {
				return ErrClosed
			}
			w.sealOpenBatch()
			if err := w.writeSealed(); err != nil {
				return err
			}
			return ErrClosed
		case <-w.writerWork:
		case <-w.alarm.C:
			rang, w.alarmSet = true, false
		}
		if err := w.step(rang); err != nil {
			return err
		}
	}
}

// step writes what is due. The alarm is for a lingering batch, and for the mark after the last one.
func (w *writer) step(rang bool) error {
	w.mu.Lock()
	since := w.open.since
	wait := linger
	if !since.IsZero() {
		wait -= time.Since(since)
	}
	due := !since.IsZero() && (w.wanted >= w.open.index || w.open.isLarge() || wait <= 0)
	w.mu.Unlock()

	if due {
		w.sealOpenBatch()
		wait = linger
	}
	if err := w.writeSealed(); err != nil {
		return err
	}
	if rang && since.IsZero() {
		return w.tail.markSynced()
	}
	if !w.alarmSet {
		w.alarm.Reset(wait)
		w.alarmSet = true
	}
	return nil
}

func (s *Store) sealOpenBatch() {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
}

// seal ends the open batch, unless that is empty. It needs mu and the whole gate.
func (s *Store) seal() {
	if !s.open.isEmpty() {
		s.sealEvenIfEmpty()
	}
}

func (s *Store) sealEvenIfEmpty() {
	b := s.open
	b.flushRemoval()
	s.overgrown.Store(false)
	if b.term = s.term; s.log != nil {
		s.log.noteSealed(b)
	}
	s.sealed = append(s.sealed, b)
	s.open, s.spare = newBatch(b.index+1, b.endsAt(), s.spare), nil
}

// writeSealed syncs each group of batches before it writes the next. Recovery relies on that: only
// the last group can be torn.
func (w *writer) writeSealed() error {
	for {
		w.mu.Lock()
		if err := w.err; err != nil || len(w.sealed) == 0 {
			w.mu.Unlock()
			return err
		}
		group, reserve := w.nextGroup(), w.reserveWanted()
		w.mu.Unlock()

		if err := w.reserve.grow(reserve); err != nil {
			return err
		}
		if err := w.writeWhenThereIsRoom(group); err != nil {
			return fmt.Errorf("writing the log: %w", err)
		}
		if err := w.finish(group); err != nil {
			return err
		}
	}
}

// nextGroup is one batch, except in a cluster: a node whose syncs are slower than the leader's could
// not keep up otherwise. Only the writer takes batches out of sealed. It needs mu.
func (w *writer) nextGroup() []*batch {
	count := 1
	for w.log != nil && count < len(w.sealed) && w.sealed[count].at-w.sealed[0].at < position(w.slackBytes()) {
		count++
	}
	return w.sealed[:count:count]
}

func (w *writer) writeWhenThereIsRoom(group []*batch) error {
	for {
		err := w.tail.append(group)
		if !disk.IsFull(err) {
			return err
		}
		select {
		case <-w.stop:
			if w.log != nil {
				return ErrClosed
			}
			return err
		case <-time.After(fullRetryInterval):
		}
		if err := w.Err(); err != nil {
			return err
		}
	}
}

// finish commits batches that are on the disk or, in a cluster, says that they are there.
func (w *writer) finish(group []*batch) error {
	b := group[len(group)-1]
	w.mu.Lock()
	w.sealed = slices.Delete(w.sealed, 0, len(group))
	if cap(b.data) <= maxSpareBytes {
		w.spare = b.data
	}
	if w.err == nil && w.log == nil {
		w.due = w.commit(b.index, w.due[:0])
	}
	w.updateThrottle()
	w.mu.Unlock()
	for _, waiter := range w.due {
		waiter.notify(nil)
	}
	clear(w.due)
	w.due = w.due[:0]
	return w.noteSynced(b.index)
}
