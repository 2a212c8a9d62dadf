package store

import (
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// StoredMessage is a message as its sub-queue holds it.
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
	Lost bool
	// SharedAt is where the message lies, if other sub-queues may have it too. Compaction can move it.
	SharedAt Location
	Message  message.Message
}

// Location is the place of a message in the data folder. No other message ever has it.
type Location = format.Location

const (
	// maxPooledBytes keeps the buffers of an unusually large read from being held for reuse.
	maxPooledBytes   = 4 << 20
	readAllPageBytes = 1 << 20
	// maxWindowHoles bounds what a read that is not by the owner copies of the live set.
	maxWindowHoles = 1024
)

var readers = sync.Pool{New: func() any { return new(reader) }}

// reader is the state of one Read or List.
type reader struct {
	scanner backlog.Scanner
	store   *Store
	from    *SubQueue
	// live is the sub-queue's own set or, in a read that is not by its owner, points to window.
	live       *seqset.Set
	window     seqset.Set
	readsLarge bool
	lends      bool   // the small messages may lie in a message.Memory
	next       uint64 // every live message before it has been found
	room       int    // in bytes
	found      []format.QueueEntry
	gathered   []byte // the messages of those found that have no memory of their own, each after its length
	refs       []wal.NumberedRef
	err        error
}

// Read appends the live messages from a seq on, in order: at least one if there is any, and up to
// about maxBytes. It sees whatever has been published, committed or not, and waits for no sync.
// The small messages share one new buffer. Damage that is not set aside also fails the store.
func (q *SubQueue) Read(from uint64, maxBytes int, into []StoredMessage) ([]StoredMessage, error) {
	return q.read(from, maxBytes, true, into)
}

// List is Read that leaves large messages unread.
func (q *SubQueue) List(from uint64, maxBytes int, into []StoredMessage) ([]StoredMessage, error) {
	return q.read(from, maxBytes, false, into)
}

// ReadAll passes on every live message, in order. Each is valid until take returns.
func (q *SubQueue) ReadAll(take func(*StoredMessage)) (err error) {
	var page []StoredMessage
	for from := uint64(0); ; from = page[len(page)-1].Seq + 1 {
		if page, err = q.Read(from, readAllPageBytes, page[:0]); err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			take(&page[i])
		}
	}
}

func (q *SubQueue) read(from uint64, maxBytes int, readsLarge bool, into []StoredMessage) ([]StoredMessage, error) {
	if from = q.state.Live.Seek(from); from >= q.Next() {
		return into, nil
	}
	r := q.newReader(from, maxBytes, readsLarge)
	r.live = &q.state.Live
	return r.finish(into)
}

func (q *SubQueue) newReader(from uint64, maxBytes int, readsLarge bool) *reader {
	r := readers.Get().(*reader)
	r.store, r.from, r.next, r.room, r.readsLarge, r.lends = q.queue.store, q, from, max(maxBytes, 1), readsLarge, false
	return r
}

func (r *reader) finish(into []StoredMessage) ([]StoredMessage, error) {
	defer r.release()
	if r.gather(); r.err == nil {
		return r.decode(into), nil
	}
	return into, r.store.failUnlessShortage(r.err)
}

func (s *Store) failUnlessShortage(err error) error {
	if err != nil && !disk.IsShortage(err) {
		s.fail(err)
	}
	return err
}

func (r *reader) isOwner() bool { return r.live != &r.window }

func (r *reader) release() {
	clear(r.found)
	r.store, r.from, r.live, r.err, r.found, r.gathered = nil, nil, nil, nil, r.found[:0], r.gathered[:0]
	if cap(r.gathered)+r.scanner.BufferBytes() <= maxPooledBytes {
		readers.Put(r)
	}
}

func (r *reader) wantsMore() bool { return r.err == nil && r.room > 0 }

func (r *reader) gather() {
	r.store.filesMu.RLock()
	defer r.store.filesMu.RUnlock()
	r.scanner.Source = r.store.source
	defer r.scanner.Close()
	for r.next < r.live.Next && r.wantsMore() {
		extent, found := r.locate()
		end := r.live.Next
		if found {
			if err := r.scanner.ScanExtent(extent, r.live, r.next, r.take); err != nil {
				r.err = err
			}
			end = min(end, extent.Seqs.To)
		} else if n := len(r.refs); n > 0 {
			end = r.refs[n-1].Seq + 1
			r.scanner.ScanLog(r.refs, r.take)
		}
		if r.wantsMore() {
			r.skipTo(end)
		}
	}
}

