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

// place is where an entry stands that the store does not have.
type place struct {
	Entry
	queue uint64 // the store's ID
	// after is the sequence number of the last stored entry before it, or zero.
	after uint64
}

func (p *place) encode() message.Value {
	var redelivered uint64
	if p.Redelivered {
		redelivered = 1
	}
	numbers := [...]uint64{p.queue, uint64(p.priority), p.after, p.order, uint64(p.Expires), p.deliveryState(), redelivered}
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
	p := place{queue: numbers[0], after: numbers[2]}
	p.priority, p.order, p.Expires, p.Redelivered = uint8(numbers[1]), numbers[3], int64(numbers[4]), numbers[6] != 0
	p.setDeliveryState(numbers[5])
	return p
}

// Unstored gathers the transient messages that only memory has, for a handover. One that is in several queues stays one message.
type Unstored map[*cachedMessage][]message.Value

// Gather adds those of a queue, which must be in the store and have no delivery under way.
func (u Unstored) Gather(q *Messages) {
	var entries []*Entry
	for i := range q.deadLetters.Len() {
		entries = append(entries, q.deadLetters.At(i))
	}
	for _, s := range q.subQueues {
		for i := range s.inMemory() {
			entries = append(entries, s.entryAt(i))
		}
	}
	slices.SortFunc(entries, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.order, b.order))
	})
	var after [256]uint64
	for _, e := range entries {
		if _, lent := q.loans[lentEntry{e.priority, e.order}]; e.Seq != 0 {
			after[e.priority] = e.Seq
		} else if !lent {
			u[e.message] = append(u[e.message], (&place{*e, q.Stored.ID(), after[e.priority]}).encode())
		}
	}
}

// Messages yields each with its places as an annotation.
func (u Unstored) Messages() iter.Seq[*message.Message] {
	return func(yield func(*message.Message) bool) {
		for cached, places := range u {
			m := cached.Message
			if m.Annotations = m.Annotations.With(annotationPlaces, message.Array(places...)); !yield(&m) {
				return
			}
		}
	}
}

// Returning gathers what Unstored has yielded, at the next start.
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
	for s.backlog.Messages > 0 && s.backlogFrom <= places[len(places)-1].after && q.group.Batch.ReadErr == nil {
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
		moveStored(p.after)
		merged++
		p.order = p.after + merged
		s.head.Push(p.Entry)
		q.changeReady(1, int64(p.Size))
	}
	moveStored(math.MaxUint64)
	s.lastOrder += merged
}
