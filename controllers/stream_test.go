package controllers_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAStreamIsDeclaredAndGuardedWhileItHoldsMessages(t *testing.T) {
	w := newWorld(t)
	stream := w.create("Queue", "log", "type: stream, maxAge: 7d, maxBytes: 1Mi").ready()
	w.expect("x-max-age", "7D", w.argument("queues", "log", "x-max-age"))
	w.create("Policy", "p", "pattern: log, applyTo: streams, definition: {max-age: 1h}").ready()
	w.fill("log", 3)
	stream.delete().is("DeletionBlocked", "a stream keeps them", "deleteIfEmpty")
	stream.edit("deleteIfEmpty: false").gone()
}

func TestAStreamsRetentionIsEditedInPlaceAndItsStatusHasTheLag(t *testing.T) {
	if !onWarren() {
		t.Skip("RabbitMQ changes no argument in place, and keeps no consumer's place")
	}
	w := newWorld(t)
	stream := w.create("Queue", "log", "type: stream, maxAge: 1h").ready()
	ch := w.channel()
	for range 5 {
		ch.publish("", "log", fmt.Sprintf("%100d", 0), nil)
	}
	check(ch.Qos(2, 0, false))
	deliveries := must(ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-offset": "first", "x-stream-consumer-name": "billing"}))
	check(testenv.Receive(t, deliveries).Ack(false))
	status := func() any { return fmt.Sprint(stream.field("status", "stream")) }
	w.await("status", "map[consumers:[map[lag:4 name:billing offset:1 running:1]] firstOffset:0 lag:4 nextOffset:5]", status)

	stream.edit("maxAge: 1h30m, maxBytes: 200").ready()
	w.expect("x-max-age", "90m", w.argument("queues", "log", "x-max-age"))
	w.await("status", "map[consumers:[map[lag:2 name:billing offset:1 running:1]] firstOffset:3 lag:2 nextOffset:5]", status)
}
