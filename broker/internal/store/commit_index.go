package store

type waiter struct {
	index  Index
	notify func(error)
}

func notify(waiters []waiter, err error) {
	for _, w := range waiters {
		w.notify(err)
	}
}

// Committed gives the highest index whose batch, like all before it, will survive a crash.
func (s *Store) Committed() Index { return Index(s.committed.Load()) }

// Notify calls f once: with nil when i is committed, or with an error when it never will be. The
// call comes at once from the caller, or later from a goroutine that tells others too, so f must be quick.
func (s *Store) Notify(i Index, f func(error)) {
	s.mu.Lock()
	err := s.err
	if i <= s.Committed() {
		err = nil
	} else if err == nil {
		s.waiters = append(s.waiters, waiter{i, f})
		s.awaited = max(s.awaited, i)
		s.mu.Unlock()
		s.committerWork.raise()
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

// commit moves the commit index, and appends the waiters that this satisfies to due. It needs mu.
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
