//go:build unix

package disk

import (
	"errors"
	"math"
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

// Free gives the room that is left for a folder. If the system cannot say, a full disk is still
// noticed when it is written to.
func Free(path string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(path, &stat) != nil {
		return math.MaxInt64
	}
	return int64(stat.Bavail * uint64(stat.Bsize))
}
