package queue

import (
	"container/heap"
	"math"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// A delayed message waits in the store, in a bucket for its span of time. Shortly before the first message of a
// bucket is due, the bucket is prepared: its messages get timers in memory or, if they are many, move on to narrower
// buckets. So memory grows with what is due soon, and not with what waits. When its timer is due, a message is
// released: it is stored again, at the end of the ready messages.

// annotationExpires keeps the expiry of a message that waits to be retried, since its time to live runs on.
const annotationExpires = "expires"

// schedule is a queue's delayed messages.
type schedule struct {
	buckets []*bucket
	bySpan  map[catalog.Bucket]*bucket
	timers  timers
	// Of the buckets that have a rest, these have the first restTimer and the first prepareAt.
	firstRest, nextToPrepare *bucket
	// sentBy is the time of a start that found a bucket marked as delivered. A message due by then may have been sent already.
	sentBy int64
	// marked says that a bucket may have that mark.
	marked bool
}

func (q *Messages) schedule() *schedule {
	if q.delayed == nil {
		q.delayed = &schedule{bySpan: map[catalog.Bucket]*bucket{}}
	}
	return q.delayed
}

// Delay makes an admitted message wait until its DueAt.
func (q *Messages) Delay(e *Entry, due int64) {
	q.place(q.bucketOf(q.schedule().spanFor(due, q.group.Batch.Now)), e, due)
}

// Retry makes an entry that has left its sub-queue wait until a later time, with m as its message.
func (q *Messages) Retry(e *Entry, m *message.Message, due int64) {
	waiting, b := *m, q.group.Batch
	if e.Expires != 0 {
		waiting.Annotations = m.Annotations.With(annotationExpires, message.Int(e.Expires))
	}
	b.BeginMessage()
	q.Delay(e, due)
	b.EndMessage(&waiting)
	q.unstore(e)
}

// NextDue gives a time before which no delayed message is due, or zero if there is none.
func (q *Messages) NextDue() int64 {
	s := q.delayed
	switch {
	case s == nil:
		return 0
	case s.firstIsKnown():
		return s.timers[0].due
	}
	return s.firstRest.earliest
}

// DelayedWorkAt gives when FirstDelayed next has something to do, or zero if no message is delayed.
func (q *Messages) DelayedWorkAt() int64 {
	s := q.delayed
	if s == nil || s.nextToPrepare == nil {
		return q.NextDue()
	}
	return max(min(q.NextDue(), s.nextToPrepare.prepareAt()), 1)
}

func (s *schedule) firstIsKnown() bool {
	return len(s.timers) > 0 && (s.firstRest == nil || s.timers[0].before(s.firstRest.restTimer()))
}

// DelayStep is what FirstDelayed has done.
type DelayStep uint8

const (
	// Found gives the message.
	Found DelayStep = iota
	// Prepared is a step towards it.
	Prepared
	// PreparedShared is too. Other queues may have the same messages, and should have their turn to prepare before these are released.
	PreparedShared
	// Unreadable says that the store cannot be read for now.
	Unreadable
)

// Whenever stands for any time at all, in FirstDelayed.
const Whenever = math.MaxInt64

// FirstDelayed finds the message that is due first, if that is by a given time. Otherwise it prepares
// a bucket. There must be a delayed message, and DelayedWorkAt must be no later than that time.
func (q *Messages) FirstDelayed(by int64) (Scanned, DelayStep) {
	switch s := q.delayed; {
	case q.NextDue() > by:
		return Scanned{}, q.prepare(s.nextToPrepare)
	case !s.firstIsKnown():
		return Scanned{}, q.prepare(s.firstRest)
	}
	t, b := q.delayed.timers[0], q.group.Batch
	stored, ahead := b.findInPage(t.bucket.messages, t.seq), 1
	if stored == nil {
		if n := len(b.page); n > 0 && b.pageOf == t.bucket.messages && b.page[n-1].Seq+1 == t.seq {
			ahead = readAheadBytes
		}
		if _, ok := q.read(store.Request{SubQueue: t.bucket.messages, From: t.seq, MaxBytes: ahead, ReadsLarge: true}); !ok {
			return Scanned{}, Unreadable
		}
		b.pageOf = t.bucket.messages
		stored = b.findInPage(t.bucket.messages, t.seq)
	}
	if stored == nil {
		stored = &store.StoredMessage{Seq: t.seq, Lost: true} // see Load
	}
	found := t.bucket.scanned(stored)
	if !stored.Lost {
		return found, Found
	}
	q.unschedule(&found)
	q.noteLost(&found.Entry)
	return Scanned{}, Prepared
}

func (b *bucket) scanned(m *store.StoredMessage) Scanned {
	return Scanned{Entry: delayedEntry(m), Message: new(m.Message), DueAt: m.Expires, bucket: b}
}

// Twin is a delayed message in one of the queues that have it.
type Twin struct {
	Owner Owner
	Scanned
}

// Twins appends the message that FirstDelayed has found, and the same one of each other queue in which it is the first.
// If they are released together, the store still has it only once.
func (q *Messages) Twins(first Scanned, into []Twin) []Twin {
	into = append(into, Twin{q.owner, first})
	shared := q.delayed.timers[0].shared
	if shared == nil {
		return into
	}
	for _, other := range shared.queues {
		if s := other.delayed; other != q && s != nil && s.firstIsKnown() && s.timers[0].shared == shared && s.timers[0].due == first.DueAt {
			t := s.timers[0]
			if page, _ := other.read(store.Request{SubQueue: t.bucket.messages, From: t.seq, MaxBytes: 1}); len(page) > 0 && page[0].Seq == t.seq && !page[0].Lost {
				into = append(into, Twin{other.owner, Scanned{Entry: delayedEntry(&page[0]), Message: first.Message, DueAt: t.due, bucket: t.bucket}})
			}
		}
	}
	return into
}

// Release takes a delayed message out of its bucket, and admits it as Admit does. The arrival has that message.
func (q *Messages) Release(d *Scanned, a *Arrival) Entry {
	e := d.Entry
	e.Seq, e.Redelivered = 0, e.Redelivered || d.DueAt <= q.delayed.sentBy
	q.unschedule(d)
	q.number(&e, &a.Attributes)
	if expires, noted := d.Message.Annotations.Get(annotationExpires).Int(); noted || e.DeliveryCount > 0 {
		e.Expires = expires
	}
	if s := q.subQueue(e.priority); e.Redelivered && e.DeliveryCount == 0 && !e.Transient {
		s.createStored()
		s.deliveredBelow = s.stored.Next() + 1 // in case it goes to the backlog, which keeps no flag
		s.markAhead(s.stored.Next())
	}
	return e
}

// Original gives the message without what Retry has noted on it.
func (s *Scanned) Original() *message.Message {
	if s.bucket == nil || s.Message.Annotations.Get(annotationExpires) == nil {
		return s.Message
	}
	m := *s.Message
	m.Annotations = m.Annotations.Without(annotationExpires)
	return &m
}

// RemoveDelayed ends a delayed message.
func (q *Messages) RemoveDelayed(d *Scanned) {
	q.unschedule(d)
	q.noteRemoved(&d.Entry)
}

func (q *Messages) unschedule(d *Scanned) {
	s, b, seq := q.delayed, d.bucket, d.Entry.Seq
	if seq < b.rest {
		i := slices.IndexFunc(s.timers, func(t timer) bool { return t.bucket == b && t.seq == seq })
		q.group.unshare(s.timers[i].shared)
		s.timers.remove(i)
		if b.indexed--; b.indexed == 0 && b.earliest != 0 {
			s.noteRest(b)
		}
	}
	if b.lent[seq] {
		q.uncount(b, d.Entry.totals())
	} else {
		q.remove(b, seq, seq+1, d.Entry.totals())
	}
	q.deleteIfSpent(b)
}

// sharedMessage is a delayed message that the store has once, and the queues that have a timer for it.
type sharedMessage struct {
	at     store.Location
	queues []*Messages
}

func (g *Group) share(at store.Location, q *Messages) *sharedMessage {
	shared := g.shared[at]
	if shared == nil {
		if shared = (&sharedMessage{at: at}); g.shared == nil {
			g.shared = map[store.Location]*sharedMessage{}
		}
		g.shared[at] = shared
	}
	if n := len(shared.queues); n == 0 || shared.queues[n-1] != q {
		shared.queues = append(shared.queues, q)
	}
	return shared
}

func (g *Group) unshare(shared *sharedMessage) {
	if shared != nil && g.shared[shared.at] == shared {
		if delete(g.shared, shared.at); len(g.shared) == 0 {
			g.shared = nil // a map never shrinks
		}
	}
}

// timer is what memory has of a delayed message.
type timer struct {
	due    int64
	seq    uint64
	bucket *bucket
	shared *sharedMessage
}

// before keeps the messages that are due at the same time in the order of their arrival. Those that came
// earlier went to a wider bucket, and those that a split has moved came before those that it has left.
func (t timer) before(other timer) bool {
	switch a, b := t.bucket, other.bucket; {
	case t.due != other.due:
		return t.due < other.due
	case a.Rank != b.Rank:
		return a.Rank > b.Rank
	case a.Shift != b.Shift:
		return a.Shift < b.Shift
	}
	return t.seq < other.seq
}

// timers is a heap. It is changed with heap.Fix, since Push and Pop would allocate.
type timers []timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].before(h[j]) }
func (h timers) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timers) Push(t any)        { *h = append(*h, t.(timer)) }

func (h *timers) Pop() any {
	t := (*h)[len(*h)-1]
	h.remove(len(*h) - 1)
	return t
}

func (h *timers) remove(i int) {
	last := len(*h) - 1
	(*h)[i], (*h)[last] = (*h)[last], timer{}
	if *h = (*h)[:last]; i < last {
		heap.Fix(h, i)
	} else if last == 0 && cap(*h) > maxInCatchAll {
		*h = nil
	}
}
