package engine

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/disk"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

// deadLettering gives the arguments with dead letters that go to the queue "dead".
func deadLettering(args fields) fields {
	all := fields{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	maps.Copy(all, args)
	return all
}

// fillExpired publishes messages that are past their time behind one that is not, which it leaves in front.
func (r *rig) fillExpired(t *testing.T, count, size int) {
	t.Helper()
	fill(t, r.session, "", "q", message.Persistent, 1, 4)
	r.setPolicy(t, "^q$", fields{"message-ttl": 0})
	fill(t, r.session, "", "q", message.Persistent, count, size)
	must(t, r.engine.DeletePolicy(guest, DefaultVhost, "^q$", false))
}

func (r *rig) exists(name string) bool { return r.queue(name).Name != "" }

func TestAQueueThatEndsByItselfFirstSendsItsDeadLetters(t *testing.T) {
	const count, size = 100, 128 << 10
	for name, end := range map[string]func(*rig){
		"x-expires": func(r *rig) {
			r.setPolicy(t, "q", fields{"expires": 3_600_000})
			v := r.connection.vhost
			_ = v.run(nil, func(*vhost) error {
				q := v.router.Queue("q").Value
				e := q.Front().Pop()
				q.Remove(&e)
				q.lastUsed = 1
				q.schedule()
				return nil
			})
		},
		"auto-delete": func(r *rig) {
			r.session.SetPrefetch(1, false)
			must(t, r.session.Consume(Subscription{Queue: "q", Tag: "c"}, func(*Consumer) {}))
			r.session.Cancel("c")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			r.declare(t, "dead", nil)
			_, err := r.connection.DeclareQueue(catalog.Queue{Name: "q", Durable: true, AutoDelete: true, Arguments: tableOf(t, deadLettering(nil))})
			must(t, err)
			r.fillExpired(t, count, size)
			end(r)
			testenv.Eventually(t, "the queue is gone", func() bool { return !r.exists("q") })
			r.drainsInOrder(t, "dead", count)
		})
	}
}

func TestACommitsRejectsAreDeadLetteredBeforeItReturnsAndPushOutNoOther(t *testing.T) {
	r := startRig(t)
	r.declare(t, "dead", nil)
	r.declare(t, "q", deadLettering(fields{"x-max-length": 50}))
	s := r.openSession(t)
	s.SetPrefetch(50, false)
	must(t, s.Consume(Subscription{Queue: "q", Tag: "c"}, func(*Consumer) {}))
	fill(t, r.session, "", "q", message.Persistent, 100, 128<<10)
	s.Cancel("c")
	must(t, s.UseTransactions())
	must(t, s.Settle(Settlement{Multiple: true, Disposition: Reject}))
	must(t, s.Commit(nil))
	if ready, _, err := r.connection.DeleteQueue("q", DeleteIf{}); ready != 50 || err != nil {
		t.Errorf("%d were ready (%v)", ready, err)
	}
	r.drainsInOrder(t, "dead", 50)
}

func TestAConsumerDrainsAFullDiskThatHasNoRoomForItsQueuesDeadLetters(t *testing.T) {
	for _, cause := range []string{"a limit", "expiry"} {
		t.Run(cause, func(t *testing.T) {
			fs := simfs.New(1)
			fs.SetCapacity(4 << 20)
			r := startRigOn(t, store.Options{FS: fs, SegmentBytes: 128 << 10}, func(c *Config) { c.QuotaBytes = 8 << 10 })
			r.declare(t, "dead", nil)
			r.declare(t, "q", deadLettering(nil))
			if cause == "expiry" {
				r.fillExpired(t, 3000, 200) // each grows as a dead letter
			}
			for !r.store.Full() {
				fill(t, r.session, "", "q", message.Persistent, 16, 200)
			}
			if cause == "a limit" {
				must(t, r.connection.EditQueue("q", tableOf(t, deadLettering(fields{"x-max-length": r.queue("q").Ready / 2}))))
			}
			must(t, r.session.Consume(Subscription{Queue: "q", NoAck: true}, func(*Consumer) {}))
			r.awaitReady(t, "q", 0)
			if cause == "expiry" {
				r.awaitReady(t, "dead", 3000)
			}
		})
	}
}

