package cli_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

type peeked struct {
	ID, Payload, Origin    string
	Redelivered, Truncated bool
	Encoding               string `json:"payload_encoding"`
}

func (b *live) peek(args ...string) (messages []peeked) {
	b.Helper()
	b.warren(append([]string{"peek", "-o", "json"}, args...)...).exits(0).decode(&messages)
	return messages
}

func TestPublish(t *testing.T) {
	b := startBroker(t)
	b.queue("q", nil)
	pipe(t, "\xff\x00binary", "publish", "", "q", "--url", b.url, "-H", "n:=9007199254740993", "-H", "s=3", "-p", "content-type=a/b", "-p", "priority=4").exits(0, "Published 8 bytes")
	d := b.drain("q")[0]
	if got := fmt.Sprintf("%q %#v %s %d %d", d.Body, d.Headers, d.ContentType, d.Priority, d.DeliveryMode); got != `"\xff\x00binary" amqp091.Table{"n":9007199254740993, "s":"3"} a/b 4 2` {
		t.Errorf("got %s", got)
	}
	b.warren("publish", "", "q", "").exits(0, "Published 0 bytes")
	b.warren("publish", "amq.topic", "k", "lost").exits(1, "reached no queue")
	b.warren("publish", "absent", "k", "body").exits(2, "no exchange 'absent'")
	b.warren("publish", "", "q", "body", "-p", "colour=red").exits(2, "give it with -H")
}

func TestPeekChangesNeitherOrderNorFlags(t *testing.T) {
	b := startBroker(t)
	b.queue("q", amqp.Table{"x-queue-type": "quorum"})
	b.fill("q", "a", "b", "c")
	first, _, err := b.Get("q", false)
	must(t, err)
	must(t, first.Nack(false, true))
	testenv.Eventually(t, "the first is back", func() bool { return len(b.peek("q")) == 3 })
	if m := b.peek("q"); !m[0].Redelivered || m[1].Redelivered || m[0].Payload+m[1].Payload+m[2].Payload != "abc" {
		t.Errorf("peeked %v", m)
	}
	b.warren("peek", "q", "--limit", "2").exits(0, ", redelivered", "header x-delivery-count: 1", "│ b", "Showed 2 of 3 ready messages; --limit")
	if d := b.drain("q"); len(d) != 3 || !d[0].Redelivered || d[1].Redelivered || d[2].Redelivered || string(d[2].Body) != "c" || d[0].Headers["x-delivery-count"] != int64(1) {
		t.Errorf("then got %v", d)
	}
	b.warren("peek", "q", "-o", "json").exits(0).prints("[]\n")
	b.warren("peek", "absent").exits(2, "no queue 'absent'")
}

func TestPeekFiltersAndPages(t *testing.T) {
	const messages = 2500
	b := startBroker(t)
	b.queue("q", nil)
	must(t, b.QueueBind("q", "#", "amq.topic", false, nil))
	for i := range messages {
		message := amqp.Publishing{Body: fmt.Appendf(nil, "<%d>é%s", i, strings.Repeat(".", 2000)), Headers: amqp.Table{"n": int16(i % 500), "via": []any{amqp.Table{"city": "Zürich"}}}}
		must(t, b.Publish("amq.topic", fmt.Sprint("region.", i%5), false, false, message))
	}
	b.fill("q", "\x00\xff")
	for filter, want := range map[string]int{"": messages + 1, "--contains <2499>": 1, "--key *.3": 500, "-H n:=7": 5, "-H n=7": 0, "--contains s": 0, "--contains Zürich": messages, "-H n:=7 --key #.3": 0} {
		if got := len(b.peek(append(strings.Fields(filter), "q", "--all", "--truncate", "8")...)); got != want {
			t.Errorf("%q shows %d messages, want %d", filter, got, want)
		}
	}
	if m := b.peek("q", "--limit", "1", "--truncate", "4")[0]; m.Payload != "<0>" || m.Encoding != "string" || !m.Truncated {
		t.Errorf("a cut inside a character gave %v", m)
	}
	all := b.peek("q", "--all")
	b.warren("peek", "q", "--id", all[messages].ID, "-o", "body").exits(0).prints("\x00\xff")
	b.warren("peek", "q", "--id", all[messages].ID).exits(0, "00000000  00 ff")
	if _, page := b.call(http.MethodPost, "warren/queues/%2F/q/browse", `{"limit":1000}`); !strings.Contains(page, `"next":`) {
		t.Error("a full page has no cursor")
	}
}

