package queue

import (
	"cmp"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Work is counted in bytes read or stored. Other work counts as the bytes that would take as long.
const (
	// MessageWork is for settling or dropping a message.
	MessageWork = 256
	// placementWork is for storing a message's place in one queue.
	placementWork = 64
	// readWork is what a read of the store costs beside its bytes.
	readWork = 4 << 10
)

// Batch is the work of one critical section. All that it writes is in one batch of the log, which a
// crash keeps or loses whole.
type Batch struct {
	// Now is when the critical section began, in Unix milliseconds.
	Now int64
	// Work is how much of its quota the critical section has used.
	Work int
	// ReadErr is set once the store could not be read. No queue tries again in this critical section.
	ReadErr error
	// Checksum, unless nil, may be that of the next message to be stored.
	Checksum *store.Checksum

	store       *store.Store
	quota       int
	tx          store.Tx
	writing     bool
	index       store.Index // of tx, if it has been asked for
	storedBytes int
	// placements are where the message that is being enqueued is to be stored.
	placements []store.Placement
	// page is the result of the last read, and pageOf the sub-queue that may reuse it.
	page   []store.StoredMessage
	pageOf *store.SubQueue
	// Fetched, unless nil, is a read that was made for this critical section.
	Fetched *store.Fetch
	// released has the memory of the messages that have left the cache, and of Fetched. The critical section may still be using them.
	released []*message.Memory
}

// NewBatch gives a Batch that is used again after each End.
func NewBatch(s *store.Store, quota int) Batch { return Batch{store: s, quota: quota} }

// QuotaUsed reports whether the critical section has done as much work as one may.
func (b *Batch) QuotaUsed() bool { return b.Work >= b.quota }

// HasPassed reports whether a time has come. Zero is never.
func (b *Batch) HasPassed(at int64) bool { return at != 0 && at <= b.Now }

// Tx gives the store transaction, and begins it on first use.
func (b *Batch) Tx() store.Tx {
	if !b.writing {
		b.tx, b.writing = b.store.Begin(), true
	}
	return b.tx
}

// Index gives the batch of the log that the store transaction is in.
func (b *Batch) Index() store.Index {
	if b.index == 0 {
		b.index = b.Tx().Index()
	}
	return b.index
}

// Store writes a message to the log, as one record for all of its placements.
func (b *Batch) Store(m *message.Message, placements []store.Placement) {
	b.Tx().PublishWith(b.Checksum, m, placements)
	b.CountStored(m.Size() + len(placements)*placementWork)
}

// BeginMessage comes before a message is offered to its queues, and EndMessage after.
func (b *Batch) BeginMessage() { b.placements = b.placements[:0] }

// EndMessage stores the message for those of its queues that need that, if any do.
func (b *Batch) EndMessage(m *message.Message) {
	if len(b.placements) > 0 {
		b.Store(m, b.placements)
	}
}

// CountStored counts bytes that have been written.
func (b *Batch) CountStored(bytes int) {
	b.Work += bytes
	b.storedBytes += bytes
}

// End ends the store transaction. The commit index is zero if nothing was written.
func (b *Batch) End() (commit store.Index, storedBytes int) {
	if b.writing {
		commit, storedBytes = b.tx.End(), b.storedBytes
	}
	if b.Fetched = nil; b.page != nil {
		b.clearPage()
		pages.Put(new(b.page))
	}
	b.Work, b.ReadErr, b.Checksum, b.writing, b.index, b.storedBytes, b.page = 0, nil, nil, false, 0, 0, nil
	return commit, storedBytes
}

// TakeReleased gives memory that the caller releases once it has flushed the critical section's deliveries.
func (b *Batch) TakeReleased() (released []*message.Memory) {
	released, b.released = b.released, nil
	return released
}

// pages keeps a vhost that is not reading from holding the memory for a read.
var pages = sync.Pool{New: func() any { return new(make([]store.StoredMessage, 0, 16)) }}

func (b *Batch) read(request store.Request, into []store.StoredMessage) ([]store.StoredMessage, error) {
	if b.Fetched.Answers(request) {
		return b.Fetched.Take(into)
	}
	return request.Read(into)
}

func (b *Batch) clearPage() {
	clear(b.page)
	b.page, b.pageOf = b.page[:0], nil
}

// findInPage gives a message that an earlier read of this sub-queue has fetched, or nil.
func (b *Batch) findInPage(s *store.SubQueue, seq uint64) *store.StoredMessage {
	i, found := slices.BinarySearchFunc(b.page, seq, func(m store.StoredMessage, seq uint64) int { return cmp.Compare(m.Seq, seq) })
	if !found || b.pageOf != s || b.page[i].Unread {
		return nil
	}
	return &b.page[i]
}
