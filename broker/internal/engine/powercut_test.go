package engine

import (
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
)

var powerCutSeeds = flag.Int("power-cut-seeds", 30, "how many seeds the power-cut simulation runs, each with ten cuts")

// ledger is what a client knows, from confirms and replies alone, about a broker that may lose power.
// Messages are numbered. Rejects move them from "work" to "dead" or, once that is full, park them. A
// transaction puts some in both "left" and "right", and rejects some.
type ledger struct {
	last uint64
	// owed must be in work or dead, paired in left and right, and gone nowhere.
	owed, paired, gone, sent map[uint64]bool
	// rejected has those that each transaction rejected, by its last message.
	rejected map[uint64][]uint64
	// imports has whether each was answered.
	imports []bool
	// made and deleted are queues.
	made, deleted map[string]bool
}

func newLedger() *ledger {
	return &ledger{
		owed: map[uint64]bool{}, paired: map[uint64]bool{}, gone: map[uint64]bool{}, sent: map[uint64]bool{},
		rejected: map[uint64][]uint64{}, made: map[string]bool{}, deleted: map[string]bool{},
	}
}

func (l *ledger) publish(random *rand.Rand, queue string, id uint64) Publication {
	body := binary.BigEndian.AppendUint64(make([]byte, 0, 8), id)
	return publication("", queue, message.Persistent, append(body, make([]byte, random.IntN(600))...))
}

// step does one random thing, and notes what the broker promised. An error means that the power is off.
func (l *ledger) step(random *rand.Rand, r *rig) error {
	switch choice := random.IntN(10); {
	case choice < 4:
		return l.publishBatch(random, r)
	case choice < 8:
		return l.consume(random, r)
	case choice < 9:
		return l.transact(random, r)
	case random.IntN(3) == 0:
		return l.importDefinitions(r)
	default:
		return l.churnQueue(random, r)
	}
}

func (l *ledger) publishBatch(random *rand.Rand, r *rig) error {
	first := l.last + 1
	var batch []Publication
	for range 1 + random.IntN(12) {
		l.last++
		batch = append(batch, l.publish(random, "work", l.last), publication("", "work", 1, make([]byte, 8)))
	}
	_, commit, err := r.session.Publish(batch)
	if err == nil {
		err = r.engine.Wait(commit)
	}
	for id := first; err == nil && id <= l.last; id++ {
		l.owed[id] = true
	}
	return err
}

func (l *ledger) consume(random *rand.Rand, r *rig) error {
	var accepted []uint64
	for range 1 + random.IntN(20) {
		var id, tag uint64
		found, err := r.session.Get("work", false, func(d *Delivery, _ int64) { id, tag = binary.BigEndian.Uint64(d.Message.Body), d.Tag })
		if !found {
			return err
		}
		l.sent[id] = true
		disposition := Disposition(random.IntN(3))
		if disposition == Accept && id != 0 {
			delete(l.owed, id)
			accepted = append(accepted, id)
		}
		if err := r.session.Settle(Settlement{Tag: tag, Disposition: disposition}); err != nil {
			return err
		}
	}
	err := r.connection.Sync()
	for _, id := range accepted {
		l.gone[id] = err == nil
	}
	return err
}

