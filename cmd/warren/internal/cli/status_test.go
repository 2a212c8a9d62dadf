package cli_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestStatusSaysWhatIsUnwellAndFailsIfAnythingIs(t *testing.T) {
	b := startBroker(t)
	b.queue("retry", amqp.Table{"x-message-ttl": 3_600_000, "x-dead-letter-exchange": ""})
	b.fill("retry", "waits on purpose")
	b.warren("status").exits(0, "1 queue, 1 connection and 0 consumers", "1 message ready", "Nothing is unwell.")

	b.queue("t ", amqp.Table{"x-dead-letter-exchange": "missing", "x-max-length": 2})
	b.fill("t ", "a", "b")
	b.send("amq.topic", "nowhere", amqp.Publishing{})
	b.queue("slow", amqp.Table{"x-consumer-timeout": 1})
	b.fill("slow", "a")
	_, err := b.Consume("slow", "worker", false, false, false, false, nil)
	must(t, err)
	testenv.Eventually(t, "the consumer times out", func() bool { return strings.Contains(b.warren("status").stdout, "the consumer 'worker' at") })
	b.warren("status").exits(1,
		`warning: queue "t " in vhost /: 2 messages ready, and no consumer`, "exchange 'missing' does not exist", "it is full, with 2 messages",
		"exchange amq.topic in vhost /: 1 message reached no queue")

	b.call(http.MethodPut, "vhosts/quiet", "")
	b.warren("status", "--vhost", "quiet").exits(0, "0 queues")
	b.warren("status", "--vhost", "missing").exits(2, `there is no vhost "missing"`)
}

func TestQueuesSaysWhoHoldsTheUnacknowledgedMessages(t *testing.T) {
	b := startBroker(t)
	b.warren("queues").exits(0).prints("The vhost / has no queues.\n")
	b.queue("work", nil)
	b.queue("idle", nil)
	b.fill("work", "a", "b", "c", "d")
	_, _, err := b.Get("work", false)
	must(t, err)
	must(t, b.Qos(2, 0, false))
	deliveries, err := b.Consume("work", "worker 1", false, false, false, false, nil)
	must(t, err)
	testenv.Receive(t, deliveries)
	for args, want := range map[string]string{
		"queues":      `idle +classic +0 +0 +0 +0 +- +0 +-\nwork +classic +1 +0 +0 +3 +\d+s +1 +-\n`,
		"queues work": `(?s)\(basic.get\) +1 +\d+s +127.0.0.1:\d+ +1 +guest.*"worker 1" +2 `,
		"queues idle": "Nobody holds any",
	} {
		if got := b.warren(strings.Fields(args)...).exits(0).stdout; !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s printed:\n%s", args, got)
		}
	}
	b.warren("queues", "--vhost", "missing").exits(2, `there is no vhost "missing"`)
	b.warren("queues", "missing").exits(2, "there is no queue missing")
}

func TestACopyThatFailedInPartIsResumed(t *testing.T) {
	b := startBroker(t)
	b.queue("from", nil)
	b.queue("to", amqp.Table{"x-max-length": 2})
	b.fill("from", "a", "b", "c")
	_, id, _ := strings.Cut(strings.TrimSpace(b.warren("copy", "from", "--to-queue", "to").exits(1, "Copied 2", "--resume").stderr), "--resume ")
	b.had("to", "a b")
	b.warren("copy", "from", "--to-queue", "to", "--resume", id).exits(0, "Copied 3")
	b.had("to", "c")
	b.warren("copy", "from", "--to-queue", "to", "--resume", "other").exits(2, "does not know this transfer")
}

func TestACopyThatAnAlarmStopsIsResumed(t *testing.T) {
	const messages = 6
	b := startBroker(t)
	b.queue("from", nil)
	b.queue("to", nil)
	for range messages {
		b.send("", "from", amqp.Publishing{Body: make([]byte, 1<<20)})
	}
	b.call(http.MethodPut, "vhost-limits/%2F/max-bytes", `{"value": 8000000}`)
	stopped := b.warren("copy", "from", "--to-queue", "to").exits(2, "Copied", "has reached its limit", "--resume")
	_, id, _ := strings.Cut(strings.TrimSpace(stopped.stderr), "--resume ")
	b.call(http.MethodDelete, "vhost-limits/%2F/max-bytes", "")
	b.warren("copy", "from", "--to-queue", "to", "--resume", "").exits(2, "--resume needs")
	b.warren("copy", "from", "--to-queue", "to", "--resume", id).exits(0, "Copied 6")
	if got := len(b.drain("to")); got != messages {
		t.Errorf("there are %d copies", got)
	}
}

func TestStatusPassesOnWhyANodeCannotServe(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": "unavailable", "reason": "the cluster has no leader: no answer from b"}`, http.StatusServiceUnavailable)
	}))
	defer node.Close()
	warren(t, "status", "--url", node.URL).exits(2, "the cluster has no leader: no answer from b")
}
