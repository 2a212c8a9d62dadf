package disk

import (
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sync"
)

// Memory is a file system in which every folder starts empty and is gone when it is closed.
type Memory struct{}

// OpenDir implements FS.
func (Memory) OpenDir(string) (Dir, error) { return &memoryDir{files: map[string]*memoryFile{}}, nil }

// volatile has nothing to make durable or to release.
type volatile struct{}

func (volatile) Sync() error  { return nil }
func (volatile) Close() error { return nil }

type memoryDir struct {
	volatile
	mu    sync.Mutex // guards files
	files map[string]*memoryFile
}

func (*memoryDir) Free() int64 { return math.MaxInt64 }

func (d *memoryDir) List() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.files)), nil
}

func (d *memoryDir) Create(name string) (File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files[name] = &memoryFile{}
	return d.files[name], nil
}

func (d *memoryDir) Open(name string) (File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files[name] == nil {
		return nil, fs.ErrNotExist
	}
	return d.files[name], nil
}

func (d *memoryDir) Rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	file := d.files[from]
	if file == nil {
		return fs.ErrNotExist
	}
	delete(d.files, from)
	d.files[to] = file
	return nil
}

func (d *memoryDir) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.files, name)
	return nil
}

type memoryFile struct {
	volatile
	mu sync.Mutex // guards the fields below
	// written is the start of the file. The rest of its size is zeros, which take no memory.
	written []byte
	size    int64
}

func (f *memoryFile) ReadAt(into []byte, at int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := max(0, min(int64(len(into)), f.size-at))
	clear(into[:n])
	copy(into, f.written[min(at, int64(len(f.written))):])
	if n < int64(len(into)) {
		return int(n), io.EOF
	}
	return int(n), nil
}

func (f *memoryFile) WriteAt(data []byte, at int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	end := at + int64(len(data))
	f.written = append(f.written, make([]byte, max(0, end-int64(len(f.written))))...)
	f.size = max(f.size, end)
	return copy(f.written[at:], data), nil
}

func (f *memoryFile) Size() (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.size, nil
}

func (f *memoryFile) Truncate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.written, f.size = f.written[:min(size, int64(len(f.written)))], size
	return nil
}

func (f *memoryFile) Allocate(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.size = max(f.size, size)
	return nil
}
