package web_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestBrowsingShowsMessagesAndLeavesThemAsTheyWere(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "orders", nil)
	long := `{"id":12345678901234567890,"note":"a, \"b\": [` + strings.Repeat("é", 600) + `","end":[1.0,{}]}`
	p.publish(ch, "orders", amqp.Publishing{Body: []byte(long)}, amqp.Publishing{Body: []byte("\xff\x00AB")})
	for i := range 28 {
		p.publish(ch, "orders", amqp.Publishing{Body: fmt.Append(nil, "order ", i), Headers: amqp.Table{"n": i}})
	}

	p.open("queue?name=orders")
	p.sees("pre", "{\n  \"id\": 12345678901234567890,\n  \"note\": \"a, \\\"b\\\": [é", "\"end\": [\n    1.0,\n    {}\n  ]\n}")
	p.click(".segments button", "Text")
	p.lists("pre", long)
	p.click(".messages button", "(binary)")
	p.sees("pre", "ff 00 41 42", "..AB")
	p.click(".browser button", "Next")
	p.lists("pre", "order 18")
	p.click(".browser button", "Previous")
	p.sees(".browser", "Page 1", "(binary)")
	p.fill("contains", "order 27")
	p.press(kb.Enter)
	p.lists(".messages td button", "order 27")
	p.fill("contains", "order")
	p.fill("headers", "n:=5")
	p.click("main button", "Search")
	p.lists(".messages td button", "order 5")

	p.expectDepths(ch, map[string]int{"orders": 30})
	first, _, err := ch.Get("orders", true)
	if err != nil || string(first.Body) != long || first.Redelivered {
		t.Errorf("the first message is %.20q, redelivered %v (%v)", first.Body, first.Redelivered, err)
	}
}

func TestASelectionIsCopiedMovedAndSentBack(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "dead", nil)
	p.declareQueue(ch, "spare", nil)
	p.declareQueue(ch, "work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	for _, body := range []string{"red 1", "blue 2", "red 3", "blue 4"} {
		p.publish(ch, "work", amqp.Publishing{Body: []byte(body)})
		got, _, err := ch.Get("work", false)
		testenv.Must(t, err)
		testenv.Must(t, got.Reject(false))
	}
	p.expectDepths(ch, map[string]int{"dead": 4})

	p.open("queue?name=dead")
	p.click(".messages input", "Select message 2")
	p.click("main button", "Copy 1 selected")
	p.choose("kind", "queue")
	p.fill("queue", "spare")
	p.submit("Copied 1 message.")
	p.expectDepths(ch, map[string]int{"dead": 4, "spare": 1})

	p.click("main button", "Move all")
	p.choose("kind", "exchange")
	p.fill("exchange", "amq.direct")
	p.isRefused("4 could not be sent and stayed")
	p.press(kb.Escape)
	p.lists("dialog")

	p.fill("contains", "red ")
	p.press(kb.Enter)
	p.click("main button", "Move all that match")
	p.submit("Moved 2 messages.")
	p.expectDepths(ch, map[string]int{"dead": 2, "work": 2, "spare": 1})
}
