package store

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// Entry is a batch as nodes exchange it: an entry of Raft's log.
type Entry struct {
	Index Index
	Term  uint64
	Data  []byte
	// Membership says that Data is not the store's records, and is only to be kept.
	Membership bool
	// Memory, unless nil, has the Data of a proposal, and is for the taker to release.
	Memory *message.Memory
}

// Hooks connect a ReplicatedLog to its owner. Either may be nil.
type Hooks struct {
	// Wake is called when Synced, Proposals or Err have news. It must not block.
	Wake func()
	// BeforeCuttingTornWrite is called by recovery, before it changes the log.
	BeforeCuttingTornWrite func() error
}

// ReplicatedLog is the log of a store in a cluster, where a sync alone commits nothing. The store's
// state is that of the whole log, committed or not. All methods are for one goroutine.
type ReplicatedLog struct {
	store *Store
	hooks Hooks
	// synced is the last batch on the disk.
	synced atomic.Uint64

	// Store.mu guards the rest.

	// batches has each one after base, written or not.
	base     Index
	baseTerm uint64
	batches  []batchRef
	// retired are deleted segments that stay open for a while, for nodes that are behind.
	retired      []*wal.Segment
	committedEnd wal.Position
	leading      bool
	proposals    []Entry
}

type batchRef struct {
	at         wal.Position
	term       uint64
	membership bool
}

// Open recovers the store. It takes only what the manifest holds to be committed.
func (v *Volume) Open(hooks Hooks) (*ReplicatedLog, error) {
	l := &ReplicatedLog{hooks: hooks}
	options := v.options
	options.OnFailure = func(error) { l.wake() }
	s := newStore(&datadir.Dir{Dir: borrowedDir{v.dir.Dir}, Path: v.dir.Path}, options)
	l.store, s.replicated = s, l
	return l, s.start()
}

// resume follows recovery, which has put every batch of the log in batches.
func (l *ReplicatedLog) resume(m *format.Manifest) {
	l.base, l.baseTerm = m.LogFirst-1, m.Term
	if m.LogFirst <= m.Index {
		l.moveBase(m.LogFirst) // nothing has the term of the batch before
	}
	l.store.committed.Store(uint64(m.Index))
	l.committedEnd = l.positionOf(m.Index + 1)
}

func (l *ReplicatedLog) wake() {
	if l.hooks.Wake != nil {
		l.hooks.Wake()
	}
}

// Store gives the store, which takes a Tx only after Lead.
func (l *ReplicatedLog) Store() *Store { return l.store }

// Err gives why the store has stopped, or nil.
func (l *ReplicatedLog) Err() error { return l.store.Err() }

// Close leaves out what is not written yet, and fails whoever waits for a commit.
func (l *ReplicatedLog) Close() error { return l.store.Close() }

// CloseAndTruncate is Close, but also removes the batches from an index on, which must not be committed.
func (l *ReplicatedLog) CloseAndTruncate(from Index) error {
	return l.store.closeAfter(func() error {
		if from <= l.store.Committed() {
			return fmt.Errorf("batch %d is committed, and cannot be cut from the log", from)
		}
		return l.store.wal.Truncate(from, l.positionOf(from))
	})
}

// Synced gives the last batch that is on this node's disk.
func (l *ReplicatedLog) Synced() Index { return Index(l.synced.Load()) }

// Bounds gives the batch before the first that can be read, and the last.
func (l *ReplicatedLog) Bounds() (base, last Index) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.base, l.last()
}

// last, ref, positionOf, moveBase and noteSealed need Store.mu.
func (l *ReplicatedLog) last() Index { return l.base + Index(len(l.batches)) }

func (l *ReplicatedLog) ref(i Index) *batchRef { return &l.batches[i-l.base-1] }

func (l *ReplicatedLog) positionOf(i Index) wal.Position {
	if i > l.last() {
		return l.store.wal.OpenBatch().At
	}
	return l.ref(i).at
}

func (l *ReplicatedLog) moveBase(to Index) {
	if to > l.base {
		l.base, l.baseTerm, l.batches = to, l.ref(to).term, l.batches[to-l.base:]
	}
}

func (l *ReplicatedLog) noteSealed(b *wal.Batch) {
	l.batches = append(l.batches, batchRef{b.At, b.Term, format.IsMembership(b.Records())})
	if l.leading {
		records, memory := b.Share()
		e := entryOf(b.Index, b.Term, records)
		e.Memory = memory
		l.proposals = append(l.proposals, e)
		l.wake()
	}
}

func entryOf(index Index, term uint64, records []byte) Entry {
	if format.IsMembership(records) {
		return Entry{Index: index, Term: term, Data: records[format.FrameHeaderSize+1:], Membership: true}
	}
	return Entry{Index: index, Term: term, Data: records}
}

