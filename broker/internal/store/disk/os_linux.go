package disk

import (
	"errors"
	"io/fs"
	"syscall"
)

// Sync leaves out the modification time, which would cost a commit of the file system's journal.
func (f osFile) Sync() error { return f.call("fdatasync", syscall.Fdatasync) }

func (f osFile) Allocate(size int64) error {
	err := f.call("fallocate", func(fd int) error { return syscall.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return f.allocateByWriting(size)
	}
	return err
}

func (f osFile) call(name string, systemCall func(fd int) error) error {
	for {
		err := systemCall(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: name, Path: f.Name(), Err: err}
		}
	}
}
