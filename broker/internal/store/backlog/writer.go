// Package backlog has the files for messages that outlive their segment of the log: how compaction
// writes one, how a sub-queue's messages are read from them and from the log, and which are worth
// rewriting. A file is sorted by sub-queue, or is a segment that has been kept, and is never changed once it is written.
package backlog

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

const (
	// BlockBytes is about how much must be read to get at one message.
	BlockBytes = 16 << 10
	// extentBytes keeps an extent's table of blocks to a page.
	extentBytes = 4 << 20
	// WriteBytes is the size of each write to a large file.
	WriteBytes = 1 << 20
	// SyncBytes bounds how long a sync of the log can queue behind one of a large file.
	SyncBytes = 4 << 20

	// LargeMessageBytes is the size from which a message is read only when it is asked for by itself.
	LargeMessageBytes = 64 << 10
	// MinSharedBytes is the size from which a message of several sub-queues is stored once. A smaller one
	// takes little more than a reference to it would.
	MinSharedBytes = 96
	// ReferenceBytes is about the size of an entry that refers to its message.
	ReferenceBytes = 32
)

// IsLarge reports whether an entry's message has LargeMessageBytes.
func IsLarge(e *format.QueueEntry) bool {
	return max(int(e.Where.Size), len(e.Message)) >= LargeMessageBytes
}

// Writer writes one backlog file, which it creates when there is something to put in it.
type Writer struct {
	Dir     *datadir.Dir
	Number  uint64
	Version uint32
	// Reserve is set only for copies that will give its room back.
	Reserve *datadir.Reserve
	// Interrupted is asked before each write, and its error ends the work.
	Interrupted func() error

	file    disk.File
	written int64
	synced  int64
	buffer  []byte
	err     error // of the first write that failed, after which nothing is written
	// copied has where each shared message came from, and where it now lies.
	copied map[format.Location]format.Location

	extents []format.Extent // of the sub-queue at hand, finished
	// The entries of the current extent wait here, while the messages that they refer to go ahead of them.
	current    format.Extent
	entries    []byte
	table      []byte
	blockStart uint32
}

// Size gives the bytes of the file so far.
func (w *Writer) Size() int64 { return w.written + int64(len(w.buffer)) }

// Copy writes a sub-queue's live messages from the files that are being rewritten, and then those from
// the log that are not in the kept segments. It gives the sub-queue its new extents, less those that are dead.
func (w *Writer) Copy(sc *Scanner, q *format.SubQueue, rewrite map[uint64]bool, fromLog []wal.NumberedRef, kept []*Kept) error {
	var writeErr error
	add := func(e *format.QueueEntry) bool {
		if !q.IsStale(e) {
			writeErr = w.add(e, sc)
		}
		return writeErr == nil
	}
	for _, extent := range q.Extents {
		switch {
		case isDead(&extent, &q.Live):
		case !rewrite[extent.File]:
			w.endExtent()
			w.extents = append(w.extents, extent)
		default:
			if err := sc.ScanExtent(extent, &q.Live, 0, add); err != nil || writeErr != nil {
				return errors.Join(err, writeErr)
			}
		}
	}
	for _, k := range kept {
		before := sort.Search(len(fromLog), func(i int) bool { return fromLog[i].At >= k.segment.Start })
		within := Within(k.segment, fromLog)
		if len(within) == 0 {
			continue
		}
		sc.ScanLog(fromLog[:before], add)
		w.endExtent()
		extents, err := k.index(q, within)
		if err = cmp.Or(writeErr, err); err != nil {
			return err
		}
		w.extents, fromLog = append(w.extents, extents...), fromLog[before+len(within):]
	}
	sc.ScanLog(fromLog, add)
	w.endExtent()
	q.Extents, w.extents = append([]format.Extent(nil), w.extents...), w.extents[:0]
	return cmp.Or(writeErr, w.err)
}

// add appends the sub-queue's next entry, and has it loaded unless the file has its message already.
func (w *Writer) add(e *format.QueueEntry, sc *Scanner) error {
	reference := w.copied[e.Where]
	if reference.Size == 0 {
		if err := sc.Load(e); err != nil {
			return err
		}
		if w.Version > format.First && !e.Lost && (IsLarge(e) || e.Shared && e.Where.Size >= MinSharedBytes) {
			reference = w.putMessage(e)
		}
	}
	w.addEntry(e, reference)
	return w.err
}

