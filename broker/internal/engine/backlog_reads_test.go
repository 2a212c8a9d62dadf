package engine

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

// stallNextRead holds up the next read of the disk. stalled is closed when that has come.
func stallNextRead(t *testing.T, fs *simfs.FS) (stalled chan struct{}, resume func()) {
	var stalls atomic.Bool
	stalled, resumed := make(chan struct{}), make(chan struct{})
	fs.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Read && stalls.CompareAndSwap(false, true) {
			close(stalled)
			<-resumed
		}
		return nil
	})
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return stalled, resume
}

// withColdBacklog gives an engine that has just started, with so many messages in the queue "cold", and an empty "live".
func withColdBacklog(t *testing.T, args fields, count, size int) (*rig, *simfs.FS) {
	fs := simfs.New(1)
	r, err := openRig("data", store.Options{FS: fs})
	must(t, err)
	r.declare(t, "cold", args)
	r.declare(t, "dead", nil)
	r.declare(t, "live", nil)
	fill(t, r.session, "", "cold", message.Persistent, count, size)
	must(t, r.close())
	r, err = openRig("data", store.Options{FS: fs})
	must(t, err)
	t.Cleanup(func() { must(t, r.close()) })
	return r, fs
}

func (r *rig) newSession(t *testing.T, client *fakeClient) *Session {
	s, err := r.connection.OpenSession(2, client)
	must(t, err)
	return s
}

// limitToNothing has a queue drop its messages, as a new policy would.
func (r *rig) limitToNothing(t *testing.T, queue string) {
	must(t, r.connection.vhost.run(nil, func(v *vhost) error {
		q, err := v.queue(queue)
		q.Settings.MaxLength = 0
		q.markDirty()
		return err
	}))
}

func TestASlowReadOfABacklogHoldsUpNoOtherQueueAndNoLogin(t *testing.T) {
	const count = 20
	toDead := fields{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	for name, read := range map[string]func(*testing.T, *rig){
		"a consumer": func(t *testing.T, r *rig) {
			must(t, r.newSession(t, &fakeClient{}).Consume(Subscription{Queue: "cold", NoAck: true}, func(*Consumer) {}))
			r.awaitReady(t, "cold", 0)
		},
		"a get": func(t *testing.T, r *rig) {
			found, err := r.newSession(t, &fakeClient{}).Get("cold", true, func(*Delivery, int64) {})
			if !found {
				t.Errorf("the get found nothing: %v", err)
			}
		},
		"a look at its messages": func(t *testing.T, r *rig) {
			if found, _, err := r.connection.Browse("cold", Selection{}, 1); len(found) != 1 {
				t.Errorf("it shows %d: %v", len(found), err)
			}
		},
		"a new length limit": func(t *testing.T, r *rig) {
			r.limitToNothing(t, "cold")
			r.awaitReady(t, "dead", count)
		},
	} {
		for _, size := range []int{8, 200 << 10} {
			t.Run(name, func(t *testing.T) {
				r, fs := withColdBacklog(t, toDead, count, size)
				stalled, resume := stallNextRead(t, fs)
				var reading sync.WaitGroup
				defer reading.Wait()
				defer resume()
				reading.Go(func() { read(t, r) })
				<-stalled
				var served atomic.Bool
				reading.Go(func() {
					fill(t, r.session, "", "live", message.Persistent, 3, 8)
					r.drainsInOrder(t, "live", 3)
					_, err := r.engine.PutVhost(guest, "other", func(*catalog.Vhost, bool) error { return nil })
					must(t, err)
					_, err = r.engine.Login(Credentials{guest, guest}, netip.IPv6Loopback())
					served.Store(err == nil)
				})
				testenv.Eventually(t, "the others are served", served.Load)
			})
		}
	}
}

func TestWhatLeavesABacklogDuringItsReadIsNotDelivered(t *testing.T) {
	r, fs := withColdBacklog(t, nil, 50, 100)
	stalled, resume := stallNextRead(t, fs)
	var got []uint32
	r.client.see = func(d *Delivery) { got = append(got, binary.BigEndian.Uint32(d.Message.Body)) }
	must(t, r.session.Consume(Subscription{Queue: "cold", NoAck: true}, func(*Consumer) {}))
	<-stalled
	must(t, r.connection.vhost.run(nil, func(v *vhost) error {
		q, err := v.queue("cold")
		q.Purge()
		return err
	}))
	fill(t, r.session, "", "cold", message.Persistent, 3, 100)
	resume()
	r.awaitReady(t, "cold", 0)
	r.engine.workers.Wait()
	if !slices.Equal(got, []uint32{0, 1, 2}) {
		t.Errorf("the consumer got %v", got)
	}
}

func TestQueuesThatWaitToDeadLetterHoldUpNoConsumersRead(t *testing.T) {
	const count = 20
	r := startRig(t, caching(0))
	r.declare(t, "dead", nil)
	r.declare(t, "cold", nil)
	fill(t, r.session, "", "cold", message.Persistent, count, 8)
	for i := range maxReads {
		r.declare(t, strconv.Itoa(i), fields{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
		fill(t, r.session, "", strconv.Itoa(i), message.Persistent, count, 8)
	}
	// Other bulk work has the turn.
	r.engine.bulkWrite.Lock()
	endBulkWork := sync.OnceFunc(r.engine.bulkWrite.Unlock)
	defer endBulkWork()
	for i := range maxReads {
		r.limitToNothing(t, strconv.Itoa(i))
	}
	must(t, r.session.Consume(Subscription{Queue: "cold", NoAck: true}, func(*Consumer) {}))
	r.awaitReady(t, "cold", 0)
	endBulkWork()
	r.awaitReady(t, "dead", maxReads*count)
}
