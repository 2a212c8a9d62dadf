package broker_test

import (
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

const hour = 3_600_000

func withHeader(body, name string, value any) amqp.Publishing {
	m := persistent(body)
	m.Headers = amqp.Table{name: value}
	return m
}

func delayed(body string, milliseconds int) amqp.Publishing {
	return withHeader(body, "x-opt-delivery-delay", milliseconds)
}

func (a *app) delayedIn(queue string) int {
	a.t.Helper()
	var q struct {
		Delayed int `json:"messages_delayed"`
	}
	a.sync()
	a.broker.API().Get(brokertest.Path("queues", "/", queue), &q)
	return q.Delayed
}

// waited checks that at least so many milliseconds have passed.
func (a *app) waited(since time.Time, milliseconds int) {
	a.t.Helper()
	if passed := time.Since(since); passed < time.Duration(milliseconds)*time.Millisecond {
		a.t.Fatalf("it came after %v, and was to wait %d ms", passed, milliseconds)
	}
}

func TestADelayedMessageNeverComesEarlyAndBlocksNothing(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind)
		deliveries := a.subscribe("q", nil)
		a.publish("", "q", delayed("tomorrow", 24*hour))
		for _, value := range []any{int16(30), int64(30), "30", []byte("30"), " 30 ", 29.5, float32(30)} {
			sent := time.Now()
			a.publish("", "q", withHeader("soon", "x-opt-delivery-delay", value))
			a.receives(deliveries, "soon")
			a.waited(sent, 30)
		}
		due := time.Now().Add(50 * time.Millisecond).Truncate(time.Millisecond)
		a.publish("", "q", withHeader("timed", "x-opt-delivery-time", strconv.FormatInt(due.UnixMilli(), 10)))
		a.receives(deliveries, "timed")
		a.waited(due, 0)
		for _, past := range []any{0, int64(1), nil, time.Now().Add(-time.Minute)} {
			a.publish("", "q", withHeader("now", "x-opt-delivery-time", past))
			a.receives(deliveries, "now")
		}
		a.publish("", "q", withHeader("later", "x-opt-delivery-time", time.Now().Add(time.Hour)))
		a.equal("ready and delayed", []int{a.ready("q"), a.delayedIn("q")}, []int{0, 2})
	})
}

func TestABadDelayIsRefusedByName(t *testing.T) {
	a := startApp(t)
	a.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	a.boundQueue("q", "later", "", nil)
	for _, header := range []string{"x-delay", "x-opt-delivery-delay", "x-opt-delivery-time"} {
		for _, value := range []any{-1, "-1", "soon", "5s", "", true, math.NaN(), math.Inf(1), int64(math.MaxInt64), "99999999999999999999", amqp.Table{}} {
			b := a.sibling()
			b.post("later", "", withHeader("", header, value))
			b.ended(amqp.PreconditionFailed, header)
		}
	}
	a.equal("a header that only a delayed exchange heeds", a.publish("", "q", withHeader("plain", "x-delay", "soon")), "ack")
	a.drains("q", "plain")
	for _, key := range []string{"x-consumer-timeout", "x-deduplication-window", "x-delayed-retry-min", "x-delayed-retry-max", "x-cache-ttl"} {
		for _, value := range []any{-1, "soon", int64(math.MaxInt64)} {
			a.refused(a.sibling().tryQueue("bad", amqp.Table{key: value}), amqp.PreconditionFailed, key)
		}
	}
}

