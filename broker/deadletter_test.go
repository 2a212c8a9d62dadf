package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// deathsOf writes a message's x-death as queue/reason/count, the latest first.
func deathsOf(d amqp.Delivery) string {
	var deaths []string
	entries, _ := d.Headers["x-death"].([]any)
	for _, entry := range entries {
		death := entry.(amqp.Table)
		deaths = append(deaths, fmt.Sprint(death["queue"], "/", death["reason"], "/", death["count"]))
	}
	return strings.Join(deaths, " ")
}

func TestADeadLetterSaysWhereItCameFromAndWhy(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.boundQueue("dead", "amq.fanout", "", nil)
		a.queue("q", kind, amqp.Table{"x-dead-letter-exchange": "amq.fanout"})
		a.must(a.QueueBind("q", "pay.*", "amq.topic", false, nil))
		start := time.Now().Truncate(time.Second)
		a.publish("amq.topic", "pay.card", amqp.Publishing{Expiration: "3600000", Headers: amqp.Table{"mine": "kept"}})
		a.must(a.take("q").Reject(false))

		d := a.take("dead")
		at := d.Headers["x-death"].([]any)[0].(amqp.Table)["time"].(time.Time)
		a.equal("the time is now", !at.Before(start) && !at.After(time.Now()), true)
		a.equal("envelope", []any{d.Exchange, d.RoutingKey, d.Expiration, d.Redelivered}, []any{"amq.fanout", "pay.card", "", false})
		a.equal("headers", d.Headers, amqp.Table{
			"mine": "kept",
			"x-death": []any{amqp.Table{
				"queue": "q", "reason": "rejected", "count": int64(1), "time": at,
				"exchange": "amq.topic", "routing-keys": []any{"pay.card"}, "original-expiration": "3600000",
			}},
			"x-first-death-queue": "q", "x-first-death-reason": "rejected", "x-first-death-exchange": "amq.topic",
			"x-last-death-queue": "q", "x-last-death-reason": "rejected", "x-last-death-exchange": "amq.topic",
		})
	})
}

func TestARetryLoopCountsItsRoundsAcrossRestarts(t *testing.T) {
	a := startApp(t)
	a.queue("work", deadLettersTo("wait"))
	a.queue("wait", deadLettersTo("work"), amqp.Table{"x-message-ttl": 5})
	a.send("work", "job")
	for range 3 {
		a.must(a.take("work").Reject(false))
		a.sync()
		a.restart()
	}
	d := a.take("work")
	a.equal("deaths", deathsOf(d), "wait/expired/3 work/rejected/3")
	a.equal("first and last", []any{d.Headers["x-first-death-queue"], d.Headers["x-last-death-queue"]}, []any{"work", "wait"})
}

func TestADeadLetterCycleWithoutARejectIsCut(t *testing.T) {
	a := startApp(t)
	a.boundQueue("witness", "amq.direct", "ping", nil)
	a.boundQueue("witness", "amq.direct", "pong", nil)
	for from, to := range map[string]string{"ping": "pong", "pong": "ping"} {
		a.queue(from, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": to})
		a.must(a.QueueBind(from, from, "amq.direct", false, nil))
	}
	a.send("ping", "ball")
	a.equal("first pass", deathsOf(a.take("witness")), "ping/expired/1")
	a.equal("second pass", deathsOf(a.take("witness")), "pong/expired/1 ping/expired/1")
	a.equal("ready", a.ready("ping")+a.ready("pong")+a.ready("witness"), 0)
}

func TestAClientsOwnDeathHeaderIsReplaced(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", amqp.Table{"x-max-length": 0})
	forged := []any{amqp.Table{"queue": "dead", "reason": "expired", "count": int64(40)}, "junk"}
	a.sendAs("q", "m", amqp.Publishing{Headers: amqp.Table{"x-death": forged}})
	a.equal("deaths", deathsOf(a.take("dead")), "q/maxlen/1")
}

func TestAnAtLeastOnceDeadLetterWaitsUntilItsTargetTakesIt(t *testing.T) {
	a := startApp(t)
	atLeastOnce := amqp.Table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
	a.queue("careful", quorum, deadLettersTo("dead"), atLeastOnce, amqp.Table{"x-message-ttl": 0})
	a.queue("careless", quorum, deadLettersTo("dead"), amqp.Table{"x-message-ttl": 0})
	a.send("careless", "lost")
	a.sendAs("careful", "1 2 3", amqp.Publishing{})
	a.equal("ready", a.ready("careful"), 0)
	a.restart()

	a.queue("dead", amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	testenv.Eventually(t, "the target is full", func() bool { return a.ready("dead") == 2 })
	a.equal("the first", marked(a.take("dead")), "1")
	testenv.Eventually(t, "the last one follows", func() bool { return a.ready("dead") == 2 })
	a.restart()
	a.drains("dead", "1* 2 3")
}

func TestOneUnroutableDeadLetterHoldsUpNoOther(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum, amqp.Table{
		"x-dead-letter-exchange": "amq.direct", "x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-message-ttl": 0,
	})
	a.must(a.QueueBind("q", "", "amq.fanout", false, nil))
	a.boundQueue("dead", "amq.direct", "known", nil)
	a.publish("amq.fanout", "unknown", persistent("stuck"))
	a.publish("amq.fanout", "known", persistent("free"))
	a.drains("dead", "free")
	a.must(a.QueueBind("dead", "unknown", "amq.direct", false, nil))
	a.drains("dead", "stuck")
}

func TestAPurgeSparesDeadLettersThatWaitForTheirTarget(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum, deadLettersTo("dead"), amqp.Table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"})
	a.send("q", "promised purged")
	a.must(a.take("q").Reject(false))
	purged, err := a.QueuePurge("q", false)
	a.must(err)
	a.equal("purged", purged, 1)
	a.queue("dead")
	a.drains("dead", "promised")
}
