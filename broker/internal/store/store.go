// Package store keeps the broker's durable state: a catalog of keys, and queues of messages.
//
// Every change is a record in one log, which a writer goroutine syncs in batches. A compactor
// goroutine saves the state in a manifest, moves the messages that outlive their part of the log
// to backlog files, and deletes what is no longer needed. docs/storage.md has the format.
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

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// Index numbers the batches from 1. Zero is always committed.
type Index uint64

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
// Its locks are taken in this order: gate, files, tail.mu, reserve.mu, mu.
type Store struct {
	options Options
	folder  folder
	tail    tail
	reserve reserve
	// reach names the last batch that was synced. Once the store runs, only the writer uses it.
	reach disk.File
	// log is nil unless the store is one copy of several.
	log *Log

	// gate is shared by every open Tx, and taken whole to end a batch between them.
	gate sync.RWMutex
	// files is shared by every Read, and taken whole before a file that one may be using goes.
	files sync.RWMutex

	// mu guards the fields below and every change to a Queue or a Lane. No I/O is done under it.
	mu          sync.Mutex
	catalog     map[string][]byte
	queues      map[uint64]*Queue
	lastQueueID uint64
	// The log is segments, then the batches in sealed, then open.
	segments []*segment
	sealed   []*batch
	open     *batch
	spare    []byte // the buffer of a written batch
	term     uint64
	copying  *snapshot // the one being taken, which must get whatever is about to change
	serial   uint32    // of the latest snapshot
	waiters  []waiter
	wanted   Index // the highest that anybody has waited for
	// backlogs has the size of each backlog file. It is replaced, never changed.
	backlogs      map[uint64]int64
	backlogBytes  int64
	manifestBytes int64
	freedBytes    int64 // roughly, of the messages removed since the last snapshot
	// checkpointWanted asks for one that empties the log and replaces damagedFiles.
	checkpointWanted bool
	// Both are sets of names: of the files in use that hold damage, and of those that were made of it.
	damagedFiles, setAsideAs map[string]bool
	stats                    Stats
	err                      error // why nothing more commits
	unthrottled              sync.Cond

	format    atomic.Uint32
	alone     atomic.Bool // no other node has a copy
	committed atomic.Uint64
	throttled atomic.Bool
	overgrown atomic.Bool // the open batch is to take no further Tx

	writerWork, compactorWork signal
	compactor                 compactor
	stop                      chan struct{}
	workers                   sync.WaitGroup
	closeOnce                 func() error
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
func Open(dir string, o Options) (*Store, error) {
	s, err := newStore(dir, o)
	if err != nil {
		return nil, err
	}
	s.alone.Store(true)
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Store) start() error {
	if err := s.recover(); err != nil {
		return fmt.Errorf("opening the data folder %s: %w", s.folder.path, errors.Join(err, s.release()))
	}
	s.workers.Go(s.runWriter)
	s.workers.Go(s.compactor.run)
	return nil
}

// newStore locks the folder and gives an empty store that is not running.
func newStore(path string, o Options) (*Store, error) {
	if o.FS == nil {
		o.FS = disk.OS{}
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.SegmentBytes = cmp.Or(o.SegmentBytes, defaultSegmentBytes)
	dir, err := o.FS.OpenDir(path)
	if err != nil {
		return nil, fmt.Errorf("opening the data folder %s: %w", path, err)
	}
	s := &Store{
		options:       o,
		folder:        folder{dir, path},
		catalog:       map[string][]byte{},
		queues:        map[uint64]*Queue{},
		damagedFiles:  map[string]bool{},
		setAsideAs:    map[string]bool{},
		writerWork:    make(signal, 1),
		compactorWork: make(signal, 1),
		stop:          make(chan struct{}),
	}
	s.format.Store(firstFormat)
	s.unthrottled.L = &s.mu
	s.tail.store, s.reserve.store, s.compactor.store = s, s, s
	s.closeOnce = sync.OnceValue(func() error { return s.closeAfter(nil) })
	return s, nil
}

// Close commits every Tx that has ended, seals the folder and unlocks it. If the store has failed,
// it gives that error, and the next Open recovers as from a crash.
func (s *Store) Close() error { return s.closeOnce() }

// closeAfter does any last work on the files once nothing else uses them, and before the seal.
func (s *Store) closeAfter(work func() error) error {
	close(s.stop)
	s.workers.Wait()
	s.files.Lock()
	defer s.files.Unlock()
	err := s.Err()
	if errors.Is(err, ErrClosed) {
		if err = nil; work != nil {
			err = work()
		}
		if err == nil {
			err = s.writeSeal()
		}
	}
	return errors.Join(err, s.release())
}

// writeSeal leaves only bytes that a checksum covers, and a note of where the log ends.
func (s *Store) writeSeal() error {
	if err := s.reserve.remove(); err != nil {
		return err
	}
	if err := s.tail.cut(); err != nil {
		return err
	}
	if err := s.folder.removeIfThere(reachName); err != nil {
		return err
	}
	return s.folder.replace(sealName, fileHeader{number: uint64(s.tail.next - 1)}.encode())
}

// release closes every file.
func (s *Store) release() error {
	err := s.reserve.close()
	if s.reach != nil {
		err = errors.Join(err, s.reach.Close())
	}
	if s.log != nil {
		err = errors.Join(err, s.log.release())
	}
	for _, seg := range s.segments {
		err = errors.Join(err, seg.file.Close())
	}
	return errors.Join(err, s.folder.Close())
}

// fail stops all commits. The writer then tells everyone.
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
	s.writerWork.raise()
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
	return maps.All(maps.Clone(s.catalog))
}

// Queues gives every queue, the oldest first.
func (s *Store) Queues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.queues), func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
}