func TestTheDelayedExchangeRoutesAsItsTypeAndDelaysOnlyWhatIsBehindIt(t *testing.T) {
	a := startApp(t)
	a.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "topic"})
	a.exchange("front", "fanout", nil)
	a.must(a.ExchangeBind("later", "", "front", false, nil))
	a.boundQueue("behind", "later", "order.*", nil)
	a.boundQueue("beside", "front", "", nil)
	a.restart()
	a.equal("an unmatched key", a.publish("later", "invoice", withHeader("", "x-delay", hour)), "returned")
	a.publish("later", "order.paid", withHeader("direct", "x-delay", hour))
	a.publish("front", "order.paid", withHeader("chained", "x-delay", hour))
	a.publish("later", "order.paid", persistent("now"))
	a.drains("beside", "chained")
	a.drains("behind", "now")
	a.equal("delayed", a.delayedIn("behind"), 2)

	sent := time.Now()
	a.publish("later", "order.paid", withHeader("soon", "x-delay", 40))
	d := a.take("behind")
	a.waited(sent, 40)
	a.equal("what it came with", []any{d.Exchange, d.RoutingKey, d.Headers["x-delay"]}, []any{"later", "order.paid", int32(40)})

	for _, arguments := range []amqp.Table{nil, {"x-delayed-type": "x-delayed-message"}, {"x-delayed-type": "direct"}} {
		a.refused(a.sibling().ExchangeDeclare("later", "x-delayed-message", true, false, false, false, arguments), amqp.PreconditionFailed, "x-delayed-type")
	}
}

func TestDelayedMessagesOutliveARestartCountAgainstLimitsAndBlockADelete(t *testing.T) {
	a := startApp(t)
	a.queue("refusing", amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	a.equal("outcomes", a.sendAs("refusing", "a b c", delayed("", hour)), "ack ack nack")
	a.restart()
	a.equal("a message for now", a.send("refusing", "d"), "nack")
	_, err := a.sibling().QueueDelete("refusing", false, true, false)
	a.refused(err, amqp.PreconditionFailed, "not empty")
	purged, err := a.QueuePurge("refusing", false)
	a.equal("purged", []any{purged, err, a.delayedIn("refusing")}, []any{2, nil, 0})

	a.mortalQueue("dropping", amqp.Table{"x-max-length": 2})
	deliveries := a.subscribe("dropping", nil)
	for _, hours := range []int{3, 1, 2, 4} {
		a.publish("", "dropping", delayed(strconv.Itoa(hours), hours*hour))
	}
	a.drains("dead", "1 2")
	a.equal("delayed, and delivered early", []int{a.delayedIn("dropping"), len(deliveries)}, []int{2, 0})
	_, err = a.QueueDelete("dropping", false, false, false)
	a.must(err)
	a.restart()
	a.queue("dropping")
	a.equal("delayed in a new queue of that name", a.delayedIn("dropping"), 0)
}

func TestATimeToLiveStartsWhenADelayEnds(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", amqp.Table{"x-message-ttl": 0})
	deliveries, sent := a.subscribe("q", nil), time.Now()
	a.publish("", "q", delayed("served", 20))
	a.must(a.receives(deliveries, "served").Ack(false))
	a.must(a.Cancel("q", false))
	a.publish("", "q", delayed("expired", 50))
	a.drains("dead", "expired")
	a.waited(sent, 70)
}

func TestATransactionKeepsItsDelaysWhateverItsSize(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	tx := a.sibling().transactional()
	for _, count := range []int{1, 20} { // the second goes through a journal
		for range count {
			m := delayed("", hour)
			m.Body = make([]byte, 100<<10)
			tx.post("", "q", m)
		}
		tx.must(tx.TxCommit())
	}
	a.equal("ready and delayed", []int{a.ready("q"), a.delayedIn("q")}, []int{0, 21})
}

func TestADelayedFanoutIsStoredOnceWhenItIsReleased(t *testing.T) {
	const queues, size = 40, 1 << 20
	a := startApp(t)
	for i := range queues {
		a.boundQueue(fmt.Sprint("q", i), "amq.fanout", "", nil)
	}
	for range 2 {
		m := delayed("", 500)
		m.Body = make([]byte, size)
		a.publish("amq.fanout", "", m)
	}
	for i := range queues {
		testenv.Eventually(t, "they are released", func() bool { return a.ready(fmt.Sprint("q", i)) == 2 })
	}
	a.must(a.broker.Close())
	var stored int64
	a.must(filepath.Walk(a.broker.Config.DataDir, func(_ string, info fs.FileInfo, err error) error {
		stored += info.Size()
		return err
	}))
	if stored > queues*size/2 {
		t.Errorf("the data folder has %d MiB", stored>>20)
	}
}
