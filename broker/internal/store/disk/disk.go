// Package disk is the little that the store asks of a file system, so that tests can put one in
// its place that loses unsynced writes.
package disk

import (
	"errors"
	"io"
	"syscall"
)

// FS opens data folders.
type FS interface {
	// OpenDir creates the folder if need be, and locks it until the Dir is closed.
	OpenDir(path string) (Dir, error)
}

// Dir is a locked folder. A file's creation, renaming or removal is durable only after Sync.
type Dir interface {
	List() ([]string, error)
	// Create makes an empty file, in place of any of that name.
	Create(name string) (File, error)
	Open(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	// Free gives the room that is left on the disk or, if that cannot be told, the highest number.
	Free() int64
	Sync() error
	Close() error
}

// File is open for reading and writing. Its content and size are durable only after Sync.
type File interface {
	io.ReaderAt
	io.WriterAt
	Size() (int64, error)
	Truncate(size int64) error
	// Allocate grows the file to at least size, and takes that room from the disk.
	Allocate(size int64) error
	Sync() error
	Close() error
}

// ErrLocked says that a folder is open elsewhere.
var ErrLocked = errors.New("another process is using it")

// IsFull reports whether err says that the disk, or the user's share of it, is used up.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// IsShortage reports whether err is a lack of room or of file descriptors, which may pass.
func IsShortage(err error) bool {
	return IsFull(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Unretryable hides that an error is a shortage, so that nobody tries again. After a failed sync the
// kernel may have dropped the data, and a second sync would succeed without it.
func Unretryable(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(err.Error())
}

// ReadAll reads a whole file, into buffer if that has room.
func ReadAll(file File, buffer []byte) ([]byte, error) {
	size, err := file.Size()
	if err != nil || size == 0 {
		return buffer[:0], err
	}
	buffer = Resize(buffer, int(size))
	_, err = file.ReadAt(buffer, 0)
	return buffer, err
}

// Resize gives a buffer of that length, whose content is arbitrary.
func Resize(buffer []byte, size int) []byte {
	if size > cap(buffer) {
		return make([]byte, size, size+size/8)
	}
	return buffer[:size]
}
