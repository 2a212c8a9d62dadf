package store

import (
	"bytes"
	"sort"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// Stored is a message as its lane holds it.
type Stored struct {
	Seq       uint64
	Expires   int64
	Returns   uint32
	Transient bool
	Message   message.Message
}

// maxPooledBytes keeps the buffers of an unusually large read from being held for reuse.
const maxPooledBytes = 4 << 20

var readers = sync.Pool{New: func() any { return new(reader) }}

// reader is the state of one Read.
type reader struct {
	scanner
	lane     *Lane
	next     uint64 // every live message before it has been gathered
	maxBytes int
	gathered []byte // the head of each item, then its message
	entries  []numberedEntry
	err      error
}

// Read appends the live messages from a seq on, in order: at least one if there is any, and up to
// about maxBytes. It sees whatever has been published, committed or not, and waits for no sync.
// The messages share one new buffer. Damage also fails the store.
func (l *Lane) Read(from uint64, maxBytes int, into []Stored) ([]Stored, error) {
	if from = l.live.from(from); from >= l.live.next {
		return into, nil
	}
	s := l.queue.store
	r := readers.Get().(*reader)
	r.store, r.lane, r.next, r.maxBytes, r.gathered = s, l, from, max(maxBytes, 1), r.gathered[:0]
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
	r.store, r.lane, r.err = nil, nil, nil
	if cap(r.gathered)+cap(r.buffer) <= maxPooledBytes {
		readers.Put(r)
	}
}

func (r *reader) wantsMore() bool { return r.err == nil && len(r.gathered) < r.maxBytes }

func (r *reader) gather() {
	r.store.files.RLock()
	defer r.store.files.RUnlock()
	defer r.closeFiles()
	for r.next < r.lane.live.next && r.wantsMore() {
		var scanErr error
		end := r.lane.live.next
		if e, found := r.locate(); found {
			end, scanErr = e.seqs.to, r.scanExtent(e, &r.lane.live, r.next, r.take)
		} else if n := len(r.entries); n > 0 {
			end, scanErr = r.entries[n-1].seq+1, r.scanLog(r.entries, r.take)
		}
		if scanErr != nil {
			r.err = scanErr
		} else if r.wantsMore() {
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
	if i := sort.Search(len(l.extents), func(i int) bool { return l.extents[i].seqs.to > r.next }); i < len(l.extents) {
		return l.extents[i], true
	}
	r.entries = l.inLog.pick(r.entries, &l.live, span{r.next, l.live.next}, r.maxBytes-len(r.gathered))
	return extent{}, false
}

func (r *reader) take(it item) bool {
	if r.lane.isStale(it) {
		return true
	}
	if r.skipTo(it.seq); r.err != nil {
		return false
	}
	r.gathered = appendBytes(appendItemHead(r.gathered, it), it.message)
	r.next = r.lane.live.from(it.seq + 1)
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
		r.err = r.store.folder.damage(manifestName, "no file holds message %d of queue %d", lost, l.queue.id)
		return
	}
	r.store.mu.Lock()
	l.remove(span{r.next, seq}, Tally{})
	r.store.mu.Unlock()
	r.next = l.live.from(seq)
}

func (r *reader) decode(into []Stored) []Stored {
	var m message.Message
	for all := (decoder{data: bytes.Clone(r.gathered)}); all.more(); {
		it := all.itemHead()
		d := decoder{data: all.bytes()}
		d.message(&m)
		into = append(into, Stored{it.seq, it.expires, r.lane.returns[it.seq], it.transient, m})
	}
	return into
}
