// Package wal is the write-ahead log: batches of records in segment files. It gathers records in an
// open batch, writes and syncs sealed batches, reads them back after a start, and finds messages in
// them. It starts no goroutine, and what counts as committed is for its owner to say.
package wal

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// Position counts the bytes of all batches since the oldest that this process found. It is never stored.
type Position int64

// Config is what a Log is made with.
type Config struct {
	Dir     *datadir.Dir
	Reserve *datadir.Reserve
	Logger  *slog.Logger
	// Mu is the owner's lock. The log shares it, so that one lock covers a record and the change that it stands for.
	Mu *sync.Mutex
	// SegmentBytes is the weight at which a segment ends, and SlackBytes the most padding that one may have.
	SegmentBytes, SlackBytes int64
	// OnRotate is called, with Mu held, when a new segment begins.
	OnRotate func()
}

// Log is its segments, then the sealed batches that wait to be written, then the open batch.
//
// The methods that do I/O take Config.Mu when they need it. The caller of any other must hold it.
type Log struct {
	config Config

	// writeMu guards the fields down to marked, and all writing to segments. It is taken before Config.Mu.
	writeMu  sync.Mutex
	active   *Segment
	next     format.Index // of the next batch to be written
	fileSize int64        // of the active segment, with its padding
	marked   bool         // the last batch has a HeaderSynced after it

	// syncedMark is used only by the caller of Write.
	syncedMark disk.File

	// Config.Mu guards the rest.

	// Term is given to each batch as it is sealed.
	Term     uint64
	segments []*Segment
	sealed   []*Batch
	open     *Batch
}

// New gives a log with no segment. A Reader fills it, and StartAt readies it for writing.
func New(config Config) *Log { return &Log{config: config} }

// StartAt opens the batch of this index at the end of the last segment.
func (l *Log) StartAt(next format.Index) {
	l.activate(l.lastSegment(), next)
	l.open = newBatch(next, l.active.End, 0)
}

// OpenBatch gives the batch that takes records, which is nil before StartAt.
func (l *Log) OpenBatch() *Batch { return l.open }

// Seal ends the open batch, queues it for writing, and opens the next.
func (l *Log) Seal() *Batch {
	b := l.open
	b.flushRemoval()
	b.Term, l.sealed = l.Term, append(l.sealed, b)
	l.open = newBatch(b.Index+1, b.EndsAt(), min(max(b.Size(), b.expected/2), FullBatchBytes))
	return b
}

// NextGroup gives the oldest sealed batch, if any, and those that begin within so many bytes of it.
func (l *Log) NextGroup(within int64) []*Batch {
	count := min(1, len(l.sealed))
	for count < len(l.sealed) && l.sealed[count].At-l.sealed[0].At < Position(within) {
		count++
	}
	return l.sealed[:count:count]
}

// Release lets go of a group that has been written. The caller must not use it afterwards.
func (l *Log) Release(group []*Batch) {
	for _, b := range group {
		b.memory.Release()
	}
	l.sealed = slices.Delete(l.sealed, 0, len(group))
}

// WrittenBytes gives the size of the batches in the segments.
func (l *Log) WrittenBytes() int64 { return int64(l.lastSegment().End - l.segments[0].Start) }

// UnwrittenBytes gives the size of the sealed batches and the open one.
func (l *Log) UnwrittenBytes() int64 { return int64(l.open.EndsAt() - l.lastSegment().End) }

// ReadAt fills into with the log's bytes from a position on, whether they are written yet or not.
func (l *Log) ReadAt(into []byte, at Position) error {
	for len(into) > 0 {
		l.config.Mu.Lock()
		seg := l.SegmentAt(at)
		if seg == nil {
			l.copyUnwritten(into, at)
			l.config.Mu.Unlock()
			return nil
		}
		n := min(len(into), int(seg.End-at))
		l.config.Mu.Unlock()
		if err := l.readSegment(seg, into[:n], at); err != nil {
			return err
		}
		into, at = into[n:], at+Position(n)
	}
	return nil
}

func (l *Log) copyUnwritten(into []byte, at Position) {
	for _, b := range l.sealed {
		if at < b.EndsAt() {
			n := copy(into, b.data[at-b.At:])
			into, at = into[n:], at+Position(n)
			if len(into) == 0 {
				return
			}
		}
	}
	copy(into, l.open.data[at-l.open.At:])
}

// Close closes the files, and writes nothing.
func (l *Log) Close() (err error) {
	if l.syncedMark != nil {
		err = l.syncedMark.Close()
	}
	return errors.Join(err, CloseSegments(l.segments))
}
