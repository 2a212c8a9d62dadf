package queue

import (
	"cmp"
	"slices"
)

// priorityMix is the state of a queue whose type has two priorities. Such a queue mixes them, so
// that the high one cannot starve the normal one.
type priorityMix struct {
	// served counts the messages that have left, modulo the type's NormalEvery.
	served uint8
	// olderHigh is how many messages of high priority came before the oldest of normal priority.
	olderHigh int64
}

// priorityOf gives the sub-queue for a message's priority.
func (q *Messages) priorityOf(priority uint8) uint8 {
	if high := q.Type.HighPriority; high > 0 {
		return min(priority/high, 1)
	}
	return min(priority, q.Settings.MaxPriority)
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
	if all := q.subQueues; len(all) == 2 && q.Type.HighPriority > 0 && all[0].count() > 0 && all[1].count() > 0 {
		return q.mix(all[0], all[1])
	}
	for _, s := range q.subQueues {
		if s.count() > 0 {
			return s
		}
	}
	return nil
}

// mix picks between two sub-queues that both have messages. Requeued ones come first, in their own order.
func (q *Messages) mix(high, normal *SubQueue) *SubQueue {
	switch {
	case len(normal.requeued) > 0 && (len(high.requeued) == 0 || normal.requeued[0].before(&high.requeued[0])):
		return normal
	case len(high.requeued) == 0 && q.served == q.Type.NormalEvery-1 && q.olderHigh == 0:
		return normal
	default:
		return high
	}
}

// noteArrived is called before a message is added to the end of a sub-queue.
func (q *Messages) noteArrived(s *SubQueue) {
	if high := q.subQueues[0]; s != high && s.count() == 0 {
		q.olderHigh = high.count() - int64(len(high.requeued))
	}
}

// noteServed is called when a message leaves a sub-queue for the first time.
func (q *Messages) noteServed(s *SubQueue) {
	if q.served++; q.served >= q.Type.NormalEvery {
		q.served = 0
	}
	if s.priority > 0 {
		q.olderHigh = max(q.olderHigh-1, 0)
	}
}
