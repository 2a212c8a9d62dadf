package server

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func (s *Server) eachFile(visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(s.path(dataDir), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			err = visit(path, info)
		}
		if errors.Is(err, fs.ErrNotExist) { // The broker deletes files as we walk.
			return nil
		}
		return err
	})
}

// Disk gives the bytes allocated to the broker's data folder.
func (s *Server) Disk() (total float64, err error) {
	err = s.eachFile(func(_ string, info fs.FileInfo) error {
		total += float64(info.Sys().(*syscall.Stat_t).Blocks * 512)
		return nil
	})
	return total, err
}

// DropPageCache has the system forget the broker's files, so that the next read of each is from the disk.
func (s *Server) DropPageCache() error {
	FlushPageCache()
	return s.eachFile(func(path string, _ fs.FileInfo) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(evict(file), file.Close())
	})
}

// FlushPageCache writes out all that any program has not synced.
func FlushPageCache() { unix.Sync() }
