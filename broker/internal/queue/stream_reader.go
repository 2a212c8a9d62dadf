package queue

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/internal/arguments"
)

// Reader is a place in a stream, and the messages before it that are not settled yet.
type Reader struct {
	stream *Stream
	// unsettled has the seqs that have been given out and are not done with. Its Next is the first that has not been looked at.
	unsettled seqset.Set
	// requeued has those of them that are to be given out again, in order.
	requeued []uint64
	page     *Page
}

// NewReader starts at an offset, which may be past the end.
func (s *Stream) NewReader(offset uint64) *Reader {
	seq := s.seqOf(offset)
	return &Reader{stream: s, unsettled: seqset.Set{First: seq, Next: seq}}
}

// Offset gives that of the first message that it is not done with.
func (r *Reader) Offset() uint64 { return r.stream.offsetOf(r.unsettled.First) }

// Lag counts the stream's messages from its Offset on.
func (r *Reader) Lag() uint64 {
	next := r.stream.sub.stored.Next()
	return next - min(max(r.unsettled.First, r.stream.first()), next)
}

// wanted gives the seq to look at next.
func (r *Reader) wanted() uint64 {
	if len(r.requeued) > 0 {
		return r.requeued[0]
	}
	return r.unsettled.Next
}

// CaughtUp reports whether it has looked at all that is committed.
func (r *Reader) CaughtUp() bool { return max(r.wanted(), r.stream.first()) >= r.stream.end() }

// Finding is what a reader has found at its place.
type Finding uint8

const (
	// Wanted comes with an entry, which the caller must Settle or Requeue.
	Wanted Finding = iota
	// PassedOver is for a message that is filtered out, damaged, or no longer kept.
	PassedOver
	// AtEnd says that no more is committed.
	AtEnd
	// NeedsPage says that the page with MissingPage must be given to Hold first.
	NeedsPage
)

// Next takes one step. The message is valid until the reader is next used.
func (r *Reader) Next(wants *arguments.StreamConsumer) (e Entry, m *message.Message, found Finding) {
	s, seq := r.stream, r.wanted()
	if first := s.first(); seq < first {
		r.passOver(seq, first)
		return e, nil, PassedOver
	}
	if p := r.page; p == nil || seq < p.from || seq >= p.end {
		if r.Release(); seq >= s.end() {
			return e, nil, AtEnd
		}
		return e, nil, NeedsPage
	}
	switch stored := r.page.find(seq); {
	case stored == nil:
		r.passOver(seq, r.page.end)
	case stored.Seq > seq:
		r.passOver(seq, stored.Seq)
	case stored.Unread:
		return e, nil, NeedsPage
	case stored.Lost:
		s.noteLost(seq)
		fallthrough
	case !matches(wants, &stored.Message):
		r.passOver(seq, seq+1)
	default:
		e = Entry{Seq: seq, Size: int32(stored.BodySize), Redelivered: len(r.requeued) > 0}
		r.advance(seq + 1)
		return e, &stored.Message, Wanted
	}
	return e, nil, PassedOver
}

func matches(wants *arguments.StreamConsumer, m *message.Message) bool {
	if wants.Filter == nil {
		return true
	}
	value, has := m.Decoded().Headers.Get(arguments.FilterValueHeader).Text()
	return has && wants.Filter[string(value)] || !has && wants.MatchUnfiltered
}

// advance moves on from the wanted seq: to the next that is requeued, or else to that one.
func (r *Reader) advance(to uint64) {
	if len(r.requeued) > 0 {
		r.requeued = r.requeued[1:]
	} else {
		r.unsettled.Next = to
	}
}

func (r *Reader) passOver(seq, to uint64) {
	if len(r.requeued) > 0 {
		to = seq + 1
	}
	r.advance(to)
	r.unsettled.Remove(seqset.Between(seq, to))
}

// MissingPage follows NeedsPage.
func (r *Reader) MissingPage() PageKey {
	key := PageKey{from: r.wanted()}
	if r.page != nil {
		key.Large = max(r.page.find(key.from).BodySize, 1)
	}
	return key
}

// Hold replaces its page.
func (r *Reader) Hold(p *Page) {
	r.Release()
	r.page = p
	p.hold(+1)
}

// Holds reports whether that is its page.
func (r *Reader) Holds(p *Page) bool { return r.page == p }

// Release lets go of its page.
func (r *Reader) Release() {
	if r.page != nil {
		r.page.hold(-1)
		r.page = nil
	}
}

// Settle ends an entry that Next gave.
func (r *Reader) Settle(e *Entry) { r.unsettled.Remove(seqset.Between(e.Seq, e.Seq+1)) }

// Requeue has Next give an entry again, before any new one.
func (r *Reader) Requeue(e *Entry) {
	i, _ := slices.BinarySearch(r.requeued, e.Seq)
	r.requeued = slices.Insert(r.requeued, i, e.Seq)
}
