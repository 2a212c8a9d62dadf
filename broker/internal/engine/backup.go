package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/backupfile"
)

// A backup takes every vhost's lock once, to begin a view of the store and to note what only memory has. It reads
// the view with no lock at all.

// job is a kind of work of which only one may run at a time.
type job struct {
	running           sync.Mutex
	succeeded, failed atomic.Uint64
}

// JobCounts counts those that have ended since the engine opened.
type JobCounts struct{ Succeeded, Failed uint64 }

// Jobs counts the backups and the restores.
func (e *Engine) Jobs() (backups, restores JobCounts) {
	return JobCounts{e.backups.succeeded.Load(), e.backups.failed.Load()}, JobCounts{e.restores.succeeded.Load(), e.restores.failed.Load()}
}

func (e *Engine) runJob(j *job, what, by string, work func() error) error {
	if !j.running.TryLock() {
		return refuse(Precondition, "another %s is running; try again when it has ended", what)
	}
	defer j.running.Unlock()
	if err := e.admitWork(); err != nil {
		return err
	}
	defer e.connected.Done()
	began, err := time.Now(), work()
	if err != nil {
		j.failed.Add(1)
		e.config.Logger.Warn("a "+what+" has failed", "user", by, "reason", err)
	} else {
		j.succeeded.Add(1)
		e.config.Logger.Info("a "+what+" is done", "user", by, "took", time.Since(began).Round(time.Millisecond))
	}
	return err
}

var errBackupTakesDisk = refuse(Unavailable, "the broker is low on disk, and the backup kept it from deleting files; free some, or back up at a quieter time")

// Backup writes all that the broker has now, but what is tied to a client. If it fails after it has begun to write,
// the backup itself says why.
func (e *Engine) Backup(ctx context.Context, by string, to io.Writer) error {
	return e.runJob(&e.backups, "backup", by, func() error {
		m, err := e.settledMoment(ctx)
		if err != nil {
			return err
		}
		defer m.view.Close()
		watched, stop := context.WithCancelCause(ctx)
		var watcher sync.WaitGroup
		defer watcher.Wait()
		defer stop(nil)
		watcher.Go(func() { e.watchBackup(watched, m.view, stop) })
		w, err := backupfile.NewWriter(to, m.summary)
		if err == nil {
			err = m.write(w)
		}
		if err != nil {
			err = cmp.Or(context.Cause(watched), err)
			w.Fail(err)
		}
		return err
	})
}

// watchBackup ends a backup before publishers are blocked for long on its account, however slowly it is read.
func (e *Engine) watchBackup(ctx context.Context, view *store.View, fail context.CancelCauseFunc) {
	defer view.Close()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(shortageInterval):
			if alarm := e.Alarm(); alarm != nil && alarm.Disk && view.HoldsDeletedFiles() {
				fail(errBackupTakesDisk)
			} else if e.stopping.Load() {
				fail(refuse(Unavailable, "the broker is stopping"))
			}
		}
	}
}

// moment is all that the broker had at one time.
type moment struct {
	view      *store.View
	summary   backupfile.Summary
	temporary temporaryTopology
	// unstored is by the numbers of the queues.
	unstored map[int64][]queue.Unstored

	queues    []backup.Queue
	subQueues []backup.SubQueue
}

var errImporting = errors.New("an import of definitions is half done")

// settledMoment waits for an import of definitions to end, since a restore could not finish that without overwriting.
func (e *Engine) settledMoment(ctx context.Context) (*moment, error) {
	for {
		m, err := e.takeMoment()
		if !errors.Is(err, errImporting) {
			return m, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(shortageInterval):
		}
	}
}