// addEntry writes the entry with its message or, if reference is set, with that.
func (w *Writer) addEntry(e *format.QueueEntry, reference format.Location) {
	x := &w.current
	if x.Messages == 0 {
		x.Seqs.From = e.Seq
	} else if x.Size-w.blockStart >= BlockBytes {
		w.table, w.blockStart = format.AppendNumbers(w.table, e.Seq-x.Seqs.From, uint64(x.Size)), x.Size
	}
	w.entries = e.Append(format.BeginFrame(w.entries), reference)
	format.EndFrame(w.entries[x.Size:])
	x.Seqs.To, x.Size, x.Earliest = e.Seq+1, uint32(len(w.entries)), format.Earlier(x.Earliest, e.Expires)
	x.BodyBytes += uint64(e.BodySize)
	x.Messages++
	x.Transient += uint32(format.Bit(e.Transient))
	x.References += uint32(format.Bit(reference.Size > 0))
	if x.Size >= extentBytes {
		w.endExtent()
	}
}

// putMessage writes an entry's message in a frame of its own.
func (w *Writer) putMessage(e *format.QueueEntry) format.Location {
	frame := format.Location{File: w.Number, Offset: w.put(format.FrameHeader(e.Message), e.Message), Size: uint32(format.FrameHeaderSize + len(e.Message))}
	w.noteReferred(e, frame)
	return frame
}

// noteReferred is called when an entry is the first to refer to a frame.
func (w *Writer) noteReferred(e *format.QueueEntry, frame format.Location) {
	w.current.ReferredBytes += uint64(frame.Size)
	if e.Shared {
		if w.copied == nil {
			w.copied = map[format.Location]format.Location{}
		}
		w.copied[e.Where] = frame
	}
}

// put appends to the file, and gives the offset.
func (w *Writer) put(parts ...[]byte) int64 {
	if w.Size() == 0 {
		w.buffer = append(w.buffer, format.FileHeader{Number: w.Number, Version: w.Version}.Encode()...)
	}
	offset := w.Size()
	for _, part := range parts {
		for piece := range slices.Chunk(part, WriteBytes) {
			if w.buffer = append(w.buffer, piece...); len(w.buffer) >= WriteBytes {
				w.flush()
			}
		}
	}
	return offset
}

func (w *Writer) endExtent() {
	x := w.current
	if x.Messages == 0 {
		return
	}
	x.File, x.Offset = w.Number, w.put(w.entries)
	if len(w.table) > 0 {
		w.put(format.FrameHeader(w.table), w.table)
		x.TableSize = uint32(format.FrameHeaderSize + len(w.table))
	}
	w.extents = append(w.extents, x)
	w.current, w.entries, w.table, w.blockStart = format.Extent{}, w.entries[:0], w.table[:0], 0
}

func (w *Writer) flush() {
	switch w.err = cmp.Or(w.err, w.Interrupted()); {
	case w.err != nil:
	case w.Reserve != nil:
		w.err = w.Reserve.SpendOn(int64(len(w.buffer)), w.writeBuffer)
	default:
		w.err = w.writeBuffer()
	}
	w.written, w.buffer = w.Size(), w.buffer[:0]
	if w.err == nil && w.written-w.synced >= SyncBytes {
		w.synced, w.err = w.written, w.file.Sync()
	}
}

func (w *Writer) writeBuffer() (err error) {
	if w.file == nil {
		if w.file, err = w.Dir.Create(datadir.BacklogName(w.Number)); err != nil {
			return err
		}
	}
	_, err = w.file.WriteAt(w.buffer, w.written)
	return err
}

// Sync makes the file, if there is one, durable.
func (w *Writer) Sync() error {
	if w.Size() == 0 {
		return nil
	}
	if err := w.syncFile(); err != nil {
		return err
	}
	return disk.Unretryable(w.Dir.Sync())
}

func (w *Writer) syncFile() error {
	if w.flush(); w.err != nil {
		return w.err
	}
	return w.file.Sync()
}

// Close returns cause, with any error of its own. If cause is a shortage or the interruption, no
// manifest can name the file, and it is removed.
func (w *Writer) Close(cause error) error {
	switch {
	case w.file == nil:
		return cause
	case disk.IsShortage(cause) || cause != nil && errors.Is(cause, w.Interrupted()):
		return w.Dir.Discard(datadir.BacklogName(w.Number), w.file, cause)
	default:
		return errors.Join(cause, w.file.Close())
	}
}
