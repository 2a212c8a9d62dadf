package web_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

const queueNodes = ".graph .node.queue strong"

func TestEachHolderOfUnacknowledgedMessagesIsShown(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "work", nil)
	p.publish(ch, "work", make([]amqp.Publishing, 6)...)
	consume := func(tag string, prefetch int, shared bool) *amqp.Channel {
		own := p.broker.Channel()
		testenv.Must(t, own.Qos(prefetch, 0, shared))
		deliveries, err := own.Consume("work", tag, false, false, false, false, nil)
		testenv.Must(t, err)
		if tag != "idle" {
			testenv.Receive(t, deliveries)
		}
		return own
	}
	consume("stuck", 3, true)
	testenv.Must(t, consume("gone", 2, false).Cancel("gone", false))
	_, _, err := ch.Get("work", false)
	testenv.Must(t, err)
	consume("idle", 7, false)

	p.open("queue?name=work")
	for _, view := range []string{"consumers", "queue?name=work"} {
		p.visit(view)
		p.until("each row has its count, age, state and prefetch", `[...document.querySelectorAll("main tr:has(a[href*=connections])")]
			.map(({cells}) => [1, 2, 3, 4, 8].map((i) => cells[i].textContent.replace(/^\d+ s$/, "held")).join("|")).sort().join() === %s`,
			"basic.get|1|held|holds|,gone|2|held|cancelled|,idle|0||active|7,stuck|3|held|active|3 for the channel")
	}
	p.sees(".tile", "oldest for", "6")
}

// Each queue dead-letters in a way of its own. The drawing of what one feeds must have the queues that really get its dead letter.
func TestTheDrawingAgreesWithRealDeadLetters(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	testenv.Must(t, ch.ExchangeDeclare("spare", "fanout", true, false, false, false, nil))
	testenv.Must(t, ch.ExchangeDeclare("dlx", "topic", true, false, false, false, amqp.Table{"alternate-exchange": "spare"}))
	targets := []string{"eu", "jobs", "lost", "unrelated", "us"}
	for _, name := range targets {
		p.declareQueue(ch, name, nil)
	}
	for _, b := range [][3]string{{"eu", "*.eu", "dlx"}, {"us", "*.us", "dlx"}, {"lost", "", "spare"}} {
		testenv.Must(t, ch.QueueBind(b[0], b[1], b[2], false, nil))
	}
	sources := map[string]amqp.Table{
		"retry":     {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "jobs"},
		"keyless":   {"x-dead-letter-exchange": ""},
		"nowhere":   {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "missing"},
		"to-eu":     {"x-dead-letter-exchange": "dlx", "x-dead-letter-routing-key": "order.eu"},
		"unmatched": {"x-dead-letter-exchange": "dlx", "x-dead-letter-routing-key": "order.asia"},
		"by-policy": nil,
	}
	p.api.Do(http.MethodPut, "/policies/%2F/p", `{"pattern": "^by-policy$", "definition": {"dead-letter-exchange": "dlx", "dead-letter-routing-key": "x.us"}}`)
	feeds := map[string][]string{}
	for source, arguments := range sources {
		p.declareQueue(ch, source, arguments)
		testenv.Must(t, ch.QueueBind(source, "jobs", "amq.direct", false, nil))
	}
	testenv.Must(t, ch.Publish("amq.direct", "jobs", false, false, amqp.Publishing{}))
	for source := range sources {
		got, _, err := ch.Get(source, false)
		testenv.Must(t, err)
		testenv.Must(t, got.Reject(false))
		for _, target := range targets {
			if _, arrived, _ := ch.Get(target, true); arrived {
				feeds[source], feeds[target] = append(feeds[source], target), append(feeds[target], source)
			}
		}
	}
	if len(feeds["jobs"]) != 2 || len(feeds["lost"]) != 1 {
		t.Fatalf("the dead letters went %v", feeds)
	}
	p.open("topology")
	for source := range sources {
		targets = append(targets, source)
	}
	for _, queue := range targets {
		p.visit("topology?focus=queue:" + queue)
		var drawn []string
		testenv.Must(t, json.Unmarshal(p.until("it is drawn", `document.querySelector(".sought") && [...document.querySelectorAll(%s)].map((e) => e.textContent)`, queueNodes), &drawn))
		if want := slices.Sorted(slices.Values(append(feeds[queue], queue))); !slices.Equal(slices.Sorted(slices.Values(drawn)), want) {
			t.Errorf("with %s are drawn %q, want %q", queue, drawn, want)
		}
	}
}

