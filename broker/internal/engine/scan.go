package engine

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

const (
	// One hold of the lock looks at no more than about this much of a queue.
	scanMessages = 2048
	scanBytes    = 1 << 20
	// scanPageBytes is how much of that is read from the store at a time.
	scanPageBytes = 64 << 10
)

// position is the place of a message in a queue, and as text its id.
type position struct {
	epoch    uint32
	priority uint8
	order    uint64
}

const (
	positionFormat = "%08x-%d-%d"
	cursorFormat   = positionFormat + "-%d"
)

func (p position) String() string { return fmt.Sprintf(positionFormat, p.epoch, p.priority, p.order) }

// cursor is the last position looked at, and the last order that its lane had when the scan got there.
// What arrives later is left out, so that a scan ends even if it feeds its own queue.
type cursor struct {
	position
	until uint64
}

func (c cursor) String() string {
	return fmt.Sprintf(cursorFormat, c.epoch, c.priority, c.order, c.until)
}

// checkParsed refuses an id or a cursor that is malformed, or whose numbers mean other messages by now.
func (q *liveQueue) checkParsed(text string, parsed fmt.Stringer, epoch uint32) error {
	switch {
	case parsed.String() != text:
		return refuse(Precondition, "%.40q is not a message id or a cursor", text)
	case epoch != q.epoch:
		return refuse(Precondition, "%s is from another queue, or from before a restart: list %s again", text, q.describe())
	}
	return nil
}

// sighting is a ready message that is still in its lane.
type sighting struct {
	lane    *lane
	entry   entry
	message *message.Message
}

// scanner is one step through a queue.
type scanner struct {
	at cursor
	// chosen, unless nil, has the rising orders of the only messages to look at, by priority.
	chosen map[uint8][]uint64
	page   []store.StoredMessage
	bytes  int
	err    error
}

func (q *liveQueue) newScanner(selection *Selection) (*scanner, error) {
	if err := selection.validate(); err != nil {
		return nil, err
	}
	for q.epoch == 0 {
		q.epoch = rand.Uint32() //nolint:gosec // it tells queues apart, and guards nothing
	}
	s := &scanner{}
	if text := selection.Cursor; text != "" {
		_, _ = fmt.Sscanf(text, cursorFormat, &s.at.epoch, &s.at.priority, &s.at.order, &s.at.until)
		if err := q.checkParsed(text, s.at, s.at.epoch); err != nil {
			return nil, err
		}
	}
	if selection.IDs != nil {
		s.chosen = map[uint8][]uint64{}
	}
	for _, text := range selection.IDs {
		var id position
		_, _ = fmt.Sscanf(text, positionFormat, &id.epoch, &id.priority, &id.order)
		if err := q.checkParsed(text, id, id.epoch); err != nil {
			return nil, err
		}
		s.chosen[id.priority] = append(s.chosen[id.priority], id.order)
	}
	for priority, orders := range s.chosen {
		slices.Sort(orders)
		s.chosen[priority] = slices.Compact(orders)
	}
	return s, nil
}

// scan shows visit the selected messages of one step, while it wants more. It must not change the queue.
func (q *liveQueue) scan(selection *Selection, visit func(sighting) (more bool)) (Progress, error) {
	s, err := q.newScanner(selection)
	if err != nil {
		return Progress{}, err
	}
	progress, more := Progress{Ready: q.depth.Ready}, true
	for _, l := range q.lanes {
		if s.at.epoch == 0 || l.priority < s.at.priority {
			s.at = cursor{position{q.epoch, l.priority, 0}, l.arrived}
		} else if l.priority > s.at.priority {
			continue
		}
		defer heap.Init(&l.returned) // remaining sorts them by order
		for seen := range s.remaining(l) {
			if seen.entry.order > s.at.until {
				break
			}
			if !more {
				progress.Next = s.at.String()
				return progress, nil
			}
			s.at.order = seen.entry.order
			progress.Scanned++
			seen.message = q.vhost.received(seen.message)
			expired := q.vhost.hasReached(seen.entry.dueAt())
			wanted := expired || !s.isChosen(seen) || !selection.matches(seen.message) || visit(seen)
			more = wanted && progress.Scanned < scanMessages && s.bytes < scanBytes
		}
		if s.err != nil {
			return Progress{}, refuse(Unavailable, "%s cannot be read: %v", q.describe(), s.err)
		}
	}
	return progress, nil
}

func (s *scanner) isChosen(seen sighting) bool {
	_, listed := slices.BinarySearch(s.chosen[seen.lane.priority], seen.entry.order)
	return listed || s.chosen == nil
}

// remaining yields the lane's messages after the cursor: all of them, or the chosen ones. For one of
// those that is gone it yields the next, so that reading that counts toward the step's bounds.
func (s *scanner) remaining(l *lane) iter.Seq[sighting] {
	slices.SortFunc(l.returned, func(a, b entry) int { return cmp.Compare(a.order, b.order) })
	s.page = nil
	if s.chosen == nil {
		return s.from(l, s.at.order+1, scanPageBytes)
	}
	return func(yield func(sighting) bool) {
		for _, order := range s.chosen[l.priority] {
			if order <= s.at.order {
				continue
			}
			for seen := range s.from(l, order, 1) {
				if !yield(seen) {
					return
				}
				break
			}
		}
	}
}

// from yields the lane's messages from an order on.
func (s *scanner) from(l *lane, order uint64, readAhead int) iter.Seq[sighting] {
	return func(yield func(sighting) bool) {
		for e := range l.inMemoryFrom(order) {
			var m *message.Message
			if e.message != nil {
				m = &e.message.Message
				s.bytes += m.Size()
			} else if stored := s.read(l, e.seq, readAhead); stored != nil && stored.Lost {
				continue
			} else if stored != nil {
				m = &stored.Message
			}
			if m == nil || !yield(sighting{l, e, m}) {
				return
			}
		}
		if l.backlog.Messages == 0 || order > l.arrived {
			return
		}
		seq := l.backlogFrom + order - min(order, l.orderOf(l.backlogFrom))
		for stored := s.read(l, seq, readAhead); stored != nil; stored = s.read(l, stored.Seq+1, readAhead) {
			if !stored.Lost && !yield(sighting{l, l.entryOf(stored), &stored.Message}) {
				return
			}
		}
	}
}

// read gives the first stored message from a seq on, or nil. The seqs asked of one lane must rise.
func (s *scanner) read(l *lane, seq uint64, readAhead int) *store.StoredMessage {
	for len(s.page) > 0 && s.page[0].Seq < seq {
		s.page = s.page[1:]
	}
	if len(s.page) == 0 && s.err == nil {
		s.page, s.err = l.stored.Read(seq, readAhead, nil)
		for i := range s.page {
			s.bytes += s.page[i].Message.Size()
		}
	}
	if len(s.page) == 0 || s.err != nil {
		return nil
	}
	return &s.page[0]
}

// inMemoryFrom yields the returned entries, which must be sorted, and those of the head, from an order on.
func (l *lane) inMemoryFrom(order uint64) iter.Seq[entry] {
	count := len(l.returned) + l.head.Len()
	at := func(i int) *entry {
		if i < len(l.returned) {
			return &l.returned[i]
		}
		return l.head.At(i - len(l.returned))
	}
	return func(yield func(entry) bool) {
		i := sort.Search(count, func(i int) bool { return at(i).order >= order })
		for i < count && yield(*at(i)) {
			i++
		}
	}
}
