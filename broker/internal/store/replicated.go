package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
)

// maxUncommittedBytes is how far a leader's publishers may run ahead of the majority.
const maxUncommittedBytes = 8 << 20

// Entry is a batch as nodes exchange it.
type Entry struct {
	Index Index
	Term  uint64
	Data  []byte
	// Membership says that Data is not the store's records, and is only to be kept.
	Membership bool
}

// Hooks connect a Log to its owner. Either may be nil.
type Hooks struct {
	// Wake is called when Synced, Proposals or Err have news. It must not block.
	Wake func()
	// BeforeCutting is called before a torn write is cut from the end of the log.
	BeforeCutting func() error
}

// Log is the log of a store in a cluster, where a sync alone commits nothing. The store's state is
// that of the whole log, committed or not. All methods are for one goroutine.
type Log struct {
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
	retired      []*segment
	committedEnd position
	leading      bool
	proposals    []Entry
}

type batchRef struct {
	at         position
	term       uint64
	membership bool
}

// Open recovers the store. It takes only what the manifest holds to be committed.
func (v *Volume) Open(hooks Hooks) (*Log, error) {
	l := &Log{hooks: hooks}
	options := v.options
	options.OnFailure = func(error) { l.wake() }
	s, err := newStore(v.folder.path, options)
	if err != nil {
		return nil, err
	}
	l.store, s.log = s, l
	return l, s.start()
}

func (l *Log) wake() {
	if l.hooks.Wake != nil {
		l.hooks.Wake()
	}
}

// Store gives the store, which takes a Tx only after Lead.
func (l *Log) Store() *Store { return l.store }

// Err gives why the store has stopped, or nil.
func (l *Log) Err() error { return l.store.Err() }

// Close leaves out what is not written yet, and fails whoever waits for a commit.
func (l *Log) Close() error { return l.store.Close() }

// Synced gives the last batch that is on this node's disk.
func (l *Log) Synced() Index { return Index(l.synced.Load()) }

// Bounds gives the batch before the first that can be read, and the last.
func (l *Log) Bounds() (base, last Index) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.base, l.last()
}

// last, ref, positionOf and noteSealed need Store.mu.

func (l *Log) last() Index { return l.base + Index(len(l.batches)) }

func (l *Log) ref(i Index) *batchRef { return &l.batches[i-l.base-1] }

func (s *Store) positionOf(i Index) position {
	if i > s.log.last() {
		return s.open.at
	}
	return s.log.ref(i).at
}

func (l *Log) noteSealed(b *batch) {
	records := b.data[batchHeaderSize:]
	l.batches = append(l.batches, batchRef{b.at, b.term, isMembership(records)})
	if l.leading {
		if cap(b.data) <= maxSpareBytes {
			records = bytes.Clone(records) // the buffer is used again
		}
		l.proposals = append(l.proposals, entryOf(b.index, b.term, records))
		l.wake()
	}
}

func isMembership(records []byte) bool {
	return len(records) > frameHeaderSize && recordKind(records[frameHeaderSize]) == recordMembership
}

func entryOf(index Index, term uint64, records []byte) Entry {
	if isMembership(records) {
		return Entry{index, term, records[frameHeaderSize+1:], true}
	}
	return Entry{Index: index, Term: term, Data: records}
}

// Term gives the term of a batch within Bounds.
func (l *Log) Term(i Index) (term uint64, held bool) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if i <= l.base || i > l.last() {
		return l.baseTerm, i == l.base
	}
	return l.ref(i).term, true
}

// MembershipChanges gives the indexes of the entries of that kind.
func (l *Log) MembershipChanges() (indexes []Index) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for i, ref := range l.batches {
		if ref.membership {
			indexes = append(indexes, l.base+1+Index(i))
		}
	}
	return indexes
}

