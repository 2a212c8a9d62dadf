// Package store keeps the broker's durable state: a catalog of keys, and queues of messages.
//
// A Tx turns each change into a record in the write-ahead log. The committer goroutine syncs the log in
// batches and moves the commit index, which every confirm waits for. The compactor goroutine saves
// checkpoints, moves the messages that outlive their part of the log to backlog files, and deletes what
// is no longer needed. In a cluster, a ReplicatedLog leaves the commit index to Raft.
//
// This package has the state in memory and those two goroutines. The files are in the packages below
// it: wal and backlog, which are laid out by format and live in a datadir, and repair.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// Index numbers the batches of the log from 1. Zero is always committed.
type Index = format.Index

// Totals counts messages and the bytes of their bodies.
type Totals = format.Totals

// TotalsOf gives the totals of one message.
func TotalsOf(bodySize int, transient bool) Totals { return format.TotalsOf(bodySize, transient) }

// FS is the file system under a store.
type FS = disk.FS

// Options adjust a store. The zero value is ready for use.
type Options struct {
	// FS is nil for the operating system's.
	FS     FS
	Logger *slog.Logger
	// SegmentBytes is the size of one file of the log, to which compaction and the reserve are scaled.
	SegmentBytes int64
	// OnFailure is called once if a sync fails, a write fails other than on a full disk, or damage
	// is found. Nothing commits afterwards, and the program should end. It must not call Close.
	OnFailure func(error)
}

const defaultSegmentBytes = 16 << 20

// ErrClosed is the error of whatever comes too late for a store.
var ErrClosed = errors.New("the store is closed")

// Store is an open data folder.
//
// Locks are taken in this order: txMu, filesMu, the log's lock for writing, the reserve's, mu.
type Store struct {
	options Options
	dir     *datadir.Dir
	wal     *wal.Log
	reserve *datadir.Reserve
	source  *backlog.Source
	// replicated is nil unless the store is one copy of several.
	replicated *ReplicatedLog

	// txMu is shared by every open Tx, and taken whole to seal a batch, so that no Tx is split between two.
	txMu sync.RWMutex
	// filesMu is shared by every read, and taken whole before a file that one may be using is deleted.
	filesMu sync.RWMutex

	// mu guards the fields below, the log's memory, and every change to a Queue or a SubQueue. No I/O is done under it.
	mu          sync.Mutex
	catalog     map[string][]byte
	queues      map[uint64]*Queue
	lastQueueID uint64
	// capturing is the checkpoint being taken, if any, and captures counts those that have begun.
	capturing *checkpoint
	captures  uint32
	waiters   []waiter
	awaited   Index // the highest that anybody has waited for
	// backlogs has the size of each backlog file. It is replaced, never changed.
	backlogs      map[uint64]int64
	backlogBytes  int64
	manifestBytes int64
	freedBytes    int64 // roughly, of the messages removed since the last checkpoint
	// checkpointWanted asks for one that empties the log and replaces damagedFiles.
	checkpointWanted bool
	// Both are sets of names: of the files in use that hold damage, and of the files that it was set aside in.
	damagedFiles, setAsideAs map[string]bool
	stats                    Stats
	err                      error // why nothing more commits
	unthrottled              sync.Cond

	version   atomic.Uint32 // of the format
	onlyCopy  atomic.Bool   // no other node has a copy
	committed atomic.Uint64
	throttled atomic.Bool
	batchFull atomic.Bool // the open batch is to take no further Tx

	committerWork, compactorWork signal
	compactor                    compactor
	// Close ends the committer and the compactor by closing stop, and waits for them in workers.
	stop      chan struct{}
	workers   sync.WaitGroup
	closeOnce func() error
}

// signal wakes a goroutine, now or when it next looks.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Open creates and locks a data folder, and recovers what it holds.
func Open(path string, o Options) (*Store, error) {
	dir, err := datadir.Open(o.FS, path)
	if err != nil {
		return nil, err
	}
	s := newStore(dir, o)
	s.onlyCopy.Store(true)
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) start() error {
	if err := s.recover(); err != nil {
		return fmt.Errorf("opening the data folder %s: %w", s.dir.Path, errors.Join(err, s.closeFiles()))
	}
	s.workers.Go(s.runCommitter)
	s.workers.Go(s.compactor.run)
	return nil
}

// newStore gives an empty store that is not running.
func newStore(dir *datadir.Dir, o Options) *Store {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.SegmentBytes = cmp.Or(o.SegmentBytes, defaultSegmentBytes)
	s := &Store{
		options: o, dir: dir, catalog: map[string][]byte{}, queues: map[uint64]*Queue{},
		damagedFiles: map[string]bool{}, setAsideAs: map[string]bool{},
		committerWork: make(signal, 1), compactorWork: make(signal, 1), stop: make(chan struct{}),
	}
	s.reserve = datadir.NewReserve(dir, s.slackBytes()/16, s.noteFull)
	s.wal = wal.New(wal.Config{
		Dir: dir, Reserve: s.reserve, Logger: o.Logger, Mu: &s.mu,
		SegmentBytes: o.SegmentBytes, SlackBytes: s.slackBytes(), OnRotate: s.compactorWork.raise,
	})
	s.source = &backlog.Source{Dir: dir, Log: s.wal, SetAside: s.setAside}
	s.unthrottled.L, s.compactor.store, s.compactor.meter = &s.mu, s, backlog.Meter{}
	s.closeOnce = sync.OnceValue(func() error { return s.closeAfter(nil) })
	return s
}

// Close commits every Tx that has ended, writes the clean-shutdown marker and unlocks the folder. If the
// store has failed, it gives that error, and the next Open recovers as from a crash.
func (s *Store) Close() error { return s.closeOnce() }

// closeAfter does any last work on the files once nothing else uses them, and before the marker.
func (s *Store) closeAfter(work func() error) error {
	close(s.stop)
	s.workers.Wait()
	s.filesMu.Lock()
	defer s.filesMu.Unlock()
	err := s.Err()
	if errors.Is(err, ErrClosed) {
		if err = nil; work != nil {
			err = work()
		}
		if err == nil {
			err = errors.Join(s.reserve.Close(), s.dir.Remove(datadir.ReserveFile))
		}
		if err == nil {
			err = s.wal.WriteCleanShutdown()
		}
	}
	return errors.Join(err, s.closeFiles())
}

func (s *Store) closeFiles() error {
	var retired []*wal.Segment
	if s.replicated != nil {
		retired = s.replicated.retired
	}
	return errors.Join(s.reserve.Close(), wal.CloseSegments(retired), s.wal.Close(), s.dir.Close())
}

// closing gives ErrClosed once Close has begun.
func (s *Store) closing() error {
	select {
	case <-s.stop:
		return ErrClosed
	default:
		return nil
	}
}

// fail stops all commits. The committer then tells everyone.
func (s *Store) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failLocked(err)
}

func (s *Store) failLocked(err error) {
	if s.err == nil {
		s.err = err
	}
	s.updateThrottle()
	s.committerWork.raise()
}

// Err gives why the store has stopped, or nil. After nil, a read that failed may be tried again.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Catalog yields every key and its value, which the caller must not change.
func (s *Store) Catalog() iter.Seq2[string, []byte] {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := maps.Clone(s.catalog)
	delete(all, ownerKey)
	return maps.All(all)
}

// Queues gives every queue, the oldest first.
func (s *Store) Queues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.queues), func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
}
