package broker_test

import (
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

// app is an application with one channel. Its helpers end the test on an error. They write a run of
// messages as their bodies with spaces between, and a star after one that is flagged as redelivered.
type app struct {
	*amqp.Channel
	t       *testing.T
	broker  *brokertest.Broker
	conn    *amqp.Connection
	closed  chan *amqp.Error
	returns chan amqp.Return
}

// startApp runs the test in parallel, on a broker of its own, with a channel in confirm mode.
func startApp(t *testing.T, options ...func(*broker.Config)) *app {
	t.Helper()
	t.Parallel()
	return connectApp(t, brokertest.Start(t, options...)).confirming()
}

func connectApp(t *testing.T, b *brokertest.Broker) *app {
	t.Helper()
	return (&app{t: t, broker: b, conn: b.Dial()}).sibling()
}

// sibling opens another channel on the same connection.
func (a *app) sibling() *app {
	a.t.Helper()
	ch, err := a.conn.Channel()
	a.must(err)
	return &app{ch, a.t, a.broker, a.conn, ch.NotifyClose(make(chan *amqp.Error, 1)), ch.NotifyReturn(make(chan amqp.Return, 100))}
}

// stranger opens a channel on a new connection.
func (a *app) stranger() *app {
	a.t.Helper()
	return connectApp(a.t, a.broker)
}

func (a *app) confirming() *app {
	a.t.Helper()
	a.must(a.Confirm(false))
	return a
}

func (a *app) transactional() *app {
	a.t.Helper()
	a.must(a.Tx())
	return a
}

func (a *app) prefetching(count int) *app {
	a.t.Helper()
	a.must(a.Qos(count, 0, false))
	return a
}

// restart stops and starts the broker, which loses what a crash would, and connects again.
func (a *app) restart() {
	a.t.Helper()
	a.broker.RestartWithoutHandover()
	*a = *a.stranger().confirming()
}

// handOver is a planned restart.
func (a *app) handOver() {
	a.t.Helper()
	a.broker.Restart()
	*a = *a.stranger().confirming()
}

func (a *app) must(err error) {
	a.t.Helper()
	testenv.Must(a.t, err)
}

func (a *app) equal(what string, got, want any) {
	a.t.Helper()
	if !reflect.DeepEqual(got, want) {
		a.t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// refused checks the reply code of an error, and that its text names the cause.
func (a *app) refused(err error, code int, cause string) {
	a.t.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e.Code != code || !strings.Contains(e.Reason, cause) {
		a.t.Fatalf("got %v, want code %d with %q", err, code, cause)
	}
}

// ended waits for the broker to close the channel or its connection.
func (a *app) ended(code int, cause string) {
	a.t.Helper()
	a.refused(testenv.Receive(a.t, a.closed), code, cause)
}

// sync returns once the broker has dealt with all that was sent on the channel.
func (a *app) sync() {
	a.t.Helper()
	a.must(a.ExchangeDeclarePassive("amq.direct", "", false, false, false, false, nil))
}

var quorum = amqp.Table{"x-queue-type": "quorum"}

// eachQueueType runs a test of what holds for classic and quorum queues alike.
func eachQueueType(t *testing.T, test func(a *app, kind amqp.Table)) {
	t.Parallel()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) { test(startApp(t), amqp.Table{"x-queue-type": kind}) })
	}
}

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

func (a *app) tryQueue(name string, arguments ...amqp.Table) error {
	merged := amqp.Table{}
	for _, table := range arguments {
		maps.Copy(merged, table)
	}
	_, err := a.QueueDeclare(name, true, false, false, false, merged)
	return err
}

// queue declares a durable queue with all those arguments.
func (a *app) queue(name string, arguments ...amqp.Table) {
	a.t.Helper()
	a.must(a.tryQueue(name, arguments...))
}

// mortalQueue is queue, with dead letters going to a queue named "dead".
func (a *app) mortalQueue(name string, arguments ...amqp.Table) {
	a.t.Helper()
	a.queue("dead")
	a.queue(name, append(arguments, deadLettersTo("dead"))...)
}

func (a *app) exchange(name, kind string, arguments amqp.Table) {
	a.t.Helper()
	a.must(a.ExchangeDeclare(name, kind, true, false, false, false, arguments))
}

