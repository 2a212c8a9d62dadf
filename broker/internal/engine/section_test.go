package engine

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
	"github.com/warrenmq/warren/internal/testenv"
)

// watchedDisk notes the largest write to the log, which is a batch, and what is read of backlog files.
type watchedDisk struct {
	disk.FS
	largestBatch, backlogRead atomic.Int64
}

type watchedDir struct {
	disk.Dir
	*watchedDisk
}

type watchedFile struct {
	disk.File
	*watchedDisk
	suffix string
}

func (w *watchedDisk) OpenDir(path string) (disk.Dir, error) {
	dir, err := w.FS.OpenDir(path)
	return watchedDir{dir, w}, err
}

func (d watchedDir) Create(name string) (disk.File, error) { return d.watch(d.Dir.Create, name) }
func (d watchedDir) Open(name string) (disk.File, error)   { return d.watch(d.Dir.Open, name) }

func (d watchedDir) watch(open func(string) (disk.File, error), name string) (disk.File, error) {
	file, err := open(name)
	if err != nil {
		return nil, err
	}
	return watchedFile{file, d.watchedDisk, filepath.Ext(name)}, nil
}

func (f watchedFile) WriteAt(data []byte, at int64) (int, error) {
	if f.suffix == ".log" {
		f.largestBatch.Store(max(f.largestBatch.Load(), int64(len(data))))
	}
	return f.File.WriteAt(data, at)
}

func (f watchedFile) ReadAt(into []byte, at int64) (int, error) {
	if f.suffix == ".backlog" {
		f.backlogRead.Add(int64(len(into)))
	}
	return f.File.ReadAt(into, at)
}

// restartableRig is a rig that can be closed and opened on one disk.
type restartableRig struct {
	*rig
	t       *testing.T
	dir     string
	options store.Options
	changes []func(*Config)
}

func startRigOn(t *testing.T, options store.Options, changes ...func(*Config)) *restartableRig {
	t.Helper()
	r := &restartableRig{t: t, dir: t.TempDir(), options: options, changes: changes}
	r.open()
	t.Cleanup(func() { must(t, r.close()) })
	return r
}

func (r *restartableRig) open() {
	r.t.Helper()
	var err error
	r.rig, err = openRig(r.dir, r.options, r.changes...)
	must(r.t, err)
}

func (r *restartableRig) restart() {
	r.t.Helper()
	must(r.t, r.close())
	r.open()
}

func (r *rig) consumeAll(t *testing.T, s *Session, name string, count int) {
	t.Helper()
	must(t, s.Consume(Subscription{Queue: name, Tag: name}, func(*Consumer) {}))
	testenv.Eventually(t, "all are delivered", func() bool { return r.queue(name).Unacked == int64(count) })
	s.Cancel(name)
}

func (r *rig) openSession(t *testing.T) *Session {
	t.Helper()
	s, err := r.connection.OpenSession(2, r.client)
	must(t, err)
	return s
}

func (r *rig) setPolicy(t *testing.T, pattern string, definition fields) {
	t.Helper()
	_, err := r.engine.PutPolicy(guest, catalog.Policy{Vhost: DefaultVhost, Name: pattern, Pattern: pattern, ApplyTo: "queues", Definition: tableOf(t, definition)})
	must(t, err)
}

var toDead = fields{"dead-letter-exchange": "", "dead-letter-routing-key": "dead"}

