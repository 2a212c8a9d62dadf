package cli_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/internal/testenv"
)

func (b *live) load(definitions string) {
	b.Helper()
	if status, reply := b.call(http.MethodPost, "definitions", definitions); status >= http.StatusMultipleChoices {
		b.Fatal(reply)
	}
}

func (b *live) reply(path string) string {
	_, reply := b.call(http.MethodGet, path, "")
	return reply
}

func (b *live) migrateFrom(old *live, flags ...string) result {
	return b.warren(append([]string{"migrate", "--from", old.url}, flags...)...)
}

func TestMigrateCopiesTheTopologyAndThenMovesTheMessages(t *testing.T) {
	t.Parallel()
	old, target := startBroker(t), startBroker(t)
	old.load(`{"vhosts": [{"name": "a/b c"}], "users": [{"name": "app", "password": "secret", "tags": "", "limits": {"max-channels": 9}}],
		"permissions": [{"vhost": "a/b c", "user": "app", "configure": "", "write": ".*", "read": ".*"}],
		"topic_permissions": [{"vhost": "a/b c", "user": "app", "exchange": "x", "write": "^k", "read": ""}],
		"parameters": [{"vhost": "a/b c", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 5}},
			{"vhost": "a/b c", "component": "operator_policy", "name": "o", "value": {"pattern": "", "definition": {"max-length": 99}}}],
		"policies": [{"vhost": "a/b c", "name": "p", "pattern": "", "definition": {"message-ttl": 3600000}}],
		"exchanges": [{"vhost": "a/b c", "name": "x", "type": "topic"}],
		"queues": [{"vhost": "a/b c", "name": "q", "arguments": {"x-queue-type": "quorum"}}, {"vhost": "a/b c", "name": "empty"}],
		"bindings": [{"vhost": "a/b c", "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "k.#"}]}`)
	asApp := func(b *live) *live { return dial(t, strings.Replace(b.uri, "//", "//app:secret@", 1)+"/a%2Fb%20c", "") }
	app := asApp(old)
	app.send("x", "k.1", amqp.Publishing{Body: []byte("one")})
	app.fill("q", "two")

	target.migrateFrom(old, "--no-messages").exits(0, "Made 10 objects", `user "guest" and its permissions`)
	guest := regexp.MustCompile(`"guest","password_hash":"[^"]*"`)
	if got, want := guest.ReplaceAllString(target.reply("definitions"), ""), guest.ReplaceAllString(old.reply("definitions"), ""); got != want {
		t.Errorf("Warren has\n%s\nin the place of\n%s", got, want)
	}
	target.migrateFrom(old, "--vhost", "a/b c").exits(0, "Made 0 objects").prints(`
Left out:
  - user "guest" and its permissions: it is Warren's own administrator
VHOST    QUEUE  MOVED  LEFT  ON WARREN
"a/b c"  empty  0      0     0
"a/b c"  q      2      0     2
Moved 2 messages. None stays behind.
`)
	target.migrateFrom(old).exits(0, "Moved 0 messages")
	if first := asApp(target).drain("q")[0]; first.Exchange != "x" || first.RoutingKey != "k.1" || target.reply("shovels") != "[]" {
		t.Errorf("the first message is %+v, and the shovels are %s", first, target.reply("shovels"))
	}
}

func TestMigrateChangesNothingThatWarrenHas(t *testing.T) {
	t.Parallel()
	old, target := startBroker(t), startBroker(t)
	target.load(`{"users": [{"name": "app", "password": "mine", "tags": ""}],
		"policies": [{"vhost": "/", "name": "p", "pattern": "^hasty$", "definition": {"message-ttl": 60000}}],
		"queues": [{"vhost": "/", "name": "own"}, {"vhost": "/", "name": "other", "arguments": {"x-max-length": 7}}]}`)
	old.load(`{"users": [{"name": "app", "password": "theirs", "tags": "administrator"}],
		"permissions": [{"vhost": "/", "user": "app", "configure": ".*", "write": ".*", "read": ".*"}],
		"topic_permissions": [{"vhost": "/", "user": "guest", "exchange": "amq.topic", "write": "", "read": ""}],
		"policies": [{"vhost": "/", "name": "p", "pattern": "^none$", "definition": {"max-length": 1}},
			{"vhost": "/", "name": "all", "pattern": "^o", "definition": {"max-length": 3}}],
		"parameters": [{"vhost": "/", "component": "shovel", "name": "s", "value":
			{"src-uri": "amqp://", "src-exchange": "amq.fanout", "dest-uri": "amqp://", "dest-exchange": "amq.direct"}}],
		"queues": [{"vhost": "/", "name": "hasty"}, {"vhost": "/", "name": "other"}]}`)
	target.fill("own", "1", "2", "3", "4")
	old.fill("hasty", "h")
	old.fill("other", "o")
	accounts := func() string {
		return target.reply("users") + target.reply("permissions") + target.reply("topic-permissions") + target.reply("policies")
	}
	before := accounts()

	target.migrateFrom(old).exits(1,
		`user "app": on Warren, the password differs`, "Its permissions are not copied", `policy "p" in vhost "/": on Warren, pattern is`,
		`queue "other" in vhost "/": on Warren, x-max-length is 7`, `would also govern Warren's own queue "own"`, `shovel "s" in vhost "/": a second copy`,
		`queue "hasty" in vhost "/": Warren's queue has a shorter message TTL`, "messages stay behind in 1 queue")
	if after := accounts(); after != before {
		t.Errorf("Warren had\n%s\nand has\n%s", before, after)
	}
	target.had("own", "1 2 3 4")
	target.had("other", "o")
	old.had("hasty", "h")
}

