package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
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

func TestAQuorumQueueHasStrictPrioritiesAlsoAfterARestart(t *testing.T) {
	a := startApp(t)
	for _, queue := range []string{"now", "later"} {
		a.queue(queue, quorum)
		a.send(queue, "none")
		for _, priority := range []uint8{1, 31, 4, 5, 200, 3, 30, 2} {
			a.sendAs(queue, fmt.Sprint(priority), prioritized(priority))
		}
	}
	a.drains("now", "31 200 30 5 none 4 3 2 1")
	a.restart()
	a.sendAs("later", "new", prioritized(3))
	a.drains("later", "31 200 30 5 none 4 3 new 2 1")
}

func TestAQuorumQueueServesRequeuedMessagesBeforeAnyPriority(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum)
	a.sendAs("q", "low", prioritized(1))
	a.sendAs("q", "middle", prioritized(5))
	middle, low := a.take("q"), a.take("q")
	a.sendAs("q", "high", prioritized(9))
	a.must(low.Reject(true))
	a.must(middle.Reject(true))
	a.drains("q", "low* middle* high")
}

// The release with two priorities wrote the folder. It published n1 with no priority, then h1 with 5, n2 with 1, h2 with 9 and n3 with 4.
func TestAQuorumQueueOfFormat1KeepsItsOrderAmongNewMessages(t *testing.T) {
	a := startApp(t, func(c *broker.Config) {
		testenv.Must(t, os.CopyFS(c.DataDir, os.DirFS(filepath.Join("testdata", "format-1-priorities"))))
	})
	a.send("q", "none")
	for _, priority := range []uint8{1, 5, 9} {
		a.sendAs("q", fmt.Sprint(priority), prioritized(priority))
	}
	a.restart()
	a.drains("q", "h1 h2 9 5 n1 n2 n3 none 1")
}
