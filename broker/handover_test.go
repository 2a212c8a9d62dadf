package broker_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

var transient = amqp.Publishing{DeliveryMode: amqp.Transient}

func (a *app) transientQueue(name string, autoDelete, exclusive bool, arguments amqp.Table) {
	a.t.Helper()
	_, err := a.QueueDeclare(name, false, autoDelete, exclusive, false, arguments)
	a.must(err)
}

func TestAPlannedRestartKeepsAllButWhatIsExclusiveOrAutoDeleteAndACrashStillLosesIt(t *testing.T) {
	a := startApp(t)
	a.must(a.ExchangeDeclare("front", "topic", false, false, false, false, nil))
	a.must(a.ExchangeDeclare("auto-delete", "fanout", false, true, false, false, nil))
	a.must(a.ExchangeBind("amq.fanout", "eu.#", "front", false, nil))
	a.boundQueue("durable", "front", "#", nil)
	a.transientQueue("passing", false, false, amqp.Table{"x-max-length": 3})
	a.transientQueue("auto-delete", true, false, nil)
	a.transientQueue("exclusive", false, true, nil)
	for _, queue := range []string{"passing", "auto-delete", "exclusive"} {
		a.must(a.QueueBind(queue, "", "amq.fanout", false, nil))
	}
	a.must(a.QueueBind("passing", "", "auto-delete", false, nil))
	a.send("passing", "dropped taken waiting")
	a.sendAs("durable", "t1", transient)
	a.send("durable", "p2")
	a.sendAs("durable", "t3", transient)
	a.take("durable")
	a.must(a.take("passing").Ack(false))
	a.take("passing")

	a.handOver()
	a.handOver()
	a.equal("what ends with its clients", []bool{a.hasExchange("auto-delete"), a.hasQueue("auto-delete"), a.hasQueue("exclusive")}, []bool{false, false, false})
	a.transientQueue("passing", false, false, amqp.Table{"x-max-length": 3})
	a.publish("front", "eu.fr", amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte("routed")})
	a.drains("passing", "taken* waiting routed")
	a.drains("durable", "t1* p2 t3 routed")

	a.sendAs("durable", "lost", transient)
	a.handOver()
	a.restart()
	a.equal("what is transient", []bool{a.hasExchange("front"), a.hasQueue("passing")}, []bool{false, false})
	a.drains("durable", "")
}

func TestAPlannedRestartKeepsATransientQueuesDelayedMessagesAndIDs(t *testing.T) {
	a := startApp(t)
	a.transientQueue("q", false, false, amqp.Table{"x-message-deduplication": true})
	once := withHeader("later", "x-deduplication-header", "id")
	once.Headers["x-opt-delivery-delay"] = anHour
	a.publish("", "q", once)
	a.handOver()
	a.publish("", "q", once)
	a.broker.API().Do("POST", "/warren/queues/%2F/q/release", "{}")
	a.drains("q", "later")
}

func TestAHandoverStoresAMessageOnceForAllItsQueues(t *testing.T) {
	a := startApp(t)
	body := bytes.Repeat([]byte("x"), 512<<10)
	for i := range 50 {
		a.boundQueue(fmt.Sprint(i), "amq.fanout", "", nil)
	}
	a.publish("amq.fanout", "", amqp.Publishing{DeliveryMode: amqp.Transient, Body: body})
	a.handOver()
	a.must(a.broker.Close())
	var stored int64
	a.must(filepath.Walk(a.broker.Config.DataDir, func(_ string, file fs.FileInfo, err error) error {
		stored += file.Size()
		return err
	}))
	a.equal("the folder has at most the copies of two handovers", stored < 3*int64(len(body)), true)
	a.handOver()
	a.equal("the body is intact", bytes.Equal(a.take("49").Body, body), true)
}

func TestARepairedFolderFlagsEveryMessage(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("q", "m")
	a.must(a.broker.Close())
	a.must(os.WriteFile(filepath.Join(a.broker.Config.DataDir, "seal"), []byte("damaged"), 0o600))
	a.must(broker.Repair(a.broker.Config.DataDir, io.Discard))
	a.handOver()
	a.drains("q", "m*")
}

func TestAPlannedRestartKeepsAnImportBetweenTransientEnds(t *testing.T) {
	a := startApp(t)
	orders, billing := a.in("orders"), a.in("billing")
	a.must(orders.ExchangeDeclare("events", "fanout", false, false, false, false, nil))
	billing.transientQueue("q", false, false, nil)
	billing.changeImport("", "q", orders, "events", "", nil)
	orders.announce("", "before")
	a.handOver()
	a.in("orders").announce("", "after")
	a.in("billing").drains("q", "before after")
	a.restart()
	a.equal("imports after a crash", a.countImports(), 0)
}
