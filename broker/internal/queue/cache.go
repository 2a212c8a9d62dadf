package queue

import (
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	// MessageOverhead is what a message takes beside its bytes.
	MessageOverhead = 128
	// entryOverhead is what its place in one queue takes.
	entryOverhead = 64
)

// Cache is the memory for messages that all queues and open transactions share. What does not fit is in the store alone.
type Cache struct {
	// Free is in bytes. Whoever keeps a message in memory subtracts its Weight.
	Free atomic.Int64
}

// Weight is what a message takes of the cache when it is in so many queues.
func Weight(m *message.Message, queues int) int {
	return m.Size() + MessageOverhead + queues*entryOverhead
}

// cachedMessage is charged to the cache once, for as long as any entry refers to it.
type cachedMessage struct {
	message.Message
	weight, references int32
}

func newCachedMessage(m *message.Message) *cachedMessage {
	return &cachedMessage{Message: m.Share(), weight: int32(Weight(m, 0))}
}

// Cache keeps a copy of m in memory, as the message of an entry that has none there.
func (q *Messages) Cache(e *Entry, m *message.Message) {
	q.subQueue(e.priority).attach(e, newCachedMessage(m))
}

// Uncache takes an entry's message out of memory, if it is there.
func (q *Messages) Uncache(e *Entry) { q.subQueue(e.priority).detach(e) }

// allowance is how much more the sub-queue may keep in memory. It depends on what is free, so the first
// long queues cannot take it all. It is far less without a consumer, since nobody would read it soon.
func (s *SubQueue) allowance() int64 {
	limit := s.queue.group.Cache.Free.Load()
	if s.queue.Depth.Consumers == 0 {
		limit /= 32
	}
	return limit - s.cachedBytes
}

// attach gives an entry its message. The sub-queue counts all of it, since it may be the last to refer to it.
func (s *SubQueue) attach(e *Entry, m *cachedMessage) {
	e.message = m
	if m.references++; m.references == 1 {
		m.Memory.Hold()
	}
	s.charge(m, m.references == 1, +1)
}

func (s *SubQueue) detach(e *Entry) {
	if m := e.message; m != nil {
		e.message = nil
		if m.references--; m.references == 0 && m.Memory != nil {
			b := s.queue.group.Batch
			b.released = append(b.released, m.Memory)
		}
		s.charge(m, m.references == 0, -1)
	}
}

func (s *SubQueue) charge(m *cachedMessage, onlyReference bool, sign int64) {
	bytes := int64(m.weight) + entryOverhead
	if s.cachedBytes += sign * bytes; !onlyReference {
		bytes = entryOverhead
	}
	group := s.queue.group
	group.CachedBytes += sign * bytes
	group.Cache.Free.Add(-sign * bytes)
}

// cachePage gives nil if the page's messages do not fit. They share their memory, so the last is charged for all.
func cachePage(page []store.StoredMessage, allowance int64) []cachedMessage {
	weight, last := 0, -1
	for i := range page {
		if weight += Weight(&page[i].Message, 0); !page[i].Unread && !page[i].Lost {
			last = i
		}
	}
	if last < 0 || int64(weight) > allowance {
		return nil
	}
	cached := make([]cachedMessage, len(page))
	for i := range page {
		cached[i].Message = page[i].Message
	}
	cached[last].weight = int32(weight)
	return cached
}
