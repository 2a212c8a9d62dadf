package store

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// Snapshot is the files of a store that has been closed just after its last committed batch. It holds
// them open, so the real store goes on as ever.
type Snapshot struct {
	store    *Store
	last     Index
	manifest []byte
	files    []copiedFile
}

type copiedFile struct {
	name string
	file disk.File
	size int64
}

// Snapshot gives the store as of Committed. Damage also fails the store.
func (l *Log) Snapshot() (*Snapshot, error) {
	s := l.store
	c := &Snapshot{store: s, last: s.Committed()}
	// A store that has failed may have ignored a Commit.
	if err := s.Err(); err != nil {
		return nil, err
	}
	s.files.RLock()
	defer s.files.RUnlock()
	if err := c.openFiles(); err != nil {
		c.Close()
		return nil, s.failIfDamaged(err)
	}
	return c, nil
}

func (s *Store) failIfDamaged(err error) error {
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		s.fail(err)
	}
	return err
}

// openFiles goes by the manifest on the disk, which may be newer than what the store has in memory.
func (c *Snapshot) openFiles() (err error) {
	s := c.store
	if c.manifest, err = s.folder.readFile(manifestName); err != nil {
		return err
	}
	content, err := s.folder.manifestContent(c.manifest, nil)
	if err != nil {
		return err
	}
	head := decodeManifestHead(&decoder{data: content})
	for _, number := range slices.Sorted(maps.Keys(head.backlogs)) {
		c.files = append(c.files, copiedFile{name: backlogName(number), size: head.backlogs[number]})
	}
	s.mu.Lock()
	end := s.positionOf(c.last + 1)
	for i, seg := range s.segments {
		if seg.first < head.logFirst {
			continue
		}
		if i == len(s.segments)-1 || s.segments[i+1].first > c.last {
			c.files = append(c.files, copiedFile{name: seg.name(), size: seg.offset(end)})
			break
		}
		c.files = append(c.files, copiedFile{name: seg.name(), size: seg.offset(seg.end) + batchHeaderSize})
	}
	s.mu.Unlock()
	for i := range c.files {
		if c.files[i].file, err = s.folder.openExpected(c.files[i].name); err != nil {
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
// the stream unfinished, and fails the store or has the file replaced for the next try. It ends early if the store is closed.
func (c *Snapshot) Send(to io.Writer) error {
	w := bufio.NewWriterSize(to, backlogWriteBytes)
	for _, f := range c.files {
		if err := c.sendFile(w, f); err != nil {
			if _, damaged := errors.AsType[*DamageError](err); damaged && c.store.goesOnPastDamage() {
				c.store.replaceDamaged(f.name)
				return err
			}
			return c.store.failIfDamaged(err)
		}
	}
	// A bufio.Writer keeps its first error for Flush.
	for name, data := range map[string][]byte{manifestName: c.manifest, sealName: fileHeader{number: uint64(c.last)}.encode()} {
		_ = writeFileHead(w, name, int64(len(data)))
		_, _ = w.Write(data)
	}
	_ = writeFileHead(w, "", 0)
	return w.Flush()
}

func (c *Snapshot) sendFile(w io.Writer, f copiedFile) error {
	if err := writeFileHead(w, f.name, f.size); err != nil {
		return err
	}
	r := &checker{Snapshot: c, copiedFile: f, to: w, from: bufio.NewReaderSize(io.NewSectionReader(f.file, 0, f.size), 64<<10)}
	data, err := r.next(fileHeaderSize)
	if err != nil {
		return err
	}
	header, err := c.store.folder.parseHeader(f.name, data)
	if err != nil {
		return err
	}
	if f.name == backlogName(header.number) {
		return r.checkFrames()
	} else if f.name == segmentName(Index(header.number)) {
		return r.checkBatches(Index(header.number), header.salt)
	}
	return c.store.folder.damage(f.name, "it holds another file's content")
}

// checker passes one file on as it reads it.
type checker struct {
	*Snapshot
	copiedFile
	from   io.Reader
	to     io.Writer
	offset int64
	buffer []byte
}

// next gives bytes that are valid until it is called again.
func (r *checker) next(size uint64) ([]byte, error) {
	select {
	case <-r.store.stop:
		return nil, ErrClosed
	default:
	}
	if size > uint64(r.size-r.offset) {
		return nil, r.damaged()
	}
	r.buffer = resize(r.buffer, int(size))
	if _, err := io.ReadFull(r.from, r.buffer); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, r.store.folder.damage(r.name, "it is cut short")
	} else if err != nil {
		return nil, err
	}
	r.offset += int64(size)
	_, err := r.to.Write(r.buffer)
	return r.buffer, err
}

func (r *checker) damaged() error {
	return r.store.folder.damage(r.name, "it fails a checksum near byte %d", r.offset)
}

func (r *checker) checkBody(size uint64, sum uint32) error {
	body, err := r.next(size)
	if err == nil && checksum(body) != sum {
		return r.damaged()
	}
	return err
}

func (r *checker) checkFrames() error {
	for r.offset < r.size {
		head, err := r.next(frameHeaderSize)
		if err != nil {
			return err
		} else if order.Uint32(head) == 0 {
			return r.damaged()
		}
		if err := r.checkBody(uint64(order.Uint32(head)), order.Uint32(head[4:])); err != nil {
			return err
		}
	}
	return nil
}

func (r *checker) checkBatches(index Index, salt uint32) error {
	for ; r.offset < r.size; index++ {
		head, err := r.next(batchHeaderSize)
		if err != nil {
			return err
		}
		h, ok := parseBatchHeader(head, salt)
		if !ok || h.index != index || h.kind == headerSynced {
			return r.damaged()
		}
		if err := r.checkBody(h.size, h.checksum); err != nil {
			return err
		}
	}
	return nil
}
