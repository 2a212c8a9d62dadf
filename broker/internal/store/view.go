package store

import (
	"errors"
	"io/fs"
	"iter"
	"math"
	"sync"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/backlog"
	"github.com/warrenmq/warren/broker/internal/store/datadir"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/format"
	"github.com/warrenmq/warren/broker/internal/store/wal"
)

// View is the store as it was just after one committed batch, for one goroutine to read. It is a checkpoint that is
// never saved. It holds the files open, so the store goes on as ever, but what that deletes takes disk until Close.
type View struct {
	Catalog map[string][]byte
	// Queues are by their IDs.
	Queues map[uint64]*ViewedQueue

	store *Store
	files *pinnedFiles
	// loader serves every sub-queue, so that many side by side need one buffer.
	loader backlog.Scanner
	// ends has, by the number of a file, an offset that no live message there goes past. The log's number is 0.
	ends map[uint64]int64
}

// ViewedQueue is a queue in a View.
type ViewedQueue struct {
	Definition []byte
	SubQueues  []ViewedSubQueue
}

// ViewedSubQueue is a sub-queue in a View.
type ViewedSubQueue struct {
	view     *View
	captured *capturedSubQueue
}

// View calls freeze, which takes its owner's locks and calls begin at the moment that the view is to show. If freeze
// fails, it must not have called begin.
func (s *Store) View(freeze func(begin func()) error) (*View, error) {
	// No compaction can take another checkpoint meanwhile, or delete a file.
	s.compactor.mu.Lock()
	defer s.compactor.mu.Unlock()
	var cp *checkpoint
	if err := freeze(func() { cp = s.beginCheckpoint(math.MaxInt64) }); err != nil {
		return nil, err
	}
	s.finishCheckpoint(cp)
	if err := s.Wait(cp.Index); err != nil {
		return nil, err
	}
	v := &View{store: s, files: &pinnedFiles{Dir: s.dir.Dir, open: map[string]disk.File{}}, ends: map[uint64]int64{}}
	if err := v.pinFiles(cp); err != nil {
		v.Close()
		return nil, s.failIfDamaged(err)
	}
	v.describe(cp)
	return v, nil
}

func (v *View) pinFiles(cp *checkpoint) error {
	s := v.store
	pin := func(name string) (disk.File, error) {
		file, err := s.dir.OpenExpected(name)
		if err == nil {
			v.files.open[name] = file
		}
		return file, err
	}
	for number := range cp.Backlogs {
		if _, err := pin(datadir.BacklogName(number)); err != nil {
			return err
		}
	}
	log, err := s.wal.Pinned(pin)
	v.loader.Source = &backlog.Source{Dir: &datadir.Dir{Dir: v.files, Path: s.dir.Path}, Log: log, SetAside: s.setAside}
	return err
}

func (v *View) describe(cp *checkpoint) {
	v.Catalog, v.Queues = make(map[string][]byte, cp.Keys), make(map[uint64]*ViewedQueue, len(cp.Queues))
	for d := (format.Decoder{Data: cp.Catalog}); d.More(); {
		key := string(d.Bytes())
		v.Catalog[key] = d.Bytes()
	}
	delete(v.Catalog, ownerKey)
	for _, q := range cp.Queues {
		v.Queues[q.ID] = &ViewedQueue{Definition: q.Definition}
	}
	for i := range cp.subQueues {
		q := v.Queues[cp.subQueues[i].QueueID]
		q.SubQueues = append(q.SubQueues, ViewedSubQueue{v, &cp.subQueues[i]})
		v.noteEnds(&cp.subQueues[i])
	}
}

func (v *View) noteEnds(q *capturedSubQueue) {
	for _, x := range q.Extents {
		v.ends[x.File] = max(v.ends[x.File], x.Offset)
	}
	v.ends[0] = max(v.ends[0], int64(wal.EndOf(q.leaving)))
}

// Close lets go of the files. Any goroutine may call it, and every later read fails.
func (v *View) Close() { v.files.close() }