func TestAPageOfLargeMessagesIsBounded(t *testing.T) {
	b := startBroker(t)
	b.queue("q", nil)
	b.fill("q", slices.Repeat([]string{strings.Repeat("x", 200<<10)}, 50)...)
	if _, page := b.call(http.MethodPost, "warren/queues/%2F/q/browse", `{"truncate":1000000}`); len(page) > 5<<20 || !strings.Contains(page, `"next":`) {
		t.Errorf("the page has %d bytes", len(page))
	}
	if got := len(b.peek("q", "--all")); got != 50 {
		t.Errorf("all pages have %d messages", got)
	}
}

func TestMoveAndCopyASelection(t *testing.T) {
	b := startBroker(t)
	b.queue("from", nil)
	b.queue("to", nil)
	b.fill("from", "a1", "b1", "a2", "b2", "a3", "c")
	ids := b.peek("from")
	b.warren("copy", "from", "--to-queue", "to", "--contains", "b").exits(0, "Copied 2 messages")
	b.warren("move", "from", "--to-queue", "to", "--contains", "a", "--limit", "2").exits(0, "Moved 2 messages", "4 ready")
	b.warren("move", "from", "--to-queue", "to", "--id", ids[5].ID+","+ids[0].ID).exits(1, "Moved 1 message", "1 of the ids matched no ready message")
	b.had("to", "b1 b2 a1 a2 c")
	for flags, says := range map[string]string{
		"":                                 "say where to",
		"--to-queue absent":                "no queue 'absent'",
		"--to-exchange amq.rabbitmq.event": "internal",
		"--to-queue to --to-key k":         "--to-key needs --to-exchange",
		"--to-queue to --to-origin":        "to-origin",
		"--to-queue to --id=":              "--id is empty",
		"--to-queue to --contains=":        "--contains is empty",
		"--to-queue to --limit 0":          "at least 1",
		"--to-queue to --key " + strings.Repeat("#.", 200): "the limit is 255",
		"--to-queue to --id 7":                             "not a message id",
	} {
		b.warren(append(strings.Fields("move "+flags), "from")...).exits(2, says)
	}
	b.warren("move", "to", "--to-queue", "from", "--id", ids[1].ID).exits(2, "from another queue")
	if status, reply := b.call(http.MethodPost, "warren/queues/%2F/from/move", `{"id":["x"],"to":{"queue":"to"}}`); status != http.StatusBadRequest {
		t.Errorf("a misspelt filter gave %d %s", status, reply)
	}
	b.had("from", "b1 b2 a3")
}

func TestWhatCannotBeMovedStaysInPlace(t *testing.T) {
	b := startBroker(t)
	b.queue("from", nil)
	b.queue("roomy", nil)
	b.queue("small", amqp.Table{"x-max-length": 2})
	must(t, b.QueueBind("from", "", "amq.fanout", false, nil))
	must(t, b.QueueBind("small", "known", "amq.direct", false, nil))
	must(t, b.QueueBind("roomy", "known", "amq.direct", false, nil))
	for i, key := range []string{"unknown", "known", "unknown", "known", "known"} {
		b.send("amq.fanout", key, amqp.Publishing{Body: fmt.Append(nil, i)})
	}
	b.warren("move", "from", "--to-exchange", "amq.direct").exits(1, "Moved 2 messages", "2 unroutable, 1 refused", "routes the key 'unknown' to no queue")
	b.had("small", "1 3")
	b.had("roomy", "1 3")
	b.warren("move", "from", "--to-origin").exits(1, "3 unroutable", "not a dead letter")
	b.warren("copy", "from", "--to-exchange", "amq.fanout").exits(0, "Copied 3 messages")
	b.warren("move", "from", "--to-exchange", "amq.direct", "--to-key", "known", "--limit", "1").exits(0)
	b.had("small", "0")
	b.had("from", "2 4 0 2 4")
}

