package broker_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestARedeclareMustMatchInAllThatMatters(t *testing.T) {
	a := startApp(t)
	a.queue("q", amqp.Table{"x-max-length": int16(9)})
	a.queue("q", amqp.Table{"x-max-length": int64(9), "x-queue-type": "classic", "team": "billing"})
	same := amqp.Table{"x-max-length": 9}
	a.refused(a.sibling().tryQueue("q"), amqp.PreconditionFailed, "x-max-length")
	a.refused(a.sibling().tryQueue("q", same, amqp.Table{"x-message-ttl": 5}), amqp.PreconditionFailed, "x-message-ttl")
	a.refused(a.sibling().tryQueue("q", same, quorum), amqp.PreconditionFailed, "x-queue-type")
	_, err := a.sibling().QueueDeclare("q", false, false, false, false, same)
	a.refused(err, amqp.PreconditionFailed, "'durable'")
	_, err = a.sibling().QueueDeclare("q", true, true, false, false, same)
	a.refused(err, amqp.PreconditionFailed, "'auto_delete'")
	_, err = a.sibling().QueueDeclare("q", true, false, true, false, same)
	a.refused(err, amqp.ResourceLocked, "exclusive")
}

func TestAnArgumentThatCannotWorkIsRefusedByName(t *testing.T) {
	a := startApp(t)
	for key, value := range map[string]any{
		"x-message-ttl": -1, "x-expires": 0, "x-max-length": "ten", "x-max-length-bytes": 1.5, "x-overflow": "spill",
		"x-max-priority": 256, "x-dead-letter-routing-key": "no-exchange", "x-delivery-limit": 3, "x-single-active-consumer": "yes",
	} {
		a.refused(a.sibling().tryQueue("q", amqp.Table{key: value}), amqp.PreconditionFailed, key)
	}
	a.refused(a.sibling().tryQueue("q", amqp.Table{"x-queue-type": "mirrored"}), amqp.PreconditionFailed, "mirrored")
	a.refused(a.sibling().tryQueue("amq.mine"), amqp.AccessRefused, "amq.")
	a.equal("the queue exists", a.hasQueue("q"), false)
}

func TestTheEmptyNameIsANewQueueAndThenMeansThatQueue(t *testing.T) {
	a := startApp(t)
	first, err := a.QueueDeclare("", false, false, false, false, nil)
	a.must(err)
	second, err := a.QueueDeclare("", false, false, false, false, nil)
	a.must(err)
	if !strings.HasPrefix(first.Name, "amq.gen-") || first.Name == second.Name {
		t.Fatalf("the names are %q and %q", first.Name, second.Name)
	}
	a.must(a.QueueBind("", "", "amq.direct", false, nil))
	a.publish("amq.direct", second.Name, persistent("named"))
	a.drains(second.Name, "named")
	_, err = a.sibling().QueuePurge("", false)
	a.refused(err, amqp.NotFound, "previously declared")
}

func TestAnExclusiveQueueBelongsToItsConnection(t *testing.T) {
	a := startApp(t)
	owner := a.stranger()
	_, err := owner.QueueDeclare("private", true, false, true, false, nil)
	a.must(err)
	_, err = owner.QueueDeclare("private", false, false, true, false, nil)
	a.must(err)

	_, _, err = a.sibling().Get("private", true)
	a.refused(err, amqp.ResourceLocked, "private")
	_, err = a.sibling().QueueDelete("private", false, false, false)
	a.refused(err, amqp.ResourceLocked, "private")
	a.refused(a.sibling().QueueBind("private", "k", "amq.direct", false, nil), amqp.ResourceLocked, "private")
	a.equal("anyone may publish", a.send("private", "hello"), "ack")

	a.must(owner.Close())
	owner.sibling().drains("private", "hello")
	a.must(owner.conn.Close())
	a.equal("it outlives its connection", a.hasQueue("private"), false)
}

func TestAnAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	a := startApp(t)
	_, err := a.QueueDeclare("q", false, true, false, false, nil)
	a.must(err)
	a.send("q", "got")
	a.drains("q", "got")
	first, second := a.sibling(), a.stranger()
	first.subscribe("q", nil)
	second.subscribe("q", nil)
	a.must(first.Cancel("q", false))
	a.equal("consumers", a.inspect("q").Consumers, 1)
	a.must(second.conn.Close())
	a.equal("it exists", a.hasQueue("q"), false)
}

func TestPurgeTakesReadyMessagesAndSparesDeliveredOnes(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.mortalQueue("q", kind)
		a.send("q", "held gone gone")
		held := a.take("q")
		purged, err := a.QueuePurge("q", false)
		a.must(err)
		a.equal("purged", purged, 2)
		a.must(held.Reject(true))
		a.drains("q", "held*")
		a.drains("dead", "")
	})
}

func TestDeleteHeedsItsConditionsAndCancelsConsumers(t *testing.T) {
	a := startApp(t)
	a.boundQueue("q", "amq.fanout", "", nil)
	consumer := a.stranger().prefetching(1)
	cancelled := consumer.NotifyCancel(make(chan string, 1))
	deliveries := consumer.subscribe("q", nil)
	a.send("q", "held waiting")
	held := a.receives(deliveries, "held")

	_, err := a.sibling().QueueDelete("q", true, false, false)
	a.refused(err, amqp.PreconditionFailed, "in use")
	_, err = a.sibling().QueueDelete("q", false, true, false)
	a.refused(err, amqp.PreconditionFailed, "not empty")
	for _, want := range []int{1, 0} {
		count, err := a.QueueDelete("q", false, false, false)
		a.must(err)
		a.equal("deleted messages", count, want)
	}
	a.equal("cancelled consumer", testenv.Receive(t, cancelled), "q")

	a.queue("q")
	a.must(held.Reject(true))
	consumer.sync()
	a.equal("through the old binding", a.publish("amq.fanout", "", persistent("late")), "returned")
	a.drains("q", "")
}
