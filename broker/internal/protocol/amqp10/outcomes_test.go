package amqp10_test

import (
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAPublisherGetsTheOutcomeOfEachMessage(t *testing.T) {
	a := startApp(t)
	a.queue("q", "x-max-length", 1, "x-overflow", "reject-publish")
	sender, m := a.sender("/queues/q"), texts("x")[0]
	a.equal("queued", a.outcome(sender, m), &amqp.StateAccepted{})
	a.equal("refused", a.outcome(sender, m), &amqp.StateRejected{})
	a.equal("unroutable", a.outcome(a.sender("/exchanges/amq.direct/nowhere"), m), &amqp.StateReleased{})
}

func TestSettledMessagesFlowPastManyGrantsOfCredit(t *testing.T) {
	const messages = 5000
	a := startApp(t)
	a.queue("q")
	settled := amqp.SenderSettleModeSettled.Ptr()
	sender, err := a.session.NewSender(a.ctx, "/queues/q", &amqp.SenderOptions{SettlementMode: settled})
	a.must(err)
	for i := range int64(messages) {
		a.must(sender.Send(a.ctx, &amqp.Message{Value: i}, nil))
	}
	receiver, err := a.session.NewReceiver(a.ctx, "/queues/q", &amqp.ReceiverOptions{Credit: 100, RequestedSenderSettleMode: settled})
	a.must(err)
	for i := range int64(messages) {
		a.equal("message", a.receive(receiver).Value, i)
	}
	a.must(receiver.Close(a.ctx))
	a.equal("requeued", a.ready("q"), 0)
}

func TestOnlyAQuorumQueueCountsFailuresAndKeepsAnnotations(t *testing.T) {
	type seen struct {
		first           bool
		failures        uint32
		returns, reason any
	}
	for kind, want := range map[string][]seen{
		"classic": {{true, 0, nil, nil}, {}, {}, {}, {}},
		"quorum":  {{true, 0, nil, nil}, {false, 0, int64(1), nil}, {false, 0, int64(2), nil}, {false, 1, int64(3), uint8(7)}, {false, 2, nil, uint8(7)}},
	} {
		a := startApp(t)
		a.workQueue(kind)
		a.send("/queues/work", texts("x")...)
		var got []seen
		receiver := a.receiver("/queues/work", 10)
		next := func() *amqp.Message {
			m := a.receives(receiver, "x")
			got = append(got, seen{m.Header.FirstAcquirer, m.Header.DeliveryCount, m.Annotations["x-delivery-count"], m.Annotations["x-opt-reason"]})
			return m
		}
		a.must(receiver.ReleaseMessage(a.ctx, next()))
		a.must(receiver.ModifyMessage(a.ctx, next(), nil))
		a.must(receiver.ModifyMessage(a.ctx, next(), &amqp.ModifyMessageOptions{DeliveryFailed: true, Annotations: amqp.Annotations{"x-opt-reason": uint8(7)}}))
		a.must(receiver.ModifyMessage(a.ctx, next(), &amqp.ModifyMessageOptions{DeliveryFailed: true, UndeliverableHere: true}))
		receiver = a.receiver("/queues/dead", 1)
		next()
		a.equal(kind, got, want)
	}
}

func TestFailuresAndAnnotationsSurviveARestart(t *testing.T) {
	a := startApp(t)
	a.workQueue("quorum")
	a.send("/queues/work", texts("1 2")...)
	receiver := a.receiver("/queues/work", manual)
	a.must(receiver.IssueCredit(1))
	a.must(receiver.ModifyMessage(a.ctx, a.receives(receiver, "1"), &amqp.ModifyMessageOptions{DeliveryFailed: true, Annotations: amqp.Annotations{"x-try": "again"}}))
	a.must(receiver.Close(a.ctx))
	a.restart()
	m := a.receives(a.receiver("/queues/work", 5), "2 1")
	a.equal("the message", []any{m.Header.DeliveryCount, m.Annotations["x-delivery-count"], m.Annotations["x-try"]}, []any{uint32(1), int64(1), "again"})
	a.equal("left", a.ready("work"), 0)
}

func TestARejectedMessageShowsWhyItWasDeadLettered(t *testing.T) {
	a := startApp(t)
	a.workQueue("classic")
	m := texts("x")[0]
	m.Header.TTL, m.Annotations = time.Hour, amqp.Annotations{"x-own": "kept", "x-last-death-queue": "forged"}
	a.send("/queues/work", m)
	receiver := a.receiver("/queues/work", 1)
	a.must(receiver.RejectMessage(a.ctx, a.receive(receiver), nil))

	dead := a.receives(a.receiver("/queues/dead", 1), "x")
	a.equal("ttl", dead.Header.TTL, time.Duration(0))
	deaths := dead.Annotations["x-opt-deaths"]
	delete(dead.Annotations, "x-opt-deaths")
	a.equal("annotations", dead.Annotations, amqp.Annotations{
		"x-own": "kept", "x-exchange": "", "x-routing-key": "dead",
		"x-first-death-queue": "work", "x-first-death-reason": "rejected", "x-first-death-exchange": "",
		"x-last-death-queue": "work", "x-last-death-reason": "rejected", "x-last-death-exchange": "",
	})
	death := deaths.([]map[any]any)[0]
	a.equal("death", []any{death["queue"], death["count"], death["routing-keys"], death["ttl"]}, []any{"work", uint64(1), []string{"work"}, uint32(3_600_000)})
}

func TestWhatIsUnsettledReturnsWhenItsLinkOrSessionEnds(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("1 2 3")...)
	take := func(words string) *amqp.Receiver {
		receiver := a.receiver("/queues/q", manual)
		a.must(receiver.IssueCredit(uint32(len(strings.Fields(words)))))
		a.receives(receiver, words)
		return receiver
	}
	first := take("1 2")
	take("3")
	a.must(first.Close(a.ctx))
	take("1 2")
	a.equal("ready while they are out", a.ready("q"), 0)
	a.must(a.session.Close(a.ctx))
	testenv.Eventually(t, "all are back", func() bool { return a.ready("q") == 3 })
}