func TestAFanoutToFullDeadLetteringQueuesMakesNoLargeBatch(t *testing.T) {
	fs := &watchedDisk{FS: disk.OS{}}
	r := startRigOn(t, store.Options{FS: fs})
	r.declare(t, "dead", nil)
	for i := range 30 {
		must(t, r.connection.EditQueue(r.fanOut(t, i), tableOf(t, deadLettering(fields{"x-max-length": 0, "x-overflow": "reject-publish-dlx"}))))
	}
	fill(t, r.session, "amq.fanout", "", message.Persistent, 1, 1<<20)
	if largest := fs.largestBatch.Load(); largest > 6<<20 || r.queue("dead").Ready != 30 {
		t.Errorf("a batch has %d bytes, and there are %d dead letters", largest, r.queue("dead").Ready)
	}
}

func TestDamageAmongEndedTransientMessagesCostsOnlyThatMessage(t *testing.T) {
	for _, requeued := range []bool{false, true} {
		r := startRigOn(t, store.Options{}, caching(1))
		r.declare(t, "q", nil)
		for i := range 300 {
			body := append(fmt.Appendf(nil, "body %04d", i), make([]byte, 8<<10)...)
			_, _, err := r.session.Publish([]Publication{publication("", "q", uint8(message.Persistent-i%2), body)})
			must(t, err)
		}
		testenv.Eventually(t, "the log is emptied", func() bool { return r.store.Stats().Checkpoints > 0 })
		must(t, r.close())
		damage := func() {
			names, _ := filepath.Glob(r.dir + "/*.backlog")
			for _, name := range names {
				if data, _ := os.ReadFile(name); bytes.Contains(data, []byte("body 0000")) {
					file, err := os.OpenFile(name, os.O_WRONLY, 0)
					must(t, err)
					_, err = file.WriteAt([]byte("?"), int64(bytes.Index(data, []byte("body 0000"))))
					must(t, err)
					must(t, file.Close())
				}
			}
		}
		if r.open(); requeued {
			_, err := r.session.Get("q", false, func(*Delivery, int64) {})
			must(t, err)
			must(t, r.session.Recover())
		}
		testenv.Eventually(t, "the files are at rest", func() bool { return r.store.Stats().Checkpoints > 0 })
		damage()
		must(t, r.session.Consume(Subscription{Queue: "q", NoAck: true}, func(*Consumer) {}))
		r.awaitReady(t, "q", 0)
		if damaged := r.engine.Totals().Damaged; r.client.delivered != 149 || damaged != 1 {
			t.Errorf("requeued %v: %d are delivered, and %d count as damaged", requeued, r.client.delivered, damaged)
		}
	}
}

func TestACommitOutlastsALackOfFileDescriptors(t *testing.T) {
	fs := simfs.New(1)
	r := startRigOn(t, store.Options{FS: fs})
	r.declare(t, "q", nil)
	must(t, r.session.UseTransactions())
	fill(t, r.session, "", "q", message.Persistent, 20, 128<<10)
	testenv.Eventually(t, "the log is emptied", func() bool { return r.store.Stats().Checkpoints > 0 })
	var failures atomic.Int32
	fs.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Open && filepath.Ext(op.Name) == ".backlog" && failures.Add(1) <= 2 {
			return syscall.EMFILE
		}
		return nil
	})
	must(t, r.session.Commit(nil))
	r.drainsInOrder(t, "q", 20)
}

func TestALargeTransactionSendsNothingToAQueueThatTookItsTargetsName(t *testing.T) {
	r := startRig(t)
	r.declare(t, "q", nil)
	must(t, r.session.UseTransactions())
	fill(t, r.session, "", "q", message.Persistent, 20, 128<<10)
	_, _, err := r.connection.DeleteQueue("q", DeleteIf{})
	must(t, err)
	r.declare(t, "q", nil)
	if err := r.session.Commit(nil); KindOf(err) != Precondition || r.queue("q").Ready > 0 {
		t.Errorf("the commit gives %v, and the new queue has %d", err, r.queue("q").Ready)
	}
}