func (l *ledger) transact(random *rand.Rand, r *rig) error {
	session, err := r.connection.OpenSession(2, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	// It is a channel's transaction, or one of the connection that settles for two sessions.
	tx, sessions := r.connection.Begin(), []*Session{session, r.session}
	defer func() { tx.Rollback() }()
	if random.IntN(2) == 0 {
		if err := session.UseTransactions(); err != nil {
			return err
		}
		tx, sessions = session.transaction, sessions[:1]
	}
	first := l.last + 1
	for _, queue := range []string{"left", "right"} {
		for l.last = first - 1; l.last < first+first%5; {
			l.last++
			if _, err := tx.Publish([]Publication{l.publish(random, queue, l.last)}); err != nil {
				return err
			}
		}
	}
	for i := range random.IntN(8) {
		var id uint64
		if found, err := sessions[i%len(sessions)].Get("work", false, func(d *Delivery, _ int64) { id = binary.BigEndian.Uint64(d.Message.Body) }); err != nil {
			return err
		} else if found && id != 0 {
			l.sent[id], l.rejected[l.last] = true, append(l.rejected[l.last], id)
		}
	}
	for _, s := range sessions {
		if err := tx.Settle(s, Settlement{Multiple: true, Disposition: Reject}); err != nil {
			return err
		}
	}
	err = tx.Commit(nil)
	for id := first; id <= l.last; id++ {
		l.paired[id] = err == nil
	}
	return err
}

func (l *ledger) importDefinitions(r *rig) error {
	name := fmt.Sprint("import-", len(l.imports))
	d := &Definitions{Users: []auth.User{{Name: name}}, Vhosts: []catalog.Vhost{{Name: name}}}
	*d.In(name) = VhostDefinitions{
		Exchanges: []catalog.Exchange{{Name: "x", Type: "direct", Durable: true}},
		Queues:    []catalog.Queue{{Name: "q", Durable: true}},
		Bindings:  []catalog.Binding{{Source: "x", Destination: "q"}},
	}
	// Others write meanwhile, so the import does not get one batch to itself.
	done := make(chan error)
	go func() { done <- r.engine.ImportDefinitions(guest, d) }()
	for {
		select {
		case err := <-done:
			l.imports = append(l.imports, err == nil)
			return err
		default:
			_ = r.engine.Probe()
		}
	}
}

func (l *ledger) auditImports(r *rig) error {
	for i, answered := range l.imports {
		name := fmt.Sprint("import-", i)
		_, noUser := r.engine.User(name)
		bindings, _ := r.engine.Bindings(name)
		if began, ended := noUser == nil, len(bindings) == 1; began != ended || answered && !ended {
			return fmt.Errorf("%s: answered %v, has its user %v, has its binding %v", name, answered, began, ended)
		}
	}
	return nil
}

func (l *ledger) churnQueue(random *rand.Rand, r *rig) (err error) {
	name := fmt.Sprint("extra-", random.IntN(3))
	exists := l.made[name]
	l.made[name], l.deleted[name] = false, false
	if exists {
		_, _, err = r.connection.DeleteQueue(name, DeleteIf{})
		l.deleted[name] = err == nil
	} else {
		_, err = r.connection.DeclareQueue(catalog.Queue{Name: name, Durable: true})
		l.made[name] = err == nil
	}
	return err
}

// contents lists a queue and leaves it as it was.
func contents(r *rig, queue string) (ids []uint64, fresh map[uint64]bool, err error) {
	fresh = map[uint64]bool{}
	for found := true; found && err == nil; {
		found, err = r.session.Get(queue, false, func(d *Delivery, _ int64) {
			id := binary.BigEndian.Uint64(d.Message.Body)
			ids, fresh[id] = append(ids, id), !d.Redelivered
		})
	}
	if err == nil {
		err = r.session.Recover()
	}
	return ids, fresh, err
}

// audit compares a recovered broker with its promises.
func (l *ledger) audit(r *rig) error {
	queues, places := map[string][]uint64{}, map[uint64]int{}
	for _, name := range []string{"work", "dead", arguments.ParkedQueue, "left", "right"} {
		ids, fresh, err := contents(r, name)
		if ignoreNotFound(err) != nil {
			return err
		}
		if queues[name] = ids; name != "dead" && name != arguments.ParkedQueue && !slices.IsSorted(ids) {
			return fmt.Errorf("%s is out of order: %v", name, ids)
		}
		for _, id := range ids {
			if id == 0 || id > l.last || l.gone[id] || name == "work" && l.sent[id] && fresh[id] {
				return fmt.Errorf("%s has message %d, which is transient, invented, acknowledged or not marked redelivered", name, id)
			}
			if name != "right" {
				places[id]++
			}
		}
	}
	if !slices.Equal(queues["left"], queues["right"]) {
		return fmt.Errorf("a transaction was cut in two: %v and %v", queues["left"], queues["right"])
	}
	if counted := r.queue("work").Parked; counted != int64(len(queues[arguments.ParkedQueue])) {
		return fmt.Errorf("%d messages are parked, and their queue counts %d", len(queues[arguments.ParkedQueue]), counted)
	}
	for id, rejected := range l.rejected {
		if slices.Contains(queues["left"], id) && slices.ContainsFunc(rejected, func(id uint64) bool { return slices.Contains(queues["work"], id) }) {
			return fmt.Errorf("the transaction of message %d has published, and has not rejected all of %v", id, rejected)
		}
	}
	for id := uint64(1); id <= l.last; id++ {
		if places[id] > 1 || places[id] == 0 && (l.owed[id] || l.paired[id]) {
			return fmt.Errorf("message %d is in %d places", id, places[id])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.made)) {
		if _, err := r.connection.CheckQueue(name); l.made[name] && err != nil || l.deleted[name] && err == nil {
			return fmt.Errorf("queue %s: made %v, deleted %v, and now: %v", name, l.made[name], l.deleted[name], err)
		}
	}
	return l.auditImports(r)
}

func declareLedgerQueues(r *rig) error {
	toDead := message.Table{}.Append("x-dead-letter-exchange", message.Text("")).Append("x-dead-letter-routing-key", message.Text("dead"))
	bounded := message.Table{}.Append("x-max-length", message.Int(100)).Append("x-overflow", message.Text("reject-publish"))
	for name, args := range map[string]message.Table{"work": toDead, "dead": bounded, "left": nil, "right": nil} {
		if _, err := r.connection.DeclareQueue(catalog.Queue{Name: name, Durable: true, Arguments: args}); err != nil {
			return err
		}
	}
	return nil
}

// survivePowerCuts gives the first promise that is broken. Without syncs, the disk only pretends to make them.
func survivePowerCuts(seed uint64, syncs bool) error {
	random, fs := rand.New(rand.NewPCG(seed, 0)), simfs.New(seed)
	l := newLedger()
	var untilCut atomic.Int64
	fs.Intercept(func(op simfs.Op) error {
		if untilCut.Add(-1) == 0 {
			fs.CutPower()
		}
		if op.Kind == simfs.Sync && !syncs {
			return simfs.ErrPretend
		}
		return nil
	})
	for cut := range 11 {
		untilCut.Store(-1)
		// Small files and little memory bring compaction and the backlog into every run.
		r, err := openRig("data", store.Options{FS: fs, SegmentBytes: 16 << 10}, cramped)
		if err != nil {
			return fmt.Errorf("opening after %d cuts: %w", cut, err)
		}
		if cut == 0 {
			err = declareLedgerQueues(r)
		} else {
			err = l.audit(r)
		}
		if err != nil || cut == 10 {
			_ = r.close()
			return err
		}
		untilCut.Store(1 + random.Int64N(150))
		for err == nil {
			err = l.step(random, r)
		}
		if _ = r.close(); untilCut.Load() > 0 {
			return fmt.Errorf("with the power on: %w", err)
		}
	}
	return nil
}

func TestConfirmsDeadLettersAndTransactionsHoldThroughPowerCuts(t *testing.T) {
	for seed := range uint64(*powerCutSeeds) {
		if err := survivePowerCuts(seed, true); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestThePowerCutSimulationNoticesMissingSyncs(t *testing.T) {
	for seed := range uint64(10) {
		if survivePowerCuts(seed, false) != nil {
			return
		}
	}
	t.Error("every promise held although nothing was synced")
}