// Read gives a batch after the base, up to Synced. Damage also fails the store.
func (l *Log) Read(i Index) (Entry, error) {
	s := l.store
	s.mu.Lock()
	at, end := s.positionOf(i), s.positionOf(i+1)
	seg := s.segmentAt(at)
	if old := slices.IndexFunc(l.retired, func(seg *segment) bool { return seg.end > at }); old >= 0 {
		seg = l.retired[old]
	}
	s.mu.Unlock()
	data := make([]byte, end-at)
	if err := s.readSegment(seg, data, at); err != nil {
		return Entry{}, s.failIfDamaged(err)
	}
	h, records, ok := parseBatch(data, seg.salt, i)
	if !ok {
		return Entry{}, s.failIfDamaged(s.folder.damage(seg.name(), "batch %d at byte %d fails its checksum", i, seg.offset(at)))
	}
	return entryOf(i, h.term, records), nil
}

// Append applies another node's batch, which must be the next, and has it written.
func (l *Log) Append(e Entry) error {
	s := l.store
	s.gate.Lock()
	defer s.gate.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.open
	if e.Index != b.index || l.leading {
		return fmt.Errorf("batch %d cannot follow batch %d", e.Index, b.index-1)
	}
	if e.Membership {
		b.end(append(b.begin(recordMembership), e.Data...))
	} else {
		b.data = append(b.data, e.Data...)
	}
	a := applier{store: s}
	if err := a.applyBatch(b.data[batchHeaderSize:], b.at+batchHeaderSize); err != nil {
		// Half of it is applied, and that must never reach a manifest.
		s.failLocked(fmt.Errorf("the leader's batch %d cannot be applied, perhaps as it is from a newer release: %w", e.Index, err))
		return s.err
	}
	b.places, s.term = a.places, e.Term
	s.sealEvenIfEmpty()
	s.writerWork.raise()
	return nil
}

// Lead lets this node make batches in a term. As after a crash, temporary queues and transient
// messages end, and every message counts as perhaps sent.
func (l *Log) Lead(term uint64) {
	s := l.store
	s.mu.Lock()
	s.term, l.leading = term, true
	s.mu.Unlock()
	s.recordRestart(true)
}

// Proposals gives the batches that were made since it was last called.
func (l *Log) Proposals() (made []Entry) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	made, l.proposals = l.proposals, nil
	return made
}

// ProposeMembership makes a leader's batch of this data alone, and gives its index.
func (l *Log) ProposeMembership(data []byte) Index {
	s := l.store
	s.gate.Lock()
	defer s.gate.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
	b := s.open
	b.end(append(b.begin(recordMembership), data...))
	s.seal()
	s.writerWork.raise()
	return b.index
}

// Commit moves the commit index, to no further than Synced, and tells those who wait.
func (l *Log) Commit(i Index) {
	s := l.store
	var due []waiter
	s.mu.Lock()
	if i > s.Committed() && s.err == nil {
		due, l.committedEnd = s.commit(i, nil), s.positionOf(i+1)
		s.updateThrottle()
	}
	s.mu.Unlock()
	for _, w := range due {
		w.notify(nil)
	}
}

// Trim lets go of the batches that compaction is done with, and gives the new base. It keeps those
// from an index on, unless the disk is full or they come to more than a Copy would.
func (l *Log) Trim(keepFrom Index) Index {
	s := l.store
	var gone []*segment
	s.mu.Lock()
	limit := max(16*s.options.SegmentBytes, s.diskBytes())
	for len(l.retired) > 0 {
		next := s.segments[0]
		if len(l.retired) > 1 {
			next = l.retired[1]
		}
		if next.first > keepFrom && int64(s.segments[0].start-l.retired[0].start) <= limit && !s.Full() {
			break
		}
		gone, l.retired = append(gone, l.retired[0]), l.retired[1:]
		l.moveBase(next.first - 1)
	}
	base := l.base
	s.mu.Unlock()
	for _, seg := range gone {
		_ = seg.file.Close() // it has been deleted
	}
	return base
}

// moveBase needs Store.mu.
func (l *Log) moveBase(to Index) {
	if to > l.base {
		l.base, l.baseTerm, l.batches = to, l.ref(to).term, l.batches[to-l.base:]
	}
}

func (l *Log) release() (err error) {
	for _, seg := range l.retired {
		err = errors.Join(err, seg.file.Close())
	}
	return err
}
