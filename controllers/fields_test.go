package controllers_test

import (
	"maps"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func (w *world) queueArguments(name string) map[string]any {
	arguments := maps.Clone(w.object("queues", name)["arguments"].(map[string]any))
	delete(arguments, "x-queue-type")
	return arguments
}

// failUntil requeues every message of a queue until another queue has one, and gives how many deliveries that took.
func (w *world) failUntil(queue, other string) (deliveries int) {
	c := w.channel()
	defer c.Close()
	testenv.Eventually(w, "the message reaches "+other, func() bool {
		delivery, found, err := c.Get(queue, false)
		if check(err); found {
			deliveries++
			check(delivery.Reject(true))
		}
		return w.has("queues", other) && w.depth(other) > 0
	})
	return deliveries
}

func TestMovingArgumentsToTheirFieldsChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "failed", "").ready()
	q := w.create("Queue", "q", `arguments: {x-message-ttl: 0, x-expires: 5400000, x-max-length: 0, x-max-length-bytes: 1610612736,
		x-overflow: reject-publish, x-max-priority: 5, x-single-active-consumer: true, x-dead-letter-exchange: "", x-dead-letter-routing-key: failed}`).ready()
	before := w.queueArguments("q")
	q.edit(`arguments: null, messageTTL: 0s, expires: 1.5h, maxLength: 0, maxBytes: 1.5Gi,
		overflow: reject-publish, maxPriority: 5, singleActiveConsumer: true, deadLetter: {queue: failed}`).ready()
	w.expect("arguments", before, w.queueArguments("q"))

	q.edit("maxPriority: 9").is("Mismatch", "maxPriority (x-max-priority) is 5, not 9")
	q.edit("maxPriority: 5, arguments: {x-expires: 5400000}").is("Rejected", "expires and the argument x-expires")
	w.create("Queue", "group", "deadLetter: {exchange: x}, arguments: {x-dead-letter-routing-key: k}").is("Rejected", "deadLetter and the argument x-dead-letter-routing-key")
	w.create("Queue", "plain", "singleActiveConsumer: false").ready()
	w.expect("arguments", "map[]", w.queueArguments("plain"))
}

func TestFieldsForTimeAndDuplicatesAreEditedInPlace(t *testing.T) {
	if !onWarren() {
		t.Skip("RabbitMQ has none of them")
	}
	w := newWorld(t)
	q := w.create("Queue", "q", "retry: {attempts: 2}").ready()
	w.fill("q", 1)
	w.expect("deliveries", 2, w.failUntil("q", "warren.parked"))

	w.create("Queue", "failed", "").ready()
	w.fill("q", 1)
	q.edit("retry: {attempts: 3, delay: 1ms, maxDelay: 1m}, deadLetter: {queue: failed}, consumerTimeout: 5m, deduplication: {window: 10m}").
		ready().hasEvent("Normal Updated", "retry.delay (x-delayed-retry-min) is unset, not 1")
	w.expect("arguments", "map[x-consumer-timeout:300000 x-dead-letter-exchange: x-dead-letter-routing-key:failed x-deduplication-window:600000 "+
		"x-delayed-retry-backoff:exponential x-delayed-retry-max:60000 x-delayed-retry-min:1 x-delayed-retry-type:all x-delivery-limit:2]", w.queueArguments("q"))
	w.expect("deliveries", 3, w.failUntil("q", "failed"))
	q.edit("retry: null, deadLetter: null, consumerTimeout: null, deduplication: null").ready()
	w.expect("arguments", "map[]", w.queueArguments("q"))
}

func TestFieldWorksOrIsRefusedByName(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "failed", "").ready()
	for name, test := range map[string]struct{ spec, says string }{
		"delay":    {"type: quorum, retry: {delay: 1s}", "retry.delay"},
		"window":   {"deduplication: {window: 1m}", "deduplication.window"},
		"timeout":  {"consumerTimeout: 5m", "consumerTimeout"},
		"classic":  {"retry: {attempts: 3}, deadLetter: {queue: failed}", "retry.attempts"},
		"nowhere":  {"type: quorum, retry: {attempts: 3}", "retry.attempts"},
		"overflow": {"type: quorum, overflow: reject-publish-dlx", "overflow"},
	} {
		if q := w.create("Queue", name, "%s", test.spec); onWarren() {
			q.ready()
		} else {
			q.is("Rejected", "RabbitMQ", test.says)
			w.expect(name+" exists", false, w.has("queues", name))
		}
	}
	w.create("Queue", "raw", "arguments: {x-consumer-timeout: 60000, x-deduplication-window: 5}").ready()
	w.create("Policy", "timeout", "pattern: raw, definition: {consumer-timeout: 60000}").ready()
}

func TestAttemptsOfAQuorumQueueHoldOnEveryBroker(t *testing.T) {
	w := newWorld(t)
	w = w.in(w.unique("v"))
	w.create("Vhost", w.vhost, "defaultQueueType: quorum").ready()
	w.create("Queue", "failed", "type: classic").ready()
	for name, attempts := range map[string]int{"once": 1, "thrice": 3} {
		w.create("Queue", name, "retry: {attempts: %d}, deadLetter: {queue: failed}", attempts).ready()
		w.expect("it has a retry type", onWarren(), w.argument("queues", name, "x-delayed-retry-type") != nil)
		w.fill(name, 1)
		w.expect("deliveries", attempts, w.failUntil(name, "failed"))
		w.drain("failed")
	}
	w.create("Queue", "ranked", "maxPriority: 3").is("Rejected", "maxPriority (x-max-priority) is only for classic")
}

func TestExchangesOfThePluginsTypes(t *testing.T) {
	w := newWorld(t)
	later := w.create("Exchange", "later", "type: x-delayed-message").is("Rejected", "needs x-delayed-type").edit("arguments: {x-delayed-type: headers}")
	once := w.create("Exchange", "once", "type: x-message-deduplication").is("Rejected", "needs x-cache-size").edit("arguments: {x-cache-size: 10}")
	if !onWarren() {
		later.is("Rejected", "x-delayed-message") // it lacks the plugins
		return
	}
	once.ready().edit("arguments: {x-cache-ttl: 60000}").ready()
	later.ready()
	w.create("Queue", "q", "").ready()
	w.create("Binding", "bad", "source: later, destination: q, arguments: {x-match: some}").is("Rejected", "x-match")
	w.create("Binding", "b", "source: once, destination: q").ready()
	c := w.channel()
	for _, body := range []string{"first", "second"} {
		c.publish("once", "any", body, amqp.Table{"x-deduplication-header": "id"})
	}
	w.expect("messages", "[first]", w.drain("q"))
	later.edit("arguments: {x-delayed-type: topic}").is("Mismatch", "x-delayed-type")
}
