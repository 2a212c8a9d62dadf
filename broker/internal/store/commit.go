package store

import "time"

const (
	// maxUnwrittenBytes is how far publishers may run ahead of the disk.
	maxUnwrittenBytes = 3 << 20
	// maxPaceTime is how long a share of bulk work waits for compaction, which publishers may never let catch up.
	maxPaceTime  = 250 * time.Millisecond
	paceInterval = 5 * time.Millisecond
)

type waiter struct {
	index  Index
	notify func(error)
}

// Committed gives the highest index whose batch, like all before it, will survive a crash.
func (s *Store) Committed() Index { return Index(s.committed.Load()) }

// Notify calls f once: with nil when i is committed, or with an error when it never will be. The
// call comes at once from the caller, or later from the writer, so f must be quick.
func (s *Store) Notify(i Index, f func(error)) {
	s.mu.Lock()
	err := s.err
	if i <= s.Committed() {
		err = nil
	} else if err == nil {
		s.waiters = append(s.waiters, waiter{i, f})
		s.wanted = max(s.wanted, i)
		s.mu.Unlock()
		s.writerWork.raise()
		return
	}
	s.mu.Unlock()
	f(err)
}

// Wait returns when i is committed, or with an error when it never will be.
func (s *Store) Wait(i Index) error {
	if i <= s.Committed() {
		return nil
	}
	done := make(chan error, 1)
	s.Notify(i, func(err error) { done <- err })
	return <-done
}

// commit moves the commit index, and moves the waiters that this satisfies to due. It needs mu.
func (s *Store) commit(i Index, due []waiter) []waiter {
	s.committed.Store(uint64(i))
	waiting := s.waiters[:0]
	for _, w := range s.waiters {
		if w.index <= i {
			due = append(due, w)
		} else {
			waiting = append(waiting, w)
		}
	}
	clear(s.waiters[len(waiting):])
	s.waiters = waiting
	return due
}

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
	behind := s.unwrittenBytes() >= maxUnwrittenBytes || s.oldLogWeight() >= 3*s.checkpointWeight()
	if s.log != nil && s.open.endsAt()-s.log.committedEnd >= maxUncommittedBytes {
		behind = true
	}
	throttled := behind && s.err == nil && !s.Full()
	if s.throttled.Swap(throttled) && !throttled {
		s.unthrottled.Broadcast()
	}
}

// unwrittenBytes needs mu.
func (s *Store) unwrittenBytes() int64 { return int64(s.open.endsAt() - s.lastSegment().end) }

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
	for waited := time.Duration(0); waited < maxPaceTime && s.isCompactionDue(); waited += paceInterval {
		time.Sleep(paceInterval)
	}
}

func (s *Store) isCompactionDue() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.oldLogWeight() >= 2*s.checkpointWeight() && s.err == nil && !s.Full()
}

// Throttled reports whether Throttle would wait.
func (s *Store) Throttled() bool { return s.throttled.Load() }
