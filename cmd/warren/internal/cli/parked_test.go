package cli_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// park has a queue reject its messages towards an exchange that takes none.
func (b *live) park(queue, exchange string, bodies ...string) {
	b.Helper()
	b.queue(queue, amqp.Table{"x-dead-letter-exchange": exchange})
	b.fill(queue, bodies...)
	for range bodies {
		delivery, _, err := b.Get(queue, false)
		must(b.T, err)
		must(b.T, delivery.Reject(false))
	}
	b.had(queue, "")
}

func TestParkedMessagesShowWhyAndGoBackToTheirQueues(t *testing.T) {
	b := startBroker(t)
	b.park("orders", "amq.direct", "a", "b")
	b.park("mail", "missing", "c")
	b.warren("peek", "warren.parked").exits(0, "parked from orders (no-route)", "parked from mail (no-exchange)", "Showed 3 of 3")
	b.warren("peek", "warren.parked", "-H", "x-parked-reason=no-exchange", "-o", "body").exits(0).prints("c")

	b.warren("move", "warren.parked", "--to-origin", "-H", "x-last-death-queue=orders").exits(0, "Moved 2 messages")
	b.warren("peek", "orders").exits(0, "dead-lettered from orders") // it keeps the header, and is parked no longer
	b.had("orders", "a b")

	_, err := b.QueueDelete("mail", false, false, false)
	must(t, err)
	b.warren("move", "warren.parked", "--to-origin").exits(1, "no queue 'mail'")
	b.warren("move", "warren.parked", "--to-queue", "orders").exits(0, "Moved 1 message")
	b.had("orders", "c")
}

func TestAMessageParkedAtTheDeliveryLimitGoesBackWithAllItsTries(t *testing.T) {
	b := startBroker(t)
	b.queue("jobs", amqp.Table{"x-queue-type": "quorum"})
	b.fill("jobs", "poison")
	for range 2 {
		for try := range 21 {
			delivery, found, err := b.Get("jobs", false)
			if must(t, err); !found {
				t.Fatalf("the message is gone after %d tries", try)
			}
			must(t, delivery.Reject(true))
		}
		b.had("jobs", "")
		b.warren("peek", "warren.parked").exits(0, "parked from jobs (delivery-limit)")
		b.warren("move", "warren.parked", "--to-origin").exits(0, "Moved 1 message")
	}
	b.had("jobs", "poison")
}

func TestLintAndRouteSayWhatBecomesOfADeadLetterWithNowhereToGo(t *testing.T) {
	const lost = "x-dead-letter-exchange: dlx"
	for spec, says := range map[string]string{
		"arguments: {" + lost + "}":                 "so Warren parks the stored ones in warren.parked",
		"durable: false, arguments: {" + lost + "}": "so they are dropped",
		"type: quorum, arguments: {x-dead-letter-strategy: at-least-once, x-overflow: reject-publish, " + lost + "}": "so they pile up in it",
		`arguments: {x-message-ttl: 9, x-dead-letter-exchange: ""}`:                                                  "Warren parks the stored ones",
	} {
		pipe(t, resources("Queue q "+spec), "lint", "-").exits(1, says)
	}
	pipe(t, resources("Exchange x"), "route", "-f", "-", "x").exits(0, "Warren would park a stored dead letter")
}

func TestLintAndGraphGiveTheParkedQueueOnlyAPolicyWithItsExactPattern(t *testing.T) {
	with := func(pattern string) string {
		return resources("Queue warren.parked", "Policy p pattern: '"+pattern+"', definition: {dead-letter-exchange: dlx}")
	}
	for _, pattern := range []string{".*", `^(?!warren\.parked$)`, `^warren\.parked\.old$`} {
		pipe(t, with(pattern), "lint", "-", "--strict").exits(0)
	}
	for _, pattern := range []string{"warren.parked", `^warren\.parked`, `^(dead|warren\.parked)$`} {
		pipe(t, with(pattern), "lint", "-").exits(1, `<stdin>:3: error: Policy/p`, `write exactly ^warren\.parked$ [misspelt]`, "1 error")
	}
	pipe(t, with(`^warren\.parked$`), "lint", "-").exits(1, "[dead-letter-target]", "1 error")

	pipe(t, with(`^warren\.parked$`), "graph", "-f", "-").exits(0, "dead letters")
	if tree := pipe(t, with(".*"), "graph", "-f", "-").exits(0, "warren.parked").stdout; strings.Contains(tree, "dead letters") {
		t.Errorf("a catch-all policy applies:\n%s", tree)
	}
}

func TestImportLeavesTheParkedQueueToTheBrokerUnlessSomethingNeedsIt(t *testing.T) {
	b := startBroker(t)
	b.call(http.MethodPut, "vhost-limits/%2F/max-queues", `{"value": 1}`)
	b.park("work", "missing", "a")
	if out := b.warren("import").exits(0, "name: work").stdout; strings.Contains(out, "parked") {
		t.Errorf("the parked queue has a resource:\n%s", out)
	}

	const plain = `{"name": "warren.parked", "durable": true}`
	for _, definitions := range []string{
		`"queues": [{"name": "warren.parked", "durable": true, "arguments": {"x-max-length": 9}}]`,
		`"queues": [{"name": "warren.parked", "durable": true, "type": "quorum"}]`,
		`"queues": [` + plain + `], "bindings": [{"source": "amq.fanout", "destination": "warren.parked"}]`,
		`"queues": [` + plain + `, {"name": "q", "arguments": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "warren.parked"}}]`,
		`"queues": [` + plain + `], "policies": [{"name": "p", "pattern": "", "definition": {"dead-letter-exchange": "", "dead-letter-routing-key": "warren.parked"}}]`,
	} {
		manifests := pipe(t, "{"+definitions+"}", "import", "-").exits(0, "name: warren.parked", "left out 0").stdout
		pipe(t, manifests, "lint", "-", "--strict").exits(0)
	}
}

func TestDevAdoptsTheParkedQueueAndKeepsItsMessages(t *testing.T) {
	dir := t.TempDir()
	edit := func(more ...string) func() {
		return func() {
			save(t, dir, "topology.yaml", resources(append(more, "Vhost root name: /, defaultQueueType: quorum")...))
		}
	}
	edit()()
	b, out := startDev(t, dir)
	b.park("work", "missing", "a")
	out.after(t, edit("Queue warren.parked arguments: {x-max-length: 9}"), `{"changed":1,"created":0,"event":"applied","removed":0,"waiting":[]}`)
	out.after(t, edit(), "is not removed yet")
	b.had("warren.parked", "a")
}
