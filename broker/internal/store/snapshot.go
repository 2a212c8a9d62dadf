package store

import (
	"cmp"
	"math"
	"runtime"
	"slices"
)

// copyStep is how many queues or keys a snapshot copies before it lets others have the lock.
const copyStep = 256

// snapshot is the store's state just after one batch. Its stored form is the manifest.
type snapshot struct {
	format      uint32
	index       Index
	term        uint64
	lastQueueID uint64
	lastBacklog uint64
	// logFirst is the first batch that the log still has. The live messages of earlier ones are in backlogs.
	logFirst Index
	backlogs map[uint64]int64
	// catalog is so many keys, each encoded with its value. One may come twice, with the same value.
	catalog []byte
	keys    int
	queues  []queueSnapshot
	lanes   []laneSnapshot // by queue

	sizeHint    int64 // for the encoded form
	leaveBefore position
	changedKeys map[string]bool // since index
}

type queueSnapshot struct {
	id         uint64
	definition []byte
}

type laneSnapshot struct {
	queueID uint64 // here too, for sorting without a cache miss
	lane    *SubQueue
	progress
	extents []extent
	// leaving are the live messages in the segments that are about to go.
	leaving []numberedEntry
}

// takeSnapshot ends the open batch and copies the state, with the messages before a position as
// leaving. Changes go on meanwhile: each first has the snapshot copy what it is about to alter.
func (s *Store) takeSnapshot(leaveBefore position) *snapshot {
	snap := s.beginSnapshot(leaveBefore)
	s.finishSnapshot(snap)
	return snap
}

func (s *Store) beginSnapshot(leaveBefore position) *snapshot {
	s.mu.Lock()
	queues, sizeHint := len(s.queues), s.manifestBytes*9/16
	s.mu.Unlock()
	snap := &snapshot{
		catalog:     make([]byte, 0, sizeHint),
		queues:      make([]queueSnapshot, 0, queues),
		lanes:       make([]laneSnapshot, 0, queues),
		sizeHint:    sizeHint,
		leaveBefore: leaveBefore,
		changedKeys: map[string]bool{},
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
	snap.index, snap.term, snap.lastQueueID, snap.backlogs = s.open.index-1, s.term, s.lastQueueID, s.backlogs
	snap.format = s.Format()
	s.copying, s.serial, s.freedBytes = snap, s.serial+1, 0
	s.writerWork.raise()
	return snap
}

func (s *Store) finishSnapshot(snap *snapshot) {
	copied := 0
	takeTurns := func() {
		if copied++; copied%copyStep == 0 {
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
		}
	}
	s.mu.Lock()
	for _, q := range s.queues {
		q.preserve()
		takeTurns()
	}
	for key, value := range s.catalog {
		if !snap.changedKeys[key] {
			snap.addKey(key, value)
		}
		takeTurns()
	}
	s.copying = nil
	s.mu.Unlock()
	// In this order, queues that are drained one after another read each file from front to back.
	slices.SortFunc(snap.lanes, func(a, b laneSnapshot) int { return cmp.Compare(a.queueID, b.queueID) })
}

// preserve comes before each change to a queue or its lanes. It needs Store.mu.
func (q *Queue) preserve() {
	if s := q.store; s.copying != nil && q.copiedFor != s.serial {
		q.copiedFor = s.serial
		s.copying.addQueue(q)
	}
}

// preserveKey comes before each change to the catalog. It needs mu.
func (s *Store) preserveKey(key string) {
	snap := s.copying
	if snap == nil || snap.changedKeys[key] {
		return
	}
	snap.changedKeys[key] = true
	if value, exists := s.catalog[key]; exists {
		snap.addKey(key, value)
	}
}

func (snap *snapshot) addKey(key string, value []byte) {
	snap.catalog = appendBytes(appendBytes(snap.catalog, key), value)
	snap.keys++
}

func (snap *snapshot) addQueue(q *Queue) {
	snap.queues = append(snap.queues, queueSnapshot{q.id, q.definition})
	for _, l := range q.lanes {
		if l.live.next == 1 {
			continue
		}
		seqs := span{l.inLog.first, l.inLog.seqAt(snap.leaveBefore)}
		leaving := l.inLog.pick(make([]numberedEntry, 0, l.live.count(seqs)), &l.live, seqs, math.MaxInt)
		snap.lanes = append(snap.lanes, laneSnapshot{q.id, l, l.clone(), l.extents, leaving})
	}
}
