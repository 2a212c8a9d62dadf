package broker_test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

const anHour = 3_600_000

func expiring(milliseconds int) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Expiration: strconv.Itoa(milliseconds)}
}

func TestTheShorterOfTwoTTLsEndsAMessage(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.mortalQueue("brief", kind, amqp.Table{"x-message-ttl": 20})
		a.mortalQueue("lasting", kind, amqp.Table{"x-message-ttl": anHour})
		a.sendAs("brief", "by-queue", expiring(anHour))
		a.drains("dead", "by-queue")
		a.sendAs("lasting", "by-message", expiring(20))
		a.send("lasting", "alive")
		a.drains("dead", "by-message")
		a.drains("lasting", "alive")
	})
}

// outlast returns once a message with that TTL, published now, has expired.
func (a *app) outlast(milliseconds int) {
	a.t.Helper()
	a.queue("rung")
	a.queue("clock", deadLettersTo("rung"))
	a.sendAs("clock", "tick", expiring(milliseconds))
	a.drains("rung", "tick")
}

func TestAnExpiredMessageWaitsForTheHeadAndIsNeverDelivered(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.mortalQueue("q", kind)
		a.send("q", "first")
		a.sendAs("q", "stale", expiring(10))
		a.send("q", "last")
		a.outlast(10)
		a.equal("ready", a.ready("q"), 3)
		a.receives(a.subscribe("q", nil), "first last")
		a.drains("dead", "stale")
	})
}

func TestATTLOfZeroReachesOnlyAWaitingConsumer(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.mortalQueue("q", kind, amqp.Table{"x-message-ttl": 0})
		a.equal("outcome", a.send("q", "early"), "ack")
		deliveries := a.prefetching(1).subscribe("q", nil)
		a.send("q", "timely busy")
		a.must(a.receives(deliveries, "timely").Reject(true))
		a.drains("dead", "early busy timely")
	})
}

func TestAQueueExpiresOnlyWhileItHasNoConsumer(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		// Without waiting, so that the consumer is there long before the lease ends.
		arguments := amqp.Table{"x-expires": 1000, "x-queue-type": kind["x-queue-type"]}
		_, err := a.QueueDeclare("used", true, false, false, true, arguments)
		a.must(err)
		a.subscribe("used", nil)
		a.mortalQueue("idle", arguments)
		gone := func(queue string) {
			// A passive declare would renew the lease. A publish does not.
			testenv.Eventually(a.t, queue+" expires", func() bool { return a.send(queue, "probe") == "returned" })
		}
		gone("idle")
		a.drains("dead", "")
		a.must(a.Cancel("used", false))
		a.equal("the lease starts anew", a.send("used", "probe"), "ack")
		gone("used")
	})
}
