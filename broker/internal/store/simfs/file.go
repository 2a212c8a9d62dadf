package simfs

import (
	"io"
	"io/fs"
	"math"
	"slices"
	"syscall"
)

// sectorBytes is the unit in which a write reaches the disk or does not.
const sectorBytes = 512

// content is data, then zeros up to size.
type content struct {
	data []byte
	size int64
}

// change writes data at offset, or else resizes the file to offset.
type change struct {
	offset int64
	data   []byte
	resize bool
}

func (c *content) apply(ch change) {
	if ch.resize {
		c.data, c.size = c.data[:min(int64(len(c.data)), ch.offset)], ch.offset
		return
	}
	end := ch.offset + int64(len(ch.data))
	if missing := end - int64(len(c.data)); missing > 0 {
		c.data = append(c.data, make([]byte, missing)...)
	}
	copy(c.data[ch.offset:], ch.data)
	c.size = max(c.size, end)
}

type inode struct {
	cached, durable content
	unsynced        []change
}

func newInode(c content) *inode {
	return &inode{cached: c, durable: content{slices.Clone(c.data), c.size}}
}

func (s *FS) change(n *inode, ch change) {
	if n.cached.apply(ch); !s.volatile {
		n.unsynced = append(n.unsynced, change{ch.offset, slices.Clone(ch.data), ch.resize})
	}
}

func (n *inode) afterPowerCut(survives func() bool) content {
	c := content{slices.Clone(n.durable.data), n.durable.size}
	for _, ch := range n.unsynced {
		if ch.resize && survives() {
			c.apply(ch)
		}
		for len(ch.data) > 0 {
			size := min(int64(len(ch.data)), sectorBytes-ch.offset%sectorBytes)
			if survives() {
				c.apply(change{offset: ch.offset, data: ch.data[:size]})
			} else if survives() {
				c.size = max(c.size, ch.offset+size) // the length got there, and the data did not
			}
			ch.offset, ch.data = ch.offset+size, ch.data[size:]
		}
	}
	return c
}

type file struct {
	dir    dir
	name   string
	inode  *inode
	closed bool
}

func (f *file) do(kind Kind, run func() error) error {
	return f.dir.do(Op{kind, f.name}, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return run()
	})
}

// maxSize is how large the file can get on this disk.
func (f *file) maxSize() int64 {
	s := f.dir.fs
	if s.capacity == 0 {
		return math.MaxInt64
	}
	return f.inode.cached.size + max(0, s.capacity-s.used())
}

func (f *file) ReadAt(into []byte, offset int64) (n int, err error) {
	err = f.do(Read, func() error {
		c := f.inode.cached
		n = int(min(int64(len(into)), max(0, c.size-offset)))
		clear(into[copy(into, c.data[min(offset, int64(len(c.data))):]):n])
		return nil
	})
	if err == nil && n < len(into) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.do(Write, func() error {
		if n = int(min(int64(len(data)), max(0, f.maxSize()-offset))); n > 0 {
			f.dir.fs.change(f.inode, change{offset: offset, data: data[:n]})
		}
		if n < len(data) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *file) Size() (int64, error) {
	f.dir.fs.mu.Lock()
	defer f.dir.fs.mu.Unlock()
	return f.inode.cached.size, nil
}

func (f *file) Truncate(size int64) error {
	return f.do(Truncate, func() error {
		f.dir.fs.change(f.inode, change{offset: size, resize: true})
		return nil
	})
}

// Allocate takes what room there is even when that is too little, as ext4 does.
func (f *file) Allocate(size int64) error {
	return f.do(Allocate, func() error {
		got := max(min(size, f.maxSize()), f.inode.cached.size)
		f.dir.fs.change(f.inode, change{offset: got, resize: true})
		if got < size {
			return syscall.ENOSPC
		}
		return nil
	})
}

func (f *file) Sync() error {
	return f.do(Sync, func() error {
		for _, ch := range f.inode.unsynced {
			f.inode.durable.apply(ch)
		}
		f.inode.unsynced = nil
		return nil
	})
}

func (f *file) Close() error {
	s := f.dir.fs
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	delete(s.openFiles, f)
	return nil
}
