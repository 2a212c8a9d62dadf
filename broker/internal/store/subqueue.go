package store

import (
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// SubQueue is a queue's messages of one priority. Their seqs number them from 1 in the order of their arrival.
type SubQueue struct {
	queue *Queue
	// The older messages are in state.Extents and the newer inLog. The compactor moves them across, so
	// even the owner needs Store.mu for those two.
	state format.SubQueue
	inLog wal.MessageIndex
}

// SubQueueState sums up a sub-queue.
type SubQueueState struct {
	// First is at most the lowest live seq, and Next is the seq that the next message gets.
	First, Next uint64
	// Delivered is above every seq that may have been sent.
	Delivered uint64
	Totals    Totals
}

// Priority gives the priority that the sub-queue was made for.
func (q *SubQueue) Priority() uint8 { return q.state.Priority }

// State includes every change so far, committed or not.
func (q *SubQueue) State() SubQueueState {
	return SubQueueState{First: q.state.Live.First, Next: q.Next(), Delivered: q.state.Delivered, Totals: q.state.Totals}
}

// Next gives the seq that the next message gets.
func (q *SubQueue) Next() uint64 { return q.state.Live.Next }

// MeanEnvelope estimates what each message takes beside its body. It reads nothing.
func (q *SubQueue) MeanEnvelope() int64 {
	q.queue.store.mu.Lock()
	defer q.queue.store.mu.Unlock()
	var bytes, messages int64
	for _, x := range q.state.Extents {
		bytes, messages = bytes+max(int64(x.Size)+int64(x.ReferredBytes)-int64(x.BodyBytes), 0), messages+int64(x.Messages)
	}
	for _, ref := range q.inLog.Refs() {
		bytes, messages = bytes+int64(ref.Size)-int64(ref.BodySize), messages+1
	}
	return bytes / max(messages, 1)
}

// UpdatedDeliveryState gives what SetDeliveryState has set for the first live message from a seq on, or zero. It reads nothing.
func (q *SubQueue) UpdatedDeliveryState(from uint64) uint64 {
	return q.state.DeliveryStates.Get(q.state.Live.Seek(from), 0)
}

// EarliestExpiry gives a time before which the first live message from a seq on does not expire, or
// zero if it never does. It reads nothing.
func (q *SubQueue) EarliestExpiry(from uint64) int64 {
	from = q.state.Live.Seek(from)
	q.queue.store.mu.Lock()
	defer q.queue.store.mu.Unlock()
	switch extent, found := q.extentFrom(from); {
	case from >= q.Next():
		return 0
	case from < q.state.StaleBelow: // only a read can tell which message is the first
		return q.earliestOfAll()
	case found:
		return extent.Earliest
	case from < q.inLog.First() || from >= q.inLog.End():
		return format.UnknownExpiry
	default:
		return q.inLog.Refs()[from-q.inLog.First()].Expires
	}
}

// EarliestOfAll gives a time before which none of its messages expires, or zero if none ever does. It reads nothing.
func (q *SubQueue) EarliestOfAll() int64 {
	q.queue.store.mu.Lock()
	defer q.queue.store.mu.Unlock()
	return q.earliestOfAll()
}

func (q *SubQueue) earliestOfAll() (at int64) {
	for i := range q.state.Extents {
		at = format.Earlier(at, q.state.Extents[i].Earliest)
	}
	for _, ref := range q.inLog.Refs() {
		at = format.Earlier(at, ref.Expires)
	}
	return at
}

// Has reports whether a message has not been removed.
func (q *SubQueue) Has(seq uint64) bool { return q.state.Live.Has(seq) }

// extentFrom gives the first extent that ends after seq. It needs Store.mu.
func (q *SubQueue) extentFrom(seq uint64) (format.Extent, bool) {
	extents := q.state.Extents
	if i := sort.Search(len(extents), func(i int) bool { return extents[i].Seqs.To > seq }); i < len(extents) {
		return extents[i], true
	}
	return format.Extent{}, false
}

// add gives a message the next seq.
func (q *SubQueue) add(ref wal.MessageRef) {
	q.queue.capture()
	q.inLog.Add(q.Next(), ref)
	q.state.Live.Next++
	q.state.Totals.Add(format.TotalsOf(int(ref.BodySize), ref.Transient), +1)
}

func (q *SubQueue) remove(gone seqset.Range, removed Totals) {
	q.queue.capture()
	q.state.Live.Remove(gone)
	q.inLog.DropBelow(q.state.Live.First)
	q.state.Totals.Add(removed, -1)
	q.state.DeliveryStates.Remove(gone)
	q.queue.store.freedBytes += removed.Bytes + removed.Messages*messageOverhead
}

func (q *SubQueue) setDeliveryState(seq, state uint64) {
	if q.state.Live.Has(seq) {
		q.queue.capture()
		q.state.DeliveryStates.Set(seq, state)
	}
}

func (q *SubQueue) markDelivered(below uint64) {
	q.queue.capture()
	q.state.Delivered = below
}

// restart ends the transient messages, without reading any.
func (q *SubQueue) restart(allSent bool) {
	q.queue.capture()
	if allSent || q.state.Delivered > q.Next() {
		q.markDelivered(q.Next())
	}
	t := q.state.Totals
	if t.TransientMessages == 0 {
		return
	}
	q.state.StaleBelow, q.state.Totals = q.Next(), Totals{Messages: t.Messages - t.TransientMessages, Bytes: t.Bytes - t.TransientBytes}
	q.markExtentsStale()
	for _, x := range q.state.Extents {
		if x.Stale == x.Messages {
			q.remove(x.Seqs, Totals{})
		}
	}
}

func (q *SubQueue) markExtentsStale() {
	q.state.Extents = slices.Clone(q.state.Extents)
	for i, x := range q.state.Extents {
		q.state.Extents[i].Stale = x.Transient
	}
}
