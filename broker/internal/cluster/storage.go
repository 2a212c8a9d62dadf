package cluster

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
)

// raftStorage shows the store's log to Raft.
type raftStorage struct {
	*store.ReplicatedLog
	hard *raftpb.HardState
	conf *raftpb.ConfState
	// end is the last entry that Raft knows of. A leader's store may have made more.
	end peer.LogEnd
	// recent has the entries up to end that were appended since the start, and are not yet applied.
	recent  []recentEntry
	applied uint64
	// offered has the memory of the entries that Raft has just been given, by where their data begins.
	offered  map[*byte]*message.Memory
	catchUps catchUps
	// wake is called when a catch-up has been read.
	wake func()
	// first moves only in compact, so that Raft never sees it change in the middle of a step.
	first uint64
}

type recentEntry struct {
	*raftpb.Entry
	memory *message.Memory
}

// unreadable is the panic of a log that cannot be read. Raft has no way to take such an error, and
// must send nothing more.
type unreadable struct{ error }

func newRaftStorage(log *store.ReplicatedLog) *raftStorage {
	base, last := log.Bounds()
	term, _ := log.Term(last)
	return &raftStorage{ReplicatedLog: log, end: peer.LogEnd{Term: term, Index: uint64(last)}, first: uint64(base) + 1,
		offered: map[*byte]*message.Memory{}}
}

// compact lets go of what the store has compacted, except from an index on.
func (l *raftStorage) compact(keepFrom uint64) {
	l.catchUps.dropSpent()
	l.first = uint64(l.Compact(store.Index(keepFrom))) + 1
}

func (l *raftStorage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return l.hard, l.conf, nil
}

func (l *raftStorage) FirstIndex() (uint64, error) { return l.first, nil }

func (l *raftStorage) LastIndex() (uint64, error) { return l.end.Index, nil }

func (l *raftStorage) Term(index uint64) (uint64, error) {
	if index > l.end.Index {
		return 0, raft.ErrUnavailable
	}
	if term, held := l.ReplicatedLog.Term(store.Index(index)); held {
		return term, nil
	}
	return 0, raft.ErrCompacted
}

func (l *raftStorage) has(end peer.LogEnd) bool {
	term, err := l.Term(end.Index)
	return err == nil && term == end.Term
}

// Snapshot only tells that one is due. The files go by a connection of their own.
func (l *raftStorage) Snapshot() (*raftpb.Snapshot, error) {
	index := uint64(l.Store().Committed())
	term, err := l.Term(index)
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: &index, Term: &term}}, err
}

func (l *raftStorage) Entries(from, to, maxBytes uint64) ([]*raftpb.Entry, error) {
	if from < l.first {
		return nil, raft.ErrCompacted
	}
	// Raft wants an entry that is applied only to send it. It needs any other at once, and only after a start is that not in memory.
	if l.recentAt(from) == nil && from <= l.applied {
		return l.catchUps.take(l, from, min(to, l.applied+1), maxBytes), nil
	}
	var entries []*raftpb.Entry
	for index, size := from, uint64(0); index < to && size <= maxBytes; index++ {
		entry := l.entry(index)
		entries, size = append(entries, entry), size+uint64(len(entry.Data))+entryOverhead
	}
	return entries, nil
}

// entryOverhead is at least what an entry's encoding adds to its data.
const entryOverhead = 32

func (l *raftStorage) recentAt(index uint64) *recentEntry {
	if back := l.end.Index - index; back < uint64(len(l.recent)) {
		return &l.recent[len(l.recent)-1-int(back)]
	}
	return nil
}

func (l *raftStorage) entry(index uint64) *raftpb.Entry {
	if e := l.recentAt(index); e != nil {
		return e.Entry
	}
	entry, err := l.read(index)
	if err != nil {
		panic(unreadable{err})
	}
	return entry
}

// read is for any goroutine.
func (l *raftStorage) read(index uint64) (*raftpb.Entry, error) {
	stored, err := l.Read(store.Index(index))
	entry := &raftpb.Entry{Index: &index, Term: &stored.Term, Data: stored.Data}
	if stored.Membership {
		entry.Type = raftpb.EntryConfChange.Enum()
	}
	return entry, err
}

// offer takes over the memory of entries that are about to be given to Raft.
func (l *raftStorage) offer(entries []*raftpb.Entry, memory *message.Memory) {
	for _, e := range entries {
		if memory != nil && len(e.Data) > 0 {
			memory.Hold()
			l.offered[&e.Data[0]] = memory
		}
	}
	memory.Release()
}

// add notes entries that follow end, and gives them to the store unless that is where they came from.
func (l *raftStorage) add(entries []*raftpb.Entry, own bool) error {
	for _, e := range entries {
		if !own {
			membership := e.GetType() == raftpb.EntryConfChange
			entry := store.Entry{Index: store.Index(e.GetIndex()), Term: e.GetTerm(), Data: e.Data, Membership: membership}
			if err := l.Append(entry); err != nil {
				return err
			}
		}
		added := recentEntry{Entry: e}
		if len(e.Data) > 0 {
			added.memory = l.offered[&e.Data[0]]
			added.memory.Hold()
		}
		l.end, l.recent = peer.LogEnd{Term: e.GetTerm(), Index: e.GetIndex()}, append(l.recent, added)
	}
	return nil
}

// hold keeps the data of entries that are to be sent, until the caller releases it.
func (l *raftStorage) hold(entries []*raftpb.Entry) (held []*message.Memory) {
	for _, e := range entries {
		if kept := l.recentAt(e.GetIndex()); kept != nil && kept.memory != nil {
			kept.memory.Hold()
			held = append(held, kept.memory)
		}
	}
	return held
}

func (l *raftStorage) commit(index uint64) {
	l.applied = index
	l.Commit(store.Index(index))
}

// releaseUnused is only for when Raft has nothing ready. Its log then has no entry that is not recent, and it has no message.
func (l *raftStorage) releaseUnused() {
	for _, memory := range l.offered {
		memory.Release()
	}
	clear(l.offered)
	done := max(0, len(l.recent)-int(l.end.Index-l.applied))
	for _, e := range l.recent[:done] {
		e.memory.Release()
	}
	clear(l.recent[:done])
	l.recent = l.recent[done:]
}
