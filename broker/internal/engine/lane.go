package engine

import (
	"container/heap"
	"iter"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// lane holds the ready messages of one priority in three parts, which are served in this order:
// those that came back, the head in memory, and the backlog, of which memory has only a count.
type lane struct {
	queue    *liveQueue
	priority uint8
	returned returnedEntries
	head     deque.Deque[entry]
	cached   int64 // the weight of the messages that its entries hold, delivered ones too
	// unrewound is how many had come back when rewind last found an entry that is only in memory.
	unrewound int
	arrived   uint64 // the order of the latest entry

	stored         *store.SubQueue
	backlog        store.Totals // what is stored from backlogFrom on
	backlogFrom    uint64
	deliveredBelow uint64
	// backlogDue holds for as long as backlogDueFrom is backlogFrom.
	backlogDue     int64
	backlogDueFrom uint64
}

func (l *lane) count() int64 { return int64(len(l.returned)+l.head.Len()) + l.backlog.Messages }

// peek points to the first entry, or gives nil if that is yet to be paged in.
func (l *lane) peek() *entry {
	switch {
	case len(l.returned) > 0:
		return &l.returned[0]
	case l.head.Len() > 0:
		return l.head.At(0)
	}
	return nil
}

// dueAt is that of the first entry of a lane that has one, or else earlier.
func (l *lane) dueAt() int64 {
	if e := l.peek(); e != nil {
		return e.dueAt()
	}
	return l.backlogDueAt()
}

// inMemory yields the entries that came back, in any order, and then those of the head.
func (l *lane) inMemory() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for i := range l.returned {
			if !yield(&l.returned[i]) {
				return
			}
		}
		for i := 0; i < l.head.Len() && yield(l.head.At(i)); i++ {
			continue
		}
	}
}

// pop removes the entry that peek gave.
func (l *lane) pop() (e entry) {
	if len(l.returned) > 0 {
		e = heap.Pop(&l.returned).(entry)
		l.queue.vhost.returned--
		l.unrewound = min(l.unrewound, len(l.returned))
	} else {
		e = l.head.Pop()
		l.queue.noteServed(l)
	}
	l.queue.changeReady(-1, -int64(e.size))
	return e
}

// take is pop with the entry's message. If that cannot be read it is nil, and the entry stays unless it is lost.
func (l *lane) take() (entry, *message.Message) {
	e := l.pop()
	m := l.messageOf(&e)
	if m == nil && !e.lost {
		l.putBack(e)
	}
	return e, m
}

// push adds an entry at the end: to the head if it has its message or is the only one, else to the backlog.
func (l *lane) push(e entry) {
	l.queue.noteArrived(l)
	if e.message != nil || l.count() == 0 {
		l.head.Push(e)
	} else {
		if l.backlog.Messages == 0 {
			l.backlogFrom, l.backlogDue, l.backlogDueFrom = e.seq, e.dueAt(), e.seq
		}
		l.backlog.Add(e.tally(), +1)
	}
	l.queue.changeReady(1, int64(e.size))
	l.queue.stir()
}

// putBack returns an entry that has left the lane to its old place.
func (l *lane) putBack(e entry) {
	heap.Push(&l.returned, e)
	l.queue.vhost.returned++
	l.queue.changeReady(1, int64(e.size))
	l.queue.stir()
}

// remove ends an entry that has left the lane.
func (l *lane) remove(e *entry) {
	v := l.queue.vhost
	if l.detach(e); e.seq != 0 {
		v.write().Remove(l.stored, e.seq, e.seq+1, e.tally())
	}
	if l.queue.releaseEnvelopes(1); l.queue == v.parking.queue {
		v.parking.count(e.origin, -1)
	}
}

// purge removes ready messages until there are none, or the hold has done its share.
func (l *lane) purge() (purged int64) {
	v := l.queue.vhost
	for ; l.count() > 0 && !v.isSpent() && v.readErr == nil; v.work += messageWork {
		switch {
		case l.peek() != nil:
			e := l.pop()
			l.remove(&e)
			purged++
		case l.queue == v.parking.queue:
			l.pageIn() // to learn where each came from
		default:
			v.write().Remove(l.stored, l.backlogFrom, l.stored.Next(), l.backlog)
			l.queue.changeReady(-l.backlog.Messages, -l.backlog.Bytes)
			l.queue.releaseEnvelopes(l.backlog.Messages)
			purged, l.backlog = purged+l.backlog.Messages, store.Totals{}
		}
	}
	l.head.Shrink()
	return purged
}

// forget lets go of the ready entries, and leaves the store as it is.
func (l *lane) forget() {
	for e := range l.inMemory() {
		l.detach(e)
	}
	l.queue.vhost.returned -= int64(len(l.returned))
	l.returned, l.head, l.backlog = nil, deque.Deque[entry]{}, store.Totals{}
}

// returnedEntries is a heap, by entry.before.
type returnedEntries []entry

func (h returnedEntries) Len() int           { return len(h) }
func (h returnedEntries) Less(i, j int) bool { return h[i].before(&h[j]) }
func (h returnedEntries) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *returnedEntries) Push(e any)        { *h = append(*h, e.(entry)) }

func (h *returnedEntries) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = entry{}
	if *h = (*h)[:last]; last == 0 {
		*h = nil
	}
	return e
}
