package engine

import (
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/arguments"
)

func (r *rig) publishDue(t *testing.T, queue string, count int, due func() int64) {
	t.Helper()
	batch := make([]Publication, count)
	for i := range batch {
		properties := message.Properties{Present: message.DeliveryMode, DeliveryMode: message.Persistent}
		properties.SetHeaders(message.Table{}.Append(arguments.DeliveryTimeHeader, message.Int(due())))
		batch[i].Message = message.Message{RoutingKey: []byte(queue), Properties: properties.Encode(), Body: make([]byte, 200)}
	}
	_, _, err := r.session.Publish(batch)
	must(t, err)
	must(t, r.connection.Sync())
}

func smallQuota(c *Config) { c.QuotaBytes = 8 << 10 }

// fillDisk needs a simulated clock, as what follows does.
func (r *rig) fillDisk(t *testing.T, fs *simfs.FS) {
	time.Sleep(time.Minute)
	fs.SetCapacity(fs.Used())
	for r.declare(t, "filler", nil); !r.store.Full(); {
		fill(t, r.session, "", "filler", message.Persistent, 1, 200)
	}
}

// fullOfDelayed gives a queue whose messages are due, on a disk that has no room to store them again.
func fullOfDelayed(t *testing.T, messages int, args fields) (*restartableRig, *simfs.FS) {
	fs := simfs.New(1)
	r := startRigOn(t, store.Options{FS: fs, SegmentBytes: 128 << 10}, smallQuota)
	t.Cleanup(func() { fs.SetCapacity(0) })
	r.declare(t, "q", args)
	// They are due in no order, so that their bucket would have to be split.
	random, due := rand.New(rand.NewPCG(1, 0)), time.Now().Add(time.Hour).UnixMilli()
	r.publishDue(t, "q", messages, func() int64 { return due + random.Int64N(20) })
	r.fillDisk(t, fs)
	time.Sleep(time.Hour + time.Minute)
	if r.queue("q").Delayed < int64(messages/2) {
		t.Fatal("there was room")
	}
	return r, fs
}

func (r *rig) get(t *testing.T, queue string) (tag uint64) {
	t.Helper()
	found, err := r.session.Get(queue, false, func(d *Delivery, _ int64) { tag = d.Tag })
	if must(t, err); !found {
		t.Fatalf("there is no message, of %+v", r.queue(queue).Depth)
	}
	return tag
}

func (r *rig) awaitRoom(t *testing.T) {
	t.Helper()
	time.Sleep(time.Minute)
	if q := r.queue("q"); q.Messages() > 0 || r.store.Full() || r.store.Committed() < r.store.Begin().End() {
		t.Fatalf("the disk is still full, and the queue has %+v", q.Depth)
	}
}

func TestADiskThatIsFullOfDelayedMessagesCanDrain(t *testing.T) {
	const messages = 8000
	for _, how := range []string{"without acknowledgements", "with acknowledgements", "by get", "deduplicating"} {
		t.Run(how, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, _ := fullOfDelayed(t, messages, map[string]fields{"deduplicating": deduplicating}[how])
				if r.session.SetPrefetch(1000, false); how != "by get" {
					must(t, r.session.Consume(Subscription{Queue: "q", NoAck: how == "without acknowledgements"}, func(*Consumer) {}))
				}
				for range messages / 500 {
					for i := 0; i < 500 && how == "by get"; i++ {
						r.get(t, "q")
					}
					time.Sleep(time.Second)
					must(t, r.session.Settle(Settlement{Multiple: true}))
				}
				if r.awaitRoom(t); how != "by get" && r.delivered() != messages {
					t.Errorf("%d were delivered", r.delivered())
				}
			})
		})
	}
}