func TestNoOperationOnManyMessagesMakesALargeBatch(t *testing.T) {
	const count, size = 200, 128 << 10
	quorum := func(limit int) fields { return fields{"x-queue-type": "quorum", "x-delivery-limit": limit} }
	holding := func(then func(*testing.T, *Session)) func(*testing.T, *rig) {
		return func(t *testing.T, r *rig) {
			s := r.openSession(t)
			r.consumeAll(t, s, "q", count)
			then(t, s)
		}
	}
	for name, c := range map[string]struct {
		args   fields
		endsIn string
		do     func(*testing.T, *rig)
	}{
		"a nack":           {nil, "dead", holding(func(t *testing.T, s *Session) { must(t, s.Settle(Settlement{Multiple: true, Disposition: Reject})) })},
		"a consumer's end": {quorum(0), "dead", holding(func(_ *testing.T, s *Session) { s.Close() })},
		"a requeue to the end": {quorum(-1), "q", holding(func(t *testing.T, s *Session) {
			must(t, s.Settle(Settlement{Multiple: true, Disposition: Requeue}))
		})},
		"a transaction's nack": {nil, "dead", holding(func(t *testing.T, s *Session) {
			must(t, s.UseTransactions())
			must(t, s.Settle(Settlement{Multiple: true, Disposition: Reject}))
			must(t, s.Commit(nil))
		})},
		"a lowered length limit": {nil, "dead", func(t *testing.T, r *rig) {
			must(t, r.connection.EditQueue("q", tableOf(t, fields{"x-max-length": 0})))
		}},
		"parking": {fields{"x-dead-letter-exchange": "missing"}, arguments.ParkedQueue, func(t *testing.T, r *rig) {
			must(t, r.connection.EditQueue("q", tableOf(t, fields{"x-dead-letter-exchange": "missing", "x-max-length": 0})))
		}},
		"a transaction's publishes": {nil, "dead", func(t *testing.T, r *rig) {
			s := r.openSession(t)
			must(t, s.UseTransactions())
			fill(t, s, "", "dead", message.Persistent, count, size)
			if used := r.engine.config.CacheBytes - r.engine.cache.Free.Load(); used > 2<<20 || r.queue("dead").Ready > 0 {
				t.Errorf("before the commit, %d bytes are in memory and %d messages are ready", used, r.queue("dead").Ready)
			}
			must(t, s.Commit(nil))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			fs := &watchedDisk{FS: disk.OS{}}
			r := startRigOn(t, store.Options{FS: fs})
			r.declare(t, "dead", nil)
			r.declare(t, "q", c.args)
			r.setPolicy(t, "^q$", toDead)
			fill(t, r.session, "", "q", message.Persistent, count, size)
			c.do(t, r.rig)
			r.awaitReady(t, c.endsIn, count)
			r.restart()
			if largest := fs.largestBatch.Load(); largest > 6<<20 {
				t.Errorf("a batch has %d bytes", largest)
			}
			r.drainsInOrder(t, c.endsIn, count)
		})
	}
}

func TestAMassExpiryOnAFullDiskStartsAndDrains(t *testing.T) {
	fs := simfs.New(1)
	fs.SetCapacity(4 << 20)
	r := startRigOn(t, store.Options{FS: fs, SegmentBytes: 128 << 10}, func(c *Config) { c.QuotaBytes = 8 << 10 })
	r.declare(t, "dead", nil)
	r.declare(t, "q", deadLettering(nil))
	count := 0
	for ; !r.store.Full(); count++ {
		_, commit, err := r.session.Publish([]Publication{publication("", "q", message.Persistent, make([]byte, 4<<10))})
		must(t, err)
		must(t, r.engine.Wait(commit))
	}
	must(t, r.connection.EditQueue("q", tableOf(t, deadLettering(fields{"x-max-length": 0}))))
	r.restart()
	testenv.Eventually(t, "all have passed through the dead letters", func() bool {
		for found := true; found; {
			var err error
			found, err = r.session.Get("dead", true, func(*Delivery, int64) { count-- })
			must(t, err)
		}
		return count == 0
	})
	testenv.Eventually(t, "the disk has room", func() bool { return !r.store.Full() })
}

func TestAStartReadsNothingOfQueuesInWhichNothingIsDue(t *testing.T) {
	fs := &watchedDisk{FS: disk.OS{}}
	r := startRigOn(t, store.Options{FS: fs})
	for i := range 40 {
		name := fmt.Sprint("q", i)
		r.declare(t, name, []fields{nil, {"x-message-ttl": 3_600_000}}[i%2])
		fill(t, r.session, "", name, message.Persistent, 1, []int{20 << 10, 200 << 10}[i/20])
	}
	r.declare(t, "soon", fields{"x-message-ttl": 1500})
	fill(t, r.session, "", "soon", message.Persistent, 1, 500<<10)
	testenv.Eventually(t, "the log is emptied", func() bool { return r.store.Stats().Checkpoints > 0 })
	r.restart()
	r.awaitReady(t, "soon", 0)
	if read := fs.backlogRead.Load(); read > 10<<10 {
		t.Errorf("%d bytes were read", read)
	}
	r.drainsInOrder(t, "q39", 1)
}

// cachedBodies is what the bodies take that a queue's entries and a session's deliveries have in memory.
func cachedBodies(t *testing.T, r *rig, name string) (bytes int) {
	v := r.connection.vhost
	v.lock(nil)
	defer v.unlock()
	for selection, more := (Selection{}), true; more; {
		progress, err := v.router.Queue(name).Value.scan(&selection, nil, func(s queue.Scanned) bool {
			bytes += len(s.Entry.CachedBody())
			return true
		})
		must(t, err)
		selection.Cursor, more = progress.Next, progress.Next != ""
	}
	for i := range r.session.unacked.Len() {
		bytes += len(r.session.unacked.At(i).entry.CachedBody())
	}
	return bytes
}

