package cli_test

import (
	"context"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/internal/testenv"
)

// tail runs the command, calls meanwhile once it watches, and waits for its end.
func (b *live) tail(meanwhile func(interrupt func()), args ...string) result {
	ctx, interrupt := context.WithCancel(b.Context())
	defer interrupt()
	stdout, stderr, exit := &transcript{}, &transcript{}, make(chan int, 1)
	go func() {
		exit <- cli.Run(ctx, append([]string{"warren", "tail", "--url", b.url}, args...), nil, stdout, stderr)
	}()
	testenv.Eventually(b.T, "it watches", func() bool { return strings.Contains(stderr.String(), "Watching") || len(exit) > 0 })
	meanwhile(interrupt)
	code := testenv.Receive(b.T, exit)
	return result{b.T, code, stdout.String(), stderr.String()}
}

func TestTailShowsLiveMessagesAndWhereEachWent(t *testing.T) {
	b := startBroker(t)
	b.queue("paid", nil)
	must(t, b.QueueBind("paid", "order.paid", "amq.topic", false, nil))
	publish := func(func()) {
		for _, key := range []string{"other", "order.paid", "order.lost"} {
			b.send("amq.topic", key, amqp.Publishing{Body: []byte("\x1b[2J" + key), MessageId: "m"})
		}
	}
	shown := b.tail(publish, "amq.topic", "order.#", "--limit", "2").
		exits(0, "key order.paid, 14 bytes, from guest\n  → paid\n  message_id: \"m\"\n", "key order.lost, 14 bytes, from guest\n  ✗ no queue\n")
	if strings.Contains(shown.stdout, "other") || strings.Contains(shown.stdout, "\x1b") {
		t.Errorf("it shows %q", shown.stdout)
	}
	b.tail(publish, "amq.topic", "--limit", "1", "-o", "json").exits(0, `"routing_key":"other"`, `"outcome":"unroutable"`)
	b.tail(func(interrupt func()) { interrupt() }, "").exits(0)
	b.had("paid", "\x1b[2Jorder.paid \x1b[2Jorder.paid")
	b.warren("tail", "amq.topic", "--for", "1ms").exits(0).prints("")
	b.warren("tail", "missing").exits(2, "missing")
	b.warren("tail", "amq.topic", "--truncate", "65537").exits(2, "from 0 to 65536")
}
