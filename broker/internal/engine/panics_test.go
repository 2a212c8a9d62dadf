package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

func TestAMessageThatAProtocolPanicsOverIsParkedAndEndsOnlyItsConnection(t *testing.T) {
	for _, mode := range []uint8{message.Transient, message.Persistent} {
		for _, noAck := range []bool{false, true} {
			for _, waited := range []bool{false, true} {
				t.Run(fmt.Sprint(mode, noAck, waited), func(t *testing.T) {
					r := startRigOn(t, store.Options{})
					r.declare(t, "q", nil)
					r.client.see = func(*Delivery) { panic("cannot convert") }
					if waited {
						fill(t, r.session, "", "q", mode, 2, 4)
					}
					must(t, r.session.Consume(Subscription{Queue: "q", NoAck: noAck}, func(*Consumer) {}))
					if !waited {
						fill(t, r.session, "", "q", mode, 2, 4)
					}
					r.awaitReady(t, arguments.ParkedQueue, 1)
					if q := r.queue("q"); !errors.Is(r.client.disconnected, errUndeliverable) || q.Ready != 1 || q.Unacked != 0 || q.Parked != 1 {
						t.Errorf("the client was told %v, and the queue is %+v", r.client.disconnected, q.Depth)
					}
					r.restart()
					r.drainsInOrder(t, arguments.ParkedQueue, 1)
				})
			}
		}
	}
}

func TestAPanicUnderTheLockLeavesTheVhostAndTheStoreWorking(t *testing.T) {
	r := startRig(t)
	r.declare(t, "q", fields{"x-queue-type": "quorum"})
	fill(t, r.session, "", "q", message.Persistent, 2, 4)
	r.consumeAll(t, r.session, "q", 2)
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the connection's goroutine did not get the panic")
			}
		}()
		modify := func(*message.Message) *message.Message { panic("cannot modify") }
		_ = r.session.SettleRanges([]RangeSettlement{{First: 1, Last: 1}, {First: 2, Last: 2, Disposition: Requeue, Modify: modify}})
	}()
	r.declare(t, "other", nil)
	fill(t, r.session, "", "other", message.Persistent, 1, 4)
	r.drainsInOrder(t, "other", 1)
	r.session.Close()
	if q := r.queue("q"); q.Ready != 1 || q.Unacked != 0 {
		t.Errorf("the queue is %+v", q.Depth)
	}
}

func TestAMessageThatIsSettledAsItArrivesDoesNotComeBack(t *testing.T) {
	r := startRigOn(t, store.Options{})
	r.declare(t, "q", fields{"x-queue-type": "quorum"})
	must(t, r.session.Consume(Subscription{Queue: "q", AckOnlyPersistent: true}, func(*Consumer) {}))
	fill(t, r.session, "", "q", message.Transient, 3, 4)
	if r.client.delivered != 3 {
		t.Fatalf("%d are delivered", r.client.delivered)
	}
	r.restart()
	found, err := r.session.Get("q", true, func(d *Delivery, _ int64) { t.Errorf("message %d is back", binary.BigEndian.Uint32(d.Message.Body)) })
	if found || err != nil {
		t.Error(found, err)
	}
}