func TestMigrateNamesEveryMessageThatStaysBehind(t *testing.T) {
	t.Parallel()
	b, err := broker.Open(broker.Config{DataDir: t.TempDir(), AMQP: anyPort, HTTP: anyPort, MaxMessageSize: 100, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	old, target := startBroker(t), dial(t, "amqp://"+b.Addr("amqp"), "http://"+b.Addr("http"))
	for _, name := range []string{"held", "large", "full"} {
		old.queue(name, nil)
	}
	old.queue("limited", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
	for _, name := range []string{"exclusive", "auto-delete"} {
		_, err := old.QueueDeclare(name, true, name == "auto-delete", name == "exclusive", false, nil)
		must(t, err)
		old.fill(name, "kept")
	}
	large := strings.Repeat("x", 101)
	old.fill("held", "taken", "ready")
	old.fill("large", "small", large, "behind")
	old.fill("limited", large)
	old.fill("full", "1", "2", "3")
	_, _, err = old.Get("held", false)
	must(t, err)
	target.queue("full", amqp.Table{"x-max-length": 2})

	for range 2 {
		target.migrateFrom(old).exits(1, "messages stay behind in 6 queues", "have not acknowledged", "it is exclusive", "it is auto-delete",
			"has 101 bytes, and the limit is 100", "queue 'full' in vhost '/' is full", `The shovel "warren-migrate.limited" stays`)
	}
	for queue, want := range map[string][2]string{
		"held": {"", "ready"}, "large": {large + " behind", "small"}, "limited": {large, ""}, "full": {"3", "1 2"}, "auto-delete": {"kept", ""},
	} {
		old.had(queue, want[0])
		target.had(queue, want[1])
	}
}

func TestMigrateCanBeStoppedAndTakesOverWhatAKilledRunLeft(t *testing.T) {
	t.Parallel()
	old, target := startBroker(t), startBroker(t)
	for i := range 20 {
		old.queue(fmt.Sprint("q", i), nil)
		old.fill(fmt.Sprint("q", i), "1", "2")
	}
	// With no room for bytes, the shovels wait.
	target.call(http.MethodPut, "vhost-limits/%2F/max-bytes", `{"value": 0}`)
	ctx, interrupt := context.WithCancel(t.Context())
	out, exit := &transcript{}, make(chan int, 1)
	go func() {
		exit <- cli.Run(ctx, []string{"warren", "migrate", "--from", old.url, "--url", target.url, "--parallel", "3"}, nil, out, out)
	}()
	testenv.Eventually(t, "three shovels wait", func() bool { return strings.Count(target.reply("shovels"), `"blocked"`) == 3 })
	shovels := target.reply("parameters/shovel")
	interrupt()
	if code := testenv.Receive(t, exit); code != 1 || target.reply("shovels") != "[]" || strings.Count(shovels, `"component"`) != 3 {
		t.Fatalf("it ended with %d, ran %s, and left %s:\n%s", code, shovels, target.reply("shovels"), out)
	}

	target.load(`{"parameters": ` + shovels + `}`)
	target.call(http.MethodDelete, "vhost-limits/%2F/max-bytes", "")
	target.migrateFrom(old).exits(0, "None stays behind")
	for i := range 20 {
		target.had(fmt.Sprint("q", i), "1 2")
	}
	if left := target.reply("shovels"); left != "[]" {
		t.Errorf("it left %s", left)
	}
}

func TestMigrateRefusesWhatCannotWorkAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	old, target := startBroker(t), startBroker(t)
	old.queue("q", nil)
	old.fill("q", "1", "2")
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for _, r := range []result{
		target.warren("migrate", "--from", strings.Replace(untrusted.URL, "//", "//guest:hunter2@", 1)).exits(2, "--from-ca-file"),
		target.warren("migrate").exits(2, "--from"),
		target.warren("migrate", "--from", strings.Replace(old.url, "//", "//guest:hunter2@", 1)).exits(2, "refused the login"),
		target.migrateFrom(old, "--from-amqp", "amqp://u:1/hunter2@h").exits(2, "--from-amqp must be"),
		target.migrateFrom(old, "--vhost", "none").exits(2, "has no vhost none"),
		target.migrateFrom(old, "--from-amqp", strings.Replace(old.uri, "//", "//guest:hunter2@", 1)).exits(1, "ACCESS_REFUSED"),
		old.migrateFrom(old).exits(1, "are the same"),
	} {
		if strings.Contains(r.stdout+r.stderr, "hunter2") {
			t.Errorf("the password is shown:\n%s%s", r.stdout, r.stderr)
		}
	}
	old.had("q", "1 2")
}
