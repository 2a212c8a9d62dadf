// Package simfs is a file system in memory, for a store that nothing has to outlive and for tests. A test
// can cut its power, which drops or tears whatever was not synced, and can make it fill up or fail.
package simfs

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// Kind is a kind of file operation.
type Kind string

// The kinds of operation that can be intercepted.
const (
	List     Kind = "list"
	Create   Kind = "create"
	Open     Kind = "open"
	Rename   Kind = "rename"
	Remove   Kind = "remove"
	SyncDir  Kind = "sync-dir"
	Read     Kind = "read"
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Allocate Kind = "allocate"
	Sync     Kind = "sync"
)

// Kinds lists every Kind.
var Kinds = []Kind{List, Create, Open, Rename, Remove, SyncDir, Read, Write, Truncate, Allocate, Sync}

// Op is an operation that is about to happen.
type Op struct {
	Kind Kind
	// Name is the name that the file was opened by or has before a rename, and empty for the folder.
	Name string
}

var (
	// ErrGone is the error of every use of a folder or file that was opened before a CutPower or a Kill.
	ErrGone = errors.New("the simulated process has ended")
	// ErrPretend is what an interceptor returns to have an operation report success and do nothing.
	ErrPretend = errors.New("only pretend")
)

// FS holds one folder, whatever path it is opened by. It implements disk.FS.
type FS struct {
	volatile bool

	mu        sync.Mutex // guards the rest, and every inode
	random    *rand.Rand
	names     map[string]*inode
	durable   map[string]*inode
	unsynced  []link
	process   int // rises when one ends
	locked    bool
	openFiles map[*file]bool
	capacity  int64
	intercept func(Op) error
}

// link is a change to the folder that is atomic: a name goes, a name comes, or both.
type link struct {
	remove, add string
	inode       *inode
}

func (l link) apply(names map[string]*inode) {
	delete(names, l.remove)
	if l.add != "" {
		names[l.add] = l.inode
	}
}

// New gives an empty file system of unlimited size. The seed decides what a power cut loses.
func New(seed uint64) *FS {
	return &FS{random: rand.New(rand.NewPCG(seed, 0)), names: map[string]*inode{}, durable: map[string]*inode{}, openFiles: map[*file]bool{}}
}

// Volatile gives an empty file system in which nothing is ever durable. It keeps no record of what a
// power cut would leave, and so needs half the memory.
func Volatile() *FS {
	s := New(0)
	s.volatile = true
	return s
}

// Intercept has f called before each operation, with no lock held. An error from f is the
// operation's. A failed Sync also forgets the writes that it was to make durable, as Linux does.
func (s *FS) Intercept(f func(Op) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// SetCapacity limits the sum of the files' sizes. Zero is no limit.
func (s *FS) SetCapacity(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.capacity = bytes
}

// Used gives the sum of the files' sizes.
func (s *FS) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used()
}

func (s *FS) used() (bytes int64) {
	for _, n := range s.names {
		bytes += n.cached.size
	}
	return bytes
}

// OpenFiles counts the files that are open.
func (s *FS) OpenFiles() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.openFiles)
}

// HasDeletedFilesOpen reports whether a file that has no name still takes space.
func (s *FS) HasDeletedFilesOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	named := slices.Collect(maps.Values(s.names))
	for f := range s.openFiles {
		if !slices.Contains(named, f.inode) {
			return true
		}
	}
	return false
}

// Kill ends the process that has the folder open. What it wrote stays, synced or not.
func (s *FS) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endProcess()
}

func (s *FS) endProcess() { s.process, s.locked, s.openFiles = s.process+1, false, map[*file]bool{} }

// CutPower ends the process and keeps an arbitrary part of what was not synced.
func (s *FS) CutPower() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endProcess()
	survives := s.chooseSurvivors()
	for _, l := range s.unsynced {
		if survives() {
			l.apply(s.durable)
		}
	}
	s.names, s.unsynced = map[string]*inode{}, nil
	for _, name := range slices.Sorted(maps.Keys(s.durable)) {
		s.names[name] = newInode(s.durable[name].afterPowerCut(s.chooseSurvivors()))
	}
	s.durable = maps.Clone(s.names)
}

