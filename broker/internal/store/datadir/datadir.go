// Package datadir is a locked data folder: the names of its files, how one is replaced safely, how
// damage to one is reported, and the disk space that is held in reserve.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// Dir is a locked data folder.
type Dir struct {
	disk.Dir
	Path string
	// OnDamage is set by a repair, which notes damage and reads on. See Tolerate.
	OnDamage func(*DamageError)
}

// Open creates and locks a data folder. A nil file system is the operating system's.
func Open(fs disk.FS, path string) (*Dir, error) {
	dir, err := cmp.Or[disk.FS](fs, disk.OS{}).OpenDir(path)
	if err != nil {
		return nil, fmt.Errorf("opening the data folder %s: %w", path, err)
	}
	return &Dir{Dir: dir, Path: path}, nil
}

// DamageError says that a file does not hold what was written to it.
type DamageError struct {
	Path    string
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged: %s; restore a backup, or run \"warren-broker repair\" to save what is intact",
		e.Path, e.Problem)
}

// IsDamage reports whether err holds a DamageError.
func IsDamage(err error) bool {
	_, damaged := errors.AsType[*DamageError](err)
	return damaged
}

// Damage gives a DamageError for the file of that name.
func (d *Dir) Damage(name, problem string, args ...any) error {
	return &DamageError{Path: filepath.Join(d.Path, name), Problem: fmt.Sprintf(problem, args...)}
}

// Tolerate is called wherever a repair can go on past damage. In a repair it reports damage and gives
// nil. Any other error, and every error outside a repair, it gives back.
func (d *Dir) Tolerate(err error) error {
	if damage, ok := errors.AsType[*DamageError](err); ok && d.OnDamage != nil {
		d.OnDamage(damage)
		return nil
	}
	return err
}

// ParseHeader checks the header of a file. It gives the fields even with an error, for a repair to try.
func (d *Dir) ParseHeader(name string, data []byte) (format.FileHeader, error) {
	header, err := format.ParseFileHeader(data)
	if err != nil {
		return header, d.Damage(name, "%v", err)
	}
	return header, format.CheckVersion(filepath.Join(d.Path, name)+" has", uint64(header.Version))
}

// ParseNumberedHeader is ParseHeader for a segment or a backlog file, whose name repeats its number.
func (d *Dir) ParseNumberedHeader(name string, data []byte) (format.FileHeader, error) {
	header, err := d.ParseHeader(name, data)
	if err == nil && name != BacklogName(header.Number) && name != SegmentName(format.Index(header.Number)) {
		err = d.Damage(name, "it holds another file's content")
	}
	return header, err
}

// OpenExpected opens a file whose absence is damage.
func (d *Dir) OpenExpected(name string) (disk.File, error) {
	file, err := d.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.Damage(name, "it is missing")
	}
	return file, err
}

// ReadFile reads a file whose absence is damage.
func (d *Dir) ReadFile(name string) ([]byte, error) {
	file, err := d.OpenExpected(name)
	if err != nil {
		return nil, err
	}
	data, err := disk.ReadAll(file, nil)
	return data, errors.Join(err, file.Close())
}

// CreateSynced makes a file of these parts and leaves it open. On failure it leaves no file.
func (d *Dir) CreateSynced(name string, parts ...[]byte) (disk.File, error) {
	file, err := d.Create(name)
	if err != nil {
		return nil, err
	}
	var offset int64
	for _, part := range parts {
		if _, err := file.WriteAt(part, offset); err != nil {
			return nil, d.Discard(name, file, err)
		}
		offset += int64(len(part))
	}
	if err := file.Sync(); err != nil {
		return nil, d.Discard(name, file, err)
	}
	return file, nil
}

// Discard removes a file that cause kept from being finished. If that fails, the next start removes it.
func (d *Dir) Discard(name string, file disk.File, cause error) error {
	return errors.Join(cause, file.Close(), d.Remove(name))
}

// Replace gives a file this content, durably. A crash leaves the old content or the new.
func (d *Dir) Replace(name string, parts ...[]byte) error {
	file, err := d.CreateSynced(name+DraftSuffix, parts...)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	if err := d.Rename(name+DraftSuffix, name); err != nil {
		return err
	}
	return disk.Unretryable(d.Sync())
}

// RemoveIfExists is Remove for a file that may be missing.
func (d *Dir) RemoveIfExists(name string) error {
	if err := d.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// HasData reports whether the folder, which lists these names, has ever held anything.
func (d *Dir) HasData(names []string) (bool, error) {
	for _, name := range names {
		_, isBacklog := ParseBacklogName(name)
		first, isSegment := ParseSegmentName(name)
		if name == Manifest || name == CleanShutdown || isBacklog || first > 1 && isSegment {
			return true, nil
		}
	}
	return d.HasBatchesAfter(names, 0)
}

// HasBatches reports whether a segment is more than its header.
func (d *Dir) HasBatches(segment string) (bool, error) {
	file, err := d.Open(segment)
	if err != nil {
		return false, err
	}
	size, err := file.Size()
	return size > format.FileHeaderSize, errors.Join(err, file.Close())
}

// HasBatchesAfter reports whether any segment among names that begins after this batch has a batch.
func (d *Dir) HasBatchesAfter(names []string, after format.Index) (bool, error) {
	for _, name := range names {
		if first, ok := ParseSegmentName(name); ok && first > after {
			if used, err := d.HasBatches(name); used || err != nil {
				return used, err
			}
		}
	}
	return false, nil
}
