package queue

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	// minPageBytes and maxPageBytes bound what one PageIn reads.
	minPageBytes = 4 << 10
	maxPageBytes = 256 << 10
	// readAheadBytes is how far Load reads ahead when entries without a message are served in a row.
	readAheadBytes = 32 << 10
	// maxIdleRequeued is how many requeued entries stay in memory when no delivery is under way.
	maxIdleRequeued = 4096
)

// restore makes all that the store has of the sub-queue its backlog.
func (s *SubQueue) restore(stored *store.SubQueue) {
	state := stored.State()
	s.stored, s.lastOrder = stored, max(s.lastOrder, state.Next-1)
	s.backlog, s.backlogFrom, s.backlogDueFrom = state.Totals, state.First, 0
	s.queue.changeReady(state.Totals.Messages, state.Totals.Bytes)
}

// EvictRequeued frees the memory of a mass requeue, by turning each sub-queue that is wholly stored
// back into a backlog. That is possible only while nothing is unacknowledged.
func (q *Messages) EvictRequeued() {
	for i := 0; i < len(q.subQueues) && q.Depth.Unacked == 0; i++ {
		if s := q.subQueues[i]; len(s.requeued) > max(maxIdleRequeued, s.unevictable) {
			s.evictRequeued()
		}
	}
}

func (s *SubQueue) evictRequeued() {
	bytes := s.backlog.Bytes
	for i := range s.inMemory() {
		e := s.entryAt(i)
		if bytes += int64(e.Size); e.Seq == 0 {
			s.unevictable = len(s.requeued)
			return
		}
	}
	s.queue.changeReady(-s.count(), -bytes)
	s.clear()
	s.restore(s.stored)
	s.queue.epoch = 0 // the orders, and so the ids, may have shifted
}

// place gives an entry the sequence number that the store is about to give it, and asks the batch to store it.
func (s *SubQueue) place(e *Entry) {
	b := s.queue.group.Batch
	s.createStored()
	if e.Seq = s.stored.Next(); !e.Transient && e.Seq >= s.mark.below && s.queue.Depth.Consumers > 0 && s.count() == 0 {
		s.markAhead(e.Seq) // a mark that is stored before its message is not waited for
	}
	b.placements = append(b.placements, store.Placement{SubQueue: s.stored, Expires: e.Expires, Transient: e.Transient, DeliveryState: e.DeliveryState()})
}

func (s *SubQueue) createStored() {
	if q := s.queue; s.stored == nil {
		if q.Stored == nil {
			q.Stored = q.tx().CreateQueue(nil)
		}
		s.stored = q.Stored.SubQueue(q.storedPriority(s.priority))
	}
}

// leaveBacklog takes an entry out of the backlog's count.
func (s *SubQueue) leaveBacklog(e *Entry) {
	if s.backlog.Add(e.totals(), -1); s.backlog.Messages == 0 {
		s.resetBacklog()
	}
	s.backlogDueFrom = 0
}

// resetBacklog is for a backlog with no message left. It can still count something, if the sizes of damaged messages were guessed.
func (s *SubQueue) resetBacklog() {
	if s.backlog != (store.Totals{}) {
		s.queue.tx().CorrectTotals(s.stored, s.backlog)
		s.queue.changeReady(-s.backlog.Messages, -s.backlog.Bytes)
		s.backlog = store.Totals{}
	}
}

// backlogDueAt is the DueAt of the backlog's first entry, or else earlier. It reads nothing, so a queue
// that nobody consumes costs no read until something in it expires.
func (s *SubQueue) backlogDueAt() int64 {
	if s.backlogDueFrom != s.backlogFrom {
		first := Entry{Expires: s.stored.EarliestExpiry(s.backlogFrom)}
		first.setDeliveryState(s.stored.UpdatedDeliveryState(s.backlogFrom))
		s.backlogDue, s.backlogDueFrom = first.DueAt(), s.backlogFrom
	}
	return s.backlogDue
}

