package queue

import (
	"container/heap"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/store"
)

// SubQueue holds the ready messages of one priority. It has three parts, which are served in this
// order: the requeued entries, the head in memory, and the backlog, of which memory has only a count.
type SubQueue struct {
	queue    *Messages
	priority uint8
	requeued requeuedEntries
	head     deque.Deque[Entry]
	// cachedBytes is the weight of the messages that its entries have in memory, delivered entries too.
	cachedBytes int64
	// lastOrder is the order of the latest entry.
	lastOrder uint64
	// unevictable is how many entries were requeued when evictRequeued last found one that is only in memory.
	unevictable int

	// uncommitted is for HoldUntilCommitted.
	uncommitted []uncommittedFrom

	stored *store.SubQueue
	// backlog counts what is stored from the sequence number backlogFrom on.
	backlog     store.Totals
	backlogFrom uint64
	// pageLength is how many messages the last PageIn read.
	pageLength int
	// deliveredBelow is above the sequence number of each entry that may have been delivered.
	deliveredBelow uint64
	mark           deliveredMark
	// backlogDue caches backlogDueAt, for as long as backlogDueFrom is backlogFrom.
	backlogDue     int64
	backlogDueFrom uint64
}

func (s *SubQueue) count() int64 { return int64(len(s.requeued)+s.head.Len()) + s.backlog.Messages }

// Peek points to the first entry, or gives nil if that needs a PageIn.
func (s *SubQueue) Peek() *Entry {
	switch {
	case len(s.requeued) > 0:
		return &s.requeued[0]
	case s.head.Len() > 0:
		return s.head.At(0)
	}
	return nil
}

// DueAt is that of the first entry, or else earlier. The sub-queue must not be empty.
func (s *SubQueue) DueAt() int64 {
	if e := s.Peek(); e != nil {
		return e.DueAt()
	}
	return s.backlogDueAt()
}

// Pop takes out the entry that Peek gave.
func (s *SubQueue) Pop() (e Entry) {
	if len(s.requeued) > 0 {
		e = heap.Pop(&s.requeued).(Entry)
		s.queue.group.Requeued--
		s.unevictable = min(s.unevictable, len(s.requeued))
	} else {
		e = s.head.Pop()
	}
	s.queue.changeReady(-1, -int64(e.Size))
	return e
}

// push adds an entry at the end: to the head if it has its message or is the only one, and otherwise to the backlog.
func (s *SubQueue) push(e Entry) {
	if e.message != nil || s.count() == 0 {
		s.head.Push(e)
	} else {
		if s.backlog.Messages == 0 {
			s.backlogFrom, s.backlogDue, s.backlogDueFrom = e.Seq, e.DueAt(), e.Seq
		}
		s.backlog.Add(e.totals(), +1)
	}
	s.queue.changeReady(1, int64(e.Size))
}

// inMemory counts the requeued entries and those of the head. entryAt numbers them in that order.
func (s *SubQueue) inMemory() int { return len(s.requeued) + s.head.Len() }

func (s *SubQueue) entryAt(i int) *Entry {
	if i < len(s.requeued) {
		return &s.requeued[i]
	}
	return s.head.At(i - len(s.requeued))
}

func (s *SubQueue) purge() (purged int64) {
	q, b := s.queue, s.queue.group.Batch
	for ; s.count() > 0 && !b.QuotaUsed() && b.ReadErr == nil; b.Work += MessageWork {
		switch {
		case s.Peek() != nil:
			e := s.Pop()
			q.Remove(&e)
			purged++
		case q.OnRemove != nil:
			s.PageIn() // to learn the tag of each
		default:
			b.Tx().Remove(s.stored, s.backlogFrom, s.stored.Next(), s.backlog)
			q.changeReady(-s.backlog.Messages, -s.backlog.Bytes)
			q.releaseMetadata(s.backlog.Messages)
			purged, s.backlog = purged+s.backlog.Messages, store.Totals{}
		}
	}
	s.head.Shrink()
	return purged
}

// clear drops the ready entries from memory, and leaves the store as it is.
func (s *SubQueue) clear() {
	for i := range s.inMemory() {
		s.detach(s.entryAt(i))
	}
	s.queue.group.Requeued -= int64(len(s.requeued))
	s.requeued, s.head, s.backlog = nil, deque.Deque[Entry]{}, store.Totals{}
}

// requeuedEntries is a heap, ordered by Entry.before.
type requeuedEntries []Entry

func (h requeuedEntries) Len() int           { return len(h) }
func (h requeuedEntries) Less(i, j int) bool { return h[i].before(&h[j]) }
func (h requeuedEntries) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *requeuedEntries) Push(e any)        { *h = append(*h, e.(Entry)) }

func (h *requeuedEntries) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = Entry{}
	if *h = (*h)[:last]; last == 0 {
		*h = nil
	}
	return e
}