// chooseSurvivors decides which of a series of unsynced changes survive: none, all, the first few, or any.
func (s *FS) chooseSurvivors() (survives func() bool) {
	switch choice := s.random.IntN(5); choice {
	case 0, 1:
		return func() bool { return choice == 1 }
	case 2:
		alive := true
		return func() bool {
			alive = alive && s.random.IntN(4) > 0
			return alive
		}
	default:
		return func() bool { return s.random.IntN(3) > 0 }
	}
}

// Files gives a copy of every file, as a running process would see it.
func (s *FS) Files() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	files := map[string][]byte{}
	for name, n := range s.names {
		files[name] = make([]byte, n.cached.size)
		copy(files[name], n.cached.data)
	}
	return files
}

// Holding gives a file system that durably has a copy of these files.
func Holding(files map[string][]byte) *FS {
	s := New(0)
	for name, data := range files {
		s.names[name] = newInode(content{slices.Clone(data), int64(len(data))})
	}
	s.durable = maps.Clone(s.names)
	return s
}

// OpenDir implements disk.FS.
func (s *FS) OpenDir(string) (disk.Dir, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locked {
		return nil, disk.ErrLocked
	}
	s.locked = true
	return dir{s, s.process}, nil
}

type dir struct {
	fs      *FS
	process int
}

// do runs an operation under the lock, unless the interceptor or the end of the process prevents it.
func (d dir) do(op Op, run func() error) error {
	s := d.fs
	s.mu.Lock()
	intercept, alive := s.intercept, d.process == s.process
	s.mu.Unlock()
	var err error
	if intercept != nil && alive {
		err = intercept(op)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case d.process != s.process:
		err = ErrGone
	case errors.Is(err, ErrPretend):
		return nil
	case err == nil:
		err = run()
	case op.Kind == Sync && s.names[op.Name] != nil:
		s.names[op.Name].unsynced = nil
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Name, Err: err}
	}
	return nil
}

func (d dir) link(l link) {
	l.apply(d.fs.names)
	d.fs.unsynced = append(d.fs.unsynced, l)
}

func (d dir) List() (names []string, err error) {
	err = d.do(Op{Kind: List}, func() error {
		names = slices.Sorted(maps.Keys(d.fs.names))
		return nil
	})
	return names, err
}

func (d dir) Create(name string) (disk.File, error) { return d.open(Op{Create, name}) }
func (d dir) Open(name string) (disk.File, error)   { return d.open(Op{Open, name}) }

func (d dir) open(op Op) (opened disk.File, err error) {
	err = d.do(op, func() error {
		switch n := d.fs.names[op.Name]; {
		case n == nil && op.Kind == Open:
			return fs.ErrNotExist
		case n == nil:
			d.link(link{add: op.Name, inode: &inode{}})
		case op.Kind == Create:
			d.fs.change(n, change{resize: true})
		}
		f := &file{dir: d, name: op.Name, inode: d.fs.names[op.Name]}
		opened, d.fs.openFiles[f] = f, true
		return nil
	})
	return opened, err
}

func (d dir) Rename(from, to string) error { return d.unlink(Op{Rename, from}, to) }
func (d dir) Remove(name string) error     { return d.unlink(Op{Remove, name}, "") }

func (d dir) unlink(op Op, newName string) error {
	return d.do(op, func() error {
		n := d.fs.names[op.Name]
		if n == nil {
			return fs.ErrNotExist
		}
		d.link(link{op.Name, newName, n})
		return nil
	})
}

func (d dir) Free() int64 {
	d.fs.mu.Lock()
	defer d.fs.mu.Unlock()
	if d.fs.capacity == 0 {
		return math.MaxInt64
	}
	return max(0, d.fs.capacity-d.fs.used())
}

func (d dir) Sync() error {
	return d.do(Op{Kind: SyncDir}, func() error {
		d.fs.durable, d.fs.unsynced = maps.Clone(d.fs.names), nil
		return nil
	})
}

func (d dir) Close() error {
	d.fs.mu.Lock()
	defer d.fs.mu.Unlock()
	if d.process == d.fs.process {
		d.fs.locked = false
	}
	return nil
}
