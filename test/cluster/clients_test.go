package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// status is what GET /cluster gives.
type status struct {
	Node, Leader, Problem string
	Format, Term          int
	Members               []struct {
		Name, Role string
		Ready      bool
		Lag        int
	}
}

var web = &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// fetch gives the status code, or zero if there is no answer, and decodes any JSON.
func fetch(url string, into any) int {
	response, err := web.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	if into != nil && json.NewDecoder(response.Body).Decode(into) != nil {
		return 0
	}
	return response.StatusCode
}

// leaderOfWhole gives the leader's name if all these nodes are ready members, and no others are.
func leaderOfWhole(metrics []string) (leader string) {
	for _, address := range metrics {
		var s status
		if fetch("http://"+address+"/cluster", &s) != http.StatusOK || s.Problem != "" || len(s.Members) != len(metrics) {
			return ""
		}
		for _, m := range s.Members {
			if leader = s.Leader; !m.Ready {
				return ""
			}
		}
	}
	return leader
}

// traffic is publishers and consumers that connect to any node, again and again.
type traffic struct {
	*history
	urls func() []string

	publishing, consuming         context.Context
	stopPublishing, stopConsuming context.CancelFunc
	publishers, consumers         sync.WaitGroup
}

func newTraffic(t testing.TB, urls func() []string) *traffic {
	tr := &traffic{history: newHistory(), urls: urls}
	tr.publishing, tr.stopPublishing = context.WithCancel(context.Background())
	tr.consuming, tr.stopConsuming = context.WithCancel(context.Background())
	t.Cleanup(func() {
		tr.stopPublishing()
		tr.stopConsuming()
		tr.publishers.Wait()
		tr.consumers.Wait()
	})
	return tr
}

// reconnect calls use with one connection after another, until ctx ends.
func (tr *traffic) reconnect(ctx context.Context, choices func() []string, queue string, use func(*amqp.Channel, int)) {
	for connection := 0; ctx.Err() == nil; connection++ {
		urls := choices()
		config := amqp.Config{Heartbeat: 2 * time.Second, Dial: amqp.DefaultDial(2 * time.Second)}
		if conn, err := amqp.DialConfig(urls[rand.IntN(len(urls))], config); err == nil {
			hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) } // it may be gone
			release := context.AfterFunc(ctx, hangUp)
			if ch, err := conn.Channel(); err == nil {
				if _, err := ch.QueueDeclare(queue, true, false, false, false, queueArguments[queue]); err == nil {
					use(ch, connection)
				}
			}
			release()
			hangUp()
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// publish sends bursts of messages without waiting for their confirms.
func (tr *traffic) publish(publisher uint32, queue string, burst int) {
	type owed struct {
		id
		confirm *amqp.DeferredConfirmation
	}
	tr.publishers.Go(func() {
		tr.reconnect(tr.publishing, tr.urls, queue, func(ch *amqp.Channel, connection int) {
			window := make(chan owed, 256)
			var collector sync.WaitGroup
			collector.Go(func() {
				for o := range window {
					if o.confirm.Wait() {
						tr.confirm(o.id)
					}
				}
			})
			defer collector.Wait()
			defer close(window)
			for err := ch.Confirm(false); err == nil; time.Sleep(10 * time.Millisecond) {
				for i := 0; i < burst && err == nil; i++ {
					o := owed{id: tr.send(publisher, connection)}
					sent := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: o.body()}
					if o.confirm, err = ch.PublishWithDeferredConfirm("", queue, false, false, sent); err == nil {
						window <- o
					}
				}
			}
		})
	})
}

// consume is exclusive, so that no earlier connection still holds messages that are due first.
func (tr *traffic) consume(queue string) {
	tr.consumers.Go(func() {
		tr.reconnect(tr.consuming, tr.urls, queue, func(ch *amqp.Channel, _ int) {
			if ch.Qos(200, 0, false) != nil {
				return
			}
			deliveries, err := ch.Consume(queue, "", false, true, false, false, nil)
			if err != nil {
				return
			}
			for d := range deliveries {
				if queue == timed {
					tr.consumeTimed(d)
					continue
				}
				tr.deliver(d.Body, d.Redelivered)
				_ = d.Ack(false) // if it is lost, the message comes again
			}
		})
	})
}

