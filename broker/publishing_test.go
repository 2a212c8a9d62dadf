package broker_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestEveryPropertyAndFieldTypeArrivesUnchanged(t *testing.T) {
	a := startApp(t)
	sent := amqp.Publishing{
		ContentType: "application/json", ContentEncoding: "gzip", DeliveryMode: amqp.Persistent, Priority: 7, CorrelationId: "c-1",
		ReplyTo: "answers", Expiration: "3600000", MessageId: "m-1", Timestamp: time.Unix(1_700_000_000, 0), Type: "payment",
		UserId: "guest", AppId: "till", Body: []byte{0, 0xCE, 0xFF},
		Headers: amqp.Table{
			"bool": true, "int8": int8(-8), "byte": byte(200), "int16": int16(-300), "int32": int32(1 << 20), "int64": int64(1 << 50),
			"float": float32(0.5), "double": -2.25, "decimal": amqp.Decimal{Scale: 2, Value: 1999}, "text": "naïve", "bytes": []byte{1, 2},
			"time": time.Unix(86400, 0), "void": nil, "list": []any{int32(1), "two", []any{false}}, "table": amqp.Table{"": amqp.Table{}},
		},
	}
	a.boundQueue("q", "amq.topic", "#", nil)
	a.publish("amq.topic", "a.b", sent)
	for _, from := range []string{"memory", "disk"} {
		d := a.take("q")
		a.equal("route from "+from, d.Exchange+" "+d.RoutingKey, "amq.topic a.b")
		a.equal("message from "+from, amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
			Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
			Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
		}, sent)
		a.restart()
	}
}

func TestBodiesOfAnySizeArriveWholeInAnyFrameSize(t *testing.T) {
	a := startApp(t)
	a.boundQueue("live", "amq.fanout", "", nil)
	a.boundQueue("later", "amq.fanout", "", nil)
	narrow, err := amqp.DialConfig(a.broker.URL("guest", "guest", "/"), amqp.Config{FrameSize: 4096})
	a.must(err)
	defer narrow.Close()
	live := (&app{t: t, conn: narrow}).sibling().subscribe("live", nil)

	random := rand.NewChaCha8([32]byte{})
	var bodies [][]byte
	for i, size := range []int{0, 1, 4088, 4089, 131064, 131065, 131072, 131073, 3 << 20, 5, 262128, 0} {
		body := make([]byte, size)
		_, _ = random.Read(body) // never fails
		bodies = append(bodies, body)
		a.post("amq.fanout", "", amqp.Publishing{Body: body, DeliveryMode: uint8(1 + i%2)})
	}
	for _, body := range bodies {
		if !bytes.Equal(testenv.Receive(t, live).Body, body) || !bytes.Equal(a.take("later").Body, body) {
			t.Fatalf("a body of %d bytes changed", len(body))
		}
	}
}

func TestAMandatoryMessageComesBackBeforeItsConfirm(t *testing.T) {
	a := startApp(t)
	a.must(a.Publish("amq.direct", "nowhere", false, false, persistent("dropped")))
	a.equal("confirm", a.acked(a.post("amq.direct", "nowhere", persistent("back"))), true)
	a.equal("returns", len(a.returns), 1)
	r := <-a.returns
	a.equal("return", fmt.Sprintln(r.ReplyCode, r.ReplyText, r.Exchange, r.RoutingKey, string(r.Body)), "312 NO_ROUTE amq.direct nowhere back\n")
}

func TestEachPublishInABurstGetsItsOwnConfirm(t *testing.T) {
	a := startApp(t)
	a.queue("open")
	a.queue("full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	refused := func(i int) bool { return i%7 < 2 }
	var confirms []*amqp.DeferredConfirmation
	for i := range 2000 {
		queue := "open"
		if refused(i) {
			queue = "full"
		}
		confirms = append(confirms, a.post("", queue, amqp.Publishing{DeliveryMode: uint8(1 + i%2)}))
	}
	for i, confirm := range confirms {
		a.equal(fmt.Sprint("ack of publish ", i), a.acked(confirm), !refused(i))
	}
}

func TestAnInvalidPropertyEndsTheChannelAtThatMessage(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	for cause, m := range map[string]amqp.Publishing{
		"user_id":           {UserId: "somebody-else"},
		"expiration 'soon'": {Expiration: "soon"},
		"expiration '-5'":   {Expiration: "-5"},
	} {
		publisher := a.sibling().confirming()
		before := publisher.post("", "q", persistent("before"))
		publisher.post("", "q", m)
		_ = publisher.Publish("", "q", false, false, persistent("after")) // the channel may be closed by now
		publisher.ended(amqp.PreconditionFailed, cause)
		a.equal("the earlier message is confirmed", a.acked(before), true)
		a.drains("q", "before")
	}
}
