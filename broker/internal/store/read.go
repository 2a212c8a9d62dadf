package store

import (
	"bytes"
	"sort"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// StoredMessage is a message as its lane holds it.
type StoredMessage struct {
	Seq           uint64
	Expires       int64
	DeliveryState uint64
	BodySize      int
	Transient     bool
	// Unread says that List has left the message out.
	Unread bool
	// Lost says that the message was damaged, and has been set aside. It stays until it is removed.
	// Its size and whether it was transient may be guesses.
	Lost    bool
	Message message.Message
}

const (
	// maxPooledBytes keeps the buffers of an unusually large read from being held for reuse.
	maxPooledBytes = 4 << 20
	// itemWeight is what a message counts for beside its bytes, which bounds how many a read gives.
	itemWeight = 64
)

var readers = sync.Pool{New: func() any { return new(reader) }}

// reader is the state of one Read or List.
type reader struct {
	scanner
	lane       *SubQueue
	readsLarge bool
	next       uint64 // every live message before it has been found
	room       int    // in bytes
	found      []item
	gathered   []byte // the messages of those found that have none of their own, each after its length
	entries    []numberedEntry
	err        error
}

// Read appends the live messages from a seq on, in order: at least one if there is any, and up to
// about maxBytes. It sees whatever has been published, committed or not, and waits for no sync.
// The small messages share one new buffer. Damage that is not set aside also fails the store.
func (l *SubQueue) Read(from uint64, maxBytes int, into []StoredMessage) ([]StoredMessage, error) {
	return l.read(from, maxBytes, true, into)
}

// List is Read that leaves large messages unread.
func (l *SubQueue) List(from uint64, maxBytes int, into []StoredMessage) ([]StoredMessage, error) {
	return l.read(from, maxBytes, false, into)
}

// EarliestExpiry gives a time before which the first live message from a seq on does not expire, or
// zero if it never does. It reads nothing.
func (l *SubQueue) EarliestExpiry(from uint64) int64 {
	from = l.live.from(from)
	l.queue.store.mu.Lock()
	defer l.queue.store.mu.Unlock()
	e, found := l.extentFrom(from)
	switch {
	case from >= l.live.next:
		return 0
	case from < l.staleBelow:
		return l.earliestOfAll() // which is the first live message takes a read to tell
	case found:
		return e.earliest
	case from < l.inLog.first || from >= l.inLog.end():
		return unknownExpiry
	default:
		return l.inLog.held()[from-l.inLog.first].expires
	}
}

// earliestOfAll and extentFrom need Store.mu.
func (l *SubQueue) earliestOfAll() (at int64) {
	for i := range l.extents {
		at = earlier(at, l.extents[i].earliest)
	}
	for _, entry := range l.inLog.held() {
		at = earlier(at, entry.expires)
	}
	return at
}

// earlier takes zero as never.
func earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (l *SubQueue) extentFrom(seq uint64) (extent, bool) {
	if i := sort.Search(len(l.extents), func(i int) bool { return l.extents[i].seqs.to > seq }); i < len(l.extents) {
		return l.extents[i], true
	}
	return extent{}, false
}

func (l *SubQueue) read(from uint64, maxBytes int, readsLarge bool, into []StoredMessage) ([]StoredMessage, error) {
	if from = l.live.from(from); from >= l.live.next {
		return into, nil
	}
	s := l.queue.store
	r := readers.Get().(*reader)
	r.store, r.lane, r.next, r.room, r.readsLarge = s, l, from, max(maxBytes, 1), readsLarge
	defer r.release()
	if r.gather(); r.err == nil {
		return r.decode(into), nil
	}
	if !disk.IsShortage(r.err) {
		s.fail(r.err)
	}
	return into, r.err
}

func (r *reader) release() {
	clear(r.found)
	r.store, r.lane, r.err, r.item, r.found, r.gathered = nil, nil, nil, item{}, r.found[:0], r.gathered[:0]
	if cap(r.gathered)+cap(r.block) <= maxPooledBytes {
		readers.Put(r)
	}
}

func (r *reader) wantsMore() bool { return r.err == nil && r.room > 0 }

func (r *reader) gather() {
	r.store.files.RLock()
	defer r.store.files.RUnlock()
	defer r.closeFiles()
	for r.next < r.lane.live.next && r.wantsMore() {
		end := r.lane.live.next
		if e, found := r.locate(); found {
			if err := r.scanExtent(e, &r.lane.live, r.next, r.take); err != nil {
				r.err = err
			}
			end = e.seqs.to
		} else if n := len(r.entries); n > 0 {
			end = r.entries[n-1].seq + 1
			r.scanLog(r.entries, r.take)
		}
		if r.wantsMore() {
			r.skipTo(end)
		}
	}
}

// locate gives the extent to read next. If none is left, it sets entries to what the log has.
func (r *reader) locate() (extent, bool) {
	l := r.lane
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.entries = r.entries[:0]
	if r.err = r.store.err; r.err != nil {
		return extent{}, false
	}
	e, found := l.extentFrom(r.next)
	if !found {
		r.entries = l.inLog.pick(r.entries, &l.live, span{r.next, l.live.next}, r.room)
	}
	return e, found
}

func (r *reader) take(it *item) bool {
	if r.lane.isStale(it) {
		return true
	}
	if r.skipTo(it.seq); r.err != nil {
		return false
	}
	large := it.isLarge()
	if large && r.readsLarge && len(r.found) > 0 {
		r.room = 0 // it may be many times what was asked for
		return false
	}
	ownMemory := large && it.message == nil
	if !large || r.readsLarge {
		if r.err = r.load(it); r.err != nil {
			return false
		}
	} else {
		it.message, r.room = nil, r.room-blockBytes
	}
	r.room -= len(it.message) + itemWeight
	if !ownMemory {
		r.gathered, it.message = appendBytes(r.gathered, it.message), nil
	} else {
		r.gathered = append(r.gathered, 0)
	}
	r.found, r.next = append(r.found, *it), r.lane.live.from(it.seq+1)
	return r.wantsMore()
}

// skipTo passes over seqs that have no message. Only transient messages from before the last start
// may be missing, and this is where the lane learns that they are gone.
func (r *reader) skipTo(seq uint64) {
	l := r.lane
	if seq <= r.next {
		return
	}
	if lost := l.live.from(max(r.next, l.staleBelow)); lost < seq {
		r.err = l.missingMessage(lost)
		return
	}
	r.store.mu.Lock()
	l.remove(span{r.next, seq}, Totals{})
	r.store.mu.Unlock()
	r.next = l.live.from(seq)
}

func (l *SubQueue) missingMessage(seq uint64) error {
	return l.queue.store.folder.damage(manifestName, "no file holds message %d of queue %d", seq, l.queue.id)
}

func (r *reader) decode(into []StoredMessage) []StoredMessage {
	var m message.Message
	gathered := decoder{data: bytes.Clone(r.gathered)}
	for i := range r.found {
		it, d := &r.found[i], decoder{data: gathered.bytes()}
		if it.message != nil {
			d.data = it.message
		}
		stored := StoredMessage{
			Seq: it.seq, Expires: it.expires, DeliveryState: r.lane.histories.get(it.seq, it.history), BodySize: int(it.bodySize),
			Transient: it.transient, Lost: it.lost, Unread: !it.lost && !d.more(),
		}
		if d.more() {
			d.message(&m)
			stored.Message = m
		}
		into = append(into, stored)
	}
	return into
}
