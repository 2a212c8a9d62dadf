package web_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestTheRouteOfAKeyAndHeadersLightsUp(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	testenv.Must(t, ch.ExchangeDeclare("unrouted", "fanout", true, false, false, false, nil))
	testenv.Must(t, ch.ExchangeDeclare("logs", "topic", true, false, false, false, amqp.Table{"alternate-exchange": "unrouted"}))
	testenv.Must(t, ch.ExchangeBind("amq.headers", "print.#", "logs", false, nil))
	for _, b := range []struct {
		queue, key, exchange string
		arguments            amqp.Table
	}{{"errors", "*.error", "logs", nil}, {"lost", "", "unrouted", nil}, {"short", "", "amq.headers", amqp.Table{"pages": 3}}} {
		p.declareQueue(ch, b.queue, amqp.Table{"x-dead-letter-exchange": "logs"}) // which makes cycles
		testenv.Must(t, ch.QueueBind(b.queue, b.key, b.exchange, false, b.arguments))
	}
	p.publish(ch, "errors", amqp.Publishing{}, amqp.Publishing{})

	p.open("topology")
	p.sees(".graph .node", "errors", "2 ready")
	p.until("no two nodes overlap", `[...document.querySelectorAll(".graph .node")].map((e) => e.getBoundingClientRect())
		.every((a, i, all) => all.slice(i + 1).every((b) => a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top))`)
	p.choose("exchange", "exchange:logs")
	p.fill("key", "disk.error")
	p.lists(litNodes, "logs", "errors")
	p.lists(".label.lit", "*.error")
	p.fill("key", "disk.eror")
	p.lists(litNodes, "logs", "unrouted", "lost")
	p.sees(".miss", "errors", "eror")
	p.fill("key", "print.it")
	p.fill("headers", "pages=3")
	p.sees("[aria-label=Route]", "reaches no queue", "short")
	p.fill("headers", "pages:=3")
	p.lists(litNodes, "amq.headers", "logs", "short")

	p.do(chromedp.Reload())
	p.lists(litNodes, "amq.headers", "logs", "short")
	p.fill("key", "lost")
	p.choose("exchange", "exchange:")
	p.lists(litNodes, "(default)", "lost")
	p.expectDepths(ch, map[string]int{"errors": 2, "lost": 0, "short": 0})
}

func TestARetryLoopIsDrawnFromItsWorkQueueOn(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "jobs", amqp.Table{"x-dead-letter-exchange": "retry"})
	p.declareQueue(ch, "delay", amqp.Table{"x-dead-letter-exchange": "work", "x-message-ttl": 30000})
	for exchange, queue := range map[string]string{"work": "jobs", "retry": "delay"} {
		testenv.Must(t, ch.ExchangeDeclare(exchange, "direct", true, false, false, false, nil))
		testenv.Must(t, ch.QueueBind(queue, "job", exchange, false, nil))
	}
	p.open("topology")
	p.until("the nodes are in order", `[...document.querySelectorAll(".graph .node")].sort((a, b) => a.offsetLeft - b.offsetLeft)
		.map((node) => node.title).join() === "work,jobs,retry,delay"`)
}

func TestAThousandQueuesAreFoldedAndCanBeFound(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	for i := range 1000 {
		name := fmt.Sprint("tenant-", i)
		_, err := ch.QueueDeclare(name, false, false, true, true, nil)
		testenv.Must(t, err)
		testenv.Must(t, ch.QueueBind(name, name, "amq.direct", true, nil))
	}
	p.publish(ch, "tenant-500", amqp.Publishing{})

	p.open("topology")
	p.sees(".node.fold", "970 more queues")
	p.fill("search", "TENANT-777")
	p.lists(".graph .node strong", "amq.direct", "tenant-777")
	p.click(".graph .node", "tenant-777")
	p.sees("aside", "tenant-777", "Open the queue")
	p.click("main button", "Show all")
	p.choose("exchange", "exchange:amq.direct")
	p.fill("key", "tenant-999")
	p.lists(litNodes, "amq.direct", "tenant-999")

	p.click("nav a", "Queues")
	p.click(".pager button", "Next")
	p.sees(".pager", "51–100 of 1,000")
	p.click("th button", "Ready")
	p.sees("tbody tr:first-child", "tenant-500")
	p.fill("filter", "ant-123")
	p.lists(firstCell, "tenant-123")
}
