package datadir

import (
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// Reserve is a file that only takes up room. When the disk fills, it gives that room up bit by bit
// for the batches under way, for acks, and for the compaction that frees more.
type Reserve struct {
	dir *Dir
	// minSpend is the least room that is given up at a time.
	minSpend int64
	// onChange is called, with mu held, when Full changes.
	onChange func(full bool)

	// mu guards file and every change to size and full.
	mu   sync.Mutex
	file disk.File
	size atomic.Int64
	full atomic.Bool
}

// NewReserve gives a reserve that is empty until Open and Grow.
func NewReserve(dir *Dir, minSpend int64, onChange func(full bool)) *Reserve {
	return &Reserve{dir: dir, minSpend: minSpend, onChange: onChange}
}

// Full reports that the disk has filled and the reserve is not whole again.
func (r *Reserve) Full() bool { return r.full.Load() }

// Size gives the room that is held back.
func (r *Reserve) Size() int64 { return r.size.Load() }

// Open takes over the file that a crash left, or makes an empty one.
func (r *Reserve) Open() (err error) {
	r.file, err = r.dir.Open(ReserveFile)
	if errors.Is(err, fs.ErrNotExist) {
		r.file, err = r.dir.Create(ReserveFile)
	}
	if err != nil {
		return err
	}
	size, err := r.file.Size()
	r.size.Store(size)
	return err
}

// Close may be called on a reserve that is not open.
func (r *Reserve) Close() error {
	file := r.file
	if file == nil {
		return nil
	}
	r.file = nil
	r.size.Store(0)
	return file.Close()
}

// SpendOn calls write, which needs about that many bytes, and gives up room for as long as the
// disk is too full for it and there is some to give.
func (r *Reserve) SpendOn(bytes int64, write func() error) error {
	for {
		err := write()
		if !disk.IsFull(err) {
			return err
		}
		if spent, spendErr := r.Spend(bytes); spendErr != nil {
			return spendErr
		} else if !spent {
			return err
		}
	}
}

// Spend notes that the disk is full, and reports whether there was any room to give up.
func (r *Reserve) Spend(bytes int64) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setFull(true)
	size := r.size.Load()
	if size == 0 {
		return false, nil
	}
	return true, r.truncate(max(0, size-max(bytes, r.minSpend)))
}

// Grow makes the reserve at least that large, or else finds that the disk is full.
func (r *Reserve) Grow(size int64) error {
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

// Restore brings the reserve back to this size. A disk counts as full until it has room to spare as well.
func (r *Reserve) Restore(size, spare int64) error {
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

func (r *Reserve) allocate(size int64) (fits bool, err error) {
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

func (r *Reserve) truncate(size int64) error {
	r.size.Store(size)
	return disk.Unretryable(r.file.Truncate(size))
}

func (r *Reserve) setFull(full bool) {
	if r.full.Swap(full) != full {
		r.onChange(full)
	}
}
