package broker_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func retrying(kind string, first int) amqp.Table {
	return amqp.Table{"x-delayed-retry-type": kind, "x-delayed-retry-min": first}
}

func TestAReturnedMessageWaitsLongerEachTimeAndIsThenParked(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind, retrying("all", 20), amqp.Table{"x-delayed-retry-backoff": "exponential", "x-delivery-limit": 3})
		a.sibling().post("", "q", amqp.Publishing{Body: []byte("m")}) // transient in a classic queue
		d := a.take("q")
		for attempt, wait := range []int{20, 40, 80} {
			returned := time.Now()
			a.must(d.Nack(false, true))
			d = a.take("q")
			a.waited(returned, wait)
			a.equal("returns, and the flag", []any{d.Headers["x-delivery-count"], d.Redelivered}, []any{int64(attempt + 1), true})
		}
		a.must(d.Reject(true))
		a.sync()
		a.equal("why it is parked", a.take("warren.parked").Headers["x-parked-reason"], "delivery-limit")
	})
}

func TestTheRetryTypeSaysWhichReturnsWait(t *testing.T) {
	a := startApp(t)
	returns := map[string]func(*app, amqp.Delivery) error{
		"nack":   func(_ *app, d amqp.Delivery) error { return d.Nack(false, true) },
		"reject": func(_ *app, d amqp.Delivery) error { return d.Reject(true) },
		"close":  func(b *app, _ amqp.Delivery) error { return b.Close() },
	}
	for kind, waiting := range map[string]map[string]int{
		"all": {"nack": 1, "reject": 1, "close": 1}, "failed": {"reject": 1, "close": 1}, "returned": {"nack": 1}, "disabled": {},
	} {
		for how, giveBack := range returns {
			name, b := kind+" "+how, a.sibling()
			a.queue(name, retrying(kind, hour))
			a.send(name, "m")
			a.must(giveBack(b, b.take(name)))
			if !b.IsClosed() {
				b.sync()
			}
			a.equal(name+": delayed and ready", []int{a.delayedIn(name), a.ready(name)}, []int{waiting[how], 1 - waiting[how]})
		}
	}
}

func TestAPlannedRestartCostsNoAttemptAndKeepsTheCount(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", retrying("all", 1), amqp.Table{"x-delivery-limit": 1})
	a.send("q", "m")
	a.must(a.take("q").Nack(false, true))
	for range 3 {
		a.equal("returns", a.take("q").Headers["x-delivery-count"], int64(1))
		a.restart()
	}
	a.must(a.take("q").Nack(false, true))
	a.drains("dead", "m")
}

func TestATimeToLiveRunsOnThroughARetry(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", retrying("all", 1000), amqp.Table{"x-message-ttl": 1000})
	deliveries := a.subscribe("q", nil)
	a.send("q", "m")
	a.must(a.receives(deliveries, "m").Nack(false, true))
	a.drains("dead", "m")
}

func TestAPolicyGivesRetriesAndARedeclareMayLeaveThemOut(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.broker.API().Do("PUT", brokertest.Path("policies", "/", "retry"),
		`{"pattern":"^q$","definition":{"delayed-retry-type":"all","delayed-retry-min":3600000,"delivery-limit":5}}`)
	a.send("q", "m")
	a.must(a.take("q").Nack(false, true))
	a.equal("delayed", a.delayedIn("q"), 1)

	a.queue("own", retrying("all", 5), amqp.Table{"x-delivery-limit": 1, "x-consumer-timeout": hour, "x-deduplication-window": hour})
	a.queue("own")
	a.refused(a.sibling().tryQueue("q", retrying("all", 5)), amqp.PreconditionFailed, "x-delayed-retry-min")
	a.refused(a.sibling().tryQueue("plain", amqp.Table{"x-delivery-limit": 1}), amqp.PreconditionFailed, "x-delayed-retry-type")
}

func TestATimedOutDeliveryGoesToAnotherConsumerAndALateAcknowledgementIsHarmless(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		a.queue("q", kind, amqp.Table{"x-consumer-timeout": 50})
		stuck, sent := a.subscribe("q", amqp.Table{"x-priority": 1}), time.Now()
		healthy := a.stranger()
		deliveries := healthy.subscribe("q", amqp.Table{"x-consumer-timeout": hour})
		a.send("q", "first")
		late := a.receives(stuck, "first")
		again := a.receives(deliveries, "first*")
		a.waited(sent, 50)
		a.send("q", "second")
		a.must(a.receives(deliveries, "second").Ack(false))

		a.must(late.Ack(false))
		a.send("q", "third")
		a.receives(stuck, "third")
		a.receives(deliveries, "third*")
		a.must(again.Nack(false, true)) // the late acknowledgement has not removed it
		a.receives(deliveries, "first*")
	})
}

func TestAnOnlyConsumerGetsAnotherChanceUntilTheAttemptsRunOut(t *testing.T) {
	a := startApp(t)
	a.mortalQueue("q", retrying("all", 1), amqp.Table{"x-consumer-timeout": 20, "x-delivery-limit": 2})
	deliveries := a.prefetching(1).subscribe("q", nil)
	a.send("q", "m")
	a.receives(deliveries, "m m* m*")
	a.drains("dead", "m")
}

func TestATimeoutReplacesASingleActiveConsumerAndAppliesToWhatIsUnderWay(t *testing.T) {
	a := startApp(t)
	a.queue("q", amqp.Table{"x-single-active-consumer": true})
	stuck := a.subscribe("q", nil)
	standby := a.stranger().subscribe("q", amqp.Table{"x-consumer-timeout": 0})
	a.send("q", "a b")
	last := a.receives(stuck, "a b")
	a.broker.API().Do("PUT", brokertest.Path("policies", "/", "never"), `{"pattern":"^q$","definition":{"consumer-timeout":0}}`)
	a.broker.API().Do("PUT", brokertest.Path("operator-policies", "/", "timeout"), `{"pattern":"^q$","definition":{"consumer-timeout":1}}`)
	a.receives(standby, "a* b*")
	a.must(last.Ack(true))
	a.send("q", "c")
	a.receives(standby, "c")
	a.refused(func() error {
		a.must(a.Ack(last.DeliveryTag+1, false))
		return testenv.Receive(t, a.closed)
	}(), amqp.PreconditionFailed, "unknown delivery tag")
}
