package engine

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

// tryIn gives a rig on the same engine whose connection is to that vhost, which it makes if need be.
func (r *rig) tryIn(vhost string) (*rig, error) {
	other := &rig{store: r.store, engine: r.engine, client: &fakeClient{}}
	if _, err := r.engine.PutVhost(guest, vhost, func(*catalog.Vhost, bool) error { return nil }); err != nil {
		return nil, err
	}
	identity, err := r.engine.Login(Credentials{guest, guest}, netip.IPv6Loopback())
	if err == nil {
		other.connection, err = r.engine.ConnectForRequest(identity, vhost)
	}
	if err == nil {
		other.connection.client = other.client
		other.session, err = other.connection.OpenSession(1, other.client)
	}
	return other, err
}

func (r *rig) in(t *testing.T, vhost string) *rig {
	t.Helper()
	other, err := r.tryIn(vhost)
	must(t, err)
	return other
}

func (r *rig) importOf(queue string, exporter *rig) catalog.Import {
	return catalog.Import{Vhost: r.connection.vhost.name, SourceVhost: exporter.connection.vhost.name, Binding: catalog.Binding{Source: "amq.fanout", Destination: queue}}
}

// importing declares a queue, and binds it to the exporter's amq.fanout.
func (r *rig) importing(t *testing.T, queue string, exporter *rig, args fields) {
	t.Helper()
	r.declare(t, queue, args)
	must(t, r.engine.AddImport(guest, r.importOf(queue, exporter)))
}

// occupy takes the vhost's lock, as a slow disk read would, until release is called.
func (r *rig) occupy(t *testing.T) (release func()) {
	v := r.connection.vhost
	v.mu.Lock()
	release = sync.OnceFunc(v.mu.Unlock)
	t.Cleanup(release)
	return release
}

var toFanout = fields{"x-dead-letter-exchange": "amq.fanout"}

func TestAMessageForManyVhostsIsStoredOnce(t *testing.T) {
	const size = 100 << 10
	for name, queue := range map[string]string{"published": "", "dead-lettered": "work"} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			r.declare(t, "own", nil)
			r.declare(t, "work", fields{"x-dead-letter-exchange": "amq.fanout", "x-max-length": 0, "x-overflow": "reject-publish-dlx"})
			must(t, r.connection.Bind(catalog.Binding{Source: "amq.fanout", Destination: "own"}))
			importers := []*rig{r.in(t, "a"), r.in(t, "b")}
			for _, importer := range importers {
				importer.importing(t, "q", r, nil)
			}
			before, exchange := r.store.Stats().BytesWritten, "amq.fanout"
			if queue != "" {
				exchange = ""
			}
			fill(t, r.session, exchange, queue, message.Persistent, 1, size)
			if written := r.store.Stats().BytesWritten - before; written > size*3/2 {
				t.Errorf("%d bytes were written for a body of %d", written, size)
			}
			r.drainsInOrder(t, "own", 1)
			for _, importer := range importers {
				importer.drainsInOrder(t, "q", 1)
			}
		})
	}
}

func TestAnImportedMessageThatMeetsAWaitingConsumerAllocatesNothing(t *testing.T) {
	const messages = 500
	r := startRig(t)
	importer := r.in(t, "importer")
	importer.importing(t, "q", r, nil)
	must(t, importer.session.Consume(Subscription{Queue: "q", NoAck: true}, func(*Consumer) {}))
	batch := slices.Repeat([]Publication{publication("amq.fanout", "", 1, make([]byte, 100))}, messages)
	each := testing.AllocsPerRun(20, func() {
		_, _, err := r.session.Publish(batch)
		must(t, err)
	}) / messages
	if each > 0.1 || importer.client.delivered != 21*messages {
		t.Errorf("%.2f allocations for each of %d deliveries", each, importer.client.delivered)
	}
}

