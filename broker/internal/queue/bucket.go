package queue

import (
	"container/heap"
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	// While a queue has at most maxInCatchAll delayed messages, they share the bucket that spans all time.
	maxInCatchAll = 256
	// Otherwise a message's bucket is at most half as wide as its wait. The narrowest has minShift, and each
	// next width is shiftStep more. So a queue has about 16 buckets of each width.
	minShift, shiftStep = 6, 3
	// A bucket with more than maxIndexed messages, in no order, is split into 1<<splitShift narrower ones.
	maxIndexed, splitShift = 4096, 6
	// A bucket is prepared minLead ahead of its first message, and earlier by as much as its size may need. In milliseconds.
	minLead, messagesPerLead, bytesPerLead = 250, 50, 32 << 10
	// minSharedBytes is the size from which a message that several queues delay is still stored once when it is released.
	minSharedBytes = 96
)

var catchAll = catalog.Bucket{Shift: 63, Rank: 63}

// bucket has the delayed messages that are due within one span of time, in the order of their arrival. It is a
// queue of its own in the store, which keeps each message's due time in place of an expiry.
type bucket struct {
	catalog.Bucket
	stored   *store.Queue
	messages *store.SubQueue
	count    int64
	bytes    int64
	// indexed counts the messages that have a timer. They are those below the sequence number rest.
	indexed int64
	rest    uint64
	// None of the rest is due before earliest, which is zero if there is no rest. If sorted, they are in the
	// order of their due times, and the last is due at latest.
	earliest, latest int64
	sorted           bool
	// lent has the sequence numbers of its lent messages, which it does not count. spent says that it has no others, and has left its schedule.
	lent  map[uint64]bool
	spent bool
}

// spanFor gives the bucket for a message that arrives now.
func (s *schedule) spanFor(due, now int64) catalog.Bucket {
	if len(s.buckets) == 0 || len(s.buckets) == 1 && s.buckets[0].Bucket == catchAll && s.buckets[0].count < maxInCatchAll {
		return catchAll
	}
	shift := uint8(max((bits.Len64(uint64(due-now))-2)/shiftStep*shiftStep, minShift))
	return catalog.Bucket{Slot: due >> shift, Shift: shift, Rank: shift}
}

// bucketOf finds the bucket for a span, and makes it if need be.
func (q *Messages) bucketOf(span catalog.Bucket) *bucket {
	if b := q.delayed.bySpan[span]; b != nil {
		return b
	}
	return q.addBucket(span, q.tx().CreateQueue(q.owner.DefineBucket(span)))
}

func (q *Messages) addBucket(span catalog.Bucket, stored *store.Queue) *bucket {
	s, b := q.schedule(), &bucket{Bucket: span, stored: stored, messages: stored.SubQueue(0), sorted: true}
	s.buckets, s.bySpan[span] = append(s.buckets, b), b
	return b
}

// RestoreBucket takes over a bucket that the store has. It reads none of its messages.
func (q *Messages) RestoreBucket(span catalog.Bucket, stored *store.Queue, now int64) {
	b := q.addBucket(span, stored)
	state := b.messages.State()
	b.count, b.bytes = state.Totals.Messages, state.Totals.Bytes
	q.changeDelayed(b.count, b.bytes)
	q.changeMetadata(max(b.messages.MeanEnvelope()-FreeMetadataBytes, 0) * b.count)
	if state.Delivered > state.First {
		q.delayed.sentBy, q.delayed.marked = now, true
	}
	b.forgetOrder()
	q.delayed.noteRest(b)
}

// Buckets yields the queues of the store that have the delayed messages, with their spans.
func (q *Messages) Buckets() iter.Seq2[*store.Queue, catalog.Bucket] {
	all := map[*store.Queue]catalog.Bucket{}
	for _, l := range q.loans {
		all[l.bucket.stored] = l.bucket.Bucket
	}
	if q.delayed != nil {
		for _, b := range q.delayed.buckets {
			all[b.stored] = b.Bucket
		}
	}
	return maps.All(all)
}

// forgetOrder makes all of the bucket its rest. Even an empty one then has a rest, so that it is read and deleted.
func (b *bucket) forgetOrder() {
	b.indexed, b.rest, b.sorted = 0, 0, b.Shift == 0
	b.earliest, b.latest = max(b.messages.EarliestOfAll(), b.Slot<<b.Shift, 1), 0
}

