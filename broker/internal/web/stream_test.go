package web_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAStreamIsReadFromAnOffsetAndShowsItsConsumersLag(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 400"}
	ch := p.broker.Channel()
	p.declareQueue(ch, "log", amqp.Table{"x-queue-type": "stream", "x-max-age": "7D"})
	p.declareQueue(ch, "replay", nil)
	testenv.Must(t, ch.Qos(1, 0, false))
	_, err := ch.Consume("log", "tag", false, false, false, false, amqp.Table{"x-stream-consumer-name": "<billing>"})
	testenv.Must(t, err)
	testenv.Must(t, ch.Cancel("tag", false))
	for _, body := range []string{"a", "b", "c", "d"} {
		p.publish(ch, "log", amqp.Publishing{Body: []byte(body)})
	}
	p.open("queues")
	p.sees("main tbody tr", "lag 4")
	p.visit("queue?name=log")
	p.lists(listedBodies, "a", "b", "c", "d")
	p.lists("main .heading button", "Publish", "Delete")
	p.sees("main .tiles", "0 to 3")
	p.sees("[aria-label=Settings]", "Keeps messages for 7 days")

	p.fill("from", "soon")
	p.click("main button", "Search")
	p.sees("main .notice", "must be first, last")
	p.fill("from", "1")
	p.fill("until", "3")
	p.click("main button", "Search")
	p.lists(listedBodies, "b", "c")
	p.lists(".toolbar.push button", "Reload", "Copy all that match")
	p.click("main button", "Copy all that match")
	p.fill("queue", "replay")
	p.submit("Copied 2 messages.")
	p.expectDepths(ch, map[string]int{"log": 4, "replay": 2})

	p.sees("[aria-label='Named consumers'] tbody tr", "<billing>", "stopped")
	p.click("main button", "Forget")
	p.sees("dialog", "offset 0, with 4 messages")
	p.submit("Forgot the place of <billing>.")
	p.sees("[aria-label='Named consumers']", "No consumer has given")
}
