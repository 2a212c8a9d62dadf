// Package archive keeps backups in files. A file gets its name only once it is whole and on the disk, so whatever has
// a backup's name is one.
package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/warrenmq/warren/internal/backupfile"
)

// abandonedAfter is longer than any backup may stall.
const abandonedAfter = 10 * time.Minute

var (
	datedName   = regexp.MustCompile(`^warren-\d{8}T\d{6}\.\d{3}Z\.backup$`)
	partialName = regexp.MustCompile(`^\.warren-backup-\d+\.partial$`)
)

// NameIn gives the path for a backup in a folder of them. The names sort by their times.
func NameIn(folder string, at time.Time) string {
	return filepath.Join(folder, "warren-"+at.UTC().Format("20060102T150405.000Z")+".backup")
}

// Save has write fill a file that only its owner may read. It replaces nothing but an earlier backup.
func Save(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := checkReplaceable(path); err != nil {
		return err
	}
	removeAbandoned(filepath.Dir(path))
	file, err := os.CreateTemp(filepath.Dir(path), ".warren-backup-*.partial")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = folder.Sync() // not every system can sync a folder
	return nil
}

func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: give - to write to standard output", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(backupfile.Magic))))
	if err == nil && !bytes.HasPrefix([]byte(backupfile.Magic), start) {
		return fmt.Errorf("%s exists and is not a backup, so it is left alone: choose another name", path)
	}
	return err
}

// Prune deletes all but the newest of the backups that NameIn has named, and gives their paths.
func Prune(folder string, keep int) ([]string, error) {
	paths, err := list(folder, datedName)
	paths = paths[:max(len(paths)-keep, 0)]
	for _, path := range paths {
		err = errors.Join(err, os.Remove(path))
	}
	return paths, err
}

// removeAbandoned deletes what backups that were killed have left in a folder, which would fill it in time.
func removeAbandoned(folder string) {
	paths, _ := list(folder, partialName) // Save is about to find out why a folder cannot be read
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(path)
		}
	}
}

// List gives the backups in a folder that NameIn has named, the oldest first. There must be one.
func List(folder string) ([]string, error) {
	paths, err := list(folder, datedName)
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("the folder %s has no file named warren-TIME.backup", folder)
	}
	return paths, err
}

func list(folder string, named *regexp.Regexp) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if named.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, err
}
