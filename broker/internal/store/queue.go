package store

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
)

// Queue is a definition and its sub-queues. They are for one goroutine at a time, their owner. The
// owner changes them under Store.mu, for the compactor's sake, and reads them without it.
type Queue struct {
	store      *Store
	id         uint64
	definition []byte
	subQueues  []*SubQueue // by rising priority
	deleted    bool
	// captured is the number of the last checkpoint that has, or does not need, this queue.
	captured uint32
}

// ID gives a number that no other queue has had or will have.
func (q *Queue) ID() uint64 { return q.id }

// Definition gives what the queue was last defined with. The caller must not change it.
func (q *Queue) Definition() []byte { return q.definition }

// SubQueues gives those made so far, by rising priority.
func (q *Queue) SubQueues() []*SubQueue { return slices.Clone(q.subQueues) }

// SubQueue gives that of a priority, and makes it if need be.
func (q *Queue) SubQueue(priority uint8) *SubQueue {
	if i, found := q.find(priority); found {
		return q.subQueues[i]
	}
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	return q.subQueueLocked(priority)
}

func (q *Queue) find(priority uint8) (int, bool) {
	return slices.BinarySearchFunc(q.subQueues, priority, func(sub *SubQueue, priority uint8) int {
		return cmp.Compare(sub.Priority(), priority)
	})
}

func (q *Queue) subQueueLocked(priority uint8) *SubQueue {
	i, found := q.find(priority)
	if !found {
		state := format.SubQueue{QueueID: q.id, Priority: priority, Live: seqset.Set{First: 1, Next: 1}, Delivered: 1}
		q.subQueues = slices.Insert(q.subQueues, i, &SubQueue{queue: q, state: state})
	}
	return q.subQueues[i]
}

// The changes that records stand for are the methods below and those of SubQueue. A Tx and an applier
// both make them through these, under Store.mu.

func (s *Store) put(key string, value []byte) {
	s.captureKey(key)
	s.catalog[key] = bytes.Clone(value)
}

func (s *Store) deleteKey(key string) {
	s.captureKey(key)
	delete(s.catalog, key)
}

func (s *Store) createQueue(id uint64, definition []byte) *Queue {
	q := &Queue{store: s, id: id, definition: bytes.Clone(definition), captured: s.captures}
	s.queues[id] = q
	s.lastQueueID = max(s.lastQueueID, id)
	return q
}

func (q *Queue) define(definition []byte) {
	q.capture()
	q.definition = bytes.Clone(definition)
}

func (s *Store) deleteQueue(q *Queue) {
	q.capture()
	delete(s.queues, q.id)
	q.deleted = true
	for _, sub := range q.subQueues {
		sub.remove(seqset.Between(0, sub.Next()), sub.state.Totals)
	}
}

// restart ends what does not outlive a crash: temporary queues and transient messages.
func (s *Store) restart(allSent bool) {
	for _, q := range s.queues {
		if q.definition == nil {
			s.deleteQueue(q)
		}
		for _, sub := range q.subQueues {
			sub.restart(allSent)
		}
	}
}
