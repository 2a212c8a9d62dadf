package broker_test

import (
	"encoding/binary"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

const (
	// longQueue messages are several times what a queue without consumers keeps in memory.
	longQueue     = 6000
	numberedBytes = 600
)

// sendNumbered publishes messages whose bodies start with the numbers from first up to end, and waits for their acks.
func (a *app) sendNumbered(queue string, first, end int, m amqp.Publishing) {
	a.t.Helper()
	var last *amqp.DeferredConfirmation
	for i := first; i < end; i++ {
		m.Body = binary.BigEndian.AppendUint32(make([]byte, 0, numberedBytes), uint32(i))[:numberedBytes]
		last = a.post("", queue, m)
	}
	a.equal("the last confirm", a.acked(last), true)
}

func numberOf(d amqp.Delivery) int { return int(binary.BigEndian.Uint32(d.Body)) }

// drainsNumbered checks that the queue holds just the numbers from first up to end, in order.
func (a *app) drainsNumbered(queue string, first, end int) {
	a.t.Helper()
	consumer := a.sibling()
	deliveries := consumer.subscribe(queue, nil)
	for i := first; i < end; i++ {
		a.equal("the next message in "+queue, numberOf(testenv.Receive(a.t, deliveries)), i)
	}
	a.must(consumer.Ack(uint64(end-first), true))
	a.must(consumer.Close())
	a.equal("messages left in "+queue, a.ready(queue), 0)
}

func eachDeliveryMode(t *testing.T, test func(a *app, m amqp.Publishing)) {
	t.Parallel()
	for name, mode := range map[string]uint8{"transient": amqp.Transient, "persistent": amqp.Persistent} {
		t.Run(name, func(t *testing.T) { test(startApp(t), amqp.Publishing{DeliveryMode: mode}) })
	}
}

func TestALongQueueKeepsItsOrderThroughARequeueOfEverything(t *testing.T) {
	eachDeliveryMode(t, func(a *app, m amqp.Publishing) {
		_, err := a.QueueDeclare("q", m.DeliveryMode == amqp.Persistent, false, false, false, nil)
		a.must(err)
		a.sendNumbered("q", 0, longQueue, m)
		consumer := a.sibling()
		deliveries := consumer.subscribe("q", nil)
		for range longQueue {
			testenv.Receive(a.t, deliveries)
		}
		a.must(consumer.Close())
		a.sendNumbered("q", longQueue, 2*longQueue, m)
		a.drainsNumbered("q", 0, 2*longQueue)
	})
}

func TestPurgingALongQueueSparesWhatIsHeldAndWhatComesLater(t *testing.T) {
	eachDeliveryMode(t, func(a *app, m amqp.Publishing) {
		a.queue("q")
		a.sendNumbered("q", 0, longQueue, m)
		held := a.take("q")
		purged, err := a.QueuePurge("q", false)
		a.must(err)
		a.equal("purged", purged, longQueue-1)
		a.sendNumbered("q", 1, longQueue, m)
		a.must(held.Reject(true))
		a.sync()
		if m.DeliveryMode == amqp.Persistent {
			a.restart()
		}
		a.drainsNumbered("q", 0, longQueue)
	})
}

func TestALongQueueExpiresInOrder(t *testing.T) {
	eachDeliveryMode(t, func(a *app, m amqp.Publishing) {
		a.mortalQueue("q")
		a.send("q", "plug")
		m.Expiration = "1"
		a.sendNumbered("q", 0, longQueue, m)
		a.send("q", "survivor")
		a.outlast(1)
		a.drains("q", "plug survivor")
		a.drainsNumbered("dead", 0, longQueue)
	})
}

func TestLimitsCountTheMessagesOnDiskAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	for limit, value := range map[string]int{"x-max-length": longQueue, "x-max-length-bytes": longQueue * numberedBytes} {
		t.Run(limit, func(t *testing.T) {
			a := startApp(t)
			a.mortalQueue("q", amqp.Table{limit: value})
			a.sendNumbered("q", 0, longQueue+100, persistent(""))
			a.restart()
			a.sendNumbered("q", longQueue+100, longQueue+4000, persistent(""))
			a.drainsNumbered("dead", 0, 4000)
			a.drainsNumbered("q", 4000, longQueue+4000)
		})
	}
}

func TestTransientMessagesThatWentToDiskAreGoneAfterARestart(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	for i := range 3 {
		a.sendNumbered("q", 100, longQueue/2, amqp.Publishing{DeliveryMode: amqp.Transient})
		a.sendNumbered("q", i, i+1, persistent(""))
	}
	a.restart()
	a.equal("ready", a.ready("q"), 3)
	a.drainsNumbered("q", 0, 3)
}
