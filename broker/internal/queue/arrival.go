package queue

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// NoTTL is the TTL of a message that has none.
const NoTTL = -1

// Attributes is what queues need to know of a message's properties.
type Attributes struct {
	// TTL is in milliseconds, or NoTTL.
	TTL int64
	// Priority is zero unless HasPriority.
	Priority    uint8
	HasPriority bool
	Persistent  bool
	// Tag is set for a message that is being parked. See Entry.Tag.
	Tag uint32
	// DueAt, if it is still to come, is when the message is first ready, in Unix milliseconds.
	DueAt int64
	// Published says that it comes straight from a client, and Confirmed that this client is told what becomes of it.
	Published, Confirmed bool
	// Redone says that, if a crash undid its arrival, the broker itself would bring it again.
	Redone bool
	// AfterCommit says that, where it is stored, no consumer may have it before its publisher can be confirmed.
	AfterCommit bool
}

// Arrival is one message on its way into its queues. Each queue first calls Admit, and then Enqueue,
// Bypass or Delay. The store gets the message only at Batch.EndMessage, so no entry with a Seq may be removed before that.
type Arrival struct {
	Attributes
	Message *message.Message

	// cached is made when the first queue needs it. The other queues of that vhost share it, under its lock.
	cached   *cachedMessage
	cachedIn *Group
}

// Admit fills in an empty entry for an arriving message. durable says whether the queue survives a restart.
func (q *Messages) Admit(a *Arrival, durable bool, e *Entry) {
	m := a.Message
	q.Meter.Count(q.group.Batch.Now, stats.Published, 1)
	q.countMetadata(m)
	e.Size, e.Tag, e.Transient = int32(len(m.Body)), a.Tag, q.IsTransient(&a.Attributes, durable)
	if a.DueAt <= q.group.Batch.Now {
		q.number(e, &a.Attributes)
	}
}

func (q *Messages) countMetadata(m *message.Message) {
	if counted := m.Size() - len(m.Body) - FreeMetadataBytes; counted > 0 {
		q.changeMetadata(int64(counted))
	}
}

// IsTransient reports whether an arriving message would not survive a restart here.
func (q *Messages) IsTransient(a *Attributes, durable bool) bool {
	return !q.Type.StoresTransient && (!a.Persistent || !durable)
}

// number gives an entry that becomes ready its place in a sub-queue, and starts its time to live.
func (q *Messages) number(e *Entry, a *Attributes) {
	s := q.subQueue(q.priorityOf(a))
	s.lastOrder++
	e.order, e.priority, e.Expires = s.lastOrder, s.priority, q.expiry(a.TTL)
}

// expiry is when a message with this TTL of its own, arriving now, expires here. Zero is never.
func (q *Messages) expiry(ttl int64) int64 {
	if limit := q.Settings.MessageTTL; limit >= 0 && (ttl < 0 || limit < ttl) {
		ttl = limit
	}
	if ttl < 0 {
		return 0
	}
	return q.group.Batch.Now + ttl
}

// Enqueue makes an admitted message wait: in memory, in the store or in both. It reports whether memory has it.
func (q *Messages) Enqueue(e *Entry, a *Arrival) (cached bool) {
	s := q.subQueue(e.priority)
	if cached = s.backlog.Messages == 0 && a.cache(s, e); !cached || !e.Transient {
		s.place(e)
	}
	if s.push(*e); q.Type.ReopenPercent > 0 {
		q.updateFull()
	}
	return cached
}

// Bypass is for an admitted message that goes straight to a consumer. Unless that settles it, memory
// or the store keeps the message, in case it is requeued.
func (q *Messages) Bypass(e *Entry, a *Arrival, settled bool) {
	s := q.subQueue(e.priority)
	if !settled && (!e.Transient || !a.cache(s, e)) {
		s.place(e)
	}
}

// cache gives an entry the message, if its sub-queue has room for that.
func (a *Arrival) cache(s *SubQueue, e *Entry) bool {
	if int64(Weight(a.Message, 1)) > s.allowance() {
		return false
	}
	switch group := s.queue.group; {
	case a.cached == nil:
		a.cached, a.cachedIn = newCachedMessage(a.Message), group
	case a.cachedIn != group:
		a.cached, a.cachedIn = &cachedMessage{Message: a.cached.Message, weight: a.cached.weight}, group
	}
	s.attach(e, a.cached)
	return true
}