func (e *Engine) takeMoment() (m *moment, err error) {
	m = &moment{unstored: map[int64][]queue.Unstored{}}
	m.view, err = e.store.View(func(begin func()) error {
		e.mu.RLock()
		defer e.mu.RUnlock()
		all := slices.SortedFunc(maps.Values(e.vhosts), func(a, b *vhost) int { return cmp.Compare(a.name, b.name) })
		return e.inOneSection(all, func(cs *section) error {
			if e.stopping.Load() || cs.leaseExpired {
				return refuse(Unavailable, "this node is stopping, or may no longer lead")
			}
			begin()
			m.summary.Created, m.summary.Users = time.UnixMilli(cs.Now).UTC(), len(e.accounts)
			for _, v := range all {
				m.addVhost(v)
			}
			for _, b := range e.imports.withEndIn(nil) {
				m.temporary.addImport(b)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	if err := m.listQueues(); err != nil {
		m.view.Close()
		return nil, err
	}
	return m, nil
}

func (m *moment) addVhost(v *vhost) {
	delivered, sum := map[*liveQueue][]*queue.Entry{}, backupfile.Vhost{Name: v.name}
	for s := range v.sessions {
		for i := range s.unacked.Len() {
			if u := s.unacked.At(i); u.queue != nil {
				delivered[u.queue] = append(delivered[u.queue], &u.entry)
			}
		}
	}
	for node := range v.router.Exchanges() {
		m.temporary.addExchange(node.Value)
	}
	for node := range v.router.Queues() {
		if q := node.Value; q.outlivesClients() {
			sum.Queues, sum.Messages = sum.Queues+1, sum.Messages+q.Depth.Messages()
			m.temporary.addQueue(q)
			if unstored := q.Unstored(delivered[q]); unstored != nil {
				m.unstored[q.number()] = unstored
			}
		}
	}
	m.summary.Vhosts = append(m.summary.Vhosts, sum)
}

// listQueues puts the ids first, since a restore needs them to retag their messages.
func (m *moment) listQueues() error {
	for id, stored := range m.view.Queues {
		if stored.Definition == nil {
			continue
		}
		q := backup.Queue{ID: int64(id)}
		if err := json.Unmarshal(stored.Definition, &q.Record); err != nil {
			return fmt.Errorf("stored queue %d: %w", id, err)
		} else if q.Record.Journal == catalog.ImportJournal {
			return errImporting
		} else if q.Record.IsStream() && len(stored.SubQueues) > 0 {
			q.FirstSeq, q.NextSeq = stored.SubQueues[0].First(), stored.SubQueues[0].Next()
		}
		m.queues = append(m.queues, q)
	}
	for id, record := range m.temporary.queues {
		m.queues = append(m.queues, backup.Queue{ID: id, Record: record, Temporary: true})
	}
	slices.SortFunc(m.queues, func(a, b backup.Queue) int {
		return cmp.Or(cmp.Compare(b.Record.IDsOf, a.Record.IDsOf), cmp.Compare(a.Record.Vhost, b.Record.Vhost), cmp.Compare(a.ID, b.ID))
	})
	for i, q := range m.queues {
		m.listSubQueues(i, m.view.Queues[uint64(q.ID)], m.unstored[q.ID])
	}
	return nil
}

func (m *moment) listSubQueues(index int, stored *store.ViewedQueue, unstored []queue.Unstored) {
	byPriority := map[uint8]backup.SubQueue{}
	for i := 0; stored != nil && i < len(stored.SubQueues); i++ {
		byPriority[stored.SubQueues[i].Priority()] = backup.SubQueue{Stored: &stored.SubQueues[i]}
	}
	for _, u := range unstored {
		s := byPriority[u.Priority()]
		s.Unstored = append(s.Unstored, u)
		byPriority[u.Priority()] = s
	}
	for priority, s := range byPriority {
		if s.Queue, s.Priority = index, priority; s.Count() > 0 {
			m.subQueues, m.summary.Placements = append(m.subQueues, s), m.summary.Placements+s.Count()
		}
	}
}

func (m *moment) write(w *backupfile.Writer) error {
	// The writer keeps its first error.
	for _, key := range slices.Sorted(maps.Keys(m.view.Catalog)) {
		_ = w.WriteJSON(backupfile.KindRecord, backup.Record{Key: key, Value: m.view.Catalog[key]})
	}
	for _, r := range m.temporary.records {
		_ = w.WriteJSON(backupfile.KindRecord, backup.Record{Key: r.Key(), Value: catalog.Encode(r), Temporary: true})
	}
	for _, q := range m.queues {
		_ = w.WriteJSON(backupfile.KindQueue, q)
	}
	ids := 0
	for ids < len(m.subQueues) && m.queues[m.subQueues[ids].Queue].Record.IDsOf != "" {
		ids++
	}
	messages := backup.MessageWriter{To: w, View: m.view}
	if err := messages.Write(m.subQueues[:ids]); err != nil {
		return err
	}
	if err := messages.Write(m.subQueues[ids:]); err != nil {
		return err
	}
	return w.Finish(backupfile.Trailer{Damaged: messages.Damaged})
}
