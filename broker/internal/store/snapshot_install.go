package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// In a stream of files, each is the length of its name in one byte, its name, its size in eight
// bytes, and its content. An empty name ends the stream.

func writeFileHead(w io.Writer, name string, size int64) error {
	_, err := w.Write(binary.LittleEndian.AppendUint64(append([]byte{byte(len(name))}, name...), uint64(size)))
	return err
}

func readFileHead(r io.Reader) (name string, size int64, err error) {
	var head [255 + 8]byte
	if _, err := io.ReadFull(r, head[:1]); err != nil {
		return "", 0, err
	}
	length := int(head[0])
	if _, err := io.ReadFull(r, head[:length+8]); err != nil {
		return "", 0, err
	}
	name, size = string(head[:length]), int64(binary.LittleEndian.Uint64(head[length:]))
	if name != "" && !holdsState(name) || size < 0 {
		return "", 0, fmt.Errorf("a snapshot has the file %q of %d bytes, which no store has", name, size)
	}
	return name, size, nil
}

// Stage durably stores what Snapshot.Send wrote, beside the files in use. A ReplicatedLog may be open.
func (v *Volume) Stage(r io.Reader) error {
	if err := v.DropStaged(); err != nil {
		return err
	}
	buffer := make([]byte, backlog.WriteBytes)
	for {
		name, size, err := readFileHead(r)
		if err != nil {
			return err
		} else if name == "" {
			return disk.Unretryable(v.dir.Sync())
		}
		if err := v.stageFile(name, size, r, buffer); err != nil {
			return fmt.Errorf("receiving %s: %w", name, err)
		}
	}
}

func (v *Volume) stageFile(name string, size int64, r io.Reader, buffer []byte) (err error) {
	file, err := v.dir.Create(name + incomingSuffix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for offset := int64(0); offset < size; {
		part := buffer[:min(int64(len(buffer)), size-offset)]
		if _, err := io.ReadFull(r, part); err != nil {
			return err
		}
		if _, err := file.WriteAt(part, offset); err != nil {
			return err
		}
		if offset += int64(len(part)); offset%backlog.SyncBytes == 0 {
			if err := file.Sync(); err != nil {
				return err
			}
		}
	}
	return file.Sync()
}

// DropStaged removes the staged files, unless an Install of them has begun.
func (v *Volume) DropStaged() error {
	if intent, err := v.readMetadata(installName); err != nil || intent != nil {
		return cmp.Or(err, errors.New("a snapshot is half installed"))
	}
	return v.removeAll(isStaged)
}

// Install puts the staged files in place of the store's and calls WriteMember, all or nothing: it first
// saves what it is about to do. No ReplicatedLog may be open.
func (v *Volume) Install(member []byte) error {
	names, err := v.dir.List()
	if err != nil {
		return err
	}
	intent := format.AppendBytes(nil, member)
	for _, name := range names {
		if isStaged(name) {
			intent = format.AppendBytes(intent, name[:len(name)-len(incomingSuffix)])
		}
	}
	if err := v.writeMetadata(installName, intent); err != nil {
		return err
	}
	return v.finishInstall()
}

// finishInstall can be repeated from any point.
func (v *Volume) finishInstall() error {
	intent, err := v.readMetadata(installName)
	if err != nil || intent == nil {
		return err
	}
	d := format.Decoder{Data: intent}
	member, installed := d.Bytes(), map[string]bool{}
	for d.More() {
		installed[string(d.Bytes())] = true
	}
	if err := v.removeAll(func(name string) bool { return belongsToStore(name) && !installed[name] }); err != nil {
		return err
	}
	names, err := v.dir.List()
	if err != nil {
		return err
	}
	for _, staged := range slices.DeleteFunc(names, func(name string) bool { return !isStaged(name) }) {
		if err := v.dir.Rename(staged, staged[:len(staged)-len(incomingSuffix)]); err != nil {
			return err
		}
	}
	// This also syncs the folder.
	if err := v.WriteMember(member); err != nil {
		return err
	}
	return v.removeAll(func(name string) bool { return name == installName })
}
