package queue

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/warrenmq/warren/broker/internal/deque"
	"github.com/warrenmq/warren/broker/internal/message"
)

// annotationPlaces lists the places of a message that is handed over. Each is an array of the numbers in place.encode.
const annotationPlaces = "places"

// Unstored is an entry that the store does not have.
type Unstored struct {
	Entry
	// After is the sequence number of the last stored entry before it, or zero.
	After uint64
}

// Unstored gives the queue's transient entries that only memory has, by priority and then in order. It needs those
// that are delivered, since the queue does not keep them.
func (q *Messages) Unstored(delivered []*Entry) (found []Unstored) {
	entries := delivered
	for i := range q.deadLetters.Len() {
		entries = append(entries, q.deadLetters.At(i))
	}
	for _, s := range q.subQueues {
		for i := range s.inMemory() {
			entries = append(entries, s.entryAt(i))
		}
	}
	if !slices.ContainsFunc(entries, func(e *Entry) bool { return e.Seq == 0 }) {
		return nil
	}
	slices.SortFunc(entries, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.order, b.order))
	})
	var after [256]uint64
	for _, e := range entries {
		if _, lent := q.loans[lentEntry{e.priority, e.order}]; e.Seq != 0 {
			after[e.priority] = e.Seq
		} else if !lent && e.message != nil {
			found = append(found, Unstored{*e, after[e.priority]})
		}
	}
	return found
}

// place is an unstored entry in a handover.
type place struct {
	Unstored
	queue uint64 // the store's ID
}

func (p *place) encode() message.Value {
	var redelivered uint64
	if p.Redelivered {
		redelivered = 1
	}
	numbers := [...]uint64{p.queue, uint64(p.priority), p.After, p.order, uint64(p.Expires), p.DeliveryState(), redelivered}
	var values [len(numbers)]message.Value
	for i, n := range numbers {
		values[i] = message.Int(int64(n))
	}
	return message.Array(values[:]...)
}

func decodePlace(encoded message.Value) place {
	var numbers [7]uint64
	for i, value := range slices.Collect(encoded.Items()) {
		if n, _ := value.Int(); i < len(numbers) {
			numbers[i] = uint64(n)
		}
	}
	p := place{Unstored{After: numbers[2]}, numbers[0]}
	p.priority, p.order, p.Expires, p.Redelivered = uint8(numbers[1]), numbers[3], int64(numbers[4]), numbers[6] != 0
	p.setDeliveryState(numbers[5])
	return p
}

// Leaving gathers the unstored messages for a handover. One that is in several queues stays one message.
type Leaving map[*cachedMessage][]message.Value

// Gather adds those of a queue, which must be in the store and have no delivery under way.
func (l Leaving) Gather(q *Messages) {
	for _, u := range q.Unstored(nil) {
		l[u.message] = append(l[u.message], (&place{u, q.Stored.ID()}).encode())
	}
}

// Messages yields each with its places as an annotation.
func (l Leaving) Messages() iter.Seq[*message.Message] {
	return func(yield func(*message.Message) bool) {
		for cached, places := range l {
			m := cached.Message
			if m.Annotations = m.Annotations.With(annotationPlaces, message.Array(places...)); !yield(&m) {
				return
			}
		}
	}
}

// Returning gathers what Leaving has yielded, at the next start.
type Returning map[*SubQueue][]place

// Add finds a message's queues by their IDs in the store. They must have been restored, and not used since.
func (r Returning) Add(m message.Message, queueOf func(id uint64) *Messages) {
	places := m.Annotations.Get(annotationPlaces)
	m.Annotations = m.Annotations.Without(annotationPlaces)
	cached := newCachedMessage(&m)
	for encoded := range places.Items() {
		p := decodePlace(encoded)
		if q := queueOf(p.queue); q != nil {
			s := q.subQueue(p.priority)
			p.Size, p.Transient = int32(len(m.Body)), true
			s.attach(&p.Entry, cached)
			q.countMetadata(&m)
			r[s] = append(r[s], p)
		}
	}
}

// Return puts the entries back in their places.
func (r Returning) Return() {
	for s, places := range r {
		slices.SortFunc(places, func(a, b place) int { return cmp.Compare(a.order, b.order) })
		s.mergeIntoHead(places)
	}
}

// mergeIntoHead first reads the stored entries that stand before any of the places. They were in memory before, too.
func (s *SubQueue) mergeIntoHead(places []place) {
	q := s.queue
	for s.backlog.Messages > 0 && s.backlogFrom <= places[len(places)-1].After && q.group.Batch.ReadErr == nil {
		s.PageIn()
	}
	stored, merged := s.head, uint64(0)
	s.head = deque.Deque[Entry]{}
	moveStored := func(upTo uint64) {
		for stored.Len() > 0 && stored.At(0).Seq <= upTo {
			e := stored.Pop()
			e.order += merged
			s.head.Push(e)
		}
	}
	for _, p := range places {
		moveStored(p.After)
		merged++
		p.order = p.After + merged
		s.head.Push(p.Entry)
		q.changeReady(1, int64(p.Size))
	}
	moveStored(math.MaxUint64)
	s.lastOrder += merged
}