func TestAStalledQueueOfAFanoutHoldsNoMoreThanTheCache(t *testing.T) {
	const cacheBytes = 1 << 20
	r := startRig(t, caching(cacheBytes))
	stalled := r.openSession(t)
	stalled.SetPrefetch(1, false)
	must(t, stalled.Consume(Subscription{Queue: r.fanOut(t, 0)}, func(*Consumer) {}))
	for i := 1; i < 20; i++ {
		must(t, r.session.Consume(Subscription{Queue: r.fanOut(t, i), NoAck: true}, func(*Consumer) {}))
	}
	fill(t, r.session, "amq.fanout", "", message.Persistent, 200, 64<<10)
	if held := cachedBodies(t, r, "q0"); held > cacheBytes {
		t.Errorf("it holds %d bytes", held)
	}
	stalled.Close()
	r.drainsInOrder(t, "q0", 200)
	if used := cacheBytes - r.engine.cache.Free.Load(); used != 0 {
		t.Errorf("%d bytes of the cache stay in use", used)
	}
}

func (r *rig) fanOut(t *testing.T, i int) (queue string) {
	t.Helper()
	queue = fmt.Sprint("q", i)
	r.declare(t, queue, nil)
	must(t, r.connection.Bind(catalog.Binding{Source: "amq.fanout", Destination: queue}))
	return queue
}

func TestUnacknowledgedTransientBodiesLeaveMemoryAndComeBackInOrder(t *testing.T) {
	const cacheBytes = 1 << 20
	r := startRig(t, caching(cacheBytes))
	r.declare(t, "q", nil)
	must(t, r.session.Consume(Subscription{Queue: "q", Tag: "c"}, func(*Consumer) {}))
	fill(t, r.session, "", "q", message.Transient, 200, 64<<10)
	if held := cachedBodies(t, r, "q"); held > cacheBytes || r.client.delivered != 200 {
		t.Errorf("%d deliveries hold %d bytes", r.client.delivered, held)
	}
	r.session.Cancel("c")
	must(t, r.session.Recover())
	r.drainsInOrder(t, "q", 200)
	if used := cacheBytes - r.engine.cache.Free.Load(); used != 0 {
		t.Errorf("%d bytes of the cache stay in use", used)
	}
}

func TestASessionThatNeverAcknowledgesIsPausedAndLeavesRoomForOthers(t *testing.T) {
	const room = 20_000
	r := startRig(t, func(c *Config) { c.TrackedBytes = room * trackedBytes })
	r.declare(t, "q", nil)
	must(t, r.session.Consume(Subscription{Queue: "q", Tag: "first"}, func(*Consumer) {}))
	fill(t, r.session, "", "q", message.Persistent, 2*room, 4)
	if held := r.queue("q").Unacked; held != room*3/4 {
		t.Fatalf("it holds %d", held)
	}
	if _, err := r.session.Get("q", false, nil); KindOf(err) != Precondition {
		t.Errorf("a get gives %v", err)
	}
	other := r.openSession(t)
	must(t, other.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))
	testenv.Eventually(t, "the other has its part", func() bool { return r.queue("q").Unacked == room*15/16 })
	r.session.Cancel("first")
	must(t, r.session.Settle(Settlement{Multiple: true}))
	testenv.Eventually(t, "the other has the room that the first made", func() bool { return r.queue("q").Unacked == room*3/4 })
	testenv.Eventually(t, "all are consumed", func() bool {
		must(t, other.Settle(Settlement{Multiple: true}))
		return r.queue("q").Ready+r.queue("q").Unacked == 0
	})
}

func TestAMassRequeueKeepsItsOrderAndThenTakesNoMemory(t *testing.T) {
	const held = 12_000 // several times what may stay in memory
	for _, kind := range []string{"classic", "quorum"} {
		r := startRigOn(t, store.Options{})
		r.declare(t, "q", fields{"x-queue-type": kind})
		fill(t, r.session, "", "q", message.Persistent, held+100, 4)
		for range 2 {
			s := r.openSession(t)
			s.SetPrefetch(held, false)
			r.consumeAll(t, s, "q", held)
			s.Close()
			if tracked := r.engine.tracked.Load(); tracked != 0 || r.queue("q").Ready != held+100 {
				t.Fatalf("%s: %d entries stay in memory, and %d are ready", kind, tracked, r.queue("q").Ready)
			}
		}
		r.restart()

		s, next := r.openSession(t), uint32(0)
		s.SetPrefetch(held, false)
		must(t, s.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))
		testenv.Eventually(t, "all are delivered", func() bool { return r.queue("q").Unacked == held })
		returns := map[string]uint32{"quorum": 3}[kind]
		r.client.see = func(d *Delivery) {
			// A delivery before the requeue's end could be of a new message, ahead of those yet to return.
			unacked := r.connection.vhost.queues.Depth.Unacked
			if got := binary.BigEndian.Uint32(d.Message.Body); got != next || !d.Redelivered || d.DeliveryCount != returns || unacked != int64(next) {
				t.Errorf("%s: delivery %d is message %d, redelivered %v after %d returns, beside %d others", kind, next, got, d.Redelivered, d.DeliveryCount, unacked)
			}
			next++
		}
		must(t, s.Settle(Settlement{Multiple: true, Disposition: Requeue}))
		testenv.Eventually(t, "all are delivered again", func() bool { return r.queue("q").Unacked == held })
	}
}

