package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// The files that only a member of a cluster has.
const (
	memberName     = "member"
	installName    = "install"
	incomingSuffix = ".incoming"
)

// Volume is the locked data folder of a node in a cluster, in which one ReplicatedLog at a time is open.
type Volume struct {
	dir     *datadir.Dir
	options Options
}

// OpenVolume creates and locks a data folder, and finishes an Install that a crash interrupted.
func OpenVolume(path string, o Options) (*Volume, error) {
	dir, err := datadir.Open(o.FS, path)
	if err != nil {
		return nil, err
	}
	v := &Volume{dir, o}
	if err = v.finishInstall(); err == nil {
		err = v.DropStaged()
	}
	if err != nil {
		return nil, fmt.Errorf("opening the data folder %s: %w", path, errors.Join(err, dir.Close()))
	}
	return v, nil
}

// borrowedDir is a folder whose lock outlasts the store that uses it.
type borrowedDir struct{ disk.Dir }

func (borrowedDir) Close() error { return nil }

// Close unlocks the folder.
func (v *Volume) Close() error { return v.dir.Close() }

// Free gives the room that is left on its disk.
func (v *Volume) Free() int64 { return v.dir.Free() }

// ReadMember gives what WriteMember last wrote, or nil.
func (v *Volume) ReadMember() ([]byte, error) { return v.readMetadata(memberName) }

// WriteMember durably keeps what a node has to know beside its log.
func (v *Volume) WriteMember(data []byte) error { return v.writeMetadata(memberName, data) }

// Detach is WriteMember for a folder whose log is from now on nobody else's concern.
func (v *Volume) Detach(member []byte) error {
	if err := v.dir.RemoveIfExists(datadir.SyncedMark); err != nil {
		return err
	}
	return v.WriteMember(member)
}

// DistrustDeliveries is the store's, for a folder that is detached. No ReplicatedLog may be open.
func (v *Volume) DistrustDeliveries() error {
	s := newStore(&datadir.Dir{Dir: borrowedDir{v.dir.Dir}, Path: v.dir.Path}, v.options)
	s.onlyCopy.Store(true)
	if err := s.start(); err != nil {
		return err
	}
	s.DistrustDeliveries()
	return s.Close()
}

// HasData reports whether a store has ever been open in the folder, and has not been erased.
func (v *Volume) HasData() (bool, error) {
	names, err := v.dir.List()
	if err != nil {
		return false, err
	}
	return v.dir.HasData(names)
}

// Erase removes the store's files. No ReplicatedLog may be open.
func (v *Volume) Erase() error { return v.removeAll(belongsToStore) }

// SetAside is Erase that keeps the files, under their names with an ending, which it gives. No ReplicatedLog may be open.
// A copy of the member file comes last and marks the ending as used, so after a crash the rest gets the same one.
func (v *Volume) SetAside() (ending string, err error) {
	names, err := v.dir.List()
	if err != nil {
		return "", err
	}
	ending = strings.TrimPrefix(datadir.UnusedName(names, memberName, datadir.SupersededSuffix), memberName)
	for _, name := range names {
		if holdsState(name) {
			if err := v.dir.Rename(name, name+ending); err != nil {
				return "", err
			}
		}
	}
	member, err := v.ReadMember()
	if err = errors.Join(err, disk.Unretryable(v.dir.Sync())); err != nil {
		return "", err
	}
	return ending, v.writeMetadata(memberName+ending, member)
}

func (v *Volume) removeAll(match func(name string) bool) error {
	names, err := v.dir.List()
	if names = slices.DeleteFunc(names, func(name string) bool { return !match(name) }); err != nil || len(names) == 0 {
		return err
	}
	for _, name := range names {
		if err := v.dir.Remove(name); err != nil {
			return err
		}
	}
	return disk.Unretryable(v.dir.Sync())
}

// holdsState reports whether a file is of a kind that a Snapshot has.
func holdsState(name string) bool {
	_, isSegment := datadir.ParseSegmentName(name)
	_, isBacklog := datadir.ParseBacklogName(name)
	return isSegment || isBacklog || name == datadir.Manifest || name == datadir.CleanShutdown
}

func belongsToStore(name string) bool {
	return holdsState(name) || name == datadir.ReserveFile || name == datadir.SyncedMark
}

func isStaged(name string) bool { return strings.HasSuffix(name, incomingSuffix) }

// A metadata file is a small one that is replaced as a whole: a header and one frame.

func (v *Volume) writeMetadata(name string, content []byte) error {
	return v.dir.Replace(name, format.FileHeader{}.Encode(), format.FrameHeader(content), content)
}

// readMetadata gives nil if there is none.
func (v *Volume) readMetadata(name string) ([]byte, error) {
	if names, err := v.dir.List(); err != nil || !slices.Contains(names, name) {
		return nil, err
	}
	data, err := v.dir.ReadFile(name)
	if err != nil {
		return nil, err
	}
	if _, err := v.dir.ParseHeader(name, data); err != nil {
		return nil, err
	}
	content, rest := format.SplitFrame(data[format.FileHeaderSize:])
	if content == nil || len(rest) > 0 {
		return nil, v.dir.Damage(name, "it fails its checksum")
	}
	return content, nil
}