func TestSearchKeepsItsMatchAndAnAddressShowsWhatItsSenderSaw(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	bound := func(name, exchange string, arguments amqp.Table) {
		_, err := ch.QueueDeclare(name, false, false, true, true, arguments)
		testenv.Must(t, err)
		testenv.Must(t, ch.QueueBind(name, name, exchange, false, nil))
	}
	for i := range 70 {
		bound(fmt.Sprint("eu.orders.", i), "amq.topic", nil)
	}
	bound("orders", "amq.topic", nil)
	bound("work", "amq.topic", amqp.Table{"x-dead-letter-exchange": "amq.direct"})
	bound("wait", "amq.direct", amqp.Table{"x-dead-letter-exchange": "amq.topic"})
	const inSight = `(({top, bottom, left, right}, canvas) => top >= canvas.top && bottom <= Math.min(canvas.bottom, innerHeight) && left >= canvas.left && right <= canvas.right)
		(document.querySelector(".sought[title=" + %s + "]").getBoundingClientRect(), document.querySelector(".canvas").getBoundingClientRect())`

	p.open("topology?focus=queue:wait")
	p.sees(queueNodes, "work")
	p.fill("search", "orders")
	p.until("the exact match is in sight", inSight, "orders")
	p.lists("[aria-pressed=true]")
	p.do(chromedp.Reload())
	p.until("it is in sight after a reload", inSight, "orders")
	p.fill("search", "work")
	p.sees(".sought", "work")
	p.sees(queueNodes, "wait")

	p.click("nav a", "Queues")
	p.click("th button", "Name")
	p.click(".pager button", "Next")
	p.do(chromedp.Reload())
	p.sees(".pager", "51–73 of 73")
	p.sees("tbody tr:last-child", "eu.orders.0")
}

func TestEachUserStartsInItsOwnVhostAndItsTotalsMatchTheirLinks(t *testing.T) {
	p := newPage(t)
	for vhost, queues := range map[string][]string{"%2F": {"a", "b", "c"}, "shop": {"orders"}, "billing": {}} {
		p.api.Do(http.MethodPut, "/vhosts/"+vhost, "")
		for _, name := range queues {
			p.api.Do(http.MethodPut, "/queues/"+vhost+"/"+name, `{"durable": true}`)
		}
	}
	p.api.AddUser("watcher", "monitoring", "shop")
	p.publish(p.broker.Channel(), "a", amqp.Publishing{})
	p.open("overview")
	p.sees("[aria-label='Needs attention'] li", "a", "1 message ready, and no consumer")
	p.visit("queues?vhost=billing")
	p.click("header button", "Log out guest")
	p.sees(".login")
	p.logIn("watcher", "watcher")
	p.sees("main .heading", "The vhost shop")
	p.lists("a.tile:first-child", "Queues1")
	p.sees("[aria-label='Longest queues']", "No message is waiting")

	p.choose("vhost", "/")
	p.sees("[aria-label='Longest queues']", "no permissions in this vhost")
	p.lists("[aria-label='Needs attention'] li", "vhost its queues and exchanges have 1 problem, which a user with permissions in it can list")
	p.lists("a.tile", "Connections1", "Consumers0")
	p.click("a.tile", "Connections")
	p.sees("tbody tr", "guest")

	p.expected = []string{"status of 401"}
	p.api.Do(http.MethodDelete, "/users/watcher", "")
	p.click("nav a", "Consumers")
	p.sees(".login")
	p.logIn("guest", "guest")
	p.sees("h1", "Overview")
}

func TestAQueuesHistoryOutlastsAReload(t *testing.T) {
	t.Parallel() // it waits for the broker's first sample
	p := newPage(t)
	ch := p.broker.Channel()
	p.declareQueue(ch, "orders", nil)
	p.publish(ch, "orders", make([]amqp.Publishing, 37)...)
	testenv.Eventually(t, "the depth is sampled", func() bool {
		var history struct{ Samples []struct{ Ready int } }
		p.api.Get("/warren/history/%2F/orders", &history)
		return history.Samples[len(history.Samples)-2].Ready == 37
	})
	p.api.Do(http.MethodDelete, "/queues/%2F/orders/contents", "")
	p.open("queue?name=orders")
	p.lists("[aria-label='Queued messages'] li", "Ready0", "Unacknowledged0", "Delayed0", "Highest37")
}

func TestNoViewIsWiderThanAPhone(t *testing.T) {
	p := newPage(t)
	ch := p.broker.Channel()
	const name = "payments.authorisations.eu-central-1.dead-letters.and.a.very.long.name"
	p.declareQueue(ch, name, amqp.Table{"x-dead-letter-exchange": name})
	testenv.Must(t, ch.QueueBind(name, name, "amq.topic", false, nil))
	p.publish(ch, name, amqp.Publishing{Body: []byte(name), Headers: amqp.Table{"x-last-death-queue": name}})
	p.do(chromedp.EmulateViewport(360, 740))
	p.open("overview")
	for view, text := range map[string]string{
		"overview": "Replicas", "topology": "ready", "queues": name, "queue?name=" + name: "Page 1", "exchanges": "amq.topic",
		"exchange?name=amq.topic": name, "bindings": name, "connections": "guest", "consumers": "no consumers", "shovels": "no shovels",
	} {
		p.visit(view)
		p.sees("main", text)
		p.until(view+" fits", `[document.documentElement, ...document.querySelectorAll(".scroller")].every((e) => e.scrollWidth <= e.clientWidth)`)
	}
}
