package queue

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/store"
)

// uncommittedFrom says that the entries from an order on are in a batch of the log, or in later ones.
type uncommittedFrom struct {
	order uint64
	batch store.Index
}

// HoldUntilCommitted comes before Enqueue. It keeps the entry, and those behind it, from being delivered while a crash could undo its arrival.
func (q *Messages) HoldUntilCommitted(e *Entry) {
	s, batch := q.subQueue(e.priority), q.group.Batch.Index()
	if n := len(s.uncommitted); n == 0 || s.uncommitted[n-1].batch != batch {
		s.forgetCommitted()
		s.uncommitted = append(s.uncommitted, uncommittedFrom{e.order, batch})
	}
}

// AwaitedCommit gives the index that must be committed before the entry that Peek gives is delivered, or zero.
func (s *SubQueue) AwaitedCommit() (awaited store.Index) {
	e := s.Peek()
	if e.Seq != 0 && !e.Transient {
		awaited = s.awaitedMark(e.Seq)
	}
	if len(s.uncommitted) == 0 {
		return awaited
	}
	if s.forgetCommitted(); len(s.uncommitted) == 0 || e.order < s.uncommitted[0].order {
		return awaited
	}
	return max(awaited, s.uncommitted[0].batch)
}

func (s *SubQueue) forgetCommitted() {
	committed := s.queue.group.Batch.store.Committed()
	s.uncommitted = slices.DeleteFunc(s.uncommitted, func(u uncommittedFrom) bool { return u.batch <= committed })
}
