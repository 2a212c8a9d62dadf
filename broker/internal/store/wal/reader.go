package wal

import (
	"bytes"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// StoredBatch is a batch that a Reader has found.
type StoredBatch struct {
	File    string
	Index   format.Index
	Term    uint64
	At      Position
	Records []byte
	// DamagedMessages says that some records fail their checksums, and that each of those is a message.
	DamagedMessages bool
}

// Reader replays the segment files after a start, and adds them to its Log. Recovery calls Replay, and
// a repair goes segment by segment.
type Reader struct {
	// Next is the index of the batch that is expected next.
	Next format.Index
	// File is the name of the segment at hand.
	File string
	// AcceptDamagedMessages lets a synced batch through in which only messages are damaged.
	AcceptDamagedMessages bool

	log   *Log
	apply func(StoredBatch) (placements int, err error)
	// The batches up to synced are known to have been synced, and after a clean shutdown all of them.
	synced        format.Index
	cleanShutdown bool

	segment   *Segment // the one at hand
	data      []byte   // all of its file
	rest      []byte   // what is left of that
	lastWrite write
}

// write is the last bytes that were written to a segment.
type write struct {
	file   disk.File
	offset int64
	data   []byte
}

// NewReader gives a reader that begins with the batch first.
func (l *Log) NewReader(first format.Index, apply func(StoredBatch) (placements int, err error)) *Reader {
	return &Reader{log: l, Next: first, apply: apply}
}

// Replay goes from each segment to the one that it points to, and then makes sure that nothing shows
// the log to have gone further. It takes the folder's listing and the manifest's index, and changes no file.
func (r *Reader) Replay(names []string, checkpoint format.Index) error {
	mark, err := r.log.ReadSyncedMark()
	if err != nil {
		return err
	}
	r.synced, r.cleanShutdown = max(mark, checkpoint), slices.Contains(names, datadir.CleanShutdown)
	for {
		if err := r.OpenSegment(r.Next); err != nil {
			return err
		}
		if err := r.ApplyWholeBatches(); err != nil {
			return err
		}
		if continued, err := r.IsContinued(names); err != nil {
			return err
		} else if !continued {
			return r.checkEnd(names, checkpoint, mark)
		}
		r.lastWrite = write{r.segment.file, r.Offset(), bytes.Clone(r.rest[:format.BatchHeaderSize])}
	}
}

// OpenSegment goes on with the segment that begins with this batch.
func (r *Reader) OpenSegment(first format.Index) (err error) {
	dir, seg := r.log.config.Dir, &Segment{First: first}
	if r.segment != nil {
		seg.Start, seg.End = r.segment.End, r.segment.End
	}
	if seg.file, err = dir.OpenExpected(seg.Name()); err != nil {
		return err
	}
	r.segment, r.File, r.log.segments = seg, seg.Name(), append(r.log.segments, seg)
	if r.data, err = disk.ReadAll(seg.file, r.data); err != nil {
		return err
	}
	header, err := dir.ParseNumberedHeader(seg.Name(), r.data)
	seg.salt, r.rest = header.Salt, r.data[min(format.FileHeaderSize, len(r.data)):]
	if err != nil { // only a repair goes on, and it cannot trust the header
		seg.salt = format.RecoverSalt(r.rest, seg.salt)
	}
	return dir.Tolerate(err)
}

// Offset gives how far the segment at hand has been applied.
func (r *Reader) Offset() int64 { return r.segment.Offset(r.segment.End) }

// IsContinued reports whether what is left of the segment points to the next. It takes the folder's listing.
func (r *Reader) IsContinued(names []string) (bool, error) {
	h, ok := format.ParseBatchHeader(r.rest, r.segment.salt)
	if ok = ok && h.Kind == format.HeaderContinued && h.Index == r.Next && r.Next > r.segment.First; !ok || len(r.rest) == format.BatchHeaderSize {
		return ok, nil
	}
	// More follows the trailer if a crash cut the segment's end short, or came as a compaction was about to keep it.
	return r.log.config.Dir.HasBatchesAfter(names, r.segment.First)
}

// IsTorn reports whether more is left of the segment than a trailer and padding.
func (r *Reader) IsTorn() bool {
	rest := r.rest
	if h, ok := format.ParseBatchHeader(rest, r.segment.salt); ok && !h.Kind.HasRecords() {
		rest = rest[format.BatchHeaderSize:]
	}
	return len(bytes.TrimRight(rest, "\x00")) > 0
}

// FindLaterBatch looks past the next batch, which is unreadable, for the header of a later one. Without
// a find, the distance is that to the end of the segment.
func (r *Reader) FindLaterBatch() (index format.Index, distance int, found bool) {
	h, distance, found := format.FindBatchHeader(r.rest, r.segment.salt, r.Next)
	return h.Index, distance, found
}

// ApplyWholeBatches stops at the first batch of the segment that is missing or unreadable.
func (r *Reader) ApplyWholeBatches() error {
	for seg := r.segment; ; r.Next++ {
		h, records, intact := format.ParseBatch(r.rest, seg.salt, r.Next)
		if !intact && !r.mayAcceptDamage(records) {
			return nil
		}
		size := format.BatchHeaderSize + len(records)
		if h.Kind == format.HeaderBatch || r.lastWrite.file != seg.file {
			r.lastWrite = write{seg.file, r.Offset(), r.rest[:0]}
		}
		r.log.Term, r.lastWrite.data = h.Term, r.lastWrite.data[:len(r.lastWrite.data)+size]
		if err := r.ApplyNext(size, !intact); errors.Is(err, format.ErrNewer) {
			return err
		} else if err != nil {
			return r.log.config.Dir.Damage(seg.Name(), "in batch %d, %v", r.Next, err)
		}
	}
}

// mayAcceptDamage requires that the batch is known to have been synced. Otherwise it may be a torn write.
func (r *Reader) mayAcceptDamage(records []byte) bool {
	return r.AcceptDamagedMessages && format.OnlyMessagesAreDamaged(records) &&
		(r.cleanShutdown || r.Next <= r.synced || r.showsNextSynced(r.rest[format.BatchHeaderSize+len(records):]))
}

// showsNextSynced reports whether a header in data was written after the next batch was synced.
func (r *Reader) showsNextSynced(data []byte) bool {
	for {
		h, offset, found := format.FindBatchHeader(data, r.segment.salt, r.Next)
		if !found || h.Kind != format.HeaderJoined {
			return found
		}
		data = data[offset+format.BatchHeaderSize:]
	}
}

// ApplyNext applies so many bytes as the next batch, whatever its header says. It leaves Next as it is.
func (r *Reader) ApplyNext(size int, damagedMessages bool) error {
	seg := r.segment
	placements, err := r.apply(StoredBatch{
		File: r.File, Index: r.Next, Term: r.log.Term, At: seg.End,
		Records: r.rest[min(format.BatchHeaderSize, size):size], DamagedMessages: damagedMessages,
	})
	r.rest, seg.End, seg.placements = r.rest[size:], seg.End+Position(size), seg.placements+placements
	return err
}

func (r *Reader) checkEnd(names []string, checkpoint, mark format.Index) error {
	dir := r.log.config.Dir
	followed, err := dir.HasBatchesAfter(names, r.segment.First)
	if err != nil {
		return err
	}
	wentOn := r.showsNextSynced(r.rest) || followed || r.Next <= checkpoint
	if r.cleanShutdown {
		last, err := r.log.ReadCleanShutdown()
		if err != nil {
			return err
		}
		wentOn = wentOn || len(r.rest) > 0 || r.Next != last+1
	}
	switch {
	case wentOn:
		return dir.Damage(r.File, "batch %d at byte %d is unreadable or missing, and not from a torn write", r.Next, r.Offset())
	case mark >= r.Next:
		return dir.Damage(r.File, "it ends before batch %d, and batch %d was synced", r.Next, mark)
	}
	return nil
}

// SyncAll syncs the folder and each segment. What a killed process left may be only in the kernel's
// cache, and nothing may rest on it, or be deleted because of it, until it is on the disk.
func (l *Log) SyncAll() error {
	err := l.config.Dir.Sync()
	for i := 0; i < len(l.segments) && err == nil; i++ {
		err = l.segments[i].file.Sync()
	}
	return err
}

// CutTornWrite follows a crash and StartAt. It ends the log after its last whole batch, and saves a
// torn one under a name that is not among names.
func (r *Reader) CutTornWrite(names []string) error {
	if r.IsTorn() {
		if err := r.saveTornWrite(datadir.UnusedName(names, r.File, datadir.TornSuffix)); err != nil {
			return err
		}
	}
	if err := r.lastWrite.repeat(); err != nil {
		return err
	}
	return r.log.truncateFile(r.Offset())
}

func (r *Reader) saveTornWrite(name string) error {
	c, torn := r.log.config, bytes.TrimRight(r.rest, "\x00")
	log := c.Logger.With("folder", c.Dir.Path, "file", r.File, "bytes", len(torn))
	err := c.Reserve.SpendOn(int64(len(torn)), func() error { return c.Dir.Replace(name, torn) })
	if err == nil {
		log.Warn("cut an unfinished write from the end of the log", "saved", name)
	} else if disk.IsFull(err) {
		log.Warn("cut an unfinished write from the end of the log; the disk has no room to save it")
	}
	return unlessFull(err)
}

// repeat makes a write durable even if its sync failed, after which the kernel may go on showing
// its bytes and yet never write them.
func (w write) repeat() error {
	if w.file == nil {
		return nil
	}
	if _, err := w.file.WriteAt(w.data, w.offset); unlessFull(err) != nil {
		return err
	}
	if err := w.file.Truncate(w.offset + int64(len(w.data))); err != nil {
		return err
	}
	return w.file.Sync()
}
