package engine

import (
	"container/heap"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// entry is one message in one queue. It has a message, or a seq to read one by, or both.
type entry struct {
	message *message.Message
	seq     uint64 // in the store's lane; zero if it is not stored
	order   uint64 // counts the lane's arrivals, so that it can be named, and return to its place
	expires int64  // Unix milliseconds; zero for never
	size    int32  // of the body
	weight  int32  // what it is charged to the cache while it waits
	returns uint32
	turn    uint32 // when it came back to a quorum queue
	// failures is how many of the returns were by Fail, or by the end of a session.
	failures uint8
	// transient marks one that is stored only to save memory.
	transient, redelivered bool
}

// before orders the entries that came back.
func (e *entry) before(other *entry) bool {
	if e.turn != other.turn {
		return int32(e.turn-other.turn) < 0
	}
	return e.order < other.order
}

func (e *entry) tally() store.Tally {
	t := store.Tally{Messages: 1, Bytes: int64(e.size)}
	if e.transient {
		t.TransientMessages, t.TransientBytes = t.Messages, t.Bytes
	}
	return t
}

// lane holds the ready messages of one priority in three parts, which are served in this order:
// those that came back, the head in memory, and the backlog, of which memory has only a count.
type lane struct {
	queue    *queue
	priority uint8
	returned returnedEntries
	head     deque.Deque[entry]
	cached   int64
	arrived  uint64 // the order of the latest entry

	stored         *store.Lane
	nextSeq        uint64
	backlog        store.Tally // what is stored from backlogFrom on
	backlogFrom    uint64
	deliveredBelow uint64
	recalled       []store.Stored // read ahead for entries without a message
}

func (l *lane) count() int64 { return int64(len(l.returned)+l.head.Len()) + l.backlog.Messages }

// peek points to the first entry of a lane that has one. It gives nil if that cannot be read.
func (l *lane) peek() *entry {
	if len(l.returned) > 0 {
		return &l.returned[0]
	}
	if l.head.Len() == 0 && !l.pageIn() {
		return nil
	}
	return l.head.At(0)
}

// pop removes the entry that peek gave.
func (l *lane) pop() (e entry) {
	if len(l.returned) > 0 {
		e = heap.Pop(&l.returned).(entry)
	} else {
		e = l.head.Pop()
		l.queue.noteServed(l)
	}
	l.charge(-e.weight)
	l.queue.changeReady(-1, -int64(e.size))
	return e
}

// take is pop with the entry's message. If that cannot be read it is nil, and the entry stays.
func (l *lane) take() (entry, *message.Message) {
	e := l.pop()
	m := l.messageOf(&e)
	if m == nil {
		l.putBack(e)
	}
	return e, m
}

// push adds an entry at the end: to the head if it has its message or is the only one, else to the backlog.
func (l *lane) push(e entry) {
	l.queue.noteArrived(l)
	if e.message != nil || l.count() == 0 {
		l.head.Push(e)
		l.charge(e.weight)
	} else {
		if l.backlog.Messages == 0 {
			l.backlogFrom = e.seq
		}
		l.changeBacklog(&e, 1)
	}
	l.queue.changeReady(1, int64(e.size))
	l.queue.stir()
}

// putBack returns an entry that has left the lane to its old place.
func (l *lane) putBack(e entry) {
	e.weight = 0
	if e.message != nil {
		e.weight = int32(e.message.Size() + messageOverhead + entryOverhead)
	}
	heap.Push(&l.returned, e)
	l.charge(e.weight)
	l.queue.changeReady(1, int64(e.size))
	l.queue.stir()
}

// remove ends an entry that has left the lane.
func (l *lane) remove(e *entry) {
	if e.seq != 0 {
		l.queue.vhost.write().Remove(l.stored, e.seq, e.seq+1, e.tally())
	}
}

func (l *lane) purge() {
	for len(l.returned)+l.head.Len() > 0 {
		e := l.pop()
		l.remove(&e)
	}
	if l.backlog.Messages > 0 {
		l.queue.vhost.write().Remove(l.stored, l.backlogFrom, l.nextSeq, l.backlog)
		l.queue.changeReady(-l.backlog.Messages, -l.backlog.Bytes)
	}
	l.forget()
}

// forget lets go of the lane's memory.
func (l *lane) forget() {
	l.queue.vhost.engine.cache.free.Add(l.cached)
	l.returned, l.head, l.cached, l.backlog, l.recalled = nil, deque.Deque[entry]{}, 0, store.Tally{}, nil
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