// atEachSection has whatever look then points to run whenever a vhost has just been locked.
func atEachSection(look *atomic.Pointer[func()]) func(*Config) {
	return func(c *Config) {
		c.HoldsLease = func(time.Time) bool {
			if f := look.Load(); f != nil {
				(*f)()
			}
			return true
		}
	}
}

func TestAPolicyLetsOthersHaveTheLockWhileItIsApplied(t *testing.T) {
	var look atomic.Pointer[func()]
	r := startRig(t, atEachSection(&look))
	d := &Definitions{}
	for i := range 4000 {
		in := d.In(DefaultVhost)
		if in.Queues = append(in.Queues, catalog.Queue{Name: fmt.Sprint("q", i)}); i < 200 {
			in.Policies = append(in.Policies, catalog.Policy{Vhost: DefaultVhost, Name: fmt.Sprint("p", i), Pattern: fmt.Sprint("team", i), ApplyTo: "queues",
				Priority: 1, Definition: tableOf(t, fields{"max-length": 1})})
		}
	}
	must(t, r.engine.ImportDefinitions(guest, d))
	applied, partly := 0, false
	look.Store(new(func() {
		applied = 0
		for node := range r.connection.vhost.router.Queues() {
			if node.Value.Settings.MaxLength == 9 {
				applied++
			}
		}
		partly = partly || 0 < applied && applied < 4000
	}))
	r.setPolicy(t, ".*", fields{"max-length": 9})
	if r.queue("q0"); !partly || applied != 4000 {
		t.Errorf("the lock was given up on the way: %v; the policy applies to %d queues", partly, applied)
	}
}

func TestOpenTransactionsGiveUpTheirDiskToALastingAlarm(t *testing.T) {
	r := startRig(t)
	r.declare(t, "q", nil)
	must(t, r.session.UseTransactions())
	fill(t, r.session, "", "q", message.Persistent, 20, 128<<10)
	r.engine.SetShortage(false, false)
	r.engine.SetShortage(false, true)
	if queues := len(r.store.Queues()); queues != 2 {
		t.Fatalf("a new alarm leaves %d stored queues, want the journal too", queues)
	}
	r.engine.alarms.diskSince = time.Now().Add(-2 * stagingTimeout)
	r.engine.SetShortage(false, true)
	if err := r.session.Commit(nil); err != errNoRoomToStage || len(r.store.Queues()) != 1 || r.queue("q").Ready != 0 { //nolint:errorlint // it is that very one
		t.Errorf("the commit gives %v, with %d stored queues", err, len(r.store.Queues()))
	}
}

func TestTheRetainedMessagesOfAllVhostsShareOneLimit(t *testing.T) {
	r := startRig(t, func(c *Config) { c.RetainedBytes = 100 << 10 })
	retain := func(vhost string) error {
		_, err := r.engine.PutVhost(guest, vhost, func(*catalog.Vhost, bool) error { return nil })
		must(t, err)
		c, err := r.engine.ConnectForRequest(Identity{r.connection.account}, vhost)
		must(t, err)
		s, err := c.OpenSession(1, nil)
		must(t, err)
		p := publication("amq.topic", "k", message.Persistent, make([]byte, 60<<10))
		p.Retain = true
		_, _, err = s.Publish([]Publication{p})
		return err
	}
	must(t, retain("a"))
	if err := retain("b"); KindOf(err) != NotAllowed {
		t.Errorf("the second gives %v", err)
	}
	must(t, r.engine.DeleteVhost(guest, "a", false))
	must(t, retain("b"))
}

func TestDeletingAVhostOfManyQueuesLetsTheLogGoOn(t *testing.T) {
	var look atomic.Pointer[func()]
	r := startRigOn(t, store.Options{}, atEachSection(&look))
	d := &Definitions{Vhosts: []catalog.Vhost{{Name: "large"}}}
	for i := range 2000 {
		in := d.In("large")
		in.Queues = append(in.Queues, catalog.Queue{Name: fmt.Sprint("q", i), Durable: true})
	}
	must(t, r.engine.ImportDefinitions(guest, d))
	partly := false
	look.Store(new(func() {
		left := len(r.store.Queues())
		partly = partly || 0 < left && left < 2000
	}))
	must(t, r.engine.DeleteVhost(guest, "large", false))
	if look.Store(nil); !partly {
		t.Error("it went in one critical section")
	}
	if r.restart(); len(r.engine.VhostNames()) != 1 {
		t.Errorf("the vhosts are %v", r.engine.VhostNames())
	}
}
