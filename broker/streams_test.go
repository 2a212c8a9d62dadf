package broker_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

var stream = amqp.Table{"x-queue-type": "stream"}

// reader starts a consumer of the stream "log" on a channel of its own. Its arguments are keys and values, without "x-stream-".
func (a *app) reader(arguments ...any) (*app, <-chan amqp.Delivery) {
	a.t.Helper()
	r := a.sibling().prefetching(100)
	return r, r.subscribe("log", streamArguments(arguments...))
}

func streamArguments(pairs ...any) amqp.Table {
	table := amqp.Table{}
	for i := 0; i < len(pairs); i += 2 {
		table[fmt.Sprint("x-stream-", pairs[i])] = pairs[i+1]
	}
	return table
}

// reads checks what a new consumer gets first, and gives the last of that.
func (a *app) reads(want string, arguments ...any) amqp.Delivery {
	a.t.Helper()
	r, deliveries := a.reader(arguments...)
	defer r.Close()
	return r.receives(deliveries, want)
}

func offsetOf(d amqp.Delivery) any { return d.Headers["x-stream-offset"] }

func TestAStreamIsReadFromAnyPlaceAndKeepsItsMessages(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream)
	a.send("log", "a b c")
	a.sendAs("log", "d", amqp.Publishing{DeliveryMode: amqp.Transient, Expiration: "0", Priority: 9, Headers: amqp.Table{"x-stream-offset": "forged", "own": int32(1)}})
	for range 2 {
		last := a.reads("a b c d", "offset", "first")
		a.equal("headers", last.Headers, amqp.Table{"x-stream-offset": int64(3), "own": int32(1)})
		a.reads("c d", "offset", 2)
		a.reads("a", "offset", -5)
		a.reads("d", "offset", "last")
		a.reads("a", "offset", "1h")
		a.reads("a", "offset", time.Now().Add(-time.Hour))
		a.equal("messages", a.ready("log"), 4)
		a.restart()
	}
	_, byDefault := a.reader()
	_, next := a.reader("offset", "next")
	_, future := a.reader("offset", time.Now().Add(time.Hour))
	_, beyond := a.reader("offset", 5)
	a.send("log", "e f")
	for _, deliveries := range []<-chan amqp.Delivery{byDefault, next, future} {
		a.equal("offset", offsetOf(a.receives(deliveries, "e f")), int64(5))
	}
	a.receives(beyond, "f")
}

func TestAStreamRefusesWhatRabbitMQsDoes(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream)
	a.queue("plain")
	for key, value := range map[string]any{
		"x-max-length": 1, "x-message-ttl": 1, "x-expires": 1, "x-dead-letter-exchange": "", "x-overflow": "drop-head", "x-max-priority": 1,
		"x-single-active-consumer": true, "x-delivery-limit": 1, "x-queue-mode": "lazy", "x-message-deduplication": true, "x-max-age": "7d",
	} {
		a.refused(a.sibling().tryQueue("other", stream, amqp.Table{key: value}), amqp.PreconditionFailed, key)
	}
	a.refused(a.sibling().tryQueue("other", amqp.Table{"x-max-age": "7D"}), amqp.PreconditionFailed, "only for stream")
	a.refused(a.sibling().tryQueue("warren.parked", stream), amqp.PreconditionFailed, "cannot be a stream")
	_, err := a.sibling().QueueDeclare("other", false, false, false, false, stream)
	a.refused(err, amqp.PreconditionFailed, "durable")

	consume := func(on *app, queue string, noAck bool, arguments amqp.Table) error {
		_, err := on.Consume(queue, "", noAck, false, false, false, arguments)
		return err
	}
	a.refused(consume(a.sibling(), "log", false, nil), amqp.PreconditionFailed, "prefetch count is not set")
	a.refused(consume(a.stranger().prefetching(1), "log", true, nil), amqp.NotImplemented, "automatic acknowledgement")
	a.refused(consume(a.sibling(), "plain", false, streamArguments("offset", "first")), amqp.PreconditionFailed, "x-stream-offset is for another type")
	for key, value := range map[string]any{"x-priority": 1, "x-stream-offset": "oldest", "x-stream-filter": 1, "x-stream-match-unfiltered": "yes", "x-stream-consumer-name": ""} {
		a.refused(consume(a.sibling().prefetching(1), "log", false, amqp.Table{key: value}), amqp.PreconditionFailed, key)
	}
	_, _, err = a.stranger().Get("log", false)
	a.refused(err, amqp.NotImplemented, "basic.get")
	_, err = a.stranger().QueuePurge("log", false)
	a.refused(err, amqp.NotImplemented, "queue.purge")
}