func TestDeadLettersGoBackToTheirOwnQueueOnly(t *testing.T) {
	b := startBroker(t)
	b.queue("dead", nil)
	b.queue("bystander", nil)
	b.queue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	must(t, b.QueueBind("work", "order.*", "amq.topic", false, nil))
	must(t, b.QueueBind("bystander", "#", "amq.topic", false, nil))
	b.send("amq.topic", "order.paid", amqp.Publishing{Body: []byte("once")})
	d, _, err := b.Get("work", false)
	must(t, err)
	must(t, d.Reject(false))
	testenv.Eventually(t, "it is dead", func() bool { m := b.peek("dead"); return len(m) == 1 && m[0].Origin == "work" })
	b.warren("move", "dead", "--to-origin").exits(0, "Moved 1 message")
	if back := b.drain("work"); len(back) != 1 || back[0].Exchange != "amq.topic" || back[0].RoutingKey != "order.paid" {
		t.Errorf("got back %v", back)
	}
	b.had("bystander", "once")
	b.had("dead", "")
}

func TestAReplayedDeadLetterMayDieTheSameWayAgain(t *testing.T) {
	b := startBroker(t)
	b.queue("last", nil)
	b.queue("second", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "last"})
	b.queue("first", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "second"})
	b.fill("first", "m")
	testenv.Eventually(t, "it has expired twice", func() bool { return len(b.peek("last")) == 1 })
	b.warren("move", "last", "--to-queue", "first").exits(0, "Moved 1 message")
	testenv.Eventually(t, "it is not dropped for going in a circle", func() bool { return len(b.peek("last")) == 1 })
}

func TestMessagesAreUnderTheUsersPermissions(t *testing.T) {
	b := startBroker(t)
	for _, name := range []string{"mine", "theirs"} {
		b.queue(name, nil)
		must(t, b.QueueBind(name, name, "amq.topic", false, nil))
	}
	b.send("amq.topic", "mine", amqp.Publishing{Body: []byte("m")})
	b.call(http.MethodPut, "vhosts/other", "")
	b.call(http.MethodPut, "users/app", `{"password":"p","tags":"management"}`)
	b.call(http.MethodPut, "permissions/%2F/app", `{"configure":"","read":"^mine$","write":"^amq.topic$"}`)
	b.call(http.MethodPut, "topic-permissions/%2F/app", `{"exchange":"amq.topic","read":"","write":"^mine$"}`)
	app := *b
	app.url = strings.Replace(b.url, "//", "//app:p@", 1)
	app.warren("peek", "mine").exits(0, "│ m")
	app.warren("route", "amq.topic", "theirs", "--expect", "theirs").exits(0)
	app.warren("route", "amq.topic", "--vhost", "other").exits(2, "refused")
	app.warren("graph", "--vhost", "other").exits(2, `no vhost "other" that user "app" may see`)
	app.warren("import").exits(2, "takes an administrator")
	app.warren("peek", "theirs").exits(2, "read access to queue 'theirs'")
	app.warren("copy", "theirs", "--to-exchange", "amq.topic").exits(2, "read access")
	app.warren("move", "mine", "--to-queue", "theirs").exits(2, "write access to exchange 'amq.default'")
	app.warren("move", "mine", "--to-origin").exits(2, "write access")
	app.warren("move", "mine", "--to-exchange", "amq.fanout").exits(2, "write access")
	app.warren("move", "mine", "--to-exchange", "amq.topic", "--to-key", "theirs").exits(1, "1 refused", "topic 'theirs'")
	b.had("theirs", "")
	b.had("mine", "m")
}

func TestNoEscapeSequenceReachesTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;title\a\x1b[2J\u009b31m\u202e\x7f/z"
	b := startBroker(t)
	must(t, b.ExchangeDeclare(hostile, "headers", true, false, false, false, nil))
	b.queue(hostile, amqp.Table{"x-dead-letter-exchange": hostile + "?"})
	must(t, b.QueueBind(hostile, hostile, hostile, false, amqp.Table{hostile: hostile}))
	b.send(hostile, hostile, amqp.Publishing{Headers: amqp.Table{hostile: hostile}, Type: hostile, Body: []byte(hostile + "\r\n")})
	for _, args := range [][]string{
		{"route", hostile, hostile}, {"route", hostile, "-H", hostile + "=" + hostile, "--expect", ""}, {"route", hostile, "-o", "json"}, {"route", hostile + "?"},
		{"graph"}, {"graph", "-o", "mermaid"}, {"graph", "-o", "dot"}, {"graph", "-o", "json"}, {"lint"}, {"import"}, {"import", "-o", "json"},
		{"peek", hostile}, {"peek", hostile, "-o", "json"}, {"move", hostile, "--to-exchange", "amq.direct"},
	} {
		r := b.warren(args...)
		output := r.stdout + r.stderr
		if !strings.Contains(output, "title") || strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q printed %q", args, output)
		}
	}
}
