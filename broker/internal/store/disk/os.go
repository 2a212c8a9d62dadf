package disk

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
)

// OS is the operating system's file system.
type OS struct{}

// OpenDir implements FS.
func (OS) OpenDir(path string) (Dir, error) {
	if err := makeDurableDir(filepath.Clean(path)); err != nil {
		return nil, err
	}
	handle, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := lock(handle); err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return osDir{handle}, nil
}

// makeDurableDir is os.MkdirAll that also syncs each new folder's parent, without which a power
// cut could take the folder and everything confirmed in it.
func makeDurableDir(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDurableDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	handle, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

type osDir struct{ *os.File }

func (d osDir) path(name string) string { return filepath.Join(d.Name(), name) }

func (d osDir) List() ([]string, error) {
	entries, err := os.ReadDir(d.Name())
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (d osDir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_TRUNC) }
func (d osDir) Open(name string) (File, error)   { return d.open(name, 0) }
func (d osDir) Rename(from, to string) error     { return os.Rename(d.path(from), d.path(to)) }
func (d osDir) Remove(name string) error         { return os.Remove(d.path(name)) }

func (d osDir) Free() int64 { return Free(d.Name()) }

func (d osDir) open(name string, flags int) (File, error) {
	file, err := os.OpenFile(d.path(name), os.O_RDWR|flags, 0o660)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// allocateByWriting serves where the file system cannot set room aside.
func (f osFile) allocateByWriting(size int64) error {
	zeros := make([]byte, 256<<10)
	at, err := f.Size()
	for ; err == nil && at < size; at += int64(len(zeros)) {
		_, err = f.WriteAt(zeros[:min(int64(len(zeros)), size-at)], at)
	}
	return err
}

// lock holds the folder until its handle is closed or the process ends, so no lock is ever stale.
func lock(dir *os.File) error {
	err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrLocked
	}
	return os.NewSyscallError("flock", err)
}

// Free gives the room that is left for a folder. If the system cannot say, a full disk is still
// noticed when it is written to.
func Free(path string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(path, &stat) != nil {
		return math.MaxInt64
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}
