package amqp10_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestEachTargetAddressGivesItsExchangeAndKey(t *testing.T) {
	a := startApp(t)
	a.queue("a b/c")
	a.must(a.ch.QueueBind("a b/c", "#", "amq.topic", false, nil))
	subject := "a b/c"
	for address, want := range map[string]string{
		"/queues/a%20b%2Fc":            ":a b/c",
		"/exchanges/amq.topic/k%2F%2B": "amq.topic:k/+",
		"/exchanges/amq.topic":         "amq.topic:",
		"/exchange/amq.topic/k":        "amq.topic:k",
		"/exchange/amq.topic":          "amq.topic:a b/c",
		"/topic/x.y":                   "amq.topic:x.y",
		"/amq/queue/a b%2Fc":           ":a b/c",
		"/queue":                       ":a b/c",
	} {
		a.send(address, &amqp.Message{Properties: &amqp.MessageProperties{Subject: &subject}, Value: 1})
		d := a.get091("a b/c")
		a.equal(address, d.Exchange+":"+d.RoutingKey, want)
	}
}

func TestABadAddressRefusesOnlyItsLink(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	const missing, invalid = "amqp:not-found", "amqp:invalid-field"
	for address, want := range map[string][2]string{
		"/queues/none": {missing, missing}, "/amq/queue/none": {missing, missing}, "/exchange/none/k": {missing, missing},
		"/exchanges/none": {missing, invalid}, "/exchanges/amq.direct/k": {"", invalid}, "/queue": {"", invalid},
		"/queues/": {invalid, invalid}, "/queues/a/b": {invalid, invalid}, "/queues/%zz": {invalid, invalid},
		"/exchanges/amq.default/q": {invalid, invalid}, "/exchanges/amq.direct/a/b": {invalid, invalid}, "/other/q": {invalid, invalid},
		"/management": {invalid, invalid}, // without the property paired
	} {
		_, sending := a.session.NewSender(a.ctx, address, nil)
		_, receiving := a.session.NewReceiver(a.ctx, address, nil)
		a.equal(address, [2]string{conditionOf(sending), conditionOf(receiving)}, want)
	}
	a.send("/queues/q", texts("still")...)
}

func TestV1AddressesDeclareAndBindQueues(t *testing.T) {
	a := startApp(t)
	a.send("/queue/made", texts("1")...)
	a.send("made", texts("2")...)
	a.receives(a.receiver("made", 2), "1 2")

	subscriber := a.receiver("/topic/news.*", 1)
	a.send("/topic/news.today", texts("3")...)
	a.receives(subscriber, "3")
}

func TestAnAnonymousLinkSendsEachMessageToItsOwnAddress(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	sender := a.sender("")
	send := func(to string) string {
		switch state := a.outcome(sender, &amqp.Message{Properties: &amqp.MessageProperties{To: &to}, Value: to}).(type) {
		case *amqp.StateRejected:
			return conditionOf(state.Error)
		case *amqp.StateReleased:
			return "released"
		default:
			return "accepted"
		}
	}
	for range 2 {
		a.equal("a queue", send("/queues/q"), "accepted")
		a.equal("no such queue", send("/queues/none"), "released")
		a.equal("no such exchange", send("/exchanges/none/k"), "amqp:not-found")
		a.equal("an older form", send("/queue/q"), "amqp:precondition-failed")
	}
	a.equal("queued", a.ready("q"), 2)
}

func TestRequestAndReplyThroughADynamicSource(t *testing.T) {
	for _, capability := range []string{"temporary-queue", "rabbitmq:volatile-queue"} {
		a := startApp(t)
		replies, err := a.session.NewReceiver(a.ctx, "", &amqp.ReceiverOptions{
			DynamicAddress: true, SourceCapabilities: []string{capability}, SourceExpiryPolicy: amqp.ExpiryPolicyLinkDetach,
			RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr(),
		})
		a.must(err)
		a.login(amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
		responder := a.sender(replies.Address())
		a.must(responder.Send(a.ctx, texts("answer")[0], nil))
		a.receives(replies, "answer")

		a.must(replies.Close(a.ctx))
		name, err := url.PathUnescape(strings.TrimPrefix(replies.Address(), "/queues/"))
		a.must(err)
		status, _ := a.broker.API().Call(http.MethodGet, brokertest.Path("queues", "/", name), "")
		a.equal("the queue after its link", status, http.StatusNotFound)
		_, err = a.session.NewSender(a.ctx, replies.Address(), nil)
		a.equal("its address after its link", conditionOf(err), "amqp:not-found")
	}
}

func TestDeletingAQueueDetachesItsLinks(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	sender, receiver := a.sender("/queues/q"), a.receiver("/queues/q", 1)
	_, err := a.ch.QueueDelete("q", false, false, false)
	a.must(err)
	_, err = receiver.Receive(a.ctx, nil)
	a.equal("the receiver", conditionOf(err), "amqp:resource-deleted")
	testenv.Eventually(t, "the sender is detached", func() bool {
		return conditionOf(sender.Send(a.ctx, texts("x")[0], nil)) == "amqp:resource-deleted"
	})
}
