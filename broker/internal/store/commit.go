package store

// maxUnwrittenBytes is how far publishers may run ahead of the disk.
const maxUnwrittenBytes = 3 << 20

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
