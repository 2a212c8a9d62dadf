package broker_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestConsumersTakeTurns(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind)
		first, second, third := a.sibling().subscribe("q", nil), a.stranger().subscribe("q", nil), a.sibling().subscribe("q", nil)
		a.send("q", "1 2 3 4 5 6 7")
		a.receives(first, "1 4 7")
		a.receives(second, "2 5")
		a.receives(third, "3 6")
	})
}

func TestPrefetchIsAWindowThatAcksMove(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind)
		a.send("q", "1 2 3 4 5 6")
		deliveries := a.prefetching(2).subscribe("q", nil)
		a.prefetching(100) // holds only for later consumers
		second := a.receives(deliveries, "1 2")
		a.equal("ready", a.ready("q"), 4)
		a.must(second.Ack(false))
		third := a.receives(deliveries, "3")
		a.equal("ready", a.ready("q"), 3)
		a.must(third.Ack(true))
		a.receives(deliveries, "4 5")
		a.equal("ready", a.ready("q"), 1)
	})
}

func TestPrefetchDoesNotHoldBackAConsumerWithoutAcks(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("q", "1 2 3")
	deliveries, err := a.prefetching(1).Consume("q", "", true, false, false, false, nil)
	a.must(err)
	a.receives(deliveries, "1 2 3")
	a.restart()
	a.drains("q", "")
}

func TestAChannelsPrefetchIsSharedFairlyByItsConsumers(t *testing.T) {
	a := startApp(t)
	a.queue("left")
	a.queue("right")
	a.send("left", strings.Repeat("l ", 20))
	a.send("right", strings.Repeat("r ", 20))
	a.must(a.Qos(1, 0, true))
	a.subscribe("left", nil)
	a.subscribe("right", nil)
	for tag := range uint64(10) {
		a.equal("ready", a.ready("left")+a.ready("right"), 39-int(tag))
		a.must(a.Ack(tag+1, false))
	}
	if left, right := a.ready("left"), a.ready("right"); max(left, right) > 16 {
		t.Fatalf("%d and %d messages are left of 20 each", left, right)
	}
	a.prefetching(0) // also lifts the channel's limit
	a.equal("ready", a.ready("left")+a.ready("right"), 0)
}

func TestRequeuedMessagesGoBackToTheirPlaces(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.sendAs("q", "1 2", amqp.Publishing{})
	a.send("q", "3 4 5")
	for range 4 {
		a.take("q")
	}
	a.must(a.Reject(4, true))
	a.must(a.Ack(2, false))
	a.must(a.Nack(3, true, true))
	a.drains("q", "1* 3* 4* 5")
}

func TestWhatAConsumerLeavesUnansweredIsDeliveredAgain(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind)
		for _, leave := range []func(*app) error{
			func(c *app) error { return c.Close() },
			func(c *app) error { return c.conn.Close() },
			func(c *app) error { return c.Ack(99, false) },
			func(c *app) error { return c.Recover(true) }, //nolint:staticcheck // clients still send it
		} {
			a.send("q", "1 2 3")
			consumer := a.stranger()
			a.must(a.receives(consumer.subscribe("q", nil), "1 2 3").Ack(false))
			a.must(consumer.Cancel("q", false))
			a.equal("ready after a cancel", a.ready("q"), 0)
			a.must(leave(consumer))
			a.drains("q", "1* 2*")
		}
	})
}

func TestSettlingADeliveryTwiceClosesTheChannel(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("q", "1 2")
	consumer := a.sibling()
	consumer.take("q")
	second := consumer.take("q")
	a.must(second.Ack(false))
	a.must(second.Ack(true))
	consumer.ended(amqp.PreconditionFailed, "unknown delivery tag 2")
	a.drains("q", "1*")
}

func TestOneForgottenDeliveryOutlastsThousandsOfSettledOnes(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.sendNumbered("q", 0, 5000, amqp.Publishing{})
	deliveries := a.prefetching(100).subscribe("q", nil)
	for i := range 5000 {
		if d := testenv.Receive(t, deliveries); i != 0 && i != 2500 {
			a.must(d.Ack(false))
		}
	}
	a.must(a.Ack(2501, false))
	a.must(a.Reject(1, true))
	a.equal("the message that came back", numberOf(testenv.Receive(t, deliveries)), 0)
}

func TestAHigherPriorityConsumerIsServedWhileItHasRoom(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind)
		spare := a.sibling().subscribe("q", amqp.Table{"x-priority": -1})
		preferred := a.prefetching(2).subscribe("q", amqp.Table{"x-priority": 4})
		a.send("q", "1 2 3 4")
		a.must(a.receives(preferred, "1 2").Ack(false))
		a.send("q", "5 6")
		a.receives(preferred, "5")
		a.receives(spare, "3 4 6")
	})
}

func TestAnExclusiveConsumerIsAlone(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	consume := func(c *app, exclusive bool) error {
		_, err := c.Consume("q", "tag", false, exclusive, false, false, nil)
		return err
	}
	a.must(consume(a, true))
	a.refused(consume(a.sibling(), false), amqp.AccessRefused, "exclusive use")
	a.must(a.Cancel("tag", false))
	a.must(consume(a, false))
	a.refused(consume(a.sibling(), true), amqp.AccessRefused, "exclusive use")
}

var singleActive = amqp.Table{"x-single-active-consumer": true}

func TestASingleActiveConsumerHandsOverWhenItGoes(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind, singleActive)
		first := a.stranger().prefetching(2)
		active, standby := first.subscribe("q", nil), a.sibling().subscribe("q", nil)
		a.send("q", "1 2 3")
		a.receives(active, "1 2")
		a.equal("ready though the standby has room", a.ready("q"), 1)
		a.must(first.conn.Close())
		a.receives(standby, "1* 2* 3")
	})
}

func TestTheNextSingleActiveConsumerIsTheOneWithTheHighestPriority(t *testing.T) {
	a := startApp(t)
	a.queue("q", singleActive)
	first := a.sibling()
	active := first.subscribe("q", nil)
	a.sibling().subscribe("q", nil)
	preferred := a.sibling().subscribe("q", amqp.Table{"x-priority": 1})
	a.send("q", "1")
	a.must(a.receives(active, "1").Ack(false))
	a.must(first.Close())
	a.send("q", "2")
	a.receives(preferred, "2")
}
