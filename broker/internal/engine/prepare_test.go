package engine

import (
	"bytes"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
)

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

func TestAWillLeavesNoChecksumBehindThatAnotherPublisherMayReuse(t *testing.T) {
	r := startRig(t)
	r.declare(t, "q", nil)
	must(t, r.connection.vhost.run(nil, func(v *vhost) error {
		_, err := r.session.publishLocked([]Publication{publication("", "q", message.Persistent, make([]byte, 8))})
		if v.Checksum != nil {
			t.Error("the rest of the critical section would read it")
		}
		return err
	}))
}
