package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
)

// journalFormat is the first storage format that has committed journals.
const journalFormat = 2

// shortageInterval is how often a committed journal tries again, when disk or file descriptors have run out.
const shortageInterval = 100 * time.Millisecond

// journal makes a change atomic that is too large for one batch. It is a stored queue that no client sees. Until it is
// committed it is temporary, so a crash drops it. After that its entries are applied and removed, a quota at a time,
// and the next start applies what a crash has left.
type journal struct {
	queue   *store.Queue
	entries *store.SubQueue
	// targets has a transaction's queues by name, since another queue may take a name before the commit. It is nil after a restart.
	targets map[string]*liveQueue
	// importers has the queues that imports lead its messages to, by the numbers that identify gives.
	importers map[int64]*liveQueue
}

func newJournal(tx store.Tx) *journal { return journalIn(tx.CreateQueue(nil)) }

func journalIn(q *store.Queue) *journal { return &journal{queue: q, entries: q.SubQueue(0)} }

func (j *journal) end() []store.Placement { return []store.Placement{{SubQueue: j.entries}} }

// commit does nothing, and reports false, in a cluster that still has nodes of an older release.
func (j *journal) commit(s *store.Store, tx store.Tx, kind catalog.JournalKind, vhost string) bool {
	if s.Format() < journalFormat {
		return false
	}
	tx.DefineQueue(j.queue, catalog.Encode(catalog.QueueRecord{Vhost: vhost, Journal: kind}))
	return true
}

// read gives the first entries, or none at the end. If it fails while the store still works, it is worth trying again.
func (j *journal) read(maxBytes int) (entries []store.StoredMessage, ok bool) {
	entries, err := j.entries.Read(0, maxBytes, nil)
	return entries, err == nil
}

func (j *journal) remove(tx store.Tx, applied *store.StoredMessage) {
	tx.Remove(j.entries, applied.Seq, applied.Seq+1, store.Totals{Messages: 1, Bytes: int64(applied.BodySize)})
}

// committedJournal is a journal that a start has found committed.
type committedJournal struct {
	*journal
	kind  catalog.JournalKind
	vhost string
}

// finishJournals applies what a stop has interrupted, before any client can see a part of it.
func (e *Engine) finishJournals(found []committedJournal) error {
	for _, j := range found {
		e.config.Logger.Info("finishing a change that a stop interrupted", "kind", j.kind)
		switch v := e.vhosts[j.vhost]; {
		case j.kind == catalog.ImportJournal:
			e.resumeDefinitions(j.journal)
		case j.kind != catalog.TransactionJournal:
			return fmt.Errorf("it has a journal of kind %q, which a newer release wrote", j.kind)
		case v != nil:
			v.resumeCommit(j.journal)
		default:
			e.dropJournal(j.journal)
		}
	}
	return nil
}

func (e *Engine) dropJournal(j *journal) CommitIndex {
	return e.write(func(tx store.Tx) { tx.DeleteQueue(j.queue) })
}

// The annotations in which a message keeps its routing while it is in a transaction's journal.
const annotationTargets, annotationImporters, annotationMandatory, annotationDue = "targets", "importers", "mandatory", "due"

const (
	// journalPageBytes is how much of a journal is read at a time.
	journalPageBytes = 256 << 10
	// stagingTimeout is how long a disk alarm lasts before the open transactions give up their room.
	stagingTimeout = 5 * time.Second
)

var errNoRoomToStage = refuse(Precondition, "the transaction was dropped, as the broker is low on disk; send it again, or commit more often")

// startJournal moves a transaction's messages out of memory.
func (t *Transaction) startJournal() {
	v := t.session.connection.vhost
	t.journal = newJournal(v.Tx())
	t.journal.targets = map[string]*liveQueue{}
	for _, p := range t.publishes {
		v.stage(t.journal, p)
	}
	v.engine.cache.Free.Add(int64(t.bytes))
	t.publishes, v.staging[t] = nil, struct{}{}
}

func (v *vhost) stage(j *journal, p pendingPublish) {
	names := make([]message.Value, len(p.targets.own))
	for i, q := range p.targets.own {
		names[i], j.targets[q.Name] = message.Text(q.Name), q
	}
	staged := *p.message
	staged.Annotations = staged.Annotations.With(annotationTargets, message.Array(names...)).With(annotationMandatory, message.Bool(p.mandatory))
	if p.attributes.DueAt != 0 {
		staged.Annotations = staged.Annotations.Append(annotationDue, message.Int(p.attributes.DueAt))
	}
	if len(p.targets.imported) > 0 {
		ids := make([]message.Value, len(p.targets.imported))
		for i, q := range p.targets.imported {
			ids[i] = message.Int(j.identify(q))
		}
		staged.Annotations = staged.Annotations.Append(annotationImporters, message.Array(ids...))
	}
	v.Store(&staged, j.end())
}

