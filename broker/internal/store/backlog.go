package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// blockBytes is about how much must be read to get at one message.
	blockBytes = 16 << 10
	// extentBytes keeps an extent's table of blocks to a page.
	extentBytes       = 4 << 20
	backlogWriteBytes = 1 << 20
	// backlogSyncBytes bounds how long a sync of the log can queue behind one of a backlog file.
	backlogSyncBytes = 4 << 20
)

// backlogWriter writes one backlog file, which it creates when there is something to put in it.
type backlogWriter struct {
	store  *Store
	number uint64
	format uint32
	// frugal lets it use the reserve, which is only for copies that give the room back.
	frugal bool

	file    disk.File
	written int64
	synced  int64
	buffer  []byte
	err     error // of the first write that failed, after which nothing is written
	// copied has where each shared message came from, and where it now lies.
	copied map[location]location

	extents []extent // of the lane at hand, finished
	// The items of current wait here, while the messages that they refer to go ahead of them.
	current    extent
	items      []byte
	table      []byte
	blockStart uint32
}

func (w *backlogWriter) size() int64 { return w.written + int64(len(w.buffer)) }

// add appends the lane's next item, and has it loaded unless the file has its message already.
func (w *backlogWriter) add(it *item, sc *scanner) error {
	reference := w.copied[it.where]
	if reference.size == 0 {
		if err := sc.load(it); err != nil {
			return err
		}
		if w.format > firstFormat && it.standsApart() {
			reference = w.putApart(it)
		}
	}
	e := &w.current
	if e.messages == 0 {
		e.seqs.from = it.seq
	} else if e.size-w.blockStart >= blockBytes {
		w.table, w.blockStart = appendNumbers(w.table, it.seq-e.seqs.from, uint64(e.size)), e.size
	}
	w.items = appendItem(beginFrame(w.items), it, reference)
	endFrame(w.items[e.size:])
	e.seqs.to, e.size, e.earliest = it.seq+1, uint32(len(w.items)), earlier(e.earliest, it.expires)
	e.bodies += uint64(it.bodySize)
	e.messages++
	e.transient += uint32(bit(it.transient))
	e.references += uint32(bit(reference.size > 0))
	if e.size >= extentBytes {
		w.endExtent()
	}
	return w.err
}

// putApart writes an item's message in a frame of its own.
func (w *backlogWriter) putApart(it *item) location {
	frame := location{w.number, w.put(frameHeader(it.message), it.message), uint32(frameHeaderSize + len(it.message))}
	w.current.brought += uint64(frame.size)
	if it.shared {
		if w.copied == nil {
			w.copied = map[location]location{}
		}
		w.copied[it.where] = frame
	}
	return frame
}

// put appends to the file, and gives the offset.
func (w *backlogWriter) put(parts ...[]byte) int64 {
	if w.size() == 0 {
		w.buffer = append(w.buffer, fileHeader{number: w.number, format: w.format}.encode()...)
	}
	offset := w.size()
	for _, part := range parts {
		for piece := range slices.Chunk(part, backlogWriteBytes) {
			if w.buffer = append(w.buffer, piece...); len(w.buffer) >= backlogWriteBytes {
				w.flush()
			}
		}
	}
	return offset
}

// keep appends an extent of the lane that stays where it is.
func (w *backlogWriter) keep(e extent) {
	w.endExtent()
	w.extents = append(w.extents, e)
}

// endLane gives all of the lane's extents.
func (w *backlogWriter) endLane() []extent {
	w.endExtent()
	extents := append([]extent(nil), w.extents...)
	w.extents = w.extents[:0]
	return extents
}

func (w *backlogWriter) endExtent() {
	e := w.current
	if e.messages == 0 {
		return
	}
	e.file, e.offset = w.number, w.put(w.items)
	if len(w.table) > 0 {
		w.put(frameHeader(w.table), w.table)
		e.tableSize = uint32(frameHeaderSize + len(w.table))
	}
	w.extents = append(w.extents, e)
	w.current, w.items, w.table, w.blockStart = extent{}, w.items[:0], w.table[:0], 0
}

func (w *backlogWriter) flush() {
	select {
	case <-w.store.stop:
		w.err = cmp.Or(w.err, ErrClosed)
	default:
	}
	switch {
	case w.err != nil:
	case w.frugal:
		w.err = w.store.reserve.spendOn(int64(len(w.buffer)), w.writeBuffer)
	default:
		w.err = w.writeBuffer()
	}
	w.written, w.buffer = w.size(), w.buffer[:0]
	if w.err == nil && w.written-w.synced >= backlogSyncBytes {
		w.synced, w.err = w.written, w.file.Sync()
	}
}

func (w *backlogWriter) writeBuffer() (err error) {
	if w.file == nil {
		if w.file, err = w.store.folder.Create(backlogName(w.number)); err != nil {
			return err
		}
	}
	_, err = w.file.WriteAt(w.buffer, w.written)
	return err
}

// finish makes the file, if there is one, durable.
func (w *backlogWriter) finish() error {
	if w.size() == 0 {
		return nil
	}
	if w.flush(); w.err != nil {
		return w.err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	return final(w.store.folder.Sync())
}

// close removes the file if cause says that no manifest names it, and returns cause.
func (w *backlogWriter) close(cause error) error {
	switch {
	case w.file == nil:
		return cause
	case disk.IsShortage(cause) || errors.Is(cause, ErrClosed):
		return w.store.folder.discard(backlogName(w.number), w.file, cause)
	default:
		return errors.Join(cause, w.file.Close())
	}
}
