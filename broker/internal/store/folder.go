package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	manifestName  = "manifest"
	sealName      = "seal"
	reachName     = "reach"
	reserveName   = "reserve"
	segmentSuffix = ".log"
	backlogSuffix = ".backlog"
	draftSuffix   = ".draft"
	tornSuffix    = ".torn"
	damagedSuffix = ".damaged"
)

func segmentName(first Index) string   { return fmt.Sprintf("%016d%s", first, segmentSuffix) }
func backlogName(number uint64) string { return fmt.Sprintf("%016d%s", number, backlogSuffix) }

// numberIn gives the number in the name of a segment or a backlog file.
func numberIn(name, suffix string) (uint64, bool) {
	digits, found := strings.CutSuffix(name, suffix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, found && len(digits) == 16 && err == nil
}

// isDraft reports whether a name is that of a file that replace did not finish.
func isDraft(name string) bool {
	name, found := strings.CutSuffix(name, draftSuffix)
	suffix := filepath.Ext(name)
	return found && (name == manifestName || name == sealName || suffix == tornSuffix || suffix == damagedSuffix)
}

// ErrNewerFormat marks a data folder that a later release wrote.
var ErrNewerFormat = errors.New("use a newer release of Warren")

// DamageError says that a file does not hold what was written to it.
type DamageError struct {
	Path    string
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged: %s; restore a backup, or run \"warren-broker repair\" to save what is intact",
		e.Path, e.Problem)
}

// fileHeader opens every file. Its layout is the same in every format, so that any release can
// tell a newer file from a damaged one.
type fileHeader struct {
	// number is a segment's first index, a backlog file's number, or the last index that a
	// manifest or a seal covers.
	number uint64
	// salt goes into the checksums of a segment's batch headers, so that no message can pose as one.
	salt uint32
	// format may be left out for the first.
	format uint32
}

const (
	fileMagic      = "WARRENMQ"
	fileHeaderSize = 28
)

func (h fileHeader) encode() []byte {
	out := order.AppendUint32([]byte(fileMagic), max(h.format, firstFormat))
	out = order.AppendUint32(order.AppendUint64(out, h.number), h.salt)
	return order.AppendUint32(out, checksum(out))
}

// folder is the data folder.
type folder struct {
	disk.Dir
	path string
}

func (f folder) damage(name, format string, args ...any) error {
	return &DamageError{Path: filepath.Join(f.path, name), Problem: fmt.Sprintf(format, args...)}
}

// parseHeader gives the fields as they stand even with an error, for a repair to try.
func (f folder) parseHeader(name string, data []byte) (fileHeader, error) {
	if len(data) < fileHeaderSize {
		return fileHeader{}, f.damage(name, "its header is cut short")
	}
	header := fileHeader{number: order.Uint64(data[12:]), salt: order.Uint32(data[20:]), format: order.Uint32(data[8:])}
	if string(data[:8]) != fileMagic || order.Uint32(data[24:]) != checksum(data[:24]) {
		return header, f.damage(name, "its header fails its checksum")
	}
	if header.format > LatestFormat {
		return header, fmt.Errorf("%s has format %d, and this release reads up to format %d: %w",
			filepath.Join(f.path, name), header.format, LatestFormat, ErrNewerFormat)
	}
	return header, nil
}

// openExpected opens a file whose absence is damage.
func (f folder) openExpected(name string) (disk.File, error) {
	file, err := f.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, f.damage(name, "it is missing")
	}
	return file, err
}

func (f folder) readFile(name string) ([]byte, error) {
	file, err := f.openExpected(name)
	if err != nil {
		return nil, err
	}
	data, err := readAll(file, nil)
	return data, errors.Join(err, file.Close())
}

// readAll reads a whole file, into buffer if that has room.
func readAll(file disk.File, buffer []byte) ([]byte, error) {
	size, err := file.Size()
	if err != nil || size == 0 {
		return buffer[:0], err
	}
	buffer = resize(buffer, int(size))
	_, err = file.ReadAt(buffer, 0)
	return buffer, err
}

// resize gives a buffer of that length, whose content is arbitrary.
func resize(buffer []byte, size int) []byte {
	if size > cap(buffer) {
		return make([]byte, size, size+size/8)
	}
	return buffer[:size]
}

// createSynced makes a file of these parts and leaves it open. On failure it leaves no file.
func (f folder) createSynced(name string, parts ...[]byte) (disk.File, error) {
	file, err := f.Create(name)
	if err != nil {
		return nil, err
	}
	var offset int64
	for _, part := range parts {
		if _, err := file.WriteAt(part, offset); err != nil {
			return nil, f.discard(name, file, err)
		}
		offset += int64(len(part))
	}
	if err := file.Sync(); err != nil {
		return nil, f.discard(name, file, err)
	}
	return file, nil
}

// discard removes a file that cause kept from being finished. What stays is removed at the next start.
func (f folder) discard(name string, file disk.File, cause error) error {
	return errors.Join(cause, file.Close(), f.Remove(name))
}

// replace gives a file this content, durably. A crash leaves the old content or the new.
func (f folder) replace(name string, parts ...[]byte) error {
	file, err := f.createSynced(name+draftSuffix, parts...)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	if err := f.Rename(name+draftSuffix, name); err != nil {
		return err
	}
	return final(f.Sync())
}

// final hides that an error is a shortage, so that nobody tries again. After a failed sync the
// kernel may have dropped the data, and a second sync would succeed without it.
func final(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(err.Error())
}

func (f folder) removeIfThere(name string) error {
	if err := f.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