// identify numbers an importer's queue. One that outlasts a crash has the store's id, which no other
// queue ever gets, and any other its alias.
func (j *journal) identify(q *liveQueue) int64 {
	id := q.alias
	if q.survivesRestart() {
		id = int64(q.Stored.ID())
	}
	if j.importers == nil {
		j.importers = map[int64]*liveQueue{}
	}
	j.importers[id] = q
	return id
}

func (v *vhost) unstage(j *journal, m message.Message) pendingPublish {
	properties := m.Decoded()
	p := pendingPublish{message: &m, attributes: confirmedAttributesOf(&properties)}
	p.attributes.Published, p.attributes.Confirmed, p.attributes.Redone = true, true, true
	p.attributes.DueAt, _ = m.Annotations.Get(annotationDue).Int()
	p.mandatory, _ = m.Annotations.Get(annotationMandatory).Bool()
	for item := range m.Annotations.Get(annotationTargets).Items() {
		name, _ := item.Text()
		target := j.targets[string(name)]
		if j.targets == nil {
			target, _ = v.queue(string(name))
		}
		p.targets.own = append(p.targets.own, target)
	}
	for item := range m.Annotations.Get(annotationImporters).Items() {
		if id, _ := item.Int(); j.importers[id] != nil {
			p.targets.imported = append(p.targets.imported, j.importers[id])
		}
	}
	m.Annotations = m.Annotations.Without(annotationTargets, annotationImporters, annotationMandatory, annotationDue)
	return p
}

// applyStaged moves a journal's messages to their queues. With inSteps it gives up the lock after each quota, and calls
// whileUnlocked each time. If the broker stops, the next start does the rest.
func (v *vhost) applyStaged(j *journal, c *commitResult, inSteps bool, whileUnlocked func()) error {
	e := v.engine
	v.CountStored(e.config.QuotaBytes) // so that even the first step waits for Engine.bulkWrite
	for {
		var entries []store.StoredMessage
		read := false
		if !inSteps || e.store.HasRoomToMove() {
			entries, read = j.read(journalPageBytes)
		}
		if read && len(entries) == 0 {
			v.Tx().DeleteQueue(j.queue)
			return nil
		}
		locked := true
		for i := 0; locked && i < len(entries) && (i == 0 || !inSteps || !v.QuotaUsed()); i++ {
			locked = c.applyStored(v, j, &entries[i])
		}
		switch {
		case !locked:
			_ = v.yieldAfter(whileUnlocked, v.neededLocks()...)
		case !read:
			_ = v.unlockWhile(func(sectionResult) { whileUnlocked(); time.Sleep(shortageInterval) })
		case inSteps && v.QuotaUsed():
			_ = v.yieldAfter(whileUnlocked, slices.Clone(v.others)...)
		default:
			continue
		}
		switch {
		case e.stopping.Load():
			return ErrShutdown
		case e.store.Err() != nil:
			return refuse(Unavailable, "the transaction could not be stored: %v", e.store.Err())
		case v.closed != nil:
			v.Tx().DeleteQueue(j.queue) // its vhost is gone
			return v.closed
		}
	}
}

// applyStored does nothing, and reports false, if an importer's lock is contended.
func (c *commitResult) applyStored(v *vhost, j *journal, entry *store.StoredMessage) bool {
	if entry.Lost {
		c.partial = true
		v.engine.damaged.Add(1)
	} else if p := v.unstage(j, entry.Message); v.tryLockTargets(&p.targets) {
		c.apply(v, p)
	} else {
		return false
	}
	j.remove(v.Tx(), entry)
	v.Work += entry.BodySize + queue.MessageWork
	return true
}

// resumeCommit returns when the rest of a commit is applied or, on a full disk, has to wait for consumers.
func (v *vhost) resumeCommit(j *journal) {
	e, c, mayServe := v.engine, &commitResult{}, make(chan struct{})
	serve := sync.OnceFunc(func() { close(mayServe) })
	whileUnlocked := func() {
		if c.returned = nil; !e.store.HasRoomToMove() {
			serve()
		}
	}
	e.workers.Go(func() {
		defer serve()
		defer e.recoverJournalPanic()
		if err := v.run(nil, func(*vhost) error { return v.applyStaged(j, c, true, whileUnlocked) }); err != nil && !errors.Is(err, ErrShutdown) {
			e.config.Logger.Error("a committed transaction waits for the next start", "vhost", v.name, "reason", err)
		}
	})
	<-mayServe
}

// dropStaged frees the disk that open transactions hold. Their clients are blocked before they can
// commit, so an alarm that they have caused would otherwise never end.
func (v *vhost) dropStaged(failure error) {
	_ = v.run(nil, func(*vhost) error { // a closed vhost has none
		for t := range v.staging {
			t.dropPublishes()
			t.failure = failure
		}
		return nil
	})
}
