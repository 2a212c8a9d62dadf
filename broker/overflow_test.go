package broker_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAFullQueueFollowsItsOverflowMode(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind, overflow, limit string
		value                 int
		outcomes, kept, dead  string
	}{
		{"classic", "drop-head", "x-max-length", 2, "ack ack ack ack", "ccc d", "a bb"},
		{"classic", "drop-head", "x-max-length", 0, "ack ack ack ack", "", "a bb ccc d"},
		{"classic", "drop-head", "x-max-length-bytes", 3, "ack ack ack ack", "d", "a bb ccc"},
		{"classic", "reject-publish", "x-max-length", 2, "ack ack nack nack", "a bb", ""},
		{"classic", "reject-publish", "x-max-length-bytes", 4, "ack ack nack ack", "a bb d", ""},
		{"classic", "reject-publish-dlx", "x-max-length", 2, "ack ack nack nack", "a bb", "ccc d"},
		{"quorum", "drop-head", "x-max-length", 2, "ack ack ack ack", "ccc d", "a bb"},
		{"quorum", "reject-publish", "x-max-length", 2, "ack ack ack nack", "a bb ccc", ""},
	} {
		t.Run(fmt.Sprintf("%s %s %s=%d", c.kind, c.overflow, c.limit, c.value), func(t *testing.T) {
			a := startApp(t)
			a.mortalQueue("q", amqp.Table{"x-queue-type": c.kind, "x-overflow": c.overflow, c.limit: c.value})
			a.equal("outcomes", a.send("q", "a bb ccc d"), c.outcomes)
			a.drains("q", c.kept)
			a.drains("dead", c.dead)
			a.equal("outcome once it is empty", a.send("q", "e"), "ack")
		})
	}
}

func TestAMessageRequeuedIntoAFullQueueIsTheOneDropped(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", amqp.Table{"x-max-length": 1})
	deliveries := a.prefetching(1).subscribe("q", nil)
	a.send("q", "held waiting")
	a.drains("dead", "")
	a.must(a.receives(deliveries, "held").Reject(true))
	a.receives(deliveries, "waiting")
	a.drains("dead", "held")
}

func TestOneFullQueueNacksAMessageThatOthersKeep(t *testing.T) {
	a := startApp(t)
	a.queue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	a.must(a.QueueBind("full", "", "amq.fanout", false, nil))
	a.boundQueue("roomy", "amq.fanout", "", nil)
	a.equal("outcome", a.publish("amq.fanout", "", persistent("m")), "nack")
	a.drains("roomy", "m")
}

func TestExpiredMessagesTakeNoRoomFromABurst(t *testing.T) {
	a := startApp(t)
	a.queue("q", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	var confirms []*amqp.DeferredConfirmation
	for range 500 {
		confirms = append(confirms, a.post("", "q", expiring(0)))
	}
	for _, confirm := range confirms {
		a.equal("ack", a.acked(confirm), true)
	}
}

func TestAFullQuorumQueueRedeliversBeforeItDrops(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", quorum, amqp.Table{"x-max-length": 1})
	deliveries := a.prefetching(1).subscribe("q", nil)
	a.send("q", "held waiting")
	a.must(a.receives(deliveries, "held").Reject(true))
	a.receives(deliveries, "held*")
	a.drains("dead", "")
}

func TestAFullQuorumQueueTakesMessagesAgainAtFourFifthsOfItsLimit(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum, amqp.Table{"x-max-length": 5, "x-overflow": "reject-publish"})
	a.equal("up to one over the limit", a.send("q", "1 2 3 4 5 6"), "ack ack ack ack ack ack")
	a.must(a.take("q").Ack(false))
	a.equal("at the limit", a.send("q", "7"), "nack")
	a.must(a.take("q").Ack(false))
	a.equal("at four fifths", a.send("q", "8"), "ack")
}
