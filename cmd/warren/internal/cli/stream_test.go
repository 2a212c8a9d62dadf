package cli_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAStreamIsPeekedAndReplayedFromAnOffsetOrATime(t *testing.T) {
	b := startBroker(t)
	b.queue("log", amqp.Table{"x-queue-type": "stream"})
	b.queue("replay", nil)
	b.fill("log", "a", "b")
	between := time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	testenv.Eventually(t, "the clock moves on", func() bool { return time.Now().After(between) })
	b.fill("log", "c", "d", "e")
	at := between.Format(time.RFC3339Nano)
	for want, flags := range map[string][]string{
		"abcde": {"--from", "1h"}, "cde": {"--from", at}, "ab": {"--until", at}, "bc": {"--from", "1", "--until", "3"}, "e": {"--from", "last"},
		"ad": {"--id", "3,0,99"}, "d": {"--from", "1", "--contains", "d"}, "": {"--from", "4", "--until", "2"},
	} {
		b.warren(append([]string{"peek", "log", "-o", "body"}, flags...)...).exits(0).prints(want)
	}
	b.warren("peek", "log", "--from", "4").exits(0, "4  exchange", ", arrived 2", "Showed 1 of 5")
	b.warren("peek", "log", "--from", "yesterday").exits(2, "--from must be first, last")
	b.warren("peek", "replay", "--from", "0").exits(2, "have no offsets")
	b.warren("move", "log", "--to-queue", "replay").exits(2, "copy them instead")
	b.warren("copy", "log", "--from", "1", "--until", "4", "--to-queue", "replay").exits(0, "Copied 3 messages")
	b.had("replay", "b c d")
	b.warren("copy", "log", "--to-queue", "log").exits(0, "Copied 5 messages. The source has 10 ready.")
}

func TestOffsetsShowsAndForgetsANamedConsumer(t *testing.T) {
	b := startBroker(t)
	b.queue("log", amqp.Table{"x-queue-type": "stream"})
	b.queue("plain", nil)
	b.warren("offsets", "log").exits(0).prints("The stream is empty, and its next offset is 0.\nNo consumer has given a name.\n")
	b.fill("log", "a", "b", "c")
	must(t, b.Qos(1, 0, false))
	deliveries, err := b.Consume("log", "tag", false, false, false, false, amqp.Table{"x-stream-offset": 2, "x-stream-consumer-name": "eu/billing"})
	must(t, err)
	held := testenv.Receive(t, deliveries)
	b.warren("offsets", "log").exits(0, "offsets 0 to 2", "eu/billing  2       1    1")
	b.warren("offsets", "log", "--forget", "eu/billing").exits(2, "stop it first")
	must(t, held.Ack(false))
	must(t, b.Cancel("tag", false))
	b.warren("offsets", "log", "--forget", "eu/billing").exits(0, "No consumer has given a name")
	b.warren("offsets", "log", "--forget", "eu/billing").exits(2, "no consumer named")
	b.warren("offsets", "plain").exits(2, "is a classic queue")
}

func TestImportCarriesStreamsOverAndLintAsksForTheirRetention(t *testing.T) {
	imported := pipe(t, `{"queues": [{"name": "log", "vhost": "/", "durable": true,
		"arguments": {"x-queue-type": "stream", "x-max-age": "7D", "x-max-length-bytes": 1048576, "x-initial-cluster-size": 3}}],
		"policies": [{"name": "p", "vhost": "/", "pattern": "", "apply-to": "streams", "definition": {"max-age": "1D"}}]}`, "import", "-").
		exits(0, "type: stream", `maxAge: "7D"`, `maxBytes: "1Mi"`, "x-initial-cluster-size: 3", "applyTo: streams", `max-age: "1D"`)
	pipe(t, imported.stdout, "lint", "--strict", "-f", "-").exits(0)
	pipe(t, resources("Queue log type: stream"), "lint", "--strict", "-f", "-").exits(1, "grows until the disk is full")
}
