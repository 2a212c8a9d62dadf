package web_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAMoveTakesWhatIsTypedAndNoMoreThanItStated(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "dead", nil)
	p.declareQueue(ch, "spare", nil)
	order := func(tenant string) amqp.Publishing {
		return amqp.Publishing{Body: []byte("order"), Headers: amqp.Table{"tenant": tenant}}
	}
	for i := range 400 {
		p.publish(ch, "dead", order(map[bool]string{true: "acme", false: "other"}[i%9 == 0 && i < 378]))
	}
	p.open("queue?name=dead")
	p.sees(".browser", "Page 1")
	p.fill("contains", "order")
	p.press(kb.Enter)
	p.fill("headers", "tenant=acme")
	p.click("main button", "Move all that match")
	p.sees("dialog", "42 of the 400 ready messages", "contain order", "header tenant=acme")
	p.publish(ch, "dead", order("acme"))
	p.fill("queue", "spare")
	p.submit("Moved 42 messages.")
	p.expectDepths(ch, map[string]int{"dead": 359, "spare": 42})

	p.do(chromedp.Reload())
	p.lists(listedBodies, "order")
	p.fill("headers", "tenant")
	p.click("main button", "Move all that match")
	p.sees(".browser .notice", "name=text")
	p.lists("dialog")
}

func TestTicksOutlastAFailureAndThoseThatAreGoneAreSaidToBe(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 404"}
	ch := p.broker.Channel()
	p.declareQueue(ch, "dead", nil)
	p.declareQueue(ch, "spare", nil)
	p.publish(ch, "dead", make([]amqp.Publishing, 5)...)
	consumeOne := func() {
		_, _, err := ch.Get("dead", true)
		testenv.Must(t, err)
	}
	p.open("queue?name=dead")
	p.click(".messages input", "Select message 1")
	p.click(".messages input", "Select message 3")
	p.click("main button", "Move 2 selected")
	p.fill("queue", "spear")
	p.isRefused("no queue 'spear'")
	p.press(kb.Escape)
	p.click("main button", "Move 2 selected")
	p.sees("dialog", "2 ticked messages")
	consumeOne()
	p.fill("queue", "spare")
	p.isRefused("Moved 1 message. 1 ticked message has left the queue")
	p.click("dialog button", "Close")

	p.sees(".segments", "Ready 3")
	p.click(".messages input", "Select message 1")
	consumeOne()
	p.click("main button", "Move 1 selected")
	p.sees("dialog", "0 ticked messages", "has left the queue")
	p.fill("queue", "spare")
	p.isRefused("Nothing was moved")
	p.expectDepths(ch, map[string]int{"dead": 2, "spare": 1})
}

func TestACopyThatFailedInPartSendsOnlyTheRest(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "orders", nil)
	p.declareQueue(ch, "small", amqp.Table{"x-max-length": 150})
	p.declareQueue(ch, "smaller", amqp.Table{"x-max-length": 1})
	p.publish(ch, "orders", make([]amqp.Publishing, 1100)...)
	p.open("queue?name=orders")
	p.click("main button", "Copy all")
	p.fill("queue", "small")
	p.isRefused("Copied 150 messages. 950 could not be sent")
	p.fill("queue", "smaller")
	p.isRefused("The rest was not looked at")
	p.api.Do(http.MethodPut, "/warren/queues/%2F/small/arguments", `{"arguments": {}}`)
	p.fill("queue", "small")
	p.submit("Copied 1,100 messages.")
	p.expectDepths(ch, map[string]int{"small": 1100})
}

func TestTheFocusStaysOnAConnectionWhenTheRowAboveLeaves(t *testing.T) {
	p := newPage(t)
	var connections []*amqp.Connection
	for _, name := range []string{"a", "b", "c"} {
		conn, err := amqp.DialConfig(p.broker.URL("guest", "guest", "/"), amqp.Config{Properties: amqp.Table{"connection_name": name}})
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		connections = append(connections, conn)
	}
	p.open("connections")
	p.until("the second has the focus", `(document.querySelectorAll("td button")[1].focus(), true)`)
	testenv.Must(t, connections[0].Close())
	p.lists("td:first-child", "b", "c")
	p.press(kb.Enter)
	p.sees("dialog", connections[1].LocalAddr().String(), "Nameb")
}

func TestAPublishThatOneQueueRefusesNamesBothAndOffersNoSecondCopy(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 400"}
	ch := p.broker.Channel()
	for name, room := range map[string]int{"full": 0, "roomy": 9} {
		p.declareQueue(ch, name, amqp.Table{"x-max-length": room, "x-overflow": "reject-publish"})
		testenv.Must(t, ch.QueueBind(name, "", "amq.fanout", false, nil))
	}
	p.publish(ch, "full", amqp.Publishing{})
	p.open("exchange?name=amq.fanout")
	p.click("main button", "Publish")
	p.isRefused("refused the message: 'full'; it is in 'roomy'")
	p.lists("dialog button", "Close")
}

