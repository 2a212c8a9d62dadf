package dedup

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

// The ids are in a queue of the store that no client sees. These are its sub-queues. A message in the first has
// the ids that came together, and the time of that in place of an expiry. One in the second has one id.
const windowSubQueue, queuedSubQueue = 0, 1

const (
	// queuedBytes is about what an id takes while its message is queued.
	queuedBytes = 64
	// tagSpread is queue.MaxTag by the golden ratio, whose multiples lie far apart.
	tagSpread = 663_608_941
)

// IDs is what one queue or exchange remembers.
type IDs struct {
	Settings arguments.Deduplication
	// Define gives what the ids are stored with, or nil if they are not to survive a restart.
	Define func() []byte

	stored *store.Queue
	window window
	// unsaved has the latest ids of the window, which came at unsavedAt.
	unsaved   []byte
	unsavedAt int64
	// queued has the ids of the messages in the queue, and their sequence numbers. One that the store has lost is stale.
	queued map[ID]uint64
}

// Restore reads the ids that the store has.
func (s *IDs) Restore(stored *store.Queue) error {
	s.stored = stored
	for _, sub := range stored.SubQueues() {
		if err := sub.ReadAll(func(m *store.StoredMessage) { s.restore(sub.Priority(), m) }); err != nil {
			return err
		}
	}
	if s.window.count() > 0 {
		s.window.indexAll()
	}
	return nil
}

func (s *IDs) restore(subQueue uint8, m *store.StoredMessage) {
	for ids := m.Message.Body; len(ids) >= idBytes; ids = ids[idBytes:] {
		if subQueue == windowSubQueue {
			s.window.push(ID(ids), m.Expires)
		} else {
			s.noteQueued(ID(ids), m.Seq)
		}
	}
	if subQueue == windowSubQueue && s.window.count() > 0 {
		s.window.last().noteStored(m.Seq, m.BodySize)
	}
}

// Stored gives the queue of the store that has the ids, or nil.
func (s *IDs) Stored() *store.Queue { return s.stored }

// Has reports whether a message is a second copy. That of a transient message is one only if it is transient too.
func (s *IDs) Has(id ID, transient bool, now int64) bool {
	return s.has(id, now) || transient && s.has(id.as(true), now)
}

func (s *IDs) has(id ID, now int64) bool {
	if s.Settings.WhileQueued {
		seq, known := s.queued[id]
		return known && s.stored.SubQueue(queuedSubQueue).Has(seq)
	}
	at, age, known := s.window.find(id)
	return known && now <= at+s.Settings.Window && (s.Settings.Size == 0 || age < s.Settings.Size)
}

// Add remembers an id for the window, or for ttl if that is above zero. Save must follow in the same batch.
// With WhileQueued it gives the tag that Remove takes.
func (s *IDs) Add(b *queue.Batch, id ID, transient bool, ttl int64) (tag uint32) {
	if id = id.as(transient); s.Settings.WhileQueued {
		placement := []store.Placement{{SubQueue: s.subQueue(b, queuedSubQueue), Transient: transient}}
		b.Store(&message.Message{Body: id[:]}, placement)
		s.noteQueued(id, placement[0].Seq)
		return TagOf(s.stored.ID(), queuedSubQueue, placement[0].Seq)
	}
	at := b.Now
	if ttl > 0 {
		at = max(at+ttl-s.Settings.Window, 1)
	}
	if at != s.unsavedAt || s.window.lastIsFull() {
		s.Save(b)
	}
	if s.window.add(id, at); !transient {
		s.unsaved, s.unsavedAt = append(s.unsaved, id[:]...), at
	}
	return 0
}

// Save stores the ids that Add has left unsaved.
func (s *IDs) Save(b *queue.Batch) {
	if len(s.unsaved) == 0 {
		return
	}
	placement := [1]store.Placement{{SubQueue: s.subQueue(b, windowSubQueue), Expires: s.unsavedAt}}
	b.Store(&message.Message{Body: s.unsaved}, placement[:])
	s.window.last().noteStored(placement[0].Seq, len(s.unsaved))
	s.unsaved = s.unsaved[:0]
}

