package web_test

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestParkedMessagesAreFoundFromTheOverviewAndTheirQueueAndSentBack(t *testing.T) {
	const orders, shown = " <orders>=&", "␣<orders>=&"
	p := newPage(t)
	p.api.Do(http.MethodPut, "/vhosts/shop", "")
	ch, err := p.broker.DialAs("guest", "guest", "shop").Channel()
	testenv.Must(t, err)
	p.declareQueue(ch, orders, amqp.Table{"x-dead-letter-exchange": "amq.direct"})
	p.declareQueue(ch, "mail", amqp.Table{"x-dead-letter-exchange": "missing"})
	p.open("overview")
	p.sees("main", "No message is waiting")
	p.lists("main .notice")

	for _, sent := range [][2]string{{"mail", "letter"}, {orders, "first"}, {orders, "second"}} {
		p.publish(ch, sent[0], amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(sent[1])})
		got, _, err := ch.Get(sent[0], false)
		testenv.Must(t, err)
		testenv.Must(t, got.Reject(false))
	}
	p.click("main .notice a", "3 messages in the vhost shop")
	p.lists(".messages td button", "letter", "first", "second")
	p.sees("aside", "Parked", "no-exchange", "exchange was missing")

	p.click("nav a", "Queues")
	p.sees("main tbody tr", shown, "2 parked")
	p.click(firstCell, shown)
	p.click("a.tile", "Parked2")
	p.lists(".messages td button", "first", "second")
	p.sees("aside", "no-route")
	p.click("main button", "Move all that match")
	p.submit("Moved 2 messages.")
	p.expectDepths(ch, map[string]int{orders: 2, "warren.parked": 1})

	p.click("nav a", "Queues")
	p.click(firstCell, shown)
	p.sees("aside", "Dead-lettered from")
	p.until("nothing is shown as parked", `!document.querySelector("main").textContent.includes("Parked")`)
}
