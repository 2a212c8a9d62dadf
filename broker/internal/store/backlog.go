package store

import (
	"errors"

	"github.com/warrenmq/warren/broker/internal/store/disk"
)

const (
	// blockBytes is about how much must be read to get at one message.
	blockBytes = 16 << 10
	// extentBytes keeps an extent's table of blocks to a page.
	extentBytes       = 4 << 20
	backlogWriteBytes = 1 << 20
	// backlogSyncBytes bounds how long a sync of the log can queue behind one of a backlog file.
	backlogSyncBytes = 8 << 20
)

// extent is a run of one lane's messages in a backlog file, each an item in a frame. Memory holds
// nothing finer: the table that finds a block of items follows them in the file.
type extent struct {
	file   uint64
	offset int64
	seqs   span
	size   uint32 // of the items
	bodies uint32 // the bytes of their bodies
	// tableSize is zero if there is only one block.
	tableSize uint32
	// Of the messages, some are transient, and of those some have been ended by a restart.
	messages, transient, stale uint32
}

func (e extent) isDead(live *liveSet) bool { return live.from(e.seqs.from) >= e.seqs.to }

// liveShare estimates what part of the extent's messages is still needed.
func (e extent) liveShare(live *liveSet) float64 {
	messages := float64(max(e.messages, 1))
	return min(float64(live.count(e.seqs))/messages, 1) * (1 - float64(e.stale)/messages)
}

// item is a message in a lane.
type item struct {
	seq       uint64
	expires   int64
	transient bool
	message   []byte // encoded
}

func (it item) bodySize() int { return (&decoder{data: it.message}).bodySize() }

func appendItemHead(out []byte, it item) []byte {
	return appendNumbers(out, it.seq, uint64(it.expires), bit(it.transient))
}

func (d *decoder) itemHead() item {
	return item{seq: d.number(), expires: int64(d.number()), transient: d.flag()}
}

// backlogWriter writes one backlog file, which it creates when there is something to put in it.
type backlogWriter struct {
	store  *Store
	number uint64
	// frugal lets it use the reserve, which is only for copies that free more than they take.
	frugal bool

	file    disk.File
	written int64
	synced  int64
	buffer  []byte

	extents    []extent // of the lane at hand, finished
	current    extent
	table      []byte
	blockStart uint32
}

func (w *backlogWriter) size() int64 { return w.written + int64(len(w.buffer)) }

// add appends the lane's next message.
func (w *backlogWriter) add(it item) error {
	if w.size() == 0 {
		w.buffer = append(w.buffer, fileHeader{number: w.number}.encode()...)
	}
	e := &w.current
	if e.messages == 0 {
		*e = extent{file: w.number, offset: w.size(), seqs: span{from: it.seq}}
		w.table, w.blockStart = w.table[:0], 0
	} else if e.size-w.blockStart >= blockBytes {
		w.table, w.blockStart = appendNumbers(w.table, it.seq-e.seqs.from, uint64(e.size)), e.size
	}
	start := len(w.buffer)
	w.buffer = append(appendItemHead(beginFrame(w.buffer), it), it.message...)
	endFrame(w.buffer[start:])
	e.seqs.to = it.seq + 1
	e.size += uint32(len(w.buffer) - start)
	e.bodies += uint32(it.bodySize())
	e.messages++
	e.transient += uint32(bit(it.transient))
	if e.size >= extentBytes {
		w.endExtent()
	}
	if len(w.buffer) < backlogWriteBytes {
		return nil
	}
	return w.flush()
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
	if w.current.messages == 0 {
		return
	}
	if len(w.table) > 0 {
		start := len(w.buffer)
		w.buffer = append(beginFrame(w.buffer), w.table...)
		endFrame(w.buffer[start:])
		w.current.tableSize = uint32(len(w.buffer) - start)
	}
	w.extents = append(w.extents, w.current)
	w.current = extent{}
}

func (w *backlogWriter) flush() error {
	select {
	case <-w.store.stop:
		return ErrClosed
	default:
	}
	var err error
	if w.frugal {
		err = w.store.reserve.spendOn(int64(len(w.buffer)), w.writeBuffer)
	} else {
		err = w.writeBuffer()
	}
	w.written, w.buffer = w.size(), w.buffer[:0]
	if err != nil || w.written-w.synced < backlogSyncBytes {
		return err
	}
	w.synced = w.written
	return w.file.Sync()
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
	if err := w.flush(); err != nil {
		return err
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
