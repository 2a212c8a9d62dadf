package broker_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAQuorumQueueIsDurableSharedAndPermanent(t *testing.T) {
	a := startApp(t)
	for _, flags := range []struct{ durable, autoDelete, exclusive bool }{{false, false, false}, {true, true, false}, {true, false, true}} {
		_, err := a.sibling().QueueDeclare("q", flags.durable, flags.autoDelete, flags.exclusive, false, quorum)
		a.refused(err, amqp.PreconditionFailed, "quorum")
	}
	a.refused(a.sibling().tryQueue("q", quorum, amqp.Table{"x-max-priority": 3}), amqp.PreconditionFailed, "x-max-priority")
	a.queue("q", quorum)
	a.sendAs("q", "transient", amqp.Publishing{DeliveryMode: amqp.Transient})
	a.restart()
	a.drains("q", "transient")
}

func TestAMessageIsCountedEachTimeItComesBackUntilTheLimit(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", quorum, amqp.Table{"x-delivery-limit": 2})
	a.send("q", "poison")
	first := a.take("q")
	a.equal("first headers", len(first.Headers), 0)
	a.must(first.Reject(true))

	crashing := a.stranger()
	a.equal("count after a reject", crashing.take("q").Headers["x-delivery-count"], int64(1))
	a.must(crashing.conn.Close())
	a.equal("count after a close", a.take("q").Headers["x-delivery-count"], int64(2))

	a.restart()
	last := a.take("q")
	a.equal("count after the broker's own stop", last.Headers["x-delivery-count"], int64(2))
	a.must(last.Nack(false, true))
	a.equal("deaths", deathsOf(a.take("dead")), "q/delivery_limit/1")
	a.drains("q", "")
}

func TestTheDeliveryLimitIsTwentyUnlessItIsLifted(t *testing.T) {
	a := startApp(t)
	a.queue("default", quorum)
	a.queue("lifted", quorum, amqp.Table{"x-delivery-limit": -1})
	for queue, left := range map[string]string{"default": "", "lifted": "m*"} {
		a.send(queue, "m")
		for range 21 {
			a.must(a.take(queue).Reject(true))
		}
		a.drains(queue, left)
	}
}

func TestAQuorumQueueRedeliversFirstAndInTheOrderOfReturn(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum)
	a.send("q", "1 2 3 4")
	for range 3 {
		a.take("q")
	}
	a.sendAs("q", "high", prioritized(9))
	for _, tag := range []uint64{2, 3, 1} {
		a.must(a.Reject(tag, true))
	}
	a.drains("q", "2* 3* 1* high 4")
}

func TestAHigherPriorityConsumerBecomesActiveOnceTheOtherHasFinished(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum, singleActive)
	former := a.subscribe("q", nil)
	a.send("q", "1")
	preferred := a.sibling().subscribe("q", amqp.Table{"x-priority": 1})
	a.send("q", "2")
	a.equal("ready", a.ready("q"), 1)
	a.must(a.receives(former, "1").Ack(false))
	a.receives(preferred, "2")
	_, _, err := a.Get("q", true)
	a.refused(err, amqp.ResourceLocked, "single active consumer")
}

func TestWithoutADeliveryLimitOnlyARejectedMessageGoesToTheBack(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum, amqp.Table{"x-delivery-limit": -1})
	a.send("q", "rejected abandoned next")
	consumer := a.sibling()
	a.must(consumer.take("q").Reject(true))
	consumer.take("q")
	a.must(consumer.Close())
	a.drains("q", "abandoned* next rejected*")
}