func TestABusyImporterHoldsUpOnlyWhatIsMeantForIt(t *testing.T) {
	const count = 50
	r := startRig(t, cramped)
	importer := r.in(t, "importer")
	importer.importing(t, "q", r, nil)
	r.declare(t, "own", nil)
	release, publisher, published := importer.occupy(t), r.in(t, DefaultVhost), make(chan error)
	go func() {
		_, _, err := publisher.session.Publish([]Publication{publication("", "own", 2, make([]byte, 4)), publication("amq.fanout", "", 2, make([]byte, 4))})
		published <- err
	}()
	r.awaitReady(t, "own", 1)
	r.drainsInOrder(t, "own", 1)
	fill(t, r.session, "", "own", message.Persistent, count, 4)
	r.drainsInOrder(t, "own", count)
	release()
	must(t, <-published)
	importer.drainsInOrder(t, "q", 1)
}

func TestDeadLettersWaitForABusyImporterAndKeepTheirOrder(t *testing.T) {
	const count = 50
	reject := func(t *testing.T, r *rig) {
		fill(t, r.session, "", "work", message.Persistent, count, 100)
		r.consumeAll(t, r.session, "work", count)
		must(t, r.session.Settle(Settlement{Multiple: true, Disposition: Reject}))
	}
	for name, c := range map[string]struct {
		limits  fields
		kill    func(*testing.T, *rig)
		deletes bool
	}{
		"rejected":                     {kill: reject},
		"rejected, and then deleted":   {kill: reject, deletes: true},
		"expired":                      {limits: fields{"message-ttl": 0}},
		"pushed out by a length limit": {limits: fields{"max-length": 0}},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t, func(c *Config) { c.QuotaBytes = 32 << 10 })
			importer := r.in(t, "importer")
			importer.importing(t, "q", r, nil)
			r.declare(t, "work", toFanout)
			if c.limits != nil {
				r.setPolicy(t, "work", c.limits)
			}
			release := importer.occupy(t)
			if c.kill != nil {
				c.kill(t, r)
			} else {
				fill(t, r.session, "", "work", message.Persistent, count, 100)
			}
			deleted := make(chan error, 1)
			go func() {
				var err error
				if c.deletes {
					_, _, err = r.connection.DeleteQueue("work", DeleteIf{})
				}
				deleted <- err
			}()
			r.in(t, "other").declare(t, "meanwhile", nil)
			release()
			must(t, <-deleted)
			testenv.Eventually(t, "all have left", func() bool { return r.queue("work").Depth == stats.Depth{} })
			importer.drainsInOrder(t, "q", count)
		})
	}
}

func TestNoDeadLetterOvertakesThoseThatWaitForAnImporter(t *testing.T) {
	r := startRig(t)
	importer := r.in(t, "importer")
	importer.importing(t, "q", r, nil)
	r.declare(t, "work", toFanout)
	fill(t, r.session, "", "work", message.Persistent, 3, 4)
	v, release := r.connection.vhost, importer.occupy(t)
	err := v.run(nil, func(*vhost) error {
		q := v.router.Queue("work").Value
		q.discard(q.Front().Pop(), queue.Rejected)
		q.discard(q.Front().Pop(), queue.Rejected)
		q.retryDeadLetters()
		release()
		q.discard(q.Front().Pop(), queue.Rejected)
		return nil
	})
	must(t, err)
	testenv.Eventually(t, "all have left", func() bool { return r.queue("work").Depth == stats.Depth{} })
	importer.drainsInOrder(t, "q", 3)
}