func TestDeclaringWhatExistsIsRefusedAndNamesItsManager(t *testing.T) {
	p := newPage(t)
	p.api.Do(http.MethodPut, "/exchanges/%2F/events", `{"type": "direct", "durable": true}`)
	p.api.Do(http.MethodPut, "/warren/marks/shop",
		`{"objects": [{"kind": "exchange", "vhost": "/", "name": "events", "managed_by": "Exchange shop/events", "export_to": ["billing", "audit"]}]}`)
	p.open("exchanges")
	p.sees("td", "events", "exported")
	p.click("main button", "Declare an exchange")
	p.fill("name", "events")
	p.fill("arguments", "owner=me")
	p.isRefused("nothing was changed. It is managed by Exchange shop/events")
	p.visit("exchange?name=events")
	p.sees("[aria-label=Settings]", "Exported to", "billing, audit")
}

func TestTheDeleteDialogCountsWhatTheBrokerHasNow(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 409"}
	ch := p.broker.Channel()
	p.declareQueue(ch, "orders", nil)
	p.open("queue?name=orders")
	p.click("main button", "Delete")
	p.sees("dialog", "It has 0 messages")
	p.publish(ch, "orders", amqp.Publishing{}, amqp.Publishing{})
	p.isRefused("It has 2 messages and 0 consumers, so it was not deleted")
	p.sees("dialog p", "It has 2 messages and 0 consumers. Its bindings")
}

func TestBindingsThatDifferLookDifferentAndEachCanBeRemoved(t *testing.T) {
	p := newPage(t)
	p.expected = []string{"status of 404"} // the dialog's look may cross the unbind that deletes the exchange
	ch := p.broker.Channel()
	p.declareQueue(ch, "q", nil)
	testenv.Must(t, ch.ExchangeDeclare("outer", "fanout", true, true, false, false, nil))
	testenv.Must(t, ch.ExchangeDeclare("inner", "direct", true, true, false, false, nil))
	testenv.Must(t, ch.ExchangeBind("inner", "", "outer", false, nil))
	testenv.Must(t, ch.QueueBind("q", "", "amq.headers", false, amqp.Table{"pages": 3.0}))
	keys := []string{".", "..", "t", "t "}
	for _, key := range keys {
		testenv.Must(t, ch.QueueBind("q", key, "inner", false, nil))
	}
	p.open("queue?name=q")
	p.lists("[aria-label=Bindings] code", "pages:=3.0", ".", "..", "t", "t␣")
	for i := range keys {
		p.lists("[aria-label=Bindings] tr:nth-child(2) code", []string{".", "..", "t", "t␣"}[i])
		p.click("[aria-label=Bindings] tr:nth-child(2) button", "Unbind")
		if i < len(keys)-1 {
			p.sees("dialog button:not([type], [aria-disabled])")
			p.lists("dialog .warn")
		} else {
			p.lists("dialog .warn strong", "inner", "outer")
		}
		p.submit("Unbound q from inner")
	}
	if status, _ := p.api.Call(http.MethodGet, "/exchanges/%2F/outer", ""); status != http.StatusNotFound {
		t.Errorf("the exchange that was said to go gives %d", status)
	}
}

func TestDeadLettersAreGroupedByCauseAndGoBackInOneStep(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "dead", nil)
	toDead := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	p.declareQueue(ch, "work", toDead)
	p.declareQueue(ch, "mail", toDead)
	for i, queue := range []string{"work", "mail", "work", "work"} {
		p.publish(ch, queue, amqp.Publishing{Body: fmt.Append(nil, i)})
		got, _, err := ch.Get(queue, false)
		testenv.Must(t, err)
		testenv.Must(t, got.Reject(false))
	}
	p.publish(ch, "work", amqp.Publishing{Expiration: "0"}, amqp.Publishing{Expiration: "0"})
	p.publish(ch, "dead", amqp.Publishing{})
	testenv.Eventually(t, "they have expired", func() bool { return p.depth(ch, "dead") == 7 })

	p.open("queue?name=dead")
	p.lists("[aria-label=Causes] td:not(:last-child)", "Rejected in work", "3", "Expired in work", "2", "Rejected in mail", "1")
	p.sees("[aria-label=Causes]", "and 1 other message")
	p.click("[aria-label=Causes] button", "Show")
	p.lists(listedBodies, "0", "2", "3")
	p.click("[aria-label=Causes] button", "Move back to work")
	p.submit("Moved 3 messages.")
	p.expectDepths(ch, map[string]int{"dead": 4, "work": 3, "mail": 0})
	p.lists("[aria-label=Causes] td:first-child", "Expired in work", "Rejected in mail")
}

func TestRetriesAreReleasedApartFromOtherDelayedMessages(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "work", amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000})
	later := amqp.Publishing{Headers: amqp.Table{"x-opt-delivery-delay": 3_600_000}}
	p.publish(ch, "work", amqp.Publishing{Body: []byte("failed")}, later, later)
	got, _, err := ch.Get("work", false)
	testenv.Must(t, err)
	testenv.Must(t, got.Nack(false, true))
	p.open("queue?name=work&show=delayed")
	p.lists("[aria-label=Causes] td:not(:last-child)", "Delayed by its publisher", "2", "Waiting for a retry", "1")
	p.click("[aria-label=Causes] tr:last-child button", "Release")
	p.sees("dialog", "1 of the 3 delayed messages", "wait for a retry")
	p.submit("Released 1 message.")
	if got, _, _ := ch.Get("work", true); string(got.Body) != "failed" || got.MessageCount != 0 {
		t.Errorf("%q is ready, and %d more", got.Body, got.MessageCount)
	}

	p.click("main button", "Release all")
	p.sees("dialog", "all of the 2 delayed messages")
	p.publish(ch, "work", later)
	p.submit("Released 2 messages.")
}
