package engine

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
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
			must(t, r.connection.vhost.run(nil, func(v *vhost) error {
				q, err := v.queue("cold")
				q.Settings.MaxLength = 0
				q.markDirty()
				return err
			}))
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

func TestALargeBodyOutlivesThePublishersHoldOnItsMemory(t *testing.T) {
	const size = 200 << 10
	r := startRig(t)
	_, err := r.engine.PutVhost(guest, DefaultVhost, func(spec *catalog.Vhost, _ bool) error { spec.Tracing = new(true); return nil })
	must(t, err)
	r.declare(t, "traces", nil)
	must(t, r.connection.Bind(catalog.Binding{Source: TraceExchange, Destination: "traces", RoutingKey: "publish.#"}))
	r.declare(t, "q", nil)
	// Each message takes the memory that the last has left, if nothing holds that.
	publish := func(number byte, to func([]Publication) error) {
		memory, body := message.NewMemory(size)
		p := publication("", "q", message.Transient, append(body, bytes.Repeat([]byte{number}, size)...))
		p.Message.Memory = memory
		must(t, to([]Publication{p}))
		memory.Release()
	}
	atOnce := func(one []Publication) error { _, _, err := r.session.Publish(one); return err }
	get := func(queue string, number byte) {
		t.Helper()
		intact := false
		if _, err := r.session.Get(queue, true, func(d *Delivery, _ int64) { intact = bytes.Count(d.Message.Body, []byte{number}) == size }); !intact {
			t.Errorf("message %d is not whole in %s: %v", number, queue, err)
		}
	}
	publish(1, atOnce)
	get("q", 1)
	publish(2, atOnce)
	get("traces", 1)
	get("traces", 2)
	_, err = r.engine.PutVhost(guest, DefaultVhost, func(spec *catalog.Vhost, _ bool) error { spec.Tracing = new(false); return nil })
	must(t, err)
	get("q", 2)

	publish(3, atOnce)
	seen, _, err := r.connection.Browse("q", Selection{}, 1)
	must(t, err)
	get("q", 3)
	tx := r.connection.Begin()
	publish(4, func(one []Publication) error { _, err := tx.Publish(one); return err })
	publish(5, atOnce)
	publish(6, atOnce)
	must(t, tx.Commit(nil))
	for _, number := range []byte{5, 6, 4} {
		get("q", number)
	}
	if bytes.Count(seen[0].Message.Body, []byte{3}) != size {
		t.Error("a message that was shown has changed")
	}
}

func TestAMessageThatChangesAfterItsChecksumIsStoredWhole(t *testing.T) {
	r := startRig(t, caching(0))
	r.declare(t, "q", nil)
	must(t, r.session.Consume(Subscription{Queue: ReplyTo, NoAck: true}, func(*Consumer) {}))
	request := publication("", "q", message.Persistent, make([]byte, 8))
	request.Message.Properties = (&message.Properties{Present: message.DeliveryMode | message.ReplyTo, DeliveryMode: message.Persistent, ReplyTo: []byte(ReplyTo)}).Encode()
	_, _, err := r.session.Publish([]Publication{request})
	must(t, err)
	r.drainsInOrder(t, "q", 1)
}