// Each vhost imports from every other, and passes what it imports on to the next. Meanwhile one more comes and goes.
func TestVhostsThatImportFromEachOtherLoseNothingAndKeepTheOrder(t *testing.T) {
	const count = 300
	r := startRig(t, cramped)
	var ring []*rig
	for _, name := range []string{"a", "b", "c"} {
		ring = append(ring, r.in(t, name))
	}
	relays := []fields{{"x-max-length": 0, "x-overflow": "reject-publish-dlx"}, {"x-max-length": 0}, {"x-message-ttl": 0}}
	for i, each := range ring {
		relays[i]["x-dead-letter-exchange"] = "amq.topic"
		each.importing(t, "relay", ring[(i+1)%3], relays[i])
		each.importing(t, "direct", ring[(i+2)%3], nil)
		each.declare(t, "relayed", nil)
		must(t, r.engine.AddImport(guest, catalog.Import{Vhost: each.connection.vhost.name, SourceVhost: ring[(i+1)%3].connection.vhost.name,
			Binding: catalog.Binding{Source: "amq.topic", Destination: "relayed", RoutingKey: "#"}}))
	}
	var publishers, churn sync.WaitGroup
	var done atomic.Bool
	churn.Go(func() {
		for !done.Load() {
			passing, err := r.tryIn("passing")
			if err == nil {
				_, err = passing.connection.DeclareQueue(catalog.Queue{Name: "q", Durable: true})
			}
			for i := 0; i < len(ring) && err == nil; i++ {
				err = r.engine.AddImport(guest, passing.importOf("q", ring[i]))
			}
			if err == nil {
				err = r.engine.DeleteVhost(guest, "passing", false)
			}
			if err != nil {
				t.Error(err)
				return
			}
		}
	})
	for i, each := range ring {
		publishers.Go(func() {
			var err error
			if i == 0 {
				err = each.session.UseTransactions()
			}
			for n := 0; n < count && err == nil; n++ {
				_, _, err = each.session.Publish([]Publication{publication("amq.fanout", "", 2, binary.BigEndian.AppendUint32(nil, uint32(n)))})
				if i == 0 && err == nil && (n%30 == 1 || n%30 == 29) {
					err = each.session.Commit(nil)
				}
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	publishers.Wait()
	done.Store(true)
	churn.Wait()
	for _, each := range ring {
		testenv.Eventually(t, "all are relayed", func() bool {
			state, _, _ := r.engine.Queue(each.connection.vhost.name, "relayed")
			return state.Ready == count
		})
		each.drainsInOrder(t, "direct", count)
		each.drainsInOrder(t, "relayed", count)
	}
	if left := r.engine.Totals().Imports; left != 9 {
		t.Errorf("%d imports are left, want 9", left)
	}
}

func TestAVhostTakesOnlySoManyImports(t *testing.T) {
	r := startRigOn(t, store.Options{FS: simfs.New(1)})
	importer, other := r.in(t, "importer"), r.in(t, "other")
	importer.declare(t, "q", nil)
	var d Definitions
	for n := range maxImports + 1 {
		d.Imports = append(d.Imports, importer.importOf("q", r.rig))
		d.Imports[n].RoutingKey = fmt.Sprint(n)
	}
	if problems := r.engine.CheckDefinitions(&d); len(problems) != 1 {
		t.Fatalf("the problems are %v", problems)
	}
	must(t, r.engine.ImportDefinitions(guest, &Definitions{Imports: d.Imports[:maxImports]}))
	if err := r.engine.AddImport(guest, d.Imports[maxImports]); err == nil || !strings.Contains(err.Error(), "limit of 4096 imports") {
		t.Errorf("one more gives %v", err)
	}
	must(t, r.engine.AddImport(guest, d.Imports[0]))
	other.importing(t, "q", r.rig, nil)
}

// leadAtFirstFormat gives an engine on the store of a leader that has no followers, and what raises its format.
func leadAtFirstFormat(t *testing.T) (r *rig, raise func()) {
	quiet, news := slog.New(slog.DiscardHandler), make(chan struct{}, 1)
	volume, err := store.OpenVolume(t.TempDir(), store.Options{Logger: quiet})
	must(t, err)
	log, err := volume.Open(store.Hooks{Wake: func() {
		select {
		case news <- struct{}{}:
		default:
		}
	}})
	must(t, err)
	log.Lead(1)
	var committer sync.WaitGroup
	stop := make(chan struct{})
	committer.Go(func() {
		for {
			select {
			case <-news:
				log.Proposals()
				log.Commit(log.Synced())
			case <-stop:
				return
			}
		}
	})
	e, err := Open(log.Store(), Config{Logger: quiet, MaxConnections: 1})
	must(t, err)
	t.Cleanup(func() {
		e.Close()
		close(stop)
		committer.Wait()
		must(t, log.Close())
		must(t, volume.Close())
	})
	return (&rig{store: log.Store(), engine: e}).in(t, DefaultVhost), log.RaiseFormat
}

func TestAnImportAndALimitOnBytesAreRefusedWhileAClusterHasTheFirstFormat(t *testing.T) {
	r, raise := leadAtFirstFormat(t)
	r.declare(t, "q", nil)
	i := r.importOf("q", r)
	if err := r.engine.AddImport(guest, i); err == nil || !strings.Contains(err.Error(), "needs format 2") {
		t.Errorf("it gives %v", err)
	}
	if problems := r.engine.CheckDefinitions(&Definitions{Imports: []catalog.Import{i}}); len(problems) != 1 {
		t.Errorf("definitions have the problems %v", problems)
	}
	if err := r.tryLimit(1); err == nil || !strings.Contains(err.Error(), "needs format 2") {
		t.Errorf("the limit gives %v", err)
	}
	raise()
	must(t, r.tryLimit(1))
	must(t, r.engine.AddImport(guest, i))
}

// publishNumbers publishes a few messages after the last, in a transaction or not, and waits for their confirm.
func publishNumbers(r *rig, random *rand.Rand, last *uint64) error {
	session, err := r.connection.OpenSession(2, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	transacts := random.IntN(2) == 0
	if transacts {
		err = session.UseTransactions()
	}
	for left := 1 + random.IntN(20); left > 0 && err == nil; left-- {
		*last++
		body := append(binary.BigEndian.AppendUint64(nil, *last), make([]byte, random.IntN(600))...)
		_, _, err = session.Publish([]Publication{publication("amq.fanout", "", message.Persistent, body)})
	}
	if err == nil && transacts {
		err = session.Commit(nil)
	}
	if err != nil {
		return err
	}
	return r.connection.Sync()
}

func TestAPowerCutLeavesAMessageInBothVhostsOrInNeither(t *testing.T) {
	for seed := range uint64(*powerCutSeeds) / 3 {
		random, fs := rand.New(rand.NewPCG(seed, 0)), simfs.New(seed)
		var untilCut atomic.Int64
		fs.Intercept(func(simfs.Op) error {
			if untilCut.Add(-1) == 0 {
				fs.CutPower()
			}
			return nil
		})
		var last, confirmed uint64
		for cut := range 10 {
			untilCut.Store(-1)
			r, err := openRig("data", store.Options{FS: fs, SegmentBytes: 16 << 10}, cramped)
			must(t, err)
			importer := r.in(t, "importer")
			if cut == 0 {
				r.declare(t, "q", nil)
				must(t, r.connection.Bind(catalog.Binding{Source: "amq.fanout", Destination: "q"}))
				importer.importing(t, "q", r, nil)
			}
			own, _, err := contents(r, "q")
			must(t, err)
			imported, _, err := contents(importer, "q")
			if must(t, err); !slices.Equal(own, imported) || confirmed > 0 && !slices.Contains(imported, confirmed) {
				t.Fatalf("seed %d, cut %d: %d was confirmed, the exporter has %v and the importer %v", seed, cut, confirmed, own, imported)
			}
			for untilCut.Store(1 + random.Int64N(80)); publishNumbers(r, random, &last) == nil; {
				confirmed = last
			}
			_ = r.close() // the power is off
		}
	}
}
