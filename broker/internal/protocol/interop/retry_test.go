package interop

import (
	"strings"
	"testing"
	"time"

	amqp1 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func notBefore(t *testing.T, due time.Time) {
	t.Helper()
	if early := time.Until(due); early > 0 {
		t.Fatalf("it came %v early", early)
	}
}

func TestAMQP10DelaysByAnnotationRetriesByOutcomeAndDeduplicatesAnyKindOfID(t *testing.T) {
	n := start(t)
	n.bindQueue("q", "", amqp.Table{"x-deduplication-window": 3_600_000})
	ctx, session := n.amqp10Session()
	sender, err := session.NewSender(ctx, "/queues/q", nil)
	testenv.Must(t, err)
	receiver, err := session.NewReceiver(ctx, "/queues/q", nil)
	testenv.Must(t, err)
	receive := func(want string) *amqp1.Message {
		m, err := receiver.Receive(ctx, nil)
		testenv.Must(t, err)
		equal(t, "the next message", string(m.GetData()), want)
		return m
	}
	// A table's timestamp would lose the milliseconds.
	due := time.Now().Truncate(time.Second).Add(999 * time.Millisecond)
	testenv.Must(t, sender.Send(ctx, &amqp1.Message{Data: [][]byte{[]byte("timed")}, Annotations: amqp1.Annotations{"x-opt-delivery-time": due}}, nil))
	m := receive("timed")
	notBefore(t, due)
	due = time.Now().Add(50 * time.Millisecond).Truncate(time.Millisecond)
	testenv.Must(t, receiver.ModifyMessage(ctx, m, &amqp1.ModifyMessageOptions{Annotations: amqp1.Annotations{"x-opt-delivery-time": due}}))
	testenv.Must(t, receiver.AcceptMessage(ctx, receive("timed")))
	notBefore(t, due)

	for _, id := range []any{"text", uint64(7), amqp1.UUID{1}, []byte{0xff}} {
		for _, body := range []string{"first", "second"} {
			testenv.Must(t, sender.Send(ctx, &amqp1.Message{Data: [][]byte{[]byte(body)}, Properties: &amqp1.MessageProperties{MessageID: id}}, nil))
		}
		testenv.Must(t, receiver.AcceptMessage(ctx, receive("first")))
	}
	n.holds("q", "")
}

func TestAnInvalidDeliveryTimeInAnOutcomeIsRefusedByNameAndTheMessageStays(t *testing.T) {
	n := start(t)
	testenv.Must(t, n.bindQueue("q", "", nil).Publish("", "q", false, false, amqp.Publishing{Body: []byte("m")}))
	ctx, session := n.amqp10Session()
	receiver, err := session.NewReceiver(ctx, "/queues/q", nil)
	testenv.Must(t, err)
	m, err := receiver.Receive(ctx, nil)
	testenv.Must(t, err)
	testenv.Must(t, receiver.ModifyMessage(ctx, m, &amqp1.ModifyMessageOptions{Annotations: amqp1.Annotations{"x-opt-delivery-time": "soon"}}))
	if _, err = receiver.Receive(ctx, nil); err == nil || !strings.Contains(err.Error(), "x-opt-delivery-time") {
		t.Errorf("the receiver gets %v", err)
	}
	n.holds("q", "m")
}

func TestAnAMQP10LinkOutlivesATimeout(t *testing.T) {
	n := start(t)
	ch := n.bindQueue("q", "", nil)
	testenv.Must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: []byte("m")}))
	ctx, session := n.amqp10Session()
	receiver, err := session.NewReceiver(ctx, "/queues/q", &amqp1.ReceiverOptions{Credit: 100, Properties: map[string]any{"rabbitmq:consumer-timeout": uint32(20)}})
	testenv.Must(t, err)
	for _, first := range []bool{true, false} {
		m, err := receiver.Receive(ctx, nil)
		testenv.Must(t, err)
		equal(t, "first-acquirer", m.Header.FirstAcquirer, first)
	}
}

func TestAConsumersOwnTimeoutIsCheckedAndLeavesItsQueueAsItIs(t *testing.T) {
	n := start(t)
	n.bindQueue("q", "", nil)
	ctx, session := n.amqp10Session()
	_, err := session.NewReceiver(ctx, "/queues/q", &amqp1.ReceiverOptions{Properties: map[string]any{"rabbitmq:consumer-timeout": "5m"}})
	if err == nil || !strings.Contains(err.Error(), "consumer-timeout") {
		t.Errorf("a timeout that is no number gives %v", err)
	}
	c := n.stomp("stomp")
	c.fill("/queue/q", "m")
	c.do("SUBSCRIBE", "", "id:s", "destination:/queue/q", "ack:client-individual", "x-consumer-timeout:20")
	c.receives("m m")
}

func TestSTOMPDelaysRetriesAndDeduplicatesByHeaders(t *testing.T) {
	n := start(t)
	c, due := n.stomp("stomp"), time.Now().Add(40*time.Millisecond)
	queue := []string{"x-delayed-retry-type:all", "x-delayed-retry-min:40", "x-deduplication-window:3600000"}
	c.fill("/queue/q", "first second", append(queue, "amqp-message-id:a", "x-opt-delivery-delay:40")...)
	c.do("SUBSCRIBE", "", append(queue, "id:s", "destination:/queue/q", "ack:client-individual")...)
	first := c.receives("first")[0]
	notBefore(t, due)
	due = time.Now().Add(40 * time.Millisecond)
	c.send("NACK", "", "id:"+first.headers["ack"])
	c.receives("first", "x-delivery-count:1")
	notBefore(t, due)
	c.expectNoMore()
}

func TestAnMQTTSubscriberGetsDelaysTimeoutsAndDeduplicationByPolicy(t *testing.T) {
	n := start(t)
	n.api("PUT", "/policies/%2F/devices", `{"pattern":"^mqtt-subscription-","definition":{"consumer-timeout":20,"deduplication-window":3600000}}`)
	d := n.device("sensor", persistent, manualAcks)
	d.subscribe("a", 1)
	ch, due := n.channel(), time.Now().Add(40*time.Millisecond)
	for _, body := range []string{"first", "second"} {
		sent := amqp.Publishing{MessageId: "a", DeliveryMode: amqp.Persistent, Headers: amqp.Table{"x-opt-delivery-delay": 40}, Body: []byte(body)}
		testenv.Must(t, ch.Publish("amq.topic", "a", false, false, sent))
	}
	d.expect(published{"a", "first", 1, false})
	notBefore(t, due)
	equal(t, "the flag of a repeat", d.expect(published{"a", "first", 1, false}).Duplicate(), true)
}
