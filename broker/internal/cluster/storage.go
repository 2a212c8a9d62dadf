package cluster

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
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
	recent []*raftpb.Entry
	// first moves only in compact, so that Raft never sees it change in the middle of a step.
	first uint64
}

// unreadable is the panic of a log that cannot be read. Raft has no way to take such an error, and
// must send nothing more.
type unreadable struct{ error }

func newRaftStorage(log *store.ReplicatedLog) *raftStorage {
	base, last := log.Bounds()
	term, _ := log.Term(last)
	return &raftStorage{ReplicatedLog: log, end: peer.LogEnd{Term: term, Index: uint64(last)}, first: uint64(base) + 1}
}

// compact lets go of what the store has compacted, except from an index on.
func (l *raftStorage) compact(keepFrom uint64) {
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
	var entries []*raftpb.Entry
	for index, size := from, uint64(0); index < to && size <= maxBytes; index++ {
		entry := l.entry(index)
		entries, size = append(entries, entry), size+uint64(len(entry.Data))+entryOverhead
	}
	return entries, nil
}

// entryOverhead is at least what an entry's encoding adds to its data.
const entryOverhead = 32

func (l *raftStorage) entry(index uint64) *raftpb.Entry {
	if back := l.end.Index - index; back < uint64(len(l.recent)) {
		return l.recent[len(l.recent)-1-int(back)]
	}
	stored, err := l.Read(store.Index(index))
	if err != nil {
		panic(unreadable{err})
	}
	entry := &raftpb.Entry{Index: &index, Term: &stored.Term, Data: stored.Data}
	if stored.Membership {
		entry.Type = raftpb.EntryConfChange.Enum()
	}
	return entry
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
		l.end, l.recent = peer.LogEnd{Term: e.GetTerm(), Index: e.GetIndex()}, append(l.recent, e)
	}
	return nil
}

func (l *raftStorage) applied(index uint64) {
	done := max(0, len(l.recent)-int(l.end.Index-index))
	clear(l.recent[:done])
	l.recent = l.recent[done:]
	l.Commit(store.Index(index))
}
