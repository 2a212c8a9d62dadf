package broker_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func prioritized(priority uint8) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Priority: priority}
}

func TestHigherPrioritiesGoFirstUpToTheQueuesMaximum(t *testing.T) {
	a := startApp(t)
	a.queue("ranked", amqp.Table{"x-max-priority": 3})
	a.queue("plain")
	for _, queue := range []string{"ranked", "plain"} {
		for _, priority := range []uint8{0, 3, 1, 200, 2} {
			a.sendAs(queue, fmt.Sprint(priority), prioritized(priority))
		}
	}
	a.drains("ranked", "3 200 2 1 0")
	a.drains("plain", "0 3 1 200 2")
}

func TestARequeuedMessageKeepsItsPriority(t *testing.T) {
	a := startApp(t)
	a.queue("q", amqp.Table{"x-max-priority": 9})
	a.sendAs("q", "middle1 middle2", prioritized(5))
	held := a.take("q")
	a.sendAs("q", "low", prioritized(1))
	a.sendAs("q", "high", prioritized(9))
	a.must(held.Reject(true))
	a.drains("q", "high middle1* middle2 low")
}

func TestAQuorumQueueServesTwoHighForEachOlderNormalMessage(t *testing.T) {
	a := startApp(t)
	a.queue("normal first", quorum)
	a.sendAs("normal first", "n1 n2 n3", prioritized(4))
	a.sendAs("normal first", "h1 h2 h3 h4 h5", prioritized(5))
	a.drains("normal first", "h1 h2 n1 h3 h4 n2 h5 n3")

	a.queue("high first", quorum)
	a.sendAs("high first", "h1 h2 h3 h4", prioritized(255))
	a.send("high first", "n1")
	a.drains("high first", "h1 h2 h3 h4 n1")
}