func (s *IDs) subQueue(b *queue.Batch, number uint8) *store.SubQueue {
	if s.stored == nil {
		s.stored = b.Tx().CreateQueue(s.Define())
	}
	return s.stored.SubQueue(number)
}

// Expire forgets ids that have left the window, as far as the quota goes. It gives when to call it again, or zero.
func (s *IDs) Expire(b *queue.Batch) (next int64) {
	s.Save(b)
	for w := &s.window; w.count() > 0; b.Work += chunkWork {
		first := w.first()
		due := first.latest + s.Settings.Window + 1
		if size := s.Settings.Size; size > 0 && w.count()-int64(len(first.ids)) >= size {
			due = b.Now
		}
		if due > b.Now || b.QuotaUsed() {
			return due
		}
		if first.storedBelow > 0 {
			b.Tx().Remove(s.subQueue(b, windowSubQueue), 0, first.storedBelow, first.stored)
		}
		w.dropFirst()
	}
	s.unsaved = nil
	return 0
}

// HoldsOtherKind reports whether it has ids that only other Settings go by.
func (s *IDs) HoldsOtherKind() bool {
	if s.Settings.WhileQueued {
		return s.window.count() > 0
	}
	return s.queued != nil
}

// IsFull reports whether it has as many ids as one may.
func (s *IDs) IsFull() bool {
	return s.window.count()+int64(len(s.queued)) > arguments.MaxRememberedIDs+2*chunkIDs
}

// Count is about how many ids it remembers.
func (s *IDs) Count() int64 { return s.window.count() + s.countQueued() }

// Bytes is the memory that it takes.
func (s *IDs) Bytes() int64 { return s.window.bytes() + int64(len(s.queued))*queuedBytes }

// Clear forgets all ids.
func (s *IDs) Clear(b *queue.Batch) {
	if s.stored != nil {
		b.Tx().DeleteQueue(s.stored)
	}
	*s = IDs{Settings: s.Settings, Define: s.Define}
}

// TagOf gives the tag of the message whose id has this place in a queue of the store. It is zero for an id of a window.
func TagOf(queueID uint64, subQueue uint8, seq uint64) uint32 {
	if subQueue != queuedSubQueue {
		return 0
	}
	return uint32((firstTag(queueID)+seq-1)%queue.MaxTag) + 1
}

// firstTag is elsewhere after each Clear, since the messages from before that still have their tags.
func firstTag(queueID uint64) uint64 { return queueID * tagSpread % queue.MaxTag }

func (s *IDs) noteQueued(id ID, seq uint64) {
	if s.queued == nil {
		s.queued = map[ID]uint64{}
	}
	s.queued[id] = seq
}

func (s *IDs) countQueued() int64 {
	if s.queued == nil {
		return 0
	}
	return s.stored.SubQueue(queuedSubQueue).State().Totals.Messages
}

// Remove forgets the id of a message that has left the queue. transient is as it was for Add.
func (s *IDs) Remove(b *queue.Batch, tag uint32, transient bool) {
	if tag == 0 || s.queued == nil {
		return
	}
	sub := s.stored.SubQueue(queuedSubQueue)
	for seq := (uint64(tag)-1+queue.MaxTag-firstTag(s.stored.ID()))%queue.MaxTag + 1; seq < sub.Next(); seq += queue.MaxTag {
		if sub.Has(seq) {
			b.Tx().Remove(sub, seq, seq+1, store.TotalsOf(idBytes, transient))
			break
		}
	}
	// A tag does not lead back to its id, so the stale ones go together, once they are the majority.
	if live := s.countQueued(); live == 0 {
		s.queued = nil
	} else if int64(len(s.queued)) > 2*live+chunkIDs {
		stale := s.queued
		s.queued = make(map[ID]uint64, live)
		for id, seq := range stale {
			if sub.Has(seq) {
				s.queued[id] = seq
			}
		}
	}
}