func TestAStreamsFilterIsExact(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream)
	for _, value := range []any{"red", "green", nil, "blue", "red", 7} {
		m := persistent("")
		if value != nil {
			m.Headers = amqp.Table{"x-stream-filter-value": value}
		}
		a.sendAs("log", fmt.Sprint(value), m)
	}
	a.sendAs("log", "end", amqp.Publishing{Headers: amqp.Table{"x-stream-filter-value": "red"}})
	a.reads("red red end", "offset", 0, "filter", "red")
	a.reads("red blue red end", "offset", 0, "filter", []any{"blue", "red"})
	a.reads("red <nil> red 7 end", "offset", 0, "filter", "red", "match-unfiltered", true)
}

func TestAConsumerWithoutANameIsSentEachMessageOnceWithinItsPrefetch(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream)
	a.send("log", "a b c d")
	r := a.sibling().prefetching(1)
	deliveries := r.subscribe("log", streamArguments("offset", "first"))
	first := r.receives(deliveries, "a")
	r.sync()
	a.equal("deliveries past the prefetch", len(deliveries), 0)
	a.must(first.Nack(false, true))
	a.must(r.receives(deliveries, "b").Reject(false))
	a.must(r.receives(deliveries, "c").Ack(false))
	r.receives(deliveries, "d")
}

func TestANamedConsumerResumesAtTheFirstMessageThatItHasNotSettled(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream)
	a.send("log", "a b c d e")
	r, deliveries := a.reader("offset", "first", "consumer-name", "billing")
	a.must(r.receives(deliveries, "a").Ack(false))
	a.must(r.receives(deliveries, "b").Reject(false))
	c := r.receives(deliveries, "c")
	a.must(r.receives(deliveries, "d").Ack(false))
	r.receives(deliveries, "e")
	a.must(c.Nack(false, true))
	r.receives(deliveries, "c*")
	a.must(r.Close())

	a.reads("c* e*", "offset", "next", "consumer-name", "billing")
	a.reads("a", "offset", "first", "consumer-name", "audit")
	late, _ := a.reader("consumer-name", "late")
	a.must(late.Close())
	a.send("log", "f")
	for _, stop := range []func(){a.restart, a.handOver} {
		stop()
		a.reads("c d e f", "offset", "last", "consumer-name", "billing")
		a.reads("f", "consumer-name", "late")
	}

	_, err := a.QueueDelete("log", false, false, false)
	a.must(err)
	a.queue("log", stream)
	a.send("log", "x y z")
	a.restart()
	a.reads("x", "offset", "first", "consumer-name", "billing")
}

func TestASecondConsumerOfANameTakesOverOnceTheFirstHasSettledOrTimedOut(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream)
	first, toFirst := a.reader("consumer-name", "n")
	second := a.sibling().prefetching(1)
	toSecond := second.subscribe("log", amqp.Table{"x-stream-consumer-name": "n", "x-consumer-timeout": 50})
	third, toThird := a.reader("consumer-name", "n")
	a.send("log", "a")
	held := first.receives(toFirst, "a")
	a.must(first.Cancel("log", false))
	a.send("log", "b")
	a.reads("b", "offset", "last")
	second.sync()
	a.equal("deliveries while the first holds one", len(toSecond), 0)
	a.must(held.Ack(false))
	second.receives(toSecond, "b")
	third.receives(toThird, "b*")
}

