package engine

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestACrashFlagsEveryMessageThatWasSentAndAtMostAThousandMore(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, fs, sent, published := rand.New(rand.NewPCG(seed, 2)), simfs.New(seed), map[string]bool{}, 0
			// What an earlier crash has flagged stays flagged.
			flagged := map[string]bool{}
			for life := range 5 {
				r, err := openRig("", store.Options{FS: fs})
				must(t, err)
				r.declare(t, "q", map[string]any{"x-max-priority": 2})
				r.declare(t, "unread", nil)
				needless := 0
				for _, m := range append(r.browseAll(t, "q", Selection{}, 2000), r.browseAll(t, "unread", Selection{}, 2000)...) {
					switch body := string(m.Message.Body); {
					case sent[body] && !m.Redelivered, body == "unread" && m.Redelivered:
						t.Fatalf("in life %d, message %s has the flag %t", life, body, m.Redelivered)
					case m.Redelivered && !sent[body] && !flagged[body]:
						needless, flagged[body] = needless+1, true
					}
				}
				if needless > 1000 {
					t.Fatalf("in life %d, %d messages are flagged that were never sent", life, needless)
				}
				publish := func(count int) {
					batch := []Publication{{Message: message.Message{RoutingKey: []byte("unread"), Properties: persistentAt(0), Body: []byte("unread")}}}
					for range count {
						published++
						properties := persistentAt(uint8(random.Uint64N(1 + seed%3)))
						batch = append(batch, Publication{Message: message.Message{RoutingKey: []byte("q"), Properties: properties, Body: []byte(strconv.Itoa(published))}})
					}
					_, _, err := r.session.Publish(batch)
					must(t, err)
				}
				publish(random.IntN(2) * 4000)
				must(t, r.engine.Sync())
				// The power fails within a delivery, under the lock, so that nothing is written in between.
				cut, last := make(chan bool, 1), r.client.delivered+1+random.IntN(2500)
				r.client.see = func(d *Delivery) {
					if r.client.delivered < last {
						sent[string(d.Message.Body)] = true
					}
					if r.client.delivered+1 == last {
						fs.CutPower()
						cut <- true
					}
				}
				must(t, r.session.Consume(Subscription{Queue: "q", NoAck: random.IntN(2) == 0}, func(*Consumer) {}))
				for range 25 {
					publish(100)
				}
				testenv.Receive(t, cut)
				_ = r.close() // the store has failed
			}
		})
	}
}

func persistentAt(priority uint8) []byte {
	return (&message.Properties{Present: message.DeliveryMode | message.Priority, DeliveryMode: message.Persistent, Priority: priority}).Encode()
}

func TestWhatAStartWouldDoAgainIsNotDeliveredTwiceUnflagged(t *testing.T) {
	for name, cause := range map[string]func(*testing.T, *rig){
		"a dead letter": func(t *testing.T, r *rig) {
			fill(t, r.session, "", "work", message.Persistent, 1, 8)
			rejectOne(t, r)
		},
		"a step of a large transaction": func(_ *testing.T, r *rig) {
			tx := r.connection.Begin()
			for i := range 100 {
				_, _ = tx.Publish([]Publication{publication("", "target", message.Persistent, fmt.Appendf(nil, "%300d", i))})
			}
			_ = tx.Commit(nil) // the power may fail
		},
	} {
		t.Run(name, func(t *testing.T) {
			fs, sent, cut := simfs.New(1), map[string]bool{}, make(chan bool, 1)
			r, err := openRig("", store.Options{FS: fs}, cramped)
			must(t, err)
			r.declare(t, "target", nil)
			r.declare(t, "work", fields{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "target"})
			r.client.see = func(d *Delivery) {
				if len(sent) == 0 {
					sent[string(d.Message.Body)] = true
					fs.CutPower()
					cut <- true
				}
			}
			must(t, r.session.Consume(Subscription{Queue: "target"}, func(*Consumer) {}))
			cause(t, r)
			testenv.Receive(t, cut)
			_ = r.close() // the store has failed

			r, err = openRig("", store.Options{FS: fs}, cramped)
			must(t, err)
			defer r.close()
			rejectOne(t, r)
			found := 0
			for _, m := range r.browseAll(t, "target", Selection{}, 2000) {
				if sent[string(m.Message.Body)] && m.Redelivered {
					found++
				}
			}
			if found != 1 {
				t.Errorf("the message that was sent is there %d times with its flag", found)
			}
		})
	}
}

func rejectOne(t *testing.T, r *rig) {
	t.Helper()
	var tag uint64
	found, err := r.session.Get("work", false, func(d *Delivery, _ int64) { tag = d.Tag })
	if must(t, err); found {
		must(t, r.session.Settle(Settlement{Tag: tag, Disposition: Reject}))
	}
}