// place asks the batch to store a message at the end of a bucket.
func (q *Messages) place(b *bucket, e *Entry, due int64) {
	batch := q.group.Batch
	batch.placements = append(batch.placements, store.Placement{SubQueue: b.messages, Expires: due, Transient: e.Transient, DeliveryState: e.DeliveryState()})
	if b.earliest == 0 {
		b.earliest, b.sorted = due, true
	} else {
		b.earliest, b.sorted = min(b.earliest, due), b.sorted && due >= b.latest
	}
	b.latest, b.count, b.bytes = due, b.count+1, b.bytes+int64(e.Size)
	q.changeDelayed(1, int64(e.Size))
	q.delayed.noteRest(b)
}

// remove takes a range of messages out of a bucket. Their timers must be gone.
func (q *Messages) remove(b *bucket, from, to uint64, gone store.Totals) {
	q.tx().Remove(b.messages, from, to, gone)
	q.uncount(b, gone)
}

func (q *Messages) uncount(b *bucket, gone store.Totals) {
	b.count, b.bytes = b.count-gone.Messages, b.bytes-gone.Bytes
	q.changeDelayed(-gone.Messages, -gone.Bytes)
}

// deleteIfSpent deletes a bucket that has no message left, and the schedule with its last bucket.
func (q *Messages) deleteIfSpent(b *bucket) {
	s := q.delayed
	if b.indexed > 0 || b.count > 0 && b.earliest != 0 {
		return
	}
	q.changeDelayed(-b.count, -b.bytes) // not zero if the sizes of damaged messages were guessed
	if b.spent = true; len(b.lent) == 0 {
		q.tx().DeleteQueue(b.stored)
	}
	s.buckets = slices.DeleteFunc(s.buckets, func(other *bucket) bool { return other == b })
	if s.bySpan[b.Bucket] == b {
		delete(s.bySpan, b.Bucket)
	}
	if len(s.buckets) == 0 {
		q.delayed = nil
	} else if b.earliest != 0 {
		s.reviewRests()
	}
}

// restTimer comes before the timer of any message in the bucket's rest, and after those of a sorted bucket's others.
func (b *bucket) restTimer() timer { return timer{due: b.earliest, seq: b.rest, bucket: b} }

// prepareAt is when to read more of the bucket's rest.
func (b *bucket) prepareAt() int64 {
	switch {
	case !b.sorted:
		return b.earliest - minLead - b.count/messagesPerLead - b.bytes/bytesPerLead
	case b.indexed == 0:
		return b.earliest - minLead
	}
	return b.earliest
}

// noteRest is called when a bucket's rest has grown.
func (s *schedule) noteRest(b *bucket) {
	if s.firstRest == nil || b.restTimer().before(s.firstRest.restTimer()) {
		s.firstRest = b
	}
	if s.nextToPrepare == nil || b.prepareAt() < s.nextToPrepare.prepareAt() {
		s.nextToPrepare = b
	}
}

func (s *schedule) reviewRests() {
	s.firstRest, s.nextToPrepare = nil, nil
	for _, b := range s.buckets {
		if b.earliest != 0 {
			s.noteRest(b)
		}
	}
}

// prepareRequest reads whole messages if the bucket is to be split.
func (q *Messages) prepareRequest(b *bucket) store.Request {
	// On a full disk even a large bucket gets timers, since only releasing its messages can make room.
	splits := !b.sorted && b.indexed+int64(len(b.lent)) == 0 && b.count > maxIndexed && b.Shift > 0 && q.group.Batch.store.HasRoomToMove()
	return store.Request{SubQueue: b.messages, From: b.rest, MaxBytes: min(maxPageBytes, q.group.Batch.quota), ReadsLarge: splits}
}

// prepare reads a page of a bucket's rest, and gives each message a timer or moves it to a narrower bucket.
func (q *Messages) prepare(b *bucket) DelayStep {
	request := q.prepareRequest(b)
	page, ok := q.read(request)
	step := Prepared
	switch {
	case !ok:
		return Unreadable
	case len(page) == 0:
		b.rest = b.messages.Next()
	case request.ReadsLarge:
		q.split(b, page)
	case q.index(b, page):
		step = PreparedShared
	}
	if b.rest >= b.messages.Next() {
		b.earliest = 0
	}
	q.delayed.reviewRests()
	q.deleteIfSpent(b)
	return step
}

