// Package queue holds the messages of a queue: their order, which of them are in memory, and their
// place in the store. It knows nothing of consumers, exchanges or locks. The engine decides when a
// message is delivered or dead-lettered, and calls this package under the vhost's lock.
//
// A queue's Messages has a SubQueue for each priority in use, and a message in it is an Entry. An
// entry that has been popped is the caller's, who ends it with Remove or gives it back with Requeue.
// A message that is not ready before a certain time waits apart from these: see delayed.go.
// The messages of a stream stay when they are read: see stream.go.
//
// What sets one type of queue apart from another is a table, arguments.QueueTypeSpec. It lies outside
// the broker because the operator checks declarations against it too.
package queue

import (
	"container/heap"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

// Group is what the queues of one vhost share, and their totals. The vhost's lock guards it.
type Group struct {
	Cache *Cache
	// Batch belongs to the critical section that now has the vhost's lock.
	Batch *Batch

	Depth stats.Depth
	Meter stats.Meter
	// Requeued counts the requeued entries that are in memory.
	Requeued int64
	// CachedBytes is the vhost's part of the cache.
	CachedBytes int64
	// pageBytes is the part of that which the readers of its streams hold.
	pageBytes     int64
	metadataBytes int64
	// shared has the delayed messages that are soon due, and that the store has once for several queues.
	shared map[store.Location]*sharedMessage
}

// Bytes is the size of all the vhost's messages.
func (g *Group) Bytes() int64 { return g.Depth.Bytes() + g.metadataBytes }

// Owner is what has a queue's Messages. It is told of trouble with their storage.
type Owner interface {
	// DefineBucket gives what a new bucket is stored with, or nil if it is not to survive a restart.
	DefineBucket(catalog.Bucket) []byte
	// ReadFailed follows a read that may succeed later. It gives the error for Batch.ReadErr.
	ReadFailed(cause error) error
	// MessagesLost follows messages that were damaged on disk, and have left the queue. where is for the log.
	MessagesLost(count int64, where ...any)
}

// Messages is the contents of one queue.
type Messages struct {
	// Settings and Type are set by Configure.
	Settings arguments.Queue
	Type     *arguments.QueueTypeSpec
	Depth    stats.Depth
	Meter    stats.Meter
	// Stored is nil for a temporary queue, until its messages no longer fit in memory.
	Stored *store.Queue
	// Stream is nil unless the queue is one.
	Stream *Stream
	// OnRemove, if set, is given the Tag of each entry that leaves the queue for good.
	OnRemove func(tag uint32, transient bool)

	group     *Group
	owner     Owner
	subQueues []*SubQueue // highest priority first
	delayed   *schedule   // nil while no message is delayed
	loans     loans       // nil while no message is lent
	// deadLetters have left their sub-queues, and no other queue has taken them yet. They count as unacknowledged.
	deadLetters deque.Deque[Entry]
	// metadataBytes estimates what the messages have beside their bodies, beyond FreeMetadataBytes each.
	metadataBytes int64
	// epoch tells the queue's message ids from those of any other queue or start. It is zero until a scan needs it.
	epoch uint32
	// splits counts the pages of delayed messages that have moved to narrower buckets. None was due after splitUntil.
	splits, splitUntil int64
	// requeues numbers the calls of RequeueCounted, whose entries are served in that order.
	requeues uint32
	// full says that the queue has been over a limit, and is not yet back at its type's ReopenPercent.
	full bool
}

// New gives an empty queue, which acts as a classic one until it is configured.
func New(group *Group, owner Owner) Messages {
	return Messages{Type: arguments.LookupQueueType(arguments.Classic), group: group, owner: owner}
}

// Configure sets what the queue's arguments and policies come to.
func (q *Messages) Configure(settings arguments.Queue) {
	q.Settings, q.Type = settings, arguments.LookupQueueType(settings.Type)
}

// Restore takes over the messages that the store has for the queue. It reads none of them. Type must be set.
func (q *Messages) Restore(stored *store.Queue) {
	q.Stored = stored
	for _, sub := range stored.SubQueues() {
		s, sent := q.subQueue(q.restoredPriority(sub.Priority())), sub.State().Delivered
		s.deliveredBelow, s.mark = sent, deliveredMark{below: sent, committed: sent}
		s.restore(sub)
		q.changeMetadata(max(sub.MeanEnvelope()-FreeMetadataBytes, 0) * sub.State().Totals.Messages)
	}
}

// Replace is Restore for a queue that is in use, and empty. The caller deletes what it had in the store.
func (q *Messages) Replace(stored *store.Queue) {
	q.subQueues, q.epoch = nil, 0
	q.Restore(stored)
}

func (q *Messages) tx() store.Tx { return q.group.Batch.Tx() }

// Remove ends an entry that has left its sub-queue, in memory and in the store.
func (q *Messages) Remove(e *Entry) {
	q.unstore(e)
	q.noteRemoved(e)
}

// unstore lets go of an entry's message, which has left the queue or is stored anew.
func (q *Messages) unstore(e *Entry) {
	s := q.subQueue(e.priority)
	if s.detach(e); e.Seq != 0 {
		q.tx().Remove(s.stored, e.Seq, e.Seq+1, e.totals())
	} else if q.loans != nil {
		q.endLoan(e)
	}
}

func (q *Messages) noteRemoved(e *Entry) {
	if q.releaseMetadata(1); q.OnRemove != nil {
		q.OnRemove(e.Tag, e.Transient)
	}
}

// Requeue returns an entry to its old place.
func (q *Messages) Requeue(e Entry) {
	heap.Push(&q.subQueue(e.priority).requeued, e)
	q.group.Requeued++
	q.changeReady(1, int64(e.Size))
}

// RequeueCounted returns an entry to the front, behind those that were requeued before it, and stores its new counts.
func (q *Messages) RequeueCounted(e Entry) {
	q.requeues++
	e.requeueOrder = q.requeues
	q.Requeue(e)
	q.SaveDeliveryState(&e)
}

// RequeueAtBack stores an entry again at the end of its sub-queue, with m as its message.
func (q *Messages) RequeueAtBack(e Entry, m *message.Message) {
	s := q.subQueue(e.priority)
	q.unstore(&e)
	s.lastOrder++
	e.order, e.requeueOrder = s.lastOrder, 0
	q.group.Batch.BeginMessage()
	s.place(&e)
	q.group.Batch.EndMessage(m)
	s.push(e)
}

// SaveDeliveryState stores the counts and the reason of death of an entry, if the store has it.
func (q *Messages) SaveDeliveryState(e *Entry) {
	if e.Seq != 0 {
		q.tx().SetDeliveryState(q.subQueue(e.priority).stored, e.Seq, e.DeliveryState())
	}
}

// PendingDeadLetters counts the entries that wait to be dead-lettered.
func (q *Messages) PendingDeadLetters() int { return q.deadLetters.Len() }

// AddDeadLetter keeps an entry that cannot be dead-lettered yet, behind the other pending ones.
func (q *Messages) AddDeadLetter(e Entry) {
	if e.Seq != 0 {
		q.Uncache(&e)
	}
	q.deadLetters.Push(e)
	q.ChangeUnacked(1, int64(e.Size))
}

// TakeDeadLetter takes the first pending dead letter.
func (q *Messages) TakeDeadLetter() Entry {
	e := q.deadLetters.Pop()
	if q.ChangeUnacked(-1, -int64(e.Size)); q.deadLetters.Len() == 0 {
		q.deadLetters.Shrink()
	}
	return e
}

// ReturnDeadLetter undoes TakeDeadLetter.
func (q *Messages) ReturnDeadLetter(e Entry) {
	q.deadLetters.PushFront(e)
	q.ChangeUnacked(1, int64(e.Size))
}

// Purge removes ready messages until there are none, or the batch has used its quota. It gives their number.
func (q *Messages) Purge() (purged int64) {
	for _, s := range q.subQueues {
		purged += s.purge()
	}
	return purged
}

// Clear empties a deleted queue, and leaves only Stored for the caller to delete. Of the entries that are
// still delivered, the caller then only calls Uncache.
func (q *Messages) Clear() {
	for _, s := range q.subQueues {
		s.clear()
	}
	q.clearDelayed()
	for q.deadLetters.Len() > 0 {
		e := q.deadLetters.Pop()
		q.Uncache(&e)
	}
	q.changeReady(-q.Depth.Ready, -q.Depth.ReadyBytes)
	q.ChangeUnacked(-q.Depth.Unacked, -q.Depth.UnackedBytes)
	q.changeMetadata(-q.metadataBytes)
}
