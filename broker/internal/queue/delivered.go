package queue

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/store"
)

// After a crash, a message must be flagged as redelivered if it may have been sent, and a delivery does not wait for the
// disk. So each sub-queue keeps a mark in the store some way ahead of its deliveries, and sends nothing past the mark.
const (
	// maxMarkedAhead is how many messages of a queue may be under its marks without having been sent.
	maxMarkedAhead = 1000
	// markSteps is how often a mark is moved within its lead, so that a new one is committed before the old one is reached.
	markSteps = 8
)

// deliveredMark is what a sub-queue has told the store of its deliveries.
type deliveredMark struct {
	// The last mark covers the sequence numbers from start up to below. A delivery from moveAt on moves it.
	start, below, moveAt uint64
	// committed is the highest mark that a crash would keep, and uncommitted has the later ones.
	committed   uint64
	uncommitted []uncommittedMark
}

type uncommittedMark struct {
	batch store.Index
	// A message from next on was stored after the mark, so no crash keeps the one without the other.
	below, next uint64
}

// markAhead moves the mark ahead of a sequence number. The other sub-queues keep at most half of the queue's lead.
func (s *SubQueue) markAhead(from uint64) {
	lead := uint64(maxMarkedAhead)
	for _, other := range s.queue.subQueues {
		if other != s {
			lead -= other.limitLead(maxMarkedAhead / 2 / uint64(len(s.queue.subQueues)-1))
		}
	}
	s.setMark(from, lead)
}

// limitLead gives the lead that is left.
func (s *SubQueue) limitLead(limit uint64) uint64 {
	from := max(s.mark.start, s.deliveredBelow)
	if s.mark.below > from+limit {
		s.setMark(from, limit)
	}
	return s.mark.below - min(from, s.mark.below)
}

func (s *SubQueue) setMark(from, lead uint64) {
	m, b := &s.mark, s.queue.group.Batch
	m.start, m.below, m.moveAt = from, max(from+lead, s.deliveredBelow), from+lead/markSteps
	b.Tx().MarkDelivered(s.stored, m.below)
	s.forgetCommittedMarks()
	m.committed = min(m.committed, m.below)
	for i := range m.uncommitted {
		m.uncommitted[i].below = min(m.uncommitted[i].below, m.below)
	}
	m.uncommitted = append(m.uncommitted, uncommittedMark{b.Index(), m.below, s.stored.Next()})
}

func (s *SubQueue) forgetCommittedMarks() {
	m, committed := &s.mark, s.queue.group.Batch.store.Committed()
	m.uncommitted = slices.DeleteFunc(m.uncommitted, func(u uncommittedMark) bool {
		if u.batch <= committed {
			m.committed = u.below
		}
		return u.batch <= committed
	})
}

// awaitedMark gives the index that must be committed before a stored message is sent, or zero.
func (s *SubQueue) awaitedMark(seq uint64) (awaited store.Index) {
	m := &s.mark
	if seq < m.committed {
		return 0
	}
	if seq >= m.below {
		s.markAhead(seq)
	}
	if s.forgetCommittedMarks(); seq < m.committed {
		return 0
	}
	for _, u := range slices.Backward(m.uncommitted) {
		if seq < u.below && seq >= u.next {
			return 0
		} else if seq < u.below {
			awaited = u.batch
		}
	}
	return awaited
}

// MarkFronts comes before a consumer starts. Once the index that it gives is committed, the first deliveries need not wait.
func (q *Messages) MarkFronts() (awaited store.Index) {
	for _, s := range slices.Backward(q.subQueues) {
		if e := s.Peek(); e != nil && e.Seq != 0 && !e.Transient {
			awaited = max(awaited, s.awaitedMark(e.Seq))
		} else if e == nil && s.backlog.Messages > s.backlog.TransientMessages {
			awaited = max(awaited, s.awaitedMark(s.backlogFrom))
		}
	}
	return awaited
}

// Delivered notes that an entry has gone to a client. Memory lets go of the message if the store has it.
func (q *Messages) Delivered(e *Entry) {
	if e.Seq == 0 {
		return
	}
	s := q.subQueue(e.priority)
	s.detach(e)
	if s.deliveredBelow = max(s.deliveredBelow, e.Seq+1); !e.Transient && e.Seq >= s.mark.moveAt {
		s.markAhead(e.Seq + 1)
	}
}

// SaveDelivered ends the deliveries, and sets each mark to just what has been sent.
func (q *Messages) SaveDelivered() {
	q.unmarkBuckets()
	for _, s := range q.subQueues {
		if s.stored != nil && (s.mark.start != 0 || s.mark.below < s.deliveredBelow) {
			s.setMark(s.deliveredBelow, 0)
		}
	}
}

// markBucket notes that those of a bucket's messages that are due may have been sent. It reports whether that is new.
func (q *Messages) markBucket(b *bucket) bool {
	next := b.messages.Next()
	if q.delayed.marked = true; b.messages.State().Delivered >= next {
		return false
	}
	q.tx().MarkDelivered(b.messages, next)
	return true
}

// ReviewBucketMarks ends the marks that are no longer needed. A full disk keeps them, since its next loan would wait for a new one.
func (q *Messages) ReviewBucketMarks() {
	if q.delayed != nil && q.delayed.marked && q.group.Batch.store.HasRoomToMove() {
		q.unmarkBuckets()
	}
}

// unmarkBuckets does so once no bucket has a message that may have been sent. Otherwise each later start would flag what is due by then.
func (q *Messages) unmarkBuckets() {
	s := q.delayed
	if s == nil || !s.marked || q.loans != nil || q.NextDue() <= s.sentBy {
		return
	}
	for _, b := range s.buckets {
		if state := b.messages.State(); state.Delivered > state.First {
			q.tx().MarkDelivered(b.messages, state.First)
		}
	}
	s.marked = false
}