func TestADelayedMessageThatAFullDiskHasDeliveredStaysStoredUntilItIsAcknowledged(t *testing.T) {
	const messages = 8000
	synctest.Test(t, func(t *testing.T) {
		r, fs := fullOfDelayed(t, messages, nil)
		taken := r.queue("q").Ready + 100
		for range taken {
			r.get(t, "q")
		}
		must(t, r.session.Settle(Settlement{Tag: r.get(t, "q")}))
		shown := 0
		for selection, more := (Selection{Delayed: true}), true; more; more = selection.Cursor != "" {
			found, progress, err := r.connection.Browse("q", selection, 1000)
			must(t, err)
			shown, selection.Cursor = shown+len(found), progress.Next
		}
		purged, err := r.connection.PurgeDelayed("q")
		if must(t, err); purged != messages-taken-1 || int64(shown) != purged {
			t.Errorf("after %d were taken, %d are shown and %d purged", taken+1, shown, purged)
		}
		fs.SetCapacity(0)
		r.restart()
		time.Sleep(time.Minute)
		for range taken {
			found, err := r.session.Get("q", true, func(d *Delivery, _ int64) {
				if !d.Redelivered {
					t.Error("one is not flagged")
				}
			})
			if must(t, err); !found {
				t.Fatal("one is lost")
			}
		}
		r.awaitRoom(t)
	})
}

func TestReturnedMessagesComeAgainOnADiskThatHasNoRoomToDelayThem(t *testing.T) {
	const messages = 8000
	synctest.Test(t, func(t *testing.T) {
		fs := simfs.New(1)
		r := startRigOn(t, store.Options{FS: fs, SegmentBytes: 128 << 10}, smallQuota)
		defer fs.SetCapacity(0)
		r.declare(t, "q", fields{arguments.RetryType: arguments.RetryAll, arguments.RetryMin: 60_000})
		fill(t, r.session, "", "q", message.Persistent, messages, 200)
		must(t, r.session.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))
		r.fillDisk(t, fs)
		returned := time.Now()
		must(t, r.session.Settle(Settlement{Multiple: true, Disposition: Requeue}))
		if time.Sleep(time.Until(returned.Add(time.Minute))); r.delivered() > messages {
			t.Error("one came early")
		}
		if time.Sleep(time.Minute); r.delivered() != 2*messages {
			t.Errorf("%d came again", r.delivered()-messages)
		}
		must(t, r.session.Settle(Settlement{Multiple: true}))
		r.awaitRoom(t)
	})
}

func TestAQueueThatARepairHasLostIsMadeAgainOnceForItsDelayedMessages(t *testing.T) {
	r := startRigOn(t, store.Options{})
	r.declare(t, "q", nil)
	r.publishDue(t, "q", 1, func() int64 { return time.Now().Add(time.Hour).UnixMilli() })
	r.engine.write(func(tx store.Tx) { tx.DeleteQueue(r.connection.vhost.router.Queue("q").Value.Stored) })
	r.restart()
	fill(t, r.session, "", "q", message.Persistent, 1, 4)
	r.restart()
	if q := r.queue("q"); q.Ready != 1 || q.Delayed != 1 {
		t.Errorf("it has %+v", q.Depth)
	}
}

func TestDefinitionsWithRetriesOrDeduplicationAreRefusedWhileAClusterHasTheFirstFormat(t *testing.T) {
	r, raise := leadAtFirstFormat(t)
	var d Definitions
	in := d.In(DefaultVhost)
	in.Queues = []catalog.Queue{{Name: "q", Durable: true, Arguments: tableOf(t, deduplicating)}}
	in.Policies = []catalog.Policy{{
		Vhost: DefaultVhost, Name: "p", Pattern: "q", ApplyTo: arguments.ApplyToAll,
		Definition: tableOf(t, fields{"delayed-retry-type": arguments.RetryAll, "delayed-retry-min": 1}),
	}}
	if problems := r.engine.CheckDefinitions(&d); len(problems) != 2 || !strings.Contains(problems[0].Error(), "needs format 2") {
		t.Errorf("the problems are %v", problems)
	}
	raise()
	must(t, r.engine.ImportDefinitions(guest, &d))
}
