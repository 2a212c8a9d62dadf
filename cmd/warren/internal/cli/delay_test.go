package cli_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestDelayedMessagesArePeekedMovedAndReleased(t *testing.T) {
	b := startBroker(t)
	b.queue("q", nil)
	b.queue("other", nil)
	before := time.Now()
	for _, m := range [][2]string{{"c", "3h"}, {"a", "1h"}, {"d", "4h"}, {"b", "2h"}} {
		b.warren("publish", "", "q", m[0], "--delay", m[1]).exits(0)
	}
	b.warren("peek", "q").exits(0, "Showed 0 of 0 ready messages", "also has 4 delayed messages")
	b.warren("peek", "q", "--delayed").exits(0, ", due 2", "(in ", "Showed 4 of 4 delayed messages")
	b.warren("peek", "q", "--delayed", "-o", "body").exits(0).prints("abcd")
	var listed []struct {
		ID    string
		DueAt int64 `json:"due_at"`
	}
	b.warren("peek", "q", "--delayed", "-o", "json").exits(0).decode(&listed)
	if published := time.UnixMilli(listed[0].DueAt).Add(-time.Hour); published.Before(before) || published.After(time.Now().Add(time.Second)) {
		t.Errorf("a delay of an hour from %v ends at %v", before, published.Add(time.Hour))
	}

	b.warren("copy", "q", "--delayed", "--to-queue", "other", "--id", listed[0].ID).exits(0, "Copied 1 message. The source has 0 ready and 4 delayed.")
	b.warren("move", "q", "--delayed", "--to-queue", "other", "--id", listed[3].ID).exits(0, "Moved 1 message")
	b.warren("peek", "other", "--delayed", "-o", "body").exits(0).prints("ad")
	b.warren("release", "q", "--contains", "").exits(2, "--contains is empty")
	b.warren("release", "q", "--id", listed[2].ID).exits(0, "Released 1 message. The queue now has 1 ready and 2 delayed.")
	b.warren("release", "q", "--id", listed[2].ID).exits(1, "1 of the ids matched no delayed message")
	b.warren("release", "q").exits(0, "Released 2 messages. The queue now has 3 ready and 0 delayed.")
	b.had("q", "c a b")
	b.warren("release", "missing").exits(2, "no queue 'missing'")
}

func TestAReleaseOfManyStepsTakesEachMessageOnce(t *testing.T) {
	b := startBroker(t)
	b.queue("q", nil)
	later := amqp.Publishing{Headers: amqp.Table{"x-opt-delivery-delay": 3_600_000}, Body: make([]byte, 10_000)}
	for range 499 {
		must(t, b.Publish("", "q", false, false, later))
	}
	b.send("", "q", later)
	b.warren("copy", "q", "--delayed", "--to-queue", "q").exits(1, "release it instead")
	b.warren("release", "q", "--key", "q").exits(0, "Released 500 messages. The queue now has 500 ready and 0 delayed.")
}

func TestAPurgeOfDelayedMessagesAsksFirstAndLeavesTheReadyOnes(t *testing.T) {
	b := startBroker(t)
	b.queue("q", nil)
	b.fill("q", "ready")
	purge := func(answer string, flags ...string) result {
		return pipe(t, answer, append([]string{"purge", "q", "--url", b.url}, flags...)...)
	}
	b.warren("publish", "", "q", "later", "--delay", "1h").exits(0)
	purge("y\n").exits(2, "give --delayed")
	for _, answer := range []string{"", "\n", "no\n"} {
		purge(answer, "--delayed").exits(1, "(1 at the moment)? [y/N]", "nothing was purged")
	}
	purge("y\n", "--delayed").exits(0).prints("Purged 1 delayed message.\n")
	purge("", "--delayed").exits(0).prints("Purged 0 delayed messages.\n")
	b.warren("publish", "", "q", "later", "--delay", "1h").exits(0)
	purge("", "--delayed", "--yes", "-o", "json").exits(0, `"purged": 1`)
	b.had("q", "ready")
	b.warren("purge", "missing", "--delayed").exits(2, "no queue 'missing'")
}

func TestPublishRefusesADelayOrAnIDThatItCannotMean(t *testing.T) {
	for flags, says := range map[string]string{
		"--delay -1s":                          "--delay must be from 0 to ten years",
		"--delay 100000h":                      "--delay must be from 0 to ten years",
		"--delay soon":                         `"soon" for "--delay"`,
		"--delay 1s -H x-opt-delivery-delay=5": "give only one",
		"--message-id a -p message-id=b":       "give only one",
	} {
		warren(t, append([]string{"publish", "", "q", "body"}, strings.Fields(flags)...)...).exits(2, says)
	}
}

func TestRouteTellsOfWaitsAndDuplicates(t *testing.T) {
	manifests := resources("Queue q arguments: {x-deduplication-window: 600000}")
	pipe(t, manifests, "route", "-f", "-", "", "q", "--delay", "90s", "--message-id", "a").exits(0).prints(`
exchange "" (direct)
  ✓ q → queue q
  The queue q drops a second message with the same message id within 10m.

Reaches 1 queue: q
Would wait 1m30s in q.
`)
	pipe(t, manifests, "route", "-f", "-", "", "q", "-H", "x-opt-delivery-delay=soon").exits(2, "x-opt-delivery-delay")

	b := startBroker(t)
	b.queue("q", amqp.Table{"x-deduplication-window": 600000})
	must(t, b.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "headers"}))
	must(t, b.QueueBind("q", "", "later", false, amqp.Table{"kind": "mail"}))
	route := []string{"route", "later", "-H", "kind=mail", "-H", "x-delay:=7200000", "--message-id", "a"}
	b.warren(route...).exits(0, `✓ {"kind":"mail"} → queue q`, "Would wait 2h in q.")
	for _, body := range []string{"first", "second"} {
		b.warren("publish", "", "q", body, "--message-id", "a").exits(0)
	}
	b.warren(route...).exits(0, "A duplicate now, which would be confirmed and not put in: q")
	b.had("q", "first")
}

func TestABrokerWithoutTheExtensionsIsSaidToLackThem(t *testing.T) {
	replies := map[string]string{
		"/api/overview": `{"product_name": "RabbitMQ", "product_version": "4.2.5", "rabbitmq_version": "4.2.5"}`,
		"/api/vhosts":   `[{"name": "/"}]`,
		"/api/queues//": `[{"vhost": "/", "name": "q", "durable": true}]`,
	}
	rabbit := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("got %s %s", r.Method, r.URL)
		}
		_, _ = io.WriteString(w, cmp.Or(replies[r.URL.Path], "[]"))
	}))
	defer rabbit.Close()
	for command, says := range map[string]string{
		"peek q --delayed":                  "cannot show a queue's delayed messages",
		"move q --delayed --to-queue b":     "cannot move a queue's delayed messages",
		"release q":                         "cannot release a queue's delayed messages",
		"purge q --delayed":                 "cannot purge a queue's delayed messages",
		"publish amq.direct k m --delay 1s": "has no --delay",
		"unroutable":                        "does not remember which messages reached no queue",
	} {
		warren(t, append(strings.Fields(command), "--url", rabbit.URL)...).exits(2, "RabbitMQ 4.2.5 "+says)
	}
	route := warren(t, "route", "", "q", "--delay", "1s", "--message-id", "a", "--url", rabbit.URL).exits(0, "Reaches 1 queue", "does not delay", "does not drop duplicates")
	if strings.Contains(route.stdout, "Would wait") {
		t.Errorf("the message would not wait:\n%s", route.stdout)
	}
}
