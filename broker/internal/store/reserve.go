package store

import (
	"errors"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// reserve is a file that only takes up room. When the disk fills, it gives that room up bit by bit
// for the batches under way, for acks, and for the compaction that frees more.
type reserve struct {
	store *Store

	// mu guards file and every change to size and full.
	mu   sync.Mutex
	file disk.File
	size atomic.Int64
	full atomic.Bool
}

// Full reports that the disk has filled and the reserve is not whole again. Publishers should wait.
func (s *Store) Full() bool { return s.reserve.full.Load() }

// HasRoomToMove reports whether a message may be written anew in order to end its old copy. On a full
// disk that may take all of the reserve but what compaction needs, since the old copies free theirs
// only file by file.
func (s *Store) HasRoomToMove() bool {
	if !s.Full() {
		return true
	}
	room := s.free() + s.reserve.size.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	return room-s.unwrittenBytes() >= min(s.reserveWanted()/2, s.options.SegmentBytes*3/2+2*s.manifestBytes)
}

// free is small enough to be added to.
func (s *Store) free() int64 { return min(s.folder.Free(), math.MaxInt64/4) }

// reserveWanted grows with what the store holds, so that an empty folder stays small. It needs mu.
func (s *Store) reserveWanted() int64 {
	step := s.slackBytes()
	needed := min(s.diskBytes()+s.unwrittenBytes(), 4*s.options.SegmentBytes) + 2*s.manifestBytes
	return (needed/step + 1) * step
}

// open takes over the reserve that a crash left, or makes an empty one.
func (r *reserve) open() (err error) {
	r.file, err = r.store.folder.Open(reserveName)
	if errors.Is(err, fs.ErrNotExist) {
		r.file, err = r.store.folder.Create(reserveName)
	}
	if err != nil {
		return err
	}
	size, err := r.file.Size()
	r.size.Store(size)
	return err
}

func (r *reserve) close() error {
	file := r.file
	if file == nil {
		return nil
	}
	r.file = nil
	r.size.Store(0)
	return file.Close()
}

func (r *reserve) remove() error { return errors.Join(r.close(), r.store.folder.Remove(reserveName)) }

// spendOn calls write, which needs about that many bytes, and gives up room for as long as the
// disk is too full for it and there is some to give.
func (r *reserve) spendOn(bytes int64, write func() error) error {
	for {
		err := write()
		if !disk.IsFull(err) {
			return err
		}
		if spent, spendErr := r.spend(bytes); spendErr != nil {
			return spendErr
		} else if !spent {
			return err
		}
	}
}

func (r *reserve) spend(bytes int64) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setFull(true)
	size := r.size.Load()
	if size == 0 {
		return false, nil
	}
	return true, r.truncate(max(0, size-max(bytes, r.store.slackBytes()/16)))
}

// grow makes the reserve at least that large, or else finds that the disk is full.
func (r *reserve) grow(size int64) error {
	if size <= r.size.Load() || r.full.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	fits, err := r.allocate(size)
	if err == nil && !fits {
		r.setFull(true)
	}
	return err
}

// settle gives the reserve this size. A full store stays so until there is room to spare as well.
func (r *reserve) settle(size, spare int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.full.Load() {
		if fits, err := r.allocate(size + spare); !fits {
			return err
		}
		defer r.setFull(false)
	}
	if size < r.size.Load() {
		return r.truncate(size)
	}
	return nil
}

func (r *reserve) allocate(size int64) (fits bool, err error) {
	if size <= r.size.Load() {
		return true, nil
	}
	if err = r.file.Allocate(size); err == nil {
		r.size.Store(size)
	} else if disk.IsFull(err) {
		return false, r.truncate(r.size.Load())
	}
	return err == nil, err
}

func (r *reserve) truncate(size int64) error {
	r.size.Store(size)
	return final(r.file.Truncate(size))
}

func (r *reserve) setFull(full bool) {
	if r.full.Swap(full) == full {
		return
	}
	s := r.store
	if full {
		s.options.Logger.Warn("the disk is full: publishers wait until queues drain or room is made", "folder", s.folder.path)
	} else {
		s.options.Logger.Info("the disk has room again", "folder", s.folder.path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil {
		s.updateThrottle()
	}
}
