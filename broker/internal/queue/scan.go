package queue

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// One step of a scan looks at no more than about this much of a queue.
const (
	MaxScanMessages = 2048
	MaxScanBytes    = 1 << 20
)

// scanPageBytes is how much a scan reads from the store at a time.
const scanPageBytes = 64 << 10

// ErrStale is in the error for an id or a cursor whose numbers mean other messages by now.
var ErrStale = errors.New("is from another queue, or from before a restart")

// position is the place of a message in a queue. As text it is the message's id.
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

// cursor is the last position looked at, and the last order that its sub-queue had when the scan got
// there. What arrives later is left out, so that a scan ends even if it feeds its own queue.
type cursor struct {
	position
	until uint64
}

func (c cursor) String() string {
	return fmt.Sprintf(cursorFormat, c.epoch, c.priority, c.order, c.until)
}

// Scanned is a message that has been found in its queue, and is still there.
type Scanned struct {
	Entry   Entry
	Message *message.Message
	// DueAt is zero unless the message is delayed. It is then in a bucket, where it has the entry's Seq.
	DueAt  int64
	bucket *bucket
	// ArrivedAt is zero unless the message is in a stream.
	ArrivedAt int64
}

// ID names a scanned message for as long as it stays where it is, and the broker runs.
func (q *Messages) ID(s *Scanned) string {
	if s.bucket != nil {
		return s.bucket.position(s.Entry.Seq).String()
	} else if q.Stream != nil {
		return strconv.FormatUint(q.Stream.offsetOf(s.Entry.Seq), 10)
	}
	return position{q.epoch, s.Entry.priority, s.Entry.order}.String()
}

// Progress says how far one step of a scan got.
type Progress struct {
	// Scanned counts the messages that the step looked at, and Ready those in the queue after it.
	Scanned int64 `json:"scanned"`
	Ready   int64 `json:"ready"`
	// Next is the cursor for the next step, and empty at the end.
	Next string `json:"next,omitempty"`
}

// Scanner takes one step through a queue's ready messages, without delivering them.
type Scanner struct {
	queue *Messages
	at    cursor
	// chosen, unless nil, has the only messages to look at: for each priority their orders, sorted.
	chosen map[uint8][]uint64
	scanReader
}

