package engine

import (
	"fmt"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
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
	// importers has the queues that imports lead its messages to, by the numbers in importerIDs.
	importers   map[int64]*liveQueue
	importerIDs map[*liveQueue]int64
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
	tx := e.store.Begin()
	tx.DeleteQueue(j.queue)
	return tx.End()
}
