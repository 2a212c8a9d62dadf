//go:build unix

package disk

import (
	"errors"
	"os"
	"syscall"
)

// lock holds the folder until its handle is closed or the process ends, so no lock is ever stale.
func lock(dir *os.File) error {
	err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrLocked
	}
	return os.NewSyscallError("flock", err)
}