// boundQueue declares a durable queue and binds it.
func (a *app) boundQueue(name, exchange, key string, match amqp.Table) {
	a.t.Helper()
	a.queue(name)
	a.must(a.QueueBind(name, key, exchange, false, match))
}

func (a *app) hasQueue(name string) bool {
	a.t.Helper()
	return a.found(func(probe *app) error {
		_, err := probe.QueueDeclarePassive(name, false, false, false, false, nil)
		return err
	})
}

func (a *app) hasExchange(name string) bool {
	a.t.Helper()
	return a.found(func(probe *app) error { return probe.ExchangeDeclarePassive(name, "", false, false, false, false, nil) })
}

func (a *app) found(look func(*app) error) bool {
	a.t.Helper()
	probe := a.sibling()
	defer probe.Close()
	err := look(probe)
	if err != nil {
		a.refused(err, amqp.NotFound, "")
	}
	return err == nil
}

func (a *app) inspect(queue string) amqp.Queue {
	a.t.Helper()
	q, err := a.QueueDeclarePassive(queue, false, false, false, false, nil)
	a.must(err)
	return q
}

func (a *app) ready(queue string) int {
	a.t.Helper()
	return a.inspect(queue).Messages
}

// post publishes without waiting.
func (a *app) post(exchange, key string, m amqp.Publishing) *amqp.DeferredConfirmation {
	a.t.Helper()
	confirm, err := a.PublishWithDeferredConfirm(exchange, key, true, false, m)
	a.must(err)
	return confirm
}

// publish gives "ack", "nack" or "returned" or, with no confirm to come, "sent".
func (a *app) publish(exchange, key string, m amqp.Publishing) string {
	a.t.Helper()
	confirm := a.post(exchange, key, m)
	switch {
	case confirm == nil:
		return "sent"
	case !a.acked(confirm):
		return "nack"
	case len(a.returns) > 0:
		<-a.returns
		return "returned"
	}
	return "ack"
}

func (a *app) acked(confirm *amqp.DeferredConfirmation) bool {
	a.t.Helper()
	done := make(chan bool, 1)
	go func() { done <- confirm.Wait() }()
	return testenv.Receive(a.t, done)
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

// send publishes a persistent message for each word, and gives their outcomes.
func (a *app) send(queue, words string) string {
	a.t.Helper()
	return a.sendAs(queue, words, persistent(""))
}

func (a *app) sendAs(queue, words string, m amqp.Publishing) string {
	a.t.Helper()
	var outcomes []string
	for word := range strings.FieldsSeq(words) {
		m.Body = []byte(word)
		outcomes = append(outcomes, a.publish("", queue, m))
	}
	return strings.Join(outcomes, " ")
}

// take waits for a message, gets it, and leaves it unacknowledged.
func (a *app) take(queue string) (d amqp.Delivery) {
	a.t.Helper()
	testenv.Eventually(a.t, queue+" has a message", func() (found bool) {
		var err error
		d, found, err = a.Get(queue, false)
		a.must(err)
		return found
	})
	return d
}

// drains waits until the queue has that many messages, and checks that it holds just these.
func (a *app) drains(queue, want string) {
	a.t.Helper()
	var got []string
	for range strings.FieldsSeq(want) {
		d := a.take(queue)
		a.must(d.Ack(false))
		got = append(got, marked(d))
	}
	a.equal("messages in "+queue, strings.Join(got, " "), want)
	a.equal("messages left in "+queue, a.ready(queue), 0)
}

func marked(d amqp.Delivery) string {
	if d.Redelivered {
		return string(d.Body) + "*"
	}
	return string(d.Body)
}

// subscribe starts a consumer, tagged with its queue's name, that acknowledges by hand.
func (a *app) subscribe(queue string, arguments amqp.Table) <-chan amqp.Delivery {
	a.t.Helper()
	deliveries, err := a.Consume(queue, queue, false, false, false, false, arguments)
	a.must(err)
	return deliveries
}

// receives checks a consumer's next messages, and gives the last.
func (a *app) receives(deliveries <-chan amqp.Delivery, want string) (last amqp.Delivery) {
	a.t.Helper()
	var got []string
	for range strings.FieldsSeq(want) {
		last = testenv.Receive(a.t, deliveries)
		got = append(got, marked(last))
	}
	a.equal("deliveries", strings.Join(got, " "), want)
	return last
}