func TestAReceiverThatSettlesSecondGetsItsDispositionOnceItsOutcomeIsStored(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("1 2")...)
	receiver, err := a.session.NewReceiver(a.ctx, "/queues/q", &amqp.ReceiverOptions{SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()})
	a.must(err)
	a.must(receiver.AcceptMessage(a.ctx, a.receives(receiver, "1")))
	a.restart()
	a.receives(a.receiver("/queues/q", 1), "2")
}

func TestDrainGivesWhatThereIsAndUsesUpTheRest(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", texts("1 2 3")...)
	receiver := a.receiver("/queues/q", manual)
	a.must(receiver.IssueCredit(8))
	a.receives(receiver, "1") // go-amqp would otherwise never send that credit
	a.must(receiver.DrainCredit(a.ctx, nil))
	a.receives(receiver, "2 3")
	a.send("/queues/q", texts("later")...)
	a.equal("ready without credit", a.ready("q"), 1)
	a.must(receiver.IssueCredit(1))
	a.receives(receiver, "later")
}

func TestTheConsumerOfHighestPriorityIsServedFirst(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	low := a.receiver("/queues/q", manual)
	high, err := a.session.NewReceiver(a.ctx, "/queues/q", &amqp.ReceiverOptions{Credit: manual, Properties: map[string]any{"rabbitmq:priority": int32(5)}})
	a.must(err)
	a.must(high.IssueCredit(3))
	a.send("/queues/q", texts("0")...)
	a.receives(high, "0")
	a.must(low.IssueCredit(5))
	a.send("/queues/q", texts("1 2 3")...)
	a.receives(high, "1 2")
	a.receives(low, "3")
}
