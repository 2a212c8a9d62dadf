package broker_test

import (
	"encoding/json"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

const parked = "warren.parked"

// fail rejects a queue's messages until it has none.
func (a *app) fail(queue string, requeue bool) (deliveries int) {
	a.t.Helper()
	for ; ; deliveries++ {
		d, found, err := a.Get(queue, false)
		if a.must(err); !found {
			return deliveries
		}
		a.must(d.Reject(requeue))
	}
}

var rejecting = amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"}

func TestAStoredDeadLetterWithNowhereToGoIsParkedWithItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		arguments     amqp.Table
		cause, deaths string
	}{
		"the default delivery limit": {quorum, "delivery-limit", "q/delivery_limit/1"},
		"a missing exchange":         {amqp.Table{"x-dead-letter-exchange": "missing"}, "no-exchange", "q/rejected/1"},
		"a mistyped key":             {deadLettersTo("deed"), "no-route", "q/rejected/1"},
		"a full target":              {deadLettersTo("full"), "target-full", "q/rejected/1"},
		"one full target of two":     {amqp.Table{"x-dead-letter-exchange": "amq.fanout"}, "target-full", "q/rejected/1"},
		"a chain of full targets":    {deadLettersTo("passing"), "target-full", "q/rejected/1"},
		"a circle":                   {amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": ""}, "cycle", "q/expired/1"},
		"a length limit":             {amqp.Table{"x-max-length": 0, "x-dead-letter-exchange": "missing"}, "no-exchange", "q/maxlen/1"},
	} {
		t.Run(name, func(t *testing.T) {
			a := startApp(t)
			a.queue("full", rejecting)
			a.queue("passing", rejecting, deadLettersTo("full"), amqp.Table{"x-overflow": "reject-publish-dlx"})
			a.must(a.QueueBind("full", "", "amq.fanout", false, nil))
			a.boundQueue("roomy", "amq.fanout", "", nil)
			a.queue("q", c.arguments)
			a.publish("", "q", amqp.Publishing{Body: []byte("payment"), Expiration: "3600000", Headers: amqp.Table{"mine": "kept"}})
			a.fail("q", c.cause == "delivery-limit")
			a.sync()

			a.restart()
			d := a.take(parked)
			a.equal("the parked message", []any{marked(d), d.RoutingKey, d.Expiration, d.Headers["mine"], d.Headers["x-parked-reason"], deathsOf(d)},
				[]any{"payment", "q", "", "kept", c.cause, c.deaths})
			a.equal("ready", a.ready("q")+a.ready(parked), 0)
		})
	}
}

func TestWhatWasAskedToBeDroppedIsNotParked(t *testing.T) {
	a := startApp(t)
	a.callAPI(http.MethodPut, "policies/%2F/p", `{"pattern": "^by-policy", "definition": {"delivery-limit": 20}}`)
	a.queue("overflow")
	a.queue("passing", rejecting, deadLettersTo("overflow"), amqp.Table{"x-overflow": "reject-publish-dlx"})
	for name, arguments := range map[string]amqp.Table{
		"rejected": nil, "rejected-quorum": quorum, "expired": {"x-message-ttl": 0}, "long": {"x-max-length": 0},
		"limited": {"x-queue-type": "quorum", "x-delivery-limit": 20}, "by-policy": quorum, "passed-on": deadLettersTo("passing"),
	} {
		a.queue(name, arguments)
		a.send(name, "m")
		a.fail(name, name == "limited" || name == "by-policy")
	}
	a.queue("transient", deadLettersTo("missing"))
	a.sendAs("transient", "m", amqp.Publishing{DeliveryMode: amqp.Transient})
	a.fail("transient", false)
	a.queue("refusing", rejecting, deadLettersTo("missing"), amqp.Table{"x-overflow": "reject-publish-dlx"})
	a.equal("a refused publish", a.send("refusing", "m"), "nack")
	a.drains("overflow", "m")
	a.equal("there is a queue of parked messages", a.hasQueue(parked), false)
}

func TestOnlyAPolicyThatNamesItLimitsTheParkedQueue(t *testing.T) {
	a := startApp(t)
	a.callAPI(http.MethodPut, "vhosts/%2F", `{"default_queue_type": "quorum"}`)
	a.queue("q", deadLettersTo("missing"), amqp.Table{"x-message-ttl": 0})
	a.callAPI(http.MethodPut, "vhost-limits/%2F/max-queues", `{"value": 1}`)
	a.callAPI(http.MethodPut, "policies/%2F/all", `{"pattern": ".*", "priority": 9, "definition": {"max-length": 1}}`)
	a.callAPI(http.MethodPut, "operator-policies/%2F/all", `{"pattern": "warren.parked", "definition": {"message-ttl": 0}}`)
	a.send("q", "1 2 3")
	a.queue(parked)
	a.equal("parked", a.ready(parked), 3)

	a.callAPI(http.MethodPut, "policies/%2F/own", `{"pattern": "^warren\\.parked$", "definition": {"max-length": 2, "dead-letter-exchange": "missing"}}`)
	a.drains(parked, "2 3")
	_, err := a.QueueDelete(parked, false, false, false)
	a.must(err)
	_, err = a.QueueDeclare(parked, false, false, false, false, nil)
	a.refused(err, amqp.PreconditionFailed, "holds parked messages")
}

func TestAQueueCountsItsParkedMessagesUntilTheyLeave(t *testing.T) {
	a := startApp(t)
	counts := func(what string, want ...int) {
		t.Helper()
		a.sync()
		for i, name := range []string{"a", "b"} {
			var queue struct {
				Parked int `json:"messages_parked"`
			}
			a.must(json.Unmarshal([]byte(a.callAPI(http.MethodGet, "queues/%2F/"+name, "")), &queue))
			a.equal(name+" "+what, queue.Parked, want[i])
		}
	}
	for _, name := range []string{"a", "b"} {
		a.queue(name, deadLettersTo("missing"))
		a.send(name, "1 2 3")
		a.fail(name, false)
	}
	counts("at first", 3, 3)
	a.restart()
	a.must(a.take(parked).Ack(false))
	counts("after a restart and an acknowledgement", 2, 3)
	a.callAPI(http.MethodPost, "warren/queues/%2F/"+parked+"/move", `{"to": {"origin": true}, "limit": 1}`)
	counts("after a move", 1, 3)
	a.drains("a", "2")
	a.restart()
	held := a.take(parked)
	_, err := a.QueuePurge(parked, false)
	a.must(err)
	counts("after a purge", 1, 0)
	a.must(held.Reject(true))
	_, err = a.QueueDelete(parked, false, false, false)
	a.must(err)
	a.restart()
	counts("after a delete", 0, 0)
}

func TestARejectedDeadLetterThatWaitsForItsTargetIsNotDeliveredAgainAfterARestart(t *testing.T) {
	a := startApp(t)
	a.queue("q", quorum, deadLettersTo("dead"), amqp.Table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"})
	a.send("q", "rejected next")
	a.must(a.take("q").Reject(false))
	a.sync()
	a.restart()
	a.drains("q", "next")
	a.queue("dead")
	testenv.Eventually(t, "it has arrived", func() bool { return a.ready("dead") == 1 })
	a.equal("deaths", deathsOf(a.take("dead")), "q/rejected/1")
}
