package backup

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/backupfile"
)

// mergeWidth is how many sub-queues are read side by side, each with a block in memory. A message that is in more
// than that is written once for each group of them.
const mergeWidth = 256

// SubQueue is the messages of one priority of a backup's queue.
type SubQueue struct {
	Queue    int
	Priority uint8
	// Stored is nil if the store has none of them. Unstored has those that only memory has, in order.
	Stored   *store.ViewedSubQueue
	Unstored []queue.Unstored
}

// Count gives the number of its messages.
func (s *SubQueue) Count() int64 {
	if s.Stored == nil {
		return int64(len(s.Unstored))
	}
	return int64(len(s.Unstored)) + s.Stored.Count()
}

// entry is one message in one sub-queue.
type entry struct {
	Placement
	// message is nil if the store has yet to read it, from sharedAs.
	message  *message.Message
	sharedAs sharedAs
	lost     bool
}

// sharedAs is the same for each entry of a message that may be in several sub-queues, and zero for any other.
type sharedAs struct {
	stored   store.Location
	inMemory *message.Message
}

// entries yields each unstored message after the stored one that stood before it.
func (s *SubQueue) entries(yield func(entry, error) bool) {
	unstored := s.Unstored
	yieldUnstored := func(below uint64) bool {
		for ; len(unstored) > 0 && unstored[0].After < below; unstored = unstored[1:] {
			u := &unstored[0]
			p := Placement{s.Queue, s.Priority, 0, u.Expires, u.DeliveryState(), true}
			if !yield(entry{Placement: p, message: u.Cached(), sharedAs: sharedAs{inMemory: u.Cached()}}, nil) {
				return false
			}
		}
		return true
	}
	if s.Stored != nil {
		for m, err := range s.Stored.Messages() {
			if err != nil {
				yield(entry{}, err)
				return
			}
			e := entry{Placement{s.Queue, s.Priority, m.Seq, m.Expires, m.DeliveryState, m.Transient}, &m.Message, sharedAs{stored: m.SharedAt}, m.Lost}
			if m.Unread {
				e.message = nil
			} else if len(unstored) > 0 && unstored[0].After < m.Seq {
				e.message = m.Message.Clone() // other sub-queues may read the view before its turn
			}
			if !yieldUnstored(m.Seq) || !yield(e, nil) {
				return
			}
		}
	}
	yieldUnstored(math.MaxUint64)
}

// MessageWriter writes the messages of a view.
type MessageWriter struct {
	To   *backupfile.Writer
	View *store.View
	// Damaged counts the entries that it has left out.
	Damaged int64

	head       []byte
	placements []Placement
}

// Write keeps the order of each sub-queue. A message that several of them have is mostly written once, so that
// neither the backup nor what is restored from it is much larger than the data folder.
func (w *MessageWriter) Write(subQueues []SubQueue) error {
	var sharing []*SubQueue
	for i := range subQueues {
		if s := &subQueues[i]; len(s.Unstored) > 0 || s.Stored.MayShare() {
			sharing = append(sharing, s)
		} else if err := w.writeAlone(s); err != nil {
			return err
		}
	}
	for group := range slices.Chunk(sharing, mergeWidth) {
		if err := w.merge(group); err != nil {
			return err
		}
	}
	return nil
}

func (w *MessageWriter) writeAlone(s *SubQueue) error {
	for e, err := range s.entries {
		if err == nil {
			err = w.write(&e, append(w.placements[:0], e.Placement))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *MessageWriter) write(e *entry, placements []Placement) (err error) {
	m, lost := e.message, e.lost
	if w.placements = placements; m == nil {
		m = new(message.Message)
		if lost, err = w.View.Load(e.sharedAs.stored, m); err != nil {
			return err
		}
	}
	if lost {
		w.Damaged += int64(len(placements))
		return nil
	}
	w.head = appendMessageHead(w.head[:0], placements, *m)
	return w.To.Write(backupfile.KindMessage, w.head, m.Body)
}

// cursor stands at the next shared entry of a sub-queue.
type cursor struct {
	entry
	next  func() (entry, error, bool)
	left  int64
	ended bool
}

// merge always goes on with the sub-queue that has the most left. Queues are consumed from the front, so those that
// got the same messages differ only in where they begin, and the longest catches up with the others.
func (w *MessageWriter) merge(group []*SubQueue) error {
	cursors := make([]*cursor, len(group))
	for i, s := range group {
		next, stop := iter.Pull2(s.entries)
		defer stop()
		cursors[i] = &cursor{next: next, left: s.Count()}
	}
	for together := slices.Clone(cursors); ; {
		for _, c := range together {
			if err := w.advance(c); err != nil {
				return err
			}
		}
		if cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c.ended }); len(cursors) == 0 {
			return nil
		}
		longest := slices.MaxFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.left, b.left) })
		placements := w.placements[:0]
		together = together[:0]
		for _, c := range cursors {
			if c.sharedAs == longest.sharedAs && (len(placements) == 0 || placements[len(placements)-1].Queue != c.Queue) {
				placements, together = append(placements, c.Placement), append(together, c)
			}
		}
		if err := w.write(&longest.entry, placements); err != nil {
			return err
		}
	}
}

// advance writes the entries that are not shared, as it passes them.
func (w *MessageWriter) advance(c *cursor) error {
	for {
		e, err, more := c.next()
		if c.entry, c.ended, c.left = e, !more, c.left-1; err != nil || c.ended || e.sharedAs != (sharedAs{}) {
			return err
		}
		if err := w.write(&e, append(w.placements[:0], e.Placement)); err != nil {
			return err
		}
	}
}
