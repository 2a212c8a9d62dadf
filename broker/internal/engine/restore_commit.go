package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/backupfile"
)

// lockedVhosts is the vhosts that a restore goes to, by name. Some may be new, and not yet known to the engine.
type lockedVhosts map[string]*vhost

// withVhosts takes the engine's lock, and those of the vhosts that must hold no messages.
func (r *restoration) withVhosts(operation func(*section, lockedVhosts) error) error {
	e, locked := r.engine, lockedVhosts{}
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.Vhost == "" {
		maps.Copy(locked, e.vhosts)
	}
	for name, spec := range r.specs {
		if locked[name] = e.vhosts[name]; locked[name] == nil {
			locked[name] = newVhost(e, spec)
		}
	}
	return e.inOneSection(slices.Collect(maps.Values(locked)), func(cs *section) error { return operation(cs, locked) })
}

// checkFit allows queues and exchanges that are there already, since the operator makes them again on an empty broker.
func (r *restoration) checkFit(_ *section, vhosts lockedVhosts) error {
	for _, name := range slices.Sorted(maps.Keys(vhosts)) {
		if err := cmp.Or(vhosts[name].closed, r.checkEmpty(vhosts[name])); err != nil {
			return err
		}
	}
	var differs error
	for _, record := range r.records {
		var x catalog.ExchangeRecord
		if catalog.KindOf(record.Key) != catalog.KindExchange || json.Unmarshal(record.Value, &x) != nil {
			continue
		}
		if there, err := vhosts[x.Vhost].exchange(x.Name); err == nil {
			differs = cmp.Or(differs, there.checkEquivalent(x.Exchange))
		}
	}
	for _, staged := range r.queues {
		if staged == nil || !staged.isOrdinary() {
			continue
		}
		if there := vhosts[staged.Record.Vhost].router.Queue(staged.Record.Name); there != nil {
			differs = cmp.Or(differs, there.Value.checkSameAs(staged.Record.Queue))
		}
	}
	if differs != nil {
		return refuse(Precondition, "the backup differs from what the broker has: %v; make that the same as in the backup, or delete it", differs)
	}
	return nil
}

func (r *restoration) checkEmpty(v *vhost) error {
	for node := range v.router.Queues() {
		q := node.Value
		if q.Empty() || !q.outlivesClients() {
			continue
		}
		advice := "empty that vhost first"
		if r.Vhost == "" {
			advice = "use an empty broker, or restore one vhost that holds none"
		}
		return refuse(Precondition, "%s holds messages (%d), and a restore never overwrites or mixes with any: %s", q.describe(), q.Depth.Messages(), advice)
	}
	return nil
}

func (q *liveQueue) checkSameAs(spec catalog.Queue) error {
	return cmp.Or(
		checkSame(q.describe(), "exclusive", false, q.Exclusive || q.isReplyQueue),
		checkSame(q.describe(), "durable", spec.Durable, q.Durable),
		checkSame(q.describe(), "auto_delete", spec.AutoDelete, q.AutoDelete),
		checkSameArguments(q.describe(), spec.Arguments, q.Arguments, nil, arguments.QueueDifferences),
	)
}

// commit makes what is staged the broker's own, in one critical section and so in one batch.
func (r *restoration) commit() error {
	e := r.engine
	var journals []committedJournal
	err := r.withVhosts(func(cs *section, vhosts lockedVhosts) error {
		if err := r.checkFit(cs, vhosts); err != nil {
			return err
		}
		c := &restoreCommit{restoration: r, vhosts: vhosts, stored: maps.Collect(e.store.Catalog())}
		c.addVhosts()
		c.addTopology()
		// No batch is written while a transaction is open, so this one begins only when memory has all the objects.
		c.store(cs.owner.topologyTx())
		for name := range r.specs {
			vhosts[name].configureAll()
		}
		r.committed, journals = true, c.journals
		return nil
	})
	if err != nil {
		return err
	}
	r.sumUp()
	return cmp.Or(e.finishJournals(journals), e.update(e.admitAdministrator))
}

// restoreCommit is the state of a restore's last critical section.
type restoreCommit struct {
	*restoration
	vhosts lockedVhosts
	// stored is the catalog as it was before.
	stored map[string][]byte

	added []stagedRecord
	// replaced has what the queues that were there had in the store.
	replaced []*store.Queue
	// forgotten has the keys of the places that consumers had in those.
	forgotten []string
	journals  []committedJournal
}

func (c *restoreCommit) addVhosts() {
	for _, name := range slices.Sorted(maps.Keys(c.specs)) {
		v, spec := c.vhosts[name], c.specs[name]
		unset := catalog.Vhost{Name: name}
		if name == DefaultVhost {
			unset.Description = defaultDescription
		}
		encoded, present := catalog.Encode(spec), catalog.Encode(v.spec)
		if !bytes.Equal(present, encoded) && !bytes.Equal(present, catalog.Encode(unset)) {
			c.keep(spec.Key())
			continue
		}
		c.engine.register(v).spec = spec
		c.added = append(c.added, stagedRecord{Record: backup.Record{Key: spec.Key(), Value: encoded}})
	}
}

