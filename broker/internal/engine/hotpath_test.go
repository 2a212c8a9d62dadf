package engine

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
)

func TestWhatAMessageAllocatesOnItsWayToAWaitingConsumer(t *testing.T) {
	const messages = 500
	for _, row := range []struct {
		name         string
		deliveryMode uint8
		noAck        bool
		allocations  float64
	}{
		{"nothing if it needs no acknowledgement", 1, true, 0},
		{"nothing if it is stored", message.Persistent, false, 0},
		{"one copy if only memory has it", 1, false, 2},
	} {
		t.Run(row.name, func(t *testing.T) {
			r := startRig(t)
			_, err := r.connection.DeclareQueue(catalog.Queue{Name: "q", Durable: true})
			must(t, err)
			must(t, r.connection.Bind(catalog.Binding{Source: "amq.topic", Destination: "q", RoutingKey: "a.*"}))
			must(t, r.session.Consume(Subscription{Queue: "q", NoAck: row.noAck}, func(*Consumer) {}))
			batch := slices.Repeat([]Publication{publication("amq.topic", "a.b", row.deliveryMode, make([]byte, 100))}, messages)
			runs := 0
			each := testing.AllocsPerRun(50, func() {
				runs++
				_, _, err := r.session.Publish(batch)
				must(t, err)
				must(t, r.session.Settle(Settlement{Multiple: true}))
			}) / messages
			// The store allocates a little for each batch, and for its index.
			if each > row.allocations+0.1 || r.client.delivered != runs*messages {
				t.Errorf("%.2f allocations for each of %d deliveries, want %v for each of %d",
					each, r.client.delivered, row.allocations, runs*messages)
			}
		})
	}
}

func TestAConsumerWithoutRoomGetsTheRestWhenItResumes(t *testing.T) {
	r := startRig(t)
	_, err := r.connection.DeclareQueue(catalog.Queue{Name: "q"})
	must(t, err)
	must(t, r.session.Consume(Subscription{Queue: "q", NoAck: true}, func(*Consumer) {}))
	r.client.full = true
	taken, _, err := r.session.Publish(slices.Repeat([]Publication{publication("", "q", 1, nil)}, 100))
	if taken != 100 || err != nil || r.client.delivered != 1 {
		t.Fatalf("took %d (%v) and delivered %d, want all taken and one delivered", taken, err, r.client.delivered)
	}
	r.client.full = false
	r.connection.Resume()
	if r.client.delivered != 100 {
		t.Errorf("delivered %d after resuming, want 100", r.client.delivered)
	}
}

func TestOneForgottenDeliveryDoesNotKeepTheSettledOnesInMemory(t *testing.T) {
	r := startRig(t)
	_, err := r.connection.DeclareQueue(catalog.Queue{Name: "q"})
	must(t, err)
	must(t, r.session.Consume(Subscription{Queue: "q"}, func(*Consumer) {}))
	for i := range 20_000 {
		_, _, err := r.session.Publish([]Publication{publication("", "q", 1, nil)})
		if must(t, err); i > 0 {
			must(t, r.session.Settle(Settlement{Tag: r.client.lastTag}))
		}
	}
	if kept := r.session.unacked.Len(); kept > 2000 {
		t.Errorf("the session keeps %d entries for one unacknowledged delivery", kept)
	}
	must(t, r.session.Settle(Settlement{Tag: 1}))
}
