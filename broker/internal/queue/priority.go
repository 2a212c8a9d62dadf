package queue

import (
	"cmp"
	"slices"
)

// In format 1 a queue with fixed priorities had only a normal and a high one. Those two sub-queues now stand for the
// default and the highest priority, the top of their old ranges, so that no message overtakes an older one of its own
// priority. The others are stored after them.
const (
	storedNormal, storedHigh, storedOthers = 0, 1, 2
	// allPrioritiesFormat is the first storage format that has the others.
	allPrioritiesFormat = 2
)

// priorityOf gives the sub-queue for a message.
func (q *Messages) priorityOf(a *Attributes) uint8 {
	switch t := q.Type; {
	case t.MaxPriority == 0:
		return min(a.Priority, q.Settings.MaxPriority)
	case !a.HasPriority:
		return t.DefaultPriority
	case q.group.Batch.store.Format() >= allPrioritiesFormat:
		return min(a.Priority, t.MaxPriority)
	case a.Priority > t.DefaultPriority:
		return t.MaxPriority
	default:
		return t.DefaultPriority
	}
}

// storedPriority gives the number under which the store has a sub-queue.
func (q *Messages) storedPriority(priority uint8) uint8 {
	switch t := q.Type; {
	case t.MaxPriority == 0:
		return priority
	case priority == t.DefaultPriority:
		return storedNormal
	case priority == t.MaxPriority:
		return storedHigh
	default:
		return storedOthers + priority
	}
}

// restoredPriority undoes storedPriority.
func (q *Messages) restoredPriority(stored uint8) uint8 {
	switch t := q.Type; {
	case t.MaxPriority == 0:
		return stored
	case stored == storedNormal:
		return t.DefaultPriority
	case stored == storedHigh:
		return t.MaxPriority
	default:
		return stored - storedOthers
	}
}

// subQueue finds the one with that priority, and adds it if need be.
func (q *Messages) subQueue(priority uint8) *SubQueue {
	if len(q.subQueues) > 0 && q.subQueues[0].priority == priority {
		return q.subQueues[0]
	}
	return q.searchSubQueue(priority)
}

func (q *Messages) searchSubQueue(priority uint8) *SubQueue {
	i, found := slices.BinarySearchFunc(q.subQueues, priority, func(s *SubQueue, p uint8) int { return cmp.Compare(p, s.priority) })
	if !found {
		q.subQueues = slices.Insert(q.subQueues, i, &SubQueue{queue: q, priority: priority})
	}
	return q.subQueues[i]
}

// Front gives the sub-queue whose first message is the next to leave, or nil if no message is ready.
func (q *Messages) Front() *SubQueue {
	if len(q.subQueues) > 1 && q.Type.RequeuedFirst {
		if s := q.firstRequeued(); s != nil {
			return s
		}
	}
	for _, s := range q.subQueues {
		if s.count() > 0 {
			return s
		}
	}
	return nil
}

// firstRequeued gives the sub-queue with the first of all requeued entries, or nil.
func (q *Messages) firstRequeued() (first *SubQueue) {
	for _, s := range q.subQueues {
		if len(s.requeued) > 0 && (first == nil || int32(s.requeued[0].requeueOrder-first.requeued[0].requeueOrder) < 0) {
			first = s
		}
	}
	return first
}