func (c *restoreCommit) addTopology() {
	e, fresh := c.engine, &catalog.Reader{}
	users := map[string]bool{}
	for _, record := range c.records {
		if catalog.KindOf(record.Key) == catalog.KindUser {
			users[record.owners.Name] = true
		}
	}
	for _, record := range c.records {
		kind, owners := catalog.KindOf(record.Key), &record.owners
		switch there, exists := c.stored[record.Key]; {
		case kind == catalog.KindExchange && c.vhosts[owners.Vhost].router.Exchange(owners.Name) != nil:
		case kind == catalog.KindStreamPosition: // any that is there is a place in the empty stream which is replaced
			fresh.Add(record.Key, record.Value)
			c.added = append(c.added, record)
		case exists && !bytes.Equal(there, record.Value):
			c.keep(record.Key)
		case exists, kind == catalog.KindImport:
		case owners.User != "" && !users[owners.User] && e.accounts[owners.User] == nil:
			if kind == catalog.KindShovel {
				c.leaveOut("%s: its user '%s' is not restored", record.Key, owners.User)
			}
		default:
			fresh.Add(record.Key, record.Value)
			if c.added = append(c.added, record); kind == catalog.KindUser {
				c.report.Users++
			}
		}
	}
	e.readRecords(fresh)
	c.addQueues()
	e.readBindings(fresh)
	e.readPositions(fresh)
	for _, record := range c.records {
		if catalog.KindOf(record.Key) == catalog.KindImport {
			c.addImport(record)
		}
	}
}

func (c *restoreCommit) addQueues() {
	byNumber := map[int64]*liveQueue{}
	for _, staged := range c.queues {
		if !staged.isOrdinary() {
			continue
		}
		v, record := c.vhosts[staged.Record.Vhost], staged.Record
		q, missing := v.queue(record.Name)
		if missing != nil {
			q = v.restoreQueue(record, staged.stored)
		} else {
			c.replaced = append(c.replaced, q.Stored)
			if q.Stream != nil {
				c.forgotten = append(c.forgotten, q.abandonReaders()...)
			}
			q.Replace(staged.stored)
			q.openStream(record.StreamBase)
			v.parking.restore(q, record.Parked)
		}
		q.alias, byNumber[staged.number()] = cmp.Or(record.Alias, q.alias), q
		staged.Record = q.record()
	}
	for _, staged := range c.queues {
		switch record := staged.Record; {
		case record.Bucket != nil:
			c.vhosts[record.Vhost].restoreBucket(record, staged.stored)
		case record.Journal != "":
			j := journalIn(staged.stored)
			j.importers, c.journals = byNumber, append(c.journals, committedJournal{j, record.Journal, record.Vhost})
		}
	}
}

func (c *restoreCommit) addImport(record stagedRecord) {
	var i catalog.Import
	_ = json.Unmarshal(record.Value, &i) // checkRecords has read it
	exporter := c.vhosts[i.SourceVhost]
	if ends, err := c.vhosts[i.Vhost].resolveImport(exporter, i); err != nil {
		c.leaveOut("%s: %v", record.Key, err)
	} else {
		exporter.dropOrphans()
		exporter.addImport(ends)
		c.added = append(c.added, record)
	}
}

func (c *restoreCommit) store(tx store.Tx) {
	for _, key := range c.forgotten {
		tx.Delete(key)
	}
	for _, record := range c.added {
		if !record.Temporary {
			tx.Put(record.Key, record.Value)
		}
	}
	for _, stored := range c.replaced {
		if stored != nil {
			tx.DeleteQueue(stored)
		}
	}
	for _, staged := range c.queues {
		if staged.ids != nil && !c.adoptIDs(staged) {
			tx.DeleteQueue(staged.stored)
		} else if !staged.Temporary {
			tx.DefineQueue(staged.stored, catalog.Encode(staged.Record))
		}
	}
}

// adoptIDs reports false if their owner has ids of its own by now.
func (c *restoreCommit) adoptIDs(staged *stagedQueue) bool {
	v, record := c.vhosts[staged.Record.Vhost], staged.Record
	m := v.idMemoryOf(record)
	if m == nil {
		return false
	} else if m.Count() > 0 {
		c.keep(fmt.Sprintf("the ids that %s has seen", v.describe(record.IDsOf, record.Name)))
		return false
	}
	m.Clear(&v.Batch)
	staged.ids.Settings, staged.ids.Define = m.Settings, m.Define
	m.IDs = *staged.ids
	return true
}

func (r *restoration) keep(what string) { r.report.Kept = append(r.report.Kept, what) }

func (r *restoration) leaveOut(format string, args ...any) {
	r.report.LeftOut = append(r.report.LeftOut, fmt.Sprintf(format, args...))
}

func (r *restoration) sumUp() {
	sums := map[string]*backupfile.Vhost{}
	r.report.Vhosts = make([]backupfile.Vhost, len(r.specs))
	for i, name := range slices.Sorted(maps.Keys(r.specs)) {
		r.report.Vhosts[i].Name, sums[name] = name, &r.report.Vhosts[i]
	}
	for _, q := range r.queues {
		sum := sums[q.Record.Vhost]
		if q.isOrdinary() {
			sum.Queues++
		}
		if q.isOrdinary() || q.Record.Bucket != nil {
			sum.Messages += q.messages
		}
	}
}