func TestRetentionRemovesTheOldestMessagesAndKeepsTheOffsets(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream, amqp.Table{"x-max-length-bytes": 3000})
	a.queue("brief", stream, amqp.Table{"x-max-age": "1s"})
	a.queue("empty bodies", stream, amqp.Table{"x-max-length-bytes": 64})
	named, _ := a.reader("consumer-name", "n")
	a.must(named.Close())
	for i := range 10 {
		a.publish("", "log", persistent(fmt.Sprint(i)+strings.Repeat(" ", 999)))
		a.publish("", "empty bodies", persistent(""))
	}
	a.send("brief", "a b")
	a.restart()
	testenv.Eventually(t, "they are trimmed", func() bool { return a.ready("log") == 3 && a.ready("brief") == 0 && a.ready("empty bodies") == 4 })
	for _, from := range [][]any{{"offset", "first"}, {"offset", 2}, {"consumer-name", "n"}} {
		_, deliveries := a.reader(from...)
		a.equal("first offset", offsetOf(testenv.Receive(t, deliveries)), int64(7))
	}
	a.publish("", "log", persistent(strings.Repeat("x", 4000)))
	testenv.Eventually(t, "only the newest is left", func() bool { return a.ready("log") == 1 })
	a.restart()
	deliveries := a.prefetching(1).subscribe("brief", streamArguments("offset", "first"))
	a.send("brief", "c")
	a.equal("offset after all had gone", offsetOf(a.receives(deliveries, "c")), int64(2))
}

func TestManyReadersGetLargeAndSmallMessagesOfAStreamInOrder(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream)
	sizes := []int{10, 70 << 10, 0, 2 << 20, 2 << 20, 5000, 200 << 10, 1}
	var all []<-chan amqp.Delivery
	join := func() {
		for range 3 {
			_, deliveries := a.stranger().reader("offset", "first")
			all = append(all, deliveries)
		}
	}
	join()
	for i, size := range sizes {
		a.publish("", "log", amqp.Publishing{Body: bytes.Repeat([]byte{byte(i)}, size)})
	}
	join()
	for _, deliveries := range all {
		for i, size := range sizes {
			if d := testenv.Receive(t, deliveries); offsetOf(d) != int64(i) || !bytes.Equal(d.Body, bytes.Repeat([]byte{byte(i)}, size)) {
				t.Fatalf("message %d has the offset %v and %d bytes", i, offsetOf(d), len(d.Body))
			}
		}
	}
}

func TestAStreamTakesDelayedMessagesDeadLettersAndTransactionsAndDeduplicates(t *testing.T) {
	a := startApp(t)
	a.queue("log", stream, amqp.Table{"x-deduplication-window": 60_000})
	a.queue("work", deadLettersTo("log"))
	_, deliveries := a.reader()
	a.sendAs("log", "once again", amqp.Publishing{MessageId: "1"})
	a.sendAs("log", "late", amqp.Publishing{Headers: amqp.Table{"x-opt-delivery-delay": 20}})
	a.equal("offset", offsetOf(a.receives(deliveries, "once late")), int64(1))
	a.send("work", "dead")
	a.must(a.take("work").Reject(false))
	a.receives(deliveries, "dead")
	tx := a.sibling().transactional()
	tx.send("log", "undone")
	a.must(tx.TxRollback())
	tx.send("log", "t1 t2")
	a.must(tx.TxCommit())
	a.equal("offset", offsetOf(a.receives(deliveries, "t1 t2")), int64(4))

	_, err := a.sibling().QueueDelete("log", false, true, false)
	a.refused(err, amqp.PreconditionFailed, "not empty")
	count, err := a.QueueDelete("log", false, false, false)
	a.must(err)
	a.equal("deleted messages", count, 5)
	testenv.Eventually(t, "the consumer is cancelled", func() bool { _, open := <-deliveries; return !open })
}
