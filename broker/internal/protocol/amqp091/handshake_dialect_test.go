package amqp091_test

import (
	"strconv"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestConnectionStartNamesRabbitMQsDialectAndWarrensRelease(t *testing.T) {
	properties := start(t).Dial().Properties
	for name, want := range map[string]string{"product": "RabbitMQ", "version": "4.2.5", "warren_version": broker.Version} {
		if properties[name] != want {
			t.Errorf("%s is %v, want %s", name, properties[name], want)
		}
	}
}

// A Celery worker holds each task that is not yet due unacknowledged, and raises its prefetch by one for it.
func TestAWorkerThatRaisesItsPrefetchAsCeleryDoesIsNotStalled(t *testing.T) {
	conn := start(t).Dial()
	global := conn.Properties["product"] == "RabbitMQ"
	ch, err := conn.Channel()
	testenv.Must(t, err)
	_, err = ch.QueueDeclare("celery", true, false, false, false, nil)
	testenv.Must(t, err)
	const prefetch, tasks = 4, 12
	testenv.Must(t, ch.Qos(prefetch, 0, global))
	deliveries, err := ch.Consume("celery", "", false, false, false, false, nil)
	testenv.Must(t, err)
	for i := range tasks {
		testenv.Must(t, ch.Publish("", "celery", false, false, amqp091.Publishing{Body: []byte(strconv.Itoa(i))}))
	}
	for i := range tasks {
		if got := testenv.Receive(t, deliveries); string(got.Body) != strconv.Itoa(i) {
			t.Fatalf("task %d is %q", i, got.Body)
		}
		testenv.Must(t, ch.Qos(prefetch+i+1, 0, global))
	}
}
