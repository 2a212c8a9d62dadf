package queue

import (
	"math"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

// minRetainedBytes is what a message counts for at least, on average, so that a limit on bytes also bounds empty messages.
const minRetainedBytes = 16

// Stream is the messages of a queue that is a log. They are one sub-queue that is all backlog, and from which nothing
// is ever popped: each consumer has a Reader. The store keeps the time of a message's arrival as its Expires.
//
// A message's offset follows from its seq. Readers see only what is committed, since after a failover the seq of any
// other message may be given to a new one.
type Stream struct {
	queue *Messages
	sub   *SubQueue
	// base is the offset of the seq 1.
	base        uint64
	lastArrival int64
	// oldestArrival is no later than that of the first message.
	oldestArrival int64
	lastLost      uint64
	// uncommitted has the first seq of each batch that may not be committed yet.
	uncommitted deque.Deque[uncommittedFrom]
}

// OpenStream makes the queue a stream, or starts that anew after Replace. The queue must be in the store.
func (q *Messages) OpenStream(base uint64) {
	sub := q.subQueue(0)
	sub.createStored()
	q.Stream = &Stream{queue: q, sub: sub, base: base}
}

// Base gives what OpenStream was called with.
func (s *Stream) Base() uint64 { return s.base }

func (s *Stream) offsetOf(seq uint64) uint64 { return s.base + seq - 1 }

func (s *Stream) seqOf(offset uint64) uint64 { return max(offset, s.base) - s.base + 1 }

func (s *Stream) first() uint64 { return s.sub.stored.State().First }

// Offsets gives that of the oldest message, and the one that the next gets.
func (s *Stream) Offsets() (first, next uint64) {
	return s.offsetOf(s.first()), s.offsetOf(s.sub.stored.Next())
}

// Append takes the place of Enqueue.
func (s *Stream) Append(e *Entry) {
	b := s.queue.group.Batch
	if batch, n := b.Index(), s.uncommitted.Len(); n == 0 || s.uncommitted.At(n-1).batch != batch {
		s.end()
		s.uncommitted.Push(uncommittedFrom{s.sub.stored.Next(), batch})
	}
	s.lastArrival = max(s.lastArrival, b.Now) // a search by time needs them in order, even if the clock is set back
	b.placements = append(b.placements, store.Placement{SubQueue: s.sub.stored, Expires: s.lastArrival})
	s.sub.backlog.Add(e.totals(), +1)
	s.queue.changeReady(1, int64(e.Size))
}

// end gives the seq after the last message that is committed.
func (s *Stream) end() uint64 {
	for committed := s.queue.group.Batch.store.Committed(); s.uncommitted.Len() > 0; s.uncommitted.Pop() {
		if first := s.uncommitted.At(0); first.batch > committed {
			return first.order
		}
	}
	return s.sub.stored.Next()
}

// Committed gives the offset up to which readers can see, and the index whose commit shows them more, if any.
func (s *Stream) Committed() (end uint64, awaited store.Index) {
	if end = s.offsetOf(s.end()); s.uncommitted.Len() > 0 {
		awaited = s.uncommitted.At(0).batch
	}
	return end, awaited
}

// Seek prepares the search for a place. The function that it gives needs no lock, may read the disk, and gives the offset.
func (s *Stream) Seek(at arguments.Offset) func() (uint64, error) {
	stored, first, next := s.sub.stored, s.first(), s.sub.stored.Next()
	if at.Kind == arguments.OffsetAge {
		at = arguments.Offset{Kind: arguments.OffsetTime, Value: s.queue.group.Batch.Now - at.Value}
	}
	return func() (offset uint64, err error) {
		seq := next
		switch at.Kind {
		case arguments.OffsetLast:
			seq = next - 1
		case arguments.OffsetNumber:
			seq = s.seqOf(uint64(at.Value))
		case arguments.OffsetTime:
			seq, err = stored.SeekExpires(at.Value, next)
		default:
		}
		return s.offsetOf(max(seq, first)), err
	}
}

// TrimDueAt gives when the stream next holds more than its retention allows, or earlier. Zero is never.
func (s *Stream) TrimDueAt() int64 {
	q := s.queue
	if excess := s.excess(); q.Depth.Ready > 1 && (excess.Bytes > 0 || excess.Below > 0) {
		return q.group.Batch.Now
	} else if age := q.Settings.Retention.MaxAge; age != arguments.Unset && q.Depth.Ready > 0 {
		return max(s.oldestArrival, s.sub.stored.EarliestExpiry(0)) + age + 1
	}
	return 0
}

func (s *Stream) excess() (excess store.Excess) {
	depth, limit := &s.queue.Depth, s.queue.Settings.Retention.MaxBytes
	if limit == arguments.Unset {
		return excess
	}
	if over := depth.Ready - limit/minRetainedBytes; over > 0 {
		excess.Below = s.first() + uint64(over)
	}
	excess.Bytes = max(depth.ReadyBytes-limit, 0)
	return excess
}

// PlanTrim gives a function that needs no lock, and finds what Trim is to remove. Only one may be under way.
func (s *Stream) PlanTrim() func() (Trim, error) {
	stored, excess, end, keepFrom := s.sub.stored, s.excess(), s.end(), int64(math.MinInt64)
	if age := s.queue.Settings.Retention.MaxAge; age != arguments.Unset {
		keepFrom = s.queue.group.Batch.Now - age
	}
	return func() (t Trim, err error) {
		tooOld, err := stored.SeekExpires(keepFrom, end)
		if err != nil {
			return t, err
		}
		// Only its age removes the newest message, so that one over the limit on bytes can still be read.
		excess.Below = max(excess.Below, tooOld)
		if t.prefix, err = stored.MeasurePrefix(excess, max(end-1, tooOld)); err != nil {
			return t, err
		}
		left, err := stored.ListRange(t.prefix.Below, end, 1)
		if len(left) > 0 {
			t.oldestLeft = left[0].Expires
		}
		return t, err
	}
}

// Trim is the oldest messages of a stream.
type Trim struct {
	prefix store.Prefix
	// oldestLeft is the arrival of the one after them. The store knows only that of its extent's first.
	oldestLeft int64
}

// Trim removes them.
func (s *Stream) Trim(t Trim) {
	q, first, p := s.queue, s.first(), t.prefix
	if s.oldestArrival = t.oldestLeft; p.Below <= first {
		return
	}
	if p.Below == s.sub.stored.Next() {
		p.Totals = s.sub.backlog // the sizes of damaged messages were guessed
	}
	q.tx().Remove(s.sub.stored, first, p.Below, p.Totals)
	s.sub.backlog.Add(p.Totals, -1)
	q.changeReady(-p.Totals.Messages, -p.Totals.Bytes)
	q.releaseMetadata(p.Totals.Messages)
}

// noteLost reports a damaged message once, though it stays until it is trimmed, and every reader passes it.
func (s *Stream) noteLost(seq uint64) {
	if seq > s.lastLost {
		s.lastLost = seq
		s.queue.owner.MessagesLost(1, "offset", s.offsetOf(seq))
	}
}