// timed is the queue that delays, retries and deduplicates.
const timed = "timed"

var queueArguments = map[string]amqp.Table{timed: {
	"x-deduplication-window": 3_600_000, "x-delayed-retry-type": "all", "x-delayed-retry-min": 50, "x-delivery-limit": -1,
}, logged: {"x-queue-type": "stream"}}

// publishTimed delays most messages, and sends each again until it is confirmed. It gives up none when it is stopped.
func (tr *traffic) publishTimed(publisher uint32) {
	var unconfirmed []id
	running, finished := context.WithCancel(tr.consuming)
	tr.publishers.Go(func() {
		tr.reconnect(running, tr.urls, timed, func(ch *amqp.Channel, connection int) {
			for err := ch.Confirm(false); err == nil; time.Sleep(5 * time.Millisecond) {
				for len(unconfirmed) < 8 && tr.publishing.Err() == nil {
					unconfirmed = append(unconfirmed, tr.send(publisher, connection))
				}
				confirms := map[id]*amqp.DeferredConfirmation{}
				for i := 0; i < len(unconfirmed) && err == nil; i++ {
					m := unconfirmed[i]
					headers := amqp.Table{"x-opt-delivery-time": time.Now().UnixMilli() + int64(m.number%4)*rand.Int64N(500), "copy": rand.Int64()}
					sent := amqp.Publishing{MessageId: fmt.Sprint(m), Headers: headers, DeliveryMode: amqp.Persistent, Body: m.body()}
					confirms[m], err = ch.PublishWithDeferredConfirm("", timed, false, false, sent)
				}
				for m, confirm := range confirms {
					if confirm != nil && confirm.Wait() {
						tr.confirm(m)
						unconfirmed = slices.DeleteFunc(unconfirmed, func(other id) bool { return other == m })
					}
				}
				if len(unconfirmed) == 0 && tr.publishing.Err() != nil {
					finished()
					return
				}
			}
		})
	})
}

// consumeTimed sends some messages back, to be retried.
func (tr *traffic) consumeTimed(d amqp.Delivery) {
	due, _ := d.Headers["x-opt-delivery-time"].(int64)
	copied, _ := d.Headers["copy"].(int64)
	if tr.deliverTimed(d.Body, d.Redelivered, copied, time.Until(time.UnixMilli(due))); rand.IntN(10) == 0 {
		_ = d.Nack(false, true) // if it is lost, the message comes again
	} else {
		_ = d.Ack(false) // the same
	}
}

func (tr *traffic) confirmMore(t testing.TB) {
	t.Helper()
	enough := tr.confirmed() + 100
	testenv.Eventually(t, "confirms go on", func() bool { return tr.confirmed() >= enough })
}

// drain stops the publishers, waits until the queues are empty, and gives the broken promises.
func (tr *traffic) drain(t testing.TB, managementURL string) []string {
	t.Helper()
	tr.stopPublishing()
	tr.publishers.Wait()
	testenv.Eventually(t, "the queues are empty", func() bool {
		var queues []struct {
			Messages int
			Stream   struct {
				Consumers []struct{ Lag int } `json:"named_consumers"`
			}
		}
		left := 0
		code := fetch(managementURL+"/api/queues", &queues)
		for _, q := range queues {
			if left += q.Messages; len(q.Stream.Consumers) > 0 {
				left += q.Stream.Consumers[0].Lag - q.Messages
			}
		}
		return code == http.StatusOK && left == 0
	})
	tr.stopConsuming()
	tr.consumers.Wait()
	t.Logf("%d confirmed, %d delivered, %d of them repeats", tr.confirms, tr.deliveries, tr.repeated)
	return tr.check()
}

func expectNone(t testing.TB, faults []string) {
	t.Helper()
	if len(faults) > 0 {
		t.Errorf("%d promises were broken, such as %q", len(faults), faults[:min(10, len(faults))])
	}
}