// Term gives the term of a batch within Bounds.
func (l *ReplicatedLog) Term(i Index) (term uint64, held bool) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if i <= l.base || i > l.last() {
		return l.baseTerm, i == l.base
	}
	return l.ref(i).term, true
}

// MembershipChanges gives the indexes of the entries of that kind.
func (l *ReplicatedLog) MembershipChanges() (indexes []Index) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for i, ref := range l.batches {
		if ref.membership {
			indexes = append(indexes, l.base+1+Index(i))
		}
	}
	return indexes
}

// Read gives a batch up to Synced, unless it is compacted. Damage also fails the store. Any goroutine may call it before Close.
func (l *ReplicatedLog) Read(i Index) (Entry, error) {
	s := l.store
	s.mu.Lock()
	if i <= l.base {
		s.mu.Unlock()
		return Entry{}, fmt.Errorf("batch %d has left the log", i)
	}
	at, end := l.positionOf(i), l.positionOf(i+1)
	seg := s.wal.SegmentAt(at)
	if old := slices.IndexFunc(l.retired, func(seg *wal.Segment) bool { return seg.End > at }); old >= 0 {
		seg = l.retired[old]
	}
	s.mu.Unlock()
	term, records, err := s.wal.ReadBatch(seg, i, at, end)
	return entryOf(i, term, records), s.failIfDamaged(err)
}

// Append applies another node's batch, which must be the next, and has it written.
func (l *ReplicatedLog) Append(e Entry) (err error) {
	s := l.store
	s.lockBetweenTxs()
	defer s.unlockBetweenTxs()
	b := s.wal.OpenBatch()
	if e.Index != b.Index || l.leading {
		return fmt.Errorf("batch %d cannot follow batch %d", e.Index, b.Index-1)
	}
	if e.Membership {
		b.End(append(b.Begin(format.RecordMembership), e.Data...))
	} else {
		b.AddRecords(e.Data)
	}
	if b.Placements, err = (&applier{store: s}).applyBatch(wal.StoredBatch{At: b.At, Records: b.Records()}); err != nil {
		// Half of it is applied, and that must never reach a manifest.
		s.failLocked(fmt.Errorf("the leader's batch %d cannot be applied, perhaps as it is from a newer release: %w", e.Index, err))
		return s.err
	}
	s.wal.Term = e.Term
	s.sealEvenIfEmpty()
	s.committerWork.raise()
	return nil
}

// Lead lets this node make batches in a term. Unless the last leader has handed over, it begins as after a crash.
func (l *ReplicatedLog) Lead(term uint64) {
	s := l.store
	s.mu.Lock()
	s.wal.Term, l.leading = term, true
	s.mu.Unlock()
	s.logRestart(true)
}

// Proposals gives the batches that were made since it was last called.
func (l *ReplicatedLog) Proposals() (made []Entry) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	made, l.proposals = l.proposals, nil
	return made
}

// ProposeMembership makes a leader's batch of this data alone, and gives its index.
func (l *ReplicatedLog) ProposeMembership(data []byte) Index {
	s := l.store
	s.lockBetweenTxs()
	defer s.unlockBetweenTxs()
	s.seal()
	b := s.wal.OpenBatch()
	b.End(append(b.Begin(format.RecordMembership), data...))
	s.seal()
	s.committerWork.raise()
	return b.Index
}

// Commit moves the commit index, to no further than Synced, and has another goroutine tell those who wait.
func (l *ReplicatedLog) Commit(i Index) {
	s := l.store
	var due []waiter
	s.mu.Lock()
	if i > s.Committed() && s.err == nil {
		due, l.committedEnd = s.commit(i, nil), l.positionOf(i+1)
		s.updateThrottle()
	}
	s.mu.Unlock()
	if len(due) > 0 { // they write to sockets, which the caller has no time for
		s.workers.Go(func() { notify(due, nil) })
	}
}

// Compact lets go of the batches that the store is done with, and gives the new base. It keeps those
// from an index on, unless the disk is full or they come to more than a Snapshot would.
func (l *ReplicatedLog) Compact(keepFrom Index) Index {
	s := l.store
	var gone []*wal.Segment
	s.mu.Lock()
	limit, oldestInUse := max(16*s.options.SegmentBytes, s.diskBytes()), s.wal.Segments()[0]
	for len(l.retired) > 0 {
		next := oldestInUse
		if len(l.retired) > 1 {
			next = l.retired[1]
		}
		if next.First > keepFrom && int64(oldestInUse.Start-l.retired[0].Start) <= limit && !s.Full() {
			break
		}
		gone, l.retired = append(gone, l.retired[0]), l.retired[1:]
		l.moveBase(next.First - 1)
	}
	base := l.base
	s.mu.Unlock()
	_ = wal.CloseSegments(gone) // they have been deleted
	return base
}