// NewScanner starts after a cursor, or at the front if that is empty. Unless ids is nil, it looks only at those messages.
func (q *Messages) NewScanner(after string, ids []string) (*Scanner, error) {
	for q.epoch == 0 {
		q.epoch = rand.Uint32() //nolint:gosec // it tells queues apart, and guards nothing
	}
	s := &Scanner{queue: q, scanReader: scanReader{batch: q.group.Batch}}
	if after != "" {
		_, _ = fmt.Sscanf(after, cursorFormat, &s.at.epoch, &s.at.priority, &s.at.order, &s.at.until)
		if err := q.checkParsed(after, s.at, s.at.epoch); err != nil {
			return nil, err
		}
	}
	if ids != nil {
		s.chosen = map[uint8][]uint64{}
	}
	for _, text := range ids {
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

// checkParsed refuses an id or a cursor that is malformed or stale.
func (q *Messages) checkParsed(text string, parsed fmt.Stringer, epoch uint32) error {
	switch {
	case parsed.String() != text:
		return fmt.Errorf("%.40q is not a message id or a cursor", text)
	case epoch != q.epoch:
		return fmt.Errorf("%s %w", text, ErrStale)
	}
	return nil
}

// Step shows visit the messages that have not expired, while it wants more. visit must not change
// the queue. An error is the store's.
func (s *Scanner) Step(visit func(Scanned) (more bool)) (Progress, error) {
	q := s.queue
	progress, more := Progress{Ready: q.Depth.Ready}, true
	for _, sub := range q.subQueues {
		if s.at.epoch == 0 || sub.priority < s.at.priority {
			s.at = cursor{position{q.epoch, sub.priority, 0}, sub.lastOrder}
		} else if sub.priority > s.at.priority {
			continue
		}
		defer heap.Init(&sub.requeued) // remaining sorts them by order
		for found := range s.remaining(sub) {
			if found.Entry.order > s.at.until {
				break
			}
			if !more {
				progress.Next = s.at.String()
				return progress, nil
			}
			s.at.order = found.Entry.order
			progress.Scanned++
			skipped := q.group.Batch.HasPassed(found.Entry.DueAt()) || !s.isChosen(&found.Entry)
			more = (skipped || visit(found)) && s.mayGoOn(&progress)
		}
		if s.err != nil {
			return Progress{}, s.err
		}
	}
	return progress, nil
}

func (s *Scanner) isChosen(e *Entry) bool {
	_, listed := slices.BinarySearch(s.chosen[e.priority], e.order)
	return listed || s.chosen == nil
}

// remaining yields a sub-queue's messages after the cursor: all of them, or the chosen ones. In place of
// a chosen one that is gone it yields the next, so that reading that counts toward the step's bounds.
func (s *Scanner) remaining(sub *SubQueue) iter.Seq[Scanned] {
	slices.SortFunc(sub.requeued, func(a, b Entry) int { return cmp.Compare(a.order, b.order) })
	s.page = nil
	if s.chosen == nil {
		return s.from(sub, s.at.order+1, scanPageBytes)
	}
	return func(yield func(Scanned) bool) {
		for _, order := range s.chosen[sub.priority] {
			if order <= s.at.order {
				continue
			}
			for found := range s.from(sub, order, 1) {
				if !yield(found) {
					return
				}
				break
			}
		}
	}
}

// from yields a sub-queue's messages from an order on. Its requeued entries must be sorted.
func (s *Scanner) from(sub *SubQueue, order uint64, readAhead int) iter.Seq[Scanned] {
	return func(yield func(Scanned) bool) {
		first := sort.Search(sub.inMemory(), func(i int) bool { return sub.entryAt(i).order >= order })
		for i := first; i < sub.inMemory(); i++ {
			e := sub.entryAt(i)
			m := e.Cached()
			if m != nil {
				s.bytes += m.Size()
			} else if stored := s.read(sub.stored, e.Seq, readAhead); stored != nil && stored.Lost {
				continue
			} else if stored != nil {
				m = &stored.Message
			}
			if m == nil || !yield(Scanned{Entry: *e, Message: m}) {
				return
			}
		}
		if sub.backlog.Messages == 0 || order > sub.lastOrder {
			return
		}
		seq := sub.backlogSeq(order)
		for stored := s.read(sub.stored, seq, readAhead); stored != nil; stored = s.read(sub.stored, stored.Seq+1, readAhead) {
			if !stored.Lost && !yield(Scanned{Entry: sub.entryOf(stored), Message: &stored.Message}) {
				return
			}
		}
	}
}

// scanReader reads the store for one step of a scan.
type scanReader struct {
	batch *Batch
	page  []store.StoredMessage
	// fetched says that the page is from a Fetch. It is then as large as a step, and each message counts as it is shown.
	fetched bool
	bytes   int
	err     error
}

// read gives the first stored message from a sequence number on, or nil. The numbers asked of one sub-queue must rise.
func (r *scanReader) read(from *store.SubQueue, seq uint64, readAhead int) *store.StoredMessage {
	for len(r.page) > 0 && r.page[0].Seq < seq {
		r.page = r.page[1:]
	}
	if len(r.page) == 0 && r.err == nil {
		request := store.Request{SubQueue: from, From: seq, MaxBytes: readAhead, ReadsLarge: true}
		r.page, r.err = r.batch.read(request, nil)
		r.fetched = r.batch.Fetched.Answers(request)
		for i := 0; i < len(r.page) && !r.fetched; i++ {
			r.bytes += r.page[i].Message.Size()
		}
	}
	if len(r.page) == 0 || r.err != nil {
		return nil
	}
	if r.fetched {
		r.bytes += r.page[0].Message.Size()
	}
	return &r.page[0]
}

func (r *scanReader) mayGoOn(p *Progress) bool {
	return p.Scanned < MaxScanMessages && r.bytes < MaxScanBytes && (!r.fetched || len(r.page) > 1)
}

// RemoveScanned removes messages from wherever they are in the queue. They must be in the order in
// which one step, in this critical section, found them.
func (q *Messages) RemoveScanned(found []Scanned) {
	for ; len(found) > 0 && found[0].bucket != nil; found = found[1:] {
		q.RemoveDelayed(&found[0])
	}
	for len(found) > 0 {
		priority, n := found[0].Entry.priority, 1
		for n < len(found) && found[n].Entry.priority == priority {
			n++
		}
		q.subQueue(priority).removeScanned(found[:n])
		found = found[n:]
	}
}

func (s *SubQueue) removeScanned(found []Scanned) {
	var inMemory []uint64
	for i := range found {
		e := &found[i].Entry
		if s.backlog.Messages > 0 && e.Seq >= s.backlogFrom {
			s.leaveBacklog(e)
		} else {
			inMemory = append(inMemory, e.order)
		}
		s.queue.changeReady(-1, -int64(e.Size))
		s.queue.Remove(e)
	}
	gone := func(e *Entry) bool {
		_, listed := slices.BinarySearch(inMemory, e.order)
		return listed
	}
	if len(inMemory) > 0 {
		before := len(s.requeued)
		s.requeued = slices.DeleteFunc(s.requeued, func(e Entry) bool { return gone(&e) })
		s.queue.group.Requeued -= int64(before - len(s.requeued))
		heap.Init(&s.requeued)
		s.head.DeleteFunc(gone)
	}
}