// HoldsDeletedFiles reports whether Close would free some disk. Any goroutine may call it.
func (v *View) HoldsDeletedFiles() bool {
	s, inUse := v.store, 0
	count := func(name string) { inUse += int(format.Bit(v.files.open[name] != nil)) }
	s.mu.Lock()
	defer s.mu.Unlock()
	for number := range s.backlogs {
		count(datadir.BacklogName(number))
	}
	for _, seg := range s.wal.Segments() {
		count(seg.Name())
	}
	return inUse < len(v.files.open)
}

// Priority gives the priority that the sub-queue was made for.
func (q ViewedSubQueue) Priority() uint8 { return q.captured.Priority }

// Count gives the number of its messages.
func (q ViewedSubQueue) Count() int64 { return q.captured.Totals.Messages }

// First gives the seq of its oldest message or, if it has none, of the next.
func (q ViewedSubQueue) First() uint64 { return q.captured.Live.First }

// Next gives the seq that the next message gets.
func (q ViewedSubQueue) Next() uint64 { return q.captured.Live.Next }

// MayShare reports whether any of its messages has a SharedAt.
func (q ViewedSubQueue) MayShare() bool {
	for _, x := range q.captured.Extents {
		if x.References > 0 {
			return true
		}
	}
	for i := range q.captured.leaving {
		if q.captured.leaving[i].Shared {
			return true
		}
	}
	return false
}

// Messages yields the live messages in order, each valid until the view is next read. One that has a SharedAt is left Unread, for Load.
func (q ViewedSubQueue) Messages() iter.Seq2[*StoredMessage, error] {
	return func(yield func(*StoredMessage, error) bool) {
		v, state := q.view, &q.captured.SubQueue
		scanner := backlog.Scanner{Source: v.loader.Source}
		var m StoredMessage
		var err error
		wanted := true
		take := func(e *format.QueueEntry) bool {
			if state.IsStale(e) {
				return true
			}
			m = StoredMessage{Seq: e.Seq, Expires: e.Expires, DeliveryState: state.DeliveryStates.Get(e.Seq, e.DeliveryState), Transient: e.Transient}
			if e.Shared {
				m.SharedAt, m.Unread = e.Where, true
			} else if m.Lost, err = v.load(e, &m.Message); err != nil {
				return false
			}
			wanted = yield(&m, nil)
			return wanted
		}
		for i := 0; i < len(state.Extents) && wanted && err == nil; i++ {
			scanErr := scanner.ScanExtent(state.Extents[i], &state.Live, 0, take)
			err = errors.Join(err, v.store.failIfDamaged(scanErr))
		}
		if wanted && err == nil {
			scanner.ScanLog(q.captured.leaving, take)
		}
		if wanted && err != nil {
			yield(nil, err)
		}
	}
}

// Load reads a message that Messages has left unread. It is valid until the view is next read.
func (v *View) Load(at Location, into *message.Message) (lost bool, err error) {
	return v.load(&format.QueueEntry{Where: at}, into)
}

func (v *View) load(e *format.QueueEntry, into *message.Message) (lost bool, err error) {
	if err := v.store.closing(); err != nil {
		return false, err
	}
	if err := v.loader.LoadBefore(e, v.ends[e.Where.File]); err != nil {
		return false, v.store.failIfDamaged(err)
	}
	(&format.Decoder{Data: e.Message}).Message(into)
	return e.Lost, nil
}

// pinnedFiles is a folder in which the files that it holds open are still found after they are deleted.
type pinnedFiles struct {
	disk.Dir
	open      map[string]disk.File // never changed once the view is made
	closeOnce sync.Once
}

func (p *pinnedFiles) Open(name string) (disk.File, error) {
	if file := p.open[name]; file != nil {
		return borrowedFile{file}, nil
	}
	return nil, fs.ErrNotExist
}

func (p *pinnedFiles) close() {
	p.closeOnce.Do(func() {
		for _, file := range p.open {
			_ = file.Close() // nothing was written
		}
	})
}

// borrowedFile stays open for others.
type borrowedFile struct{ disk.File }

func (borrowedFile) Close() error { return nil }