func (q *Messages) split(b *bucket, page []store.StoredMessage) {
	var gone store.Totals
	batch, shift := q.group.Batch, b.Shift-min(b.Shift, splitShift)
	for i := range page {
		m := &page[i]
		e := delayedEntry(m)
		if gone.Add(e.totals(), +1); m.Lost {
			q.noteLost(&e)
			continue
		}
		batch.BeginMessage()
		narrower := q.bucketOf(catalog.Bucket{Slot: m.Expires >> shift, Shift: shift, Rank: b.Rank})
		q.place(narrower, &e, m.Expires)
		q.splitUntil = max(q.splitUntil, m.Expires)
		if batch.EndMessage(&m.Message); m.Expires <= q.delayed.sentBy {
			q.markBucket(narrower)
		}
	}
	b.rest = page[len(page)-1].Seq + 1
	q.remove(b, 0, b.rest, gone)
	q.splits++
}

// index reports whether another queue may have one of the messages.
func (q *Messages) index(b *bucket, page []store.StoredMessage) (anyShared bool) {
	for i := range page {
		m := &page[i]
		if b.rest = m.Seq + 1; b.lent[m.Seq] {
			continue
		} else if m.Lost {
			e := delayedEntry(m)
			q.remove(b, m.Seq, b.rest, e.totals())
			q.noteLost(&e)
			continue
		}
		t := timer{due: m.Expires, seq: m.Seq, bucket: b}
		if m.SharedAt.Size >= minSharedBytes {
			t.shared, anyShared = q.group.share(m.SharedAt, q), true
		}
		q.delayed.timers = append(q.delayed.timers, t)
		heap.Fix(&q.delayed.timers, len(q.delayed.timers)-1)
		if b.indexed++; b.sorted {
			b.earliest = t.due
		}
	}
	return anyShared
}

func delayedEntry(m *store.StoredMessage) Entry {
	e := Entry{Seq: m.Seq, Size: int32(m.BodySize), Transient: m.Transient}
	e.setDeliveryState(m.DeliveryState)
	e.Redelivered = e.DeliveryCount > 0
	return e
}

func (q *Messages) noteLost(e *Entry) {
	q.noteRemoved(e)
	q.owner.MessagesLost(1, "delayed", true)
}

// PurgeDelayed removes delayed messages until there are none, or the batch has used its quota. It gives their number.
func (q *Messages) PurgeDelayed() int64 {
	before, batch := q.Depth.Delayed, q.group.Batch
	if q.OnRemove == nil && q.loans == nil {
		q.clearDelayed()
		q.releaseMetadata(before)
		return before
	}
	// Each message is read, to learn its tag or that it is lent.
	for q.dropTimers(); q.delayed != nil && !batch.QuotaUsed() && batch.ReadErr == nil; {
		b := q.delayed.buckets[0]
		page, ok := q.read(store.Request{SubQueue: b.messages, From: b.rest, MaxBytes: maxPageBytes})
		for i := range page {
			e := delayedEntry(&page[i])
			if b.rest = e.Seq + 1; !b.lent[e.Seq] {
				q.remove(b, e.Seq, b.rest, e.totals())
				q.noteRemoved(&e)
			}
		}
		if ok && len(page) == 0 {
			q.uncount(b, store.Totals{Messages: b.count, Bytes: b.bytes})
		}
		q.deleteIfSpent(b)
	}
	return before - q.Depth.Delayed
}

// dropTimers leaves all delayed messages to their buckets alone.
func (q *Messages) dropTimers() {
	s := q.delayed
	if s == nil || len(s.timers) == 0 {
		return
	}
	for _, t := range s.timers {
		if q.group.unshare(t.shared); t.bucket.indexed > 0 {
			t.bucket.forgetOrder()
		}
	}
	s.timers = nil
	s.reviewRests()
}

func (q *Messages) clearDelayed() {
	for _, l := range q.loans {
		q.tx().DeleteQueue(l.bucket.stored)
	}
	q.loans = nil
	if q.dropTimers(); q.delayed != nil {
		for _, b := range q.delayed.buckets {
			q.tx().DeleteQueue(b.stored)
		}
		q.delayed = nil
		q.changeDelayed(-q.Depth.Delayed, -q.Depth.DelayedBytes)
	}
}
