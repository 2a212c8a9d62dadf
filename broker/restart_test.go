package broker_test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

func TestACrashKeepsWhatIsDurableAndNothingElse(t *testing.T) {
	a := startApp(t)
	a.exchange("front", "topic", amqp.Table{"alternate-exchange": "amq.fanout"})
	a.exchange("back", "headers", nil)
	a.must(a.ExchangeBind("back", "eu.#", "front", false, nil))
	a.boundQueue("kept", "back", "", amqp.Table{"tier": 1})
	a.boundQueue("strays", "amq.fanout", "", nil)
	a.must(a.ExchangeDeclare("passing", "fanout", false, false, false, false, nil))
	a.must(a.QueueBind("kept", "", "passing", false, nil))
	for name, flags := range map[string]struct{ durable, autoDelete, exclusive bool }{
		"transient": {}, "exclusive": {true, false, true}, "auto-delete": {true, true, false},
	} {
		_, err := a.QueueDeclare(name, flags.durable, flags.autoDelete, flags.exclusive, false, nil)
		a.must(err)
		a.send(name, "m")
	}
	a.receives(a.subscribe("auto-delete", nil), "m")
	a.send("kept", "1")
	a.sendAs("kept", "transient", amqp.Publishing{DeliveryMode: amqp.Transient})
	a.send("kept", "2")

	a.restart()
	a.equal("transient things", []bool{a.hasExchange("passing"), a.hasQueue("transient"), a.hasQueue("exclusive")}, []bool{false, false, false})
	a.drains("auto-delete", "m*")
	a.publish("front", "eu.fr", amqp.Publishing{Headers: amqp.Table{"tier": 1}, Body: []byte("routed")})
	a.publish("front", "us.ny", persistent("stray"))
	a.exchange("passing", "fanout", nil)
	a.equal("the transient exchange's binding", a.publish("passing", "", persistent("m")), "returned")
	a.drains("kept", "1 2 routed")
	a.drains("strays", "stray")
}

func TestWhatWasRemovedStaysRemoved(t *testing.T) {
	a := startApp(t)
	a.exchange("x", "fanout", nil)
	a.boundQueue("purged", "x", "", nil)
	a.boundQueue("reborn", "amq.fanout", "", nil)
	a.boundQueue("purged", "amq.match", "", amqp.Table{"n": int16(1)})
	a.send("purged", "old")
	a.send("reborn", "old")
	a.restart()

	a.must(a.ExchangeDelete("x", false, false))
	a.must(a.QueueUnbind("purged", "", "amq.match", amqp.Table{"n": int64(1)}))
	_, err := a.QueuePurge("purged", false)
	a.must(err)
	_, err = a.QueueDelete("reborn", false, false, false)
	a.must(err)
	a.queue("reborn", quorum)
	a.send("reborn", "new")
	a.restart()

	a.exchange("x", "topic", nil)
	for _, exchange := range []string{"x", "amq.fanout", "amq.match"} {
		a.equal(exchange, a.publish(exchange, "", amqp.Publishing{Headers: amqp.Table{"n": 1}}), "returned")
	}
	a.drains("purged", "")
	a.drains("reborn", "new")
}

func TestOrderPrioritiesAndRedeliveredFlagsSurviveARestart(t *testing.T) {
	a := startApp(t)
	a.queue("q", amqp.Table{"x-max-priority": 2})
	a.send("q", "low1 low2")
	a.take("q")
	a.sendAs("q", "high1 high2 high3", prioritized(2))
	a.take("q")
	a.must(a.take("q").Ack(false))
	a.sync()
	a.restart()
	a.sendAs("q", "middle", prioritized(1))
	a.restart()
	a.drains("q", "high1* high3 middle low1* low2")
}

func TestExpiryTimesRunOnWhileTheBrokerIsStopped(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q")
	a.send("q", "first")
	a.sendAs("q", "brief", expiring(1000))
	a.sendAs("q", "lasting", expiring(anHour))
	a.must(a.broker.Close())
	time.Sleep(time.Second) // the TTL itself
	a.restart()
	a.drains("q", "first lasting")
	a.drains("dead", "brief")
}

func TestAStoppingBrokerTellsItsClientsWhy(t *testing.T) {
	a := startApp(t)
	a.must(a.broker.Close())
	a.ended(amqp.ConnectionForced, "shutdown")
}

func TestADataFolderServesOneBrokerAtATime(t *testing.T) {
	a := startApp(t)
	if _, err := broker.Open(a.broker.Config); err == nil || !strings.Contains(err.Error(), "another process is using it") {
		t.Fatalf("a second broker got %v", err)
	}
	a.queue("unharmed")
	a.restart()
	a.equal("the queue exists", a.hasQueue("unharmed"), true)
}

func TestAConfirmedMessageIsStoredUnlessItIsMarkedTransient(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q")
	a.sendAs("q", "rejected confirmed", amqp.Publishing{})
	a.sendAs("q", "transient", amqp.Publishing{DeliveryMode: amqp.Transient})
	inTransaction := a.sibling().transactional()
	inTransaction.sendAs("q", "committed", amqp.Publishing{})
	a.must(inTransaction.TxCommit())
	a.must(a.take("q").Reject(false))
	a.sync()

	a.restart()
	a.drains("dead", "rejected")
	a.equal("the delivery mode that a consumer sees", a.take("q").DeliveryMode, uint8(0))
	a.drains("q", "committed")
}