// locate gives the extent to read next. If none is left, it sets refs to what the log has.
func (r *reader) locate() (format.Extent, bool) {
	q := r.from
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.refs = r.refs[:0]
	if r.err = r.store.err; r.err != nil {
		return format.Extent{}, false
	}
	if !r.isOwner() {
		// Together with the extent, since a compaction leaves out what has been removed.
		r.window = q.state.Live.Window(seqset.Between(r.next, r.window.Next), maxWindowHoles)
		r.next = r.window.First
	}
	extent, found := q.extentFrom(r.next)
	if !found {
		r.refs = q.inLog.Select(r.refs, r.live, seqset.Between(r.next, r.live.Next), r.room)
	}
	return extent, found
}

func (r *reader) take(e *format.QueueEntry) bool {
	if r.from.state.IsStale(e) {
		return true
	}
	if r.skipTo(e.Seq); r.err != nil {
		return false
	}
	large := backlog.IsLarge(e)
	if large && r.readsLarge && len(r.found) > 0 && int(e.BodySize) > r.room {
		r.room = 0 // it may be many times what was asked for
		return false
	}
	ownMemory := large && e.Message == nil
	if !large || r.readsLarge {
		r.scanner.Wanted = r.room
		if r.err = r.scanner.Load(e); r.err != nil {
			return false
		}
	} else {
		e.Message, r.room = nil, r.room-backlog.BlockBytes
	}
	r.room -= len(e.Message) + wal.ReadOverhead
	if !ownMemory {
		r.gathered, e.Message = format.AppendBytes(r.gathered, e.Message), nil
	} else {
		r.gathered = append(r.gathered, 0)
	}
	r.found, r.next = append(r.found, *e), r.live.Seek(e.Seq+1)
	return r.wantsMore()
}

// skipTo passes over seqs that have no message. Only transient messages from before the last start
// may be missing, and this is where the sub-queue learns that they are gone.
func (r *reader) skipTo(seq uint64) {
	state := &r.from.state
	if seq <= r.next {
		return
	}
	if lost := r.live.Seek(max(r.next, state.StaleBelow)); lost < seq {
		r.err = r.store.dir.Damage(datadir.Manifest, "no file holds message %d of queue %d", lost, state.QueueID)
		return
	}
	if r.isOwner() {
		r.from.dropStale(seqset.Between(r.next, seq))
	}
	r.next = r.live.Seek(seq)
}

func (q *SubQueue) dropStale(seqs seqset.Range) {
	q.queue.store.mu.Lock()
	defer q.queue.store.mu.Unlock()
	q.remove(seqs, Totals{})
}

func (r *reader) decode(into []StoredMessage) []StoredMessage {
	var m message.Message
	into = slices.Grow(into, len(r.found))
	var gathered format.Decoder
	if r.lends && len(r.gathered) >= message.MinMemoryBytes {
		m.Memory, gathered.Data = message.NewMemory(len(r.gathered))
	}
	gathered.Data = append(gathered.Data, r.gathered...)
	for i := range r.found {
		e, d := &r.found[i], format.Decoder{Data: gathered.Bytes()}
		if e.Message != nil {
			d.Data = e.Message
		}
		stored := StoredMessage{
			Seq: e.Seq, Expires: e.Expires, DeliveryState: e.DeliveryState, BodySize: int(e.BodySize),
			Transient: e.Transient, Lost: e.Lost, Unread: !e.Lost && !d.More(),
		}
		if r.isOwner() {
			stored.DeliveryState = r.from.state.DeliveryStates.Get(e.Seq, e.DeliveryState)
		}
		if e.Shared {
			stored.SharedAt = e.Where
		}
		if stored.Message.Memory = m.Memory; d.More() {
			d.Message(&m)
			stored.Message = m
		}
		into = append(into, stored)
	}
	return into
}
