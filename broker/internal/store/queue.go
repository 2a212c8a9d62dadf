package store

import (
	"bytes"
	"cmp"
	"slices"
)

// Queue is a definition and its lanes. A queue and its lanes are for one goroutine at a time, their
// owner. The owner changes them under Store.mu, for the compactor's sake, and reads them without it.
type Queue struct {
	store      *Store
	id         uint64
	definition []byte
	lanes      []*SubQueue // by rising priority
	deleted    bool
	// copiedFor is the serial of the last snapshot that has, or does not need, this queue.
	copiedFor uint32
}

// ID gives a number that no other queue has had or will have.
func (q *Queue) ID() uint64 { return q.id }

// Definition gives what the queue was last defined with. The caller must not change it.
func (q *Queue) Definition() []byte { return q.definition }

// SubQueues gives the lanes made so far, by rising priority.
func (q *Queue) SubQueues() []*SubQueue { return slices.Clone(q.lanes) }

// SubQueue gives the lane of a priority, and makes it if need be.
func (q *Queue) SubQueue(priority uint8) *SubQueue {
	if i, found := q.findLane(priority); found {
		return q.lanes[i]
	}
	q.store.mu.Lock()
	defer q.store.mu.Unlock()
	return q.lane(priority)
}

func (q *Queue) findLane(priority uint8) (int, bool) {
	return slices.BinarySearchFunc(q.lanes, priority, func(l *SubQueue, priority uint8) int {
		return cmp.Compare(l.priority, priority)
	})
}

// lane is Lane under Store.mu.
func (q *Queue) lane(priority uint8) *SubQueue {
	i, found := q.findLane(priority)
	if !found {
		lane := &SubQueue{queue: q, priority: priority}
		lane.live, lane.delivered = liveSet{first: 1, next: 1}, 1
		q.lanes = slices.Insert(q.lanes, i, lane)
	}
	return q.lanes[i]
}

func (q *Queue) define(definition []byte) {
	q.preserve()
	q.definition = bytes.Clone(definition)
}
