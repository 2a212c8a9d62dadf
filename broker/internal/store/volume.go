package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// The files that only a member of a cluster has.
const (
	memberName     = "member"
	installName    = "install"
	incomingSuffix = ".incoming"
)

// Volume is the locked data folder of a node in a cluster, in which one Log at a time is open.
type Volume struct {
	folder  folder
	options Options
}

// OpenVolume creates and locks a data folder, and finishes an Install that a crash interrupted.
func OpenVolume(path string, o Options) (*Volume, error) {
	dir, err := cmp.Or[FS](o.FS, disk.OS{}).OpenDir(path)
	if err != nil {
		return nil, fmt.Errorf("opening the data folder %s: %w", path, err)
	}
	o.FS = lent{dir}
	v := &Volume{folder{dir, path}, o}
	if err = v.finishInstall(); err == nil {
		err = v.DropStaged()
	}
	if err != nil {
		return nil, fmt.Errorf("opening the data folder %s: %w", path, errors.Join(err, dir.Close()))
	}
	return v, nil
}

// lent is a folder whose lock outlasts the store that uses it.
type lent struct{ disk.Dir }

func (l lent) OpenDir(string) (disk.Dir, error) { return l, nil }
func (lent) Close() error                       { return nil }

// Close unlocks the folder.
func (v *Volume) Close() error { return v.folder.Close() }

// Free gives the room that is left on its disk.
func (v *Volume) Free() int64 { return v.folder.Free() }

// ReadMember gives what WriteMember last wrote, or nil.
func (v *Volume) ReadMember() ([]byte, error) { return v.folder.readNote(memberName) }

// WriteMember durably keeps what a node has to know beside its log.
func (v *Volume) WriteMember(data []byte) error { return v.folder.writeNote(memberName, data) }

// Detach is WriteMember for a folder whose log is from now on nobody else's concern.
func (v *Volume) Detach(member []byte) error {
	if err := v.folder.removeIfThere(reachName); err != nil {
		return err
	}
	return v.WriteMember(member)
}

// HasData reports whether a store has ever been open in the folder, and has not been erased.
func (v *Volume) HasData() (bool, error) {
	names, err := v.folder.List()
	if err != nil {
		return false, err
	}
	return v.folder.hasBeenUsed(names)
}

// Erase removes the store's files. No Log may be open.
func (v *Volume) Erase() error { return v.removeAll(belongsToStore) }

func (v *Volume) removeAll(match func(name string) bool) error {
	names, err := v.folder.List()
	if names = slices.DeleteFunc(names, func(name string) bool { return !match(name) }); err != nil || len(names) == 0 {
		return err
	}
	for _, name := range names {
		if err := v.folder.Remove(name); err != nil {
			return err
		}
	}
	return final(v.folder.Sync())
}

// holdsState reports whether a file is of a kind that a Copy has.
func holdsState(name string) bool {
	_, isSegment := numberIn(name, segmentSuffix)
	_, isBacklog := numberIn(name, backlogSuffix)
	return isSegment || isBacklog || name == manifestName || name == sealName
}

func belongsToStore(name string) bool {
	return holdsState(name) || name == reserveName || name == reachName
}

func isStaged(name string) bool { return strings.HasSuffix(name, incomingSuffix) }

// A note is a small file that is replaced as a whole: a header and one frame.

func (f folder) writeNote(name string, content []byte) error {
	frame := append(beginFrame(nil), content...)
	endFrame(frame)
	return f.replace(name, fileHeader{}.encode(), frame)
}

// readNote gives nil if there is none.
func (f folder) readNote(name string) ([]byte, error) {
	if names, err := f.List(); err != nil || !slices.Contains(names, name) {
		return nil, err
	}
	data, err := f.readFile(name)
	if err != nil {
		return nil, err
	}
	if _, err := f.parseHeader(name, data); err != nil {
		return nil, err
	}
	content, rest := splitFrame(data[fileHeaderSize:])
	if content == nil || len(rest) > 0 {
		return nil, f.damage(name, "it fails its checksum")
	}
	return content, nil
}