// orderOf gives the order of a sequence number in the backlog. While there is a backlog every arrival is stored, so both rise in step.
func (s *SubQueue) orderOf(seq uint64) uint64 { return s.lastOrder - (s.stored.Next() - 1 - seq) }

// backlogSeq gives the sequence number of an order in the backlog, or else that of its first message.
func (s *SubQueue) backlogSeq(order uint64) uint64 {
	return s.backlogFrom + order - min(order, s.orderOf(s.backlogFrom))
}

// entryOf gives the entry, without its message, of a message in the backlog.
func (s *SubQueue) entryOf(m *store.StoredMessage) Entry {
	e := Entry{Seq: m.Seq, order: s.orderOf(m.Seq), priority: s.priority, Expires: m.Expires, Size: int32(m.BodySize), Transient: m.Transient}
	e.setDeliveryState(m.DeliveryState)
	e.Redelivered = m.Seq < s.deliveredBelow || e.DeliveryCount > 0
	return e
}

// PageIn moves the start of the backlog to the head. Large messages stay on disk until they are needed.
func (s *SubQueue) PageIn() {
	q, allowance := s.queue, s.allowance()
	page, ok := q.read(s.pageRequest())
	if ok && len(page) == 0 {
		q.owner.MessagesLost(s.backlog.Messages, "priority", s.priority, "before", s.stored.Next())
		s.resetBacklog()
	}
	cached := cachePage(page, allowance)
	for i := 0; i < len(page) && s.backlog.Messages > 0; i++ {
		e := s.entryOf(&page[i])
		s.leaveBacklog(&e)
		if s.backlogFrom = e.Seq + 1; page[i].Lost {
			q.changeReady(-1, -int64(e.Size))
			q.dropLost(&e)
			continue
		}
		if cached != nil && !page[i].Unread {
			s.attach(&e, &cached[i])
		}
		s.head.Push(e)
	}
	q.group.Batch.pageOf, s.pageLength = s.stored, len(page)
}

// Load gives the message of an entry that has left its sub-queue. It is valid within the critical section,
// and if it comes from the store only until the next read. It gives nil if the entry is lost, or if the store cannot be read for now.
func (q *Messages) Load(e *Entry) *message.Message {
	if e.message != nil {
		return &e.message.Message
	}
	s, b, ahead := q.subQueue(e.priority), q.group.Batch, 1
	if b.pageOf == s.stored {
		ahead = readAheadBytes
	}
	found := b.findInPage(s.stored, e.Seq)
	if found == nil {
		page, ok := q.read(store.Request{SubQueue: s.stored, From: e.Seq, MaxBytes: ahead, ReadsLarge: true})
		if !ok {
			return nil
		}
		if b.pageOf = s.stored; len(page) > 0 && page[0].Seq == e.Seq {
			found = &page[0]
		}
	}
	// The store skips a damaged message that it takes for a transient one from before the last start.
	if found == nil || found.Lost {
		q.dropLost(e)
		return nil
	}
	return &found.Message
}

// read fills the batch's page. The caller sets pageOf, if the page may be reused.
func (q *Messages) read(request store.Request) (page []store.StoredMessage, ok bool) {
	b := q.group.Batch
	if b.clearPage(); b.page == nil {
		b.page = *pages.Get().(*[]store.StoredMessage)
	}
	var err error
	if b.page, err = b.read(request, b.page); err != nil {
		b.ReadErr = q.owner.ReadFailed(err)
	}
	b.Work += readWork
	for i := 0; i < len(b.page) && !b.Fetched.Answers(request); i++ {
		b.Work += b.page[i].Message.Size()
	}
	return b.page, err == nil
}

// dropLost ends an entry whose message the store has set aside as damaged.
func (q *Messages) dropLost(e *Entry) {
	e.Lost = true
	q.Remove(e)
	q.owner.MessagesLost(1, "priority", e.priority, "message", e.Seq)
}
