package store

import (
	"cmp"
	"maps"
	"math"
	"runtime"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/seqset"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// captureStep is how many queues or keys a checkpoint copies before it lets others have the lock.
const captureStep = 256

// checkpoint is a copy of the store's state just after one batch. It is taken while changes go on: each
// change first has the checkpoint capture what it is about to alter.
type checkpoint struct {
	format.Manifest
	// subQueues is what Manifest.SubQueues points to.
	subQueues []capturedSubQueue

	sizeHint int64 // for the encoded manifest
	// The live messages before leaveBefore are to leave the log.
	leaveBefore wal.Position
	changedKeys map[string]bool // since Index
}

type capturedSubQueue struct {
	format.SubQueue
	original *SubQueue
	leaving  []wal.NumberedRef
}

// takeCheckpoint seals the open batch and copies the state.
func (s *Store) takeCheckpoint(leaveBefore wal.Position) *checkpoint {
	s.mu.Lock()
	s.freedBytes = 0
	s.mu.Unlock()
	cp := s.beginCheckpoint(leaveBefore)
	s.finishCheckpoint(cp)
	return cp
}

func (s *Store) beginCheckpoint(leaveBefore wal.Position) *checkpoint {
	s.mu.Lock()
	queues, sizeHint := len(s.queues), s.manifestBytes*9/16
	s.mu.Unlock()
	cp := &checkpoint{
		Manifest:  format.Manifest{Catalog: make([]byte, 0, sizeHint), Queues: make([]format.Queue, 0, queues)},
		subQueues: make([]capturedSubQueue, 0, queues), sizeHint: sizeHint, leaveBefore: leaveBefore, changedKeys: map[string]bool{},
	}
	s.lockBetweenTxs()
	defer s.unlockBetweenTxs()
	s.seal()
	cp.Version, cp.Index, cp.Term, cp.LastQueueID, cp.Backlogs = s.Format(), s.wal.OpenBatch().Index-1, s.wal.Term, s.lastQueueID, s.backlogs
	s.capturing, s.captures = cp, s.captures+1
	s.committerWork.raise()
	return cp
}

func (s *Store) finishCheckpoint(cp *checkpoint) {
	captured := 0
	takeTurns := func() {
		if captured++; captured%captureStep == 0 {
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
		}
	}
	s.mu.Lock()
	for _, q := range s.queues {
		q.capture()
		takeTurns()
	}
	for key, value := range s.catalog {
		if !cp.changedKeys[key] {
			cp.addKey(key, value)
		}
		takeTurns()
	}
	s.capturing = nil
	s.mu.Unlock()
	// In this order, queues that are drained one after another read each file from front to back.
	slices.SortFunc(cp.subQueues, func(a, b capturedSubQueue) int { return cmp.Compare(a.QueueID, b.QueueID) })
	cp.SubQueues = make([]*format.SubQueue, len(cp.subQueues))
	for i := range cp.subQueues {
		cp.SubQueues[i] = &cp.subQueues[i].SubQueue
	}
}

// capture comes before each change to a queue or its sub-queues. It needs Store.mu.
func (q *Queue) capture() {
	if s := q.store; s.capturing != nil && q.captured != s.captures {
		q.captured = s.captures
		s.capturing.addQueue(q)
	}
}

// captureKey comes before each change to the catalog. It needs mu.
func (s *Store) captureKey(key string) {
	cp := s.capturing
	if cp == nil || cp.changedKeys[key] {
		return
	}
	cp.changedKeys[key] = true
	if value, exists := s.catalog[key]; exists {
		cp.addKey(key, value)
	}
}

func (cp *checkpoint) addKey(key string, value []byte) {
	cp.Catalog = format.AppendBytes(format.AppendBytes(cp.Catalog, key), value)
	cp.Keys++
}

func (cp *checkpoint) addQueue(q *Queue) {
	cp.Queues = append(cp.Queues, format.Queue{ID: q.id, Definition: q.definition})
	for _, sub := range q.subQueues {
		if sub.Next() == 1 {
			continue
		}
		state, seqs := sub.state, seqset.Between(sub.inLog.First(), sub.inLog.SeqAt(cp.leaveBefore))
		state.Live.Holes, state.DeliveryStates = slices.Clone(state.Live.Holes), maps.Clone(state.DeliveryStates)
		leaving := sub.inLog.Select(make([]wal.NumberedRef, 0, state.Live.Count(seqs)), &sub.state.Live, seqs, math.MaxInt)
		cp.subQueues = append(cp.subQueues, capturedSubQueue{state, sub, leaving})
	}
}
