package amqp10_test

import (
	"bytes"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

var (
	someUUID = amqp.UUID{0: 0xab, 15: 1}
	someTime = time.Unix(1_700_000_000, 0)
)

const someURN = "urn:uuid:ab000000-0000-0000-0000-000000000001"

func TestAMessageReachesAMQP091ByTheTable(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.send("/queues/q", &amqp.Message{
		Header:      &amqp.MessageHeader{Durable: true, Priority: 7, TTL: time.Minute},
		Annotations: amqp.Annotations{"x-list": []any{"a", true}, "x-basic-type": "order", "x-cc": []any{"copy"}},
		Properties: &amqp.MessageProperties{
			MessageID: uint64(5), CorrelationID: someUUID, UserID: []byte("guest"), ReplyTo: new("/queues/r%20x"),
			ContentType: new("text/plain"), ContentEncoding: new("gzip"), CreationTime: &someTime, GroupID: new("app"),
		},
		ApplicationProperties: map[string]any{
			"text": "t", "bytes": []byte{0xff}, "none": nil, "i8": int8(-1), "i16": int16(-2), "i32": int32(-3), "i64": int64(-4),
			"u8": uint8(1), "u64": uint64(4), "f32": float32(1.5), "f64": 2.5, "time": someTime,
		},
		Data: [][]byte{[]byte("one"), []byte("two")},
	})
	d := a.get091("q")
	a.equal("message", amqp091.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}, amqp091.Publishing{
		Headers: amqp091.Table{
			"text": "t", "bytes": "\xff", "none": nil, "i8": int8(-1), "i16": int16(-2), "i32": int32(-3), "i64": int64(-4),
			"u8": uint8(1), "u64": int64(4), "f32": float32(1.5), "f64": 2.5, "time": someTime, "x-list": []any{"a", true}, "CC": []any{"copy"},
		},
		ContentType: "text/plain", ContentEncoding: "gzip", DeliveryMode: 2, Priority: 7, CorrelationId: someURN, ReplyTo: "r x",
		Expiration: "60000", MessageId: "5", Timestamp: someTime, Type: "order", UserId: "guest", AppId: "app", Body: []byte("onetwo"),
	})
}

func TestWhatAMQP091CannotSayGoesInHeadersOrStaysEncoded(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	long := strings.Repeat("c", 300)
	a.send("/queues/q", &amqp.Message{Properties: &amqp.MessageProperties{MessageID: []byte{0xff}, CorrelationID: long}, Value: "text"})
	d := a.get091("q")
	a.equal("headers", d.Headers, amqp091.Table{"x-message-id": []byte{0xff}, "x-correlation-id": long})
	a.equal("type and body", d.Type+" "+string(d.Body), "amqp-1.0 \x00\x53\x77\xa1\x04text")

	a.publish091("q", amqp091.Publishing{Type: d.Type, Body: d.Body})
	a.equal("the value, sent on by AMQP 0-9-1", a.receive(a.receiver("/queues/q", 1)).Value, "text")
}

func TestAMessageComesFromAMQP091ByTheTable(t *testing.T) {
	a := startApp(t)
	a.queue("q")
	a.publish091("q", amqp091.Publishing{
		Headers: amqp091.Table{
			"text": "t", "i16": int16(-2), "f64": 2.5, "time": someTime, "none": nil, "array": []any{1},
			"x-list": []any{"a", int32(1)}, "x-table": amqp091.Table{"k": true}, "CC": []any{"copy"},
		},
		ContentType: "text/plain", ContentEncoding: "gzip", DeliveryMode: 2, Priority: 7, CorrelationId: "c", ReplyTo: "r x/y",
		Expiration: "60000", MessageId: someURN, Timestamp: someTime, Type: "order", UserId: "guest", AppId: "app", Body: []byte("body"),
	})
	m := a.receives(a.receiver("/queues/q", 1), "body")
	a.equal("header", m.Header, &amqp.MessageHeader{Durable: true, Priority: 7, TTL: time.Minute, FirstAcquirer: true})
	a.equal("annotations", m.Annotations, amqp.Annotations{
		"x-exchange": "", "x-routing-key": "q", "x-basic-type": "order", "x-cc": []any{"copy"},
		"x-list": []any{"a", int32(1)}, "x-table": map[string]any{"k": true},
	})
	a.equal("properties", m.Properties, &amqp.MessageProperties{
		MessageID: someUUID, CorrelationID: "c", UserID: []byte("guest"), ReplyTo: new("/queues/r%20x%2Fy"),
		ContentType: new("text/plain"), ContentEncoding: new("gzip"), CreationTime: &someTime, GroupID: new("app"),
	})
	a.equal("application properties", m.ApplicationProperties, map[string]any{"text": "t", "i16": int16(-2), "f64": 2.5, "time": someTime, "none": nil})
}

func TestApplicationPropertiesRouteAndTheHeaderOrdersAndExpires(t *testing.T) {
	a := startApp(t)
	a.queue("dead")
	a.queue("q", "x-max-priority", 9, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
	a.must(a.ch.QueueBind("q", "", "amq.headers", false, amqp091.Table{"tenant": "a"}))
	m := texts("low high brief")
	m[1].Header.Priority, m[2].Header.Priority, m[2].Header.TTL = 8, 9, time.Millisecond
	for _, m := range m {
		m.ApplicationProperties = map[string]any{"tenant": "a"}
	}
	a.send("/exchanges/amq.headers", m[2], m[0], m[1])
	a.receives(a.receiver("/queues/dead", 1), "brief")
	a.receives(a.receiver("/queues/q", 2), "high low")
}

func TestLargeMessagesCrossInManyFramesOfAnySize(t *testing.T) {
	for _, frameSize := range []uint32{512, 1 << 20} {
		a := startApp(t)
		a.queue("q")
		a.login(amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), MaxFrameSize: frameSize})
		receiver := a.receiver("/queues/q", 1)
		for _, size := range []int{0, 470, 128 << 10, 128<<10 + 1, 4 << 20} {
			body := make([]byte, size)
			_, _ = rand.Read(body)
			a.send("/queues/q", amqp.NewMessage(body))
			m := a.receive(receiver)
			a.equal("the same body", bytes.Equal(m.GetData(), body), true)
			a.must(receiver.AcceptMessage(a.ctx, m))
		}
	}
}

func TestSizeLimitsAreAnnouncedAndKeptBothWays(t *testing.T) {
	a := startApp(t, func(c *broker.Config) { c.MaxMessageSize = 200 << 10 })
	a.queue("q")
	sender := a.sender("/queues/q")
	a.equal("announced", sender.MaxMessageSize(), uint64(200<<10))
	err := sender.Send(a.ctx, &amqp.Message{ApplicationProperties: map[string]any{"k": make([]byte, 121<<10)}, Value: 1}, nil)
	a.equal("huge properties", conditionOf(err), "amqp:link:message-size-exceeded")

	a.send("/queues/q", amqp.NewMessage(make([]byte, 1000)))
	small, err := a.session.NewReceiver(a.ctx, "/queues/q", &amqp.ReceiverOptions{MaxMessageSize: 999})
	a.must(err)
	_, err = small.Receive(a.ctx, nil)
	a.equal("over the receiver's limit", conditionOf(err), "amqp:link:message-size-exceeded")
	a.equal("kept for another", len(a.receive(a.receiver("/queues/q", 1)).GetData()), 1000)
}
