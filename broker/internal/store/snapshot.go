package store

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// Snapshot is what a leader sends to a node that is too far behind: the files that its store would
// have, had it been closed just after its last committed batch. It holds them open, so the store goes on as ever.
type Snapshot struct {
	store    *Store
	last     Index
	manifest []byte
	files    []snapshotFile
}

type snapshotFile struct {
	name string
	file disk.File
	size int64
}

// Snapshot gives the store as of Committed. Damage also fails the store.
func (l *ReplicatedLog) Snapshot() (*Snapshot, error) {
	s := l.store
	c := &Snapshot{store: s, last: s.Committed()}
	// A store that has failed may have ignored a Commit.
	if err := s.Err(); err != nil {
		return nil, err
	}
	s.filesMu.RLock()
	defer s.filesMu.RUnlock()
	if err := c.openFiles(); err != nil {
		c.Close()
		return nil, s.failIfDamaged(err)
	}
	return c, nil
}

// openFiles goes by the manifest on the disk, which may be newer than what the store has in memory.
func (c *Snapshot) openFiles() (err error) {
	s := c.store
	var content []byte
	if c.manifest, content, err = s.dir.ReadManifestFile(); err != nil {
		return err
	}
	head := (&format.Decoder{Data: content}).ManifestHead()
	for _, number := range slices.Sorted(maps.Keys(head.Backlogs)) {
		c.files = append(c.files, snapshotFile{name: datadir.BacklogName(number), size: head.Backlogs[number]})
	}
	s.mu.Lock()
	end, segments := s.replicated.positionOf(c.last+1), s.wal.Segments()
	for i, seg := range segments {
		if seg.First < head.LogFirst {
			continue
		}
		if i == len(segments)-1 || segments[i+1].First > c.last {
			c.files = append(c.files, snapshotFile{name: seg.Name(), size: seg.Offset(end)})
			break
		}
		c.files = append(c.files, snapshotFile{name: seg.Name(), size: seg.Offset(seg.End) + format.BatchHeaderSize})
	}
	s.mu.Unlock()
	for i := range c.files {
		if c.files[i].file, err = s.dir.OpenExpected(c.files[i].name); err != nil {
			return err
		}
	}
	return nil
}

// Size gives the bytes of all the files.
func (c *Snapshot) Size() int64 {
	size := int64(len(c.manifest))
	for _, f := range c.files {
		size += f.size
	}
	return size
}

// Close lets go of the files.
func (c *Snapshot) Close() {
	for _, f := range c.files {
		if f.file != nil {
			_ = f.file.Close() // nothing was written
		}
	}
}

// Send writes the files for Volume.Stage. It checks every byte on the way, and at damage it leaves
// the stream unfinished, and fails the store or has the file replaced for the next try. It ends early
// if the store is closed.
func (c *Snapshot) Send(to io.Writer) error {
	w := bufio.NewWriterSize(to, backlog.WriteBytes)
	for _, f := range c.files {
		if err := c.sendFile(w, f); err != nil {
			if datadir.IsDamage(err) && c.store.goesOnPastDamage() {
				c.store.replaceDamaged(f.name)
				return err
			}
			return c.store.failIfDamaged(err)
		}
	}
	// A bufio.Writer keeps its first error for Flush.
	for name, data := range map[string][]byte{datadir.Manifest: c.manifest, datadir.CleanShutdown: format.FileHeader{Number: uint64(c.last)}.Encode()} {
		_ = writeFileHead(w, name, int64(len(data)))
		_, _ = w.Write(data)
	}
	_ = writeFileHead(w, "", 0)
	return w.Flush()
}

func (c *Snapshot) sendFile(w io.Writer, f snapshotFile) error {
	if err := writeFileHead(w, f.name, f.size); err != nil {
		return err
	}
	r := &verifier{Snapshot: c, snapshotFile: f, to: w, from: bufio.NewReaderSize(io.NewSectionReader(f.file, 0, f.size), 64<<10)}
	data, err := r.next(format.FileHeaderSize)
	if err != nil {
		return err
	}
	header, err := c.store.dir.ParseNumberedHeader(f.name, data)
	if err != nil {
		return err
	}
	if first, isSegment := datadir.ParseSegmentName(f.name); isSegment {
		return r.checkBatches(first, header.Salt)
	}
	return r.checkFrames()
}

// verifier checks one file, and passes it on as it reads it.
type verifier struct {
	*Snapshot
	snapshotFile
	from   io.Reader
	to     io.Writer
	offset int64
	buffer []byte
}

// next gives bytes that are valid until it is called again.
func (r *verifier) next(size uint64) ([]byte, error) {
	if err := r.store.closing(); err != nil {
		return nil, err
	}
	if size > uint64(r.size-r.offset) {
		return nil, r.damaged()
	}
	r.buffer = disk.Resize(r.buffer, int(size))
	if _, err := io.ReadFull(r.from, r.buffer); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, r.store.dir.Damage(r.name, "it is cut short")
	} else if err != nil {
		return nil, err
	}
	r.offset += int64(size)
	_, err := r.to.Write(r.buffer)
	return r.buffer, err
}

func (r *verifier) damaged() error {
	return r.store.dir.Damage(r.name, "it fails a checksum near byte %d", r.offset)
}

func (r *verifier) checkBody(size uint64, sum uint32) error {
	body, err := r.next(size)
	if err == nil && format.Checksum(body) != sum {
		return r.damaged()
	}
	return err
}

func (r *verifier) checkFrames() error {
	for r.offset < r.size {
		head, err := r.next(format.FrameHeaderSize)
		if err != nil {
			return err
		}
		size, checksum := format.ParseFrameHeader(head)
		if size == 0 {
			return r.damaged()
		}
		if err := r.checkBody(size, checksum); err != nil {
			return err
		}
	}
	return nil
}

func (r *verifier) checkBatches(index Index, salt uint32) error {
	for ; r.offset < r.size; index++ {
		head, err := r.next(format.BatchHeaderSize)
		if err != nil {
			return err
		}
		h, ok := format.ParseBatchHeader(head, salt)
		if !ok || h.Index != index || h.Kind == format.HeaderSynced {
			return r.damaged()
		}
		if err := r.checkBody(h.Size, h.Checksum); err != nil {
			return err
		} else if h.Kind == format.HeaderContinued {
			return r.checkFrames() // of a segment that has been kept
		}
	}
	return nil
}
