package metrics_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestDelaysTimeoutsAndDuplicatesAreCountedInAllAndForEachQueue(t *testing.T) {
	b := brokertest.Start(t)
	expect(t, b, "/metrics", "warren_delayed_messages 0", "warren_deduplication_memory_bytes 0")
	b.API().Do(http.MethodPut, "/queues/%2F/q", `{"durable": true, "arguments":
		{"x-delayed-retry-type": "all", "x-delayed-retry-min": 3600000, "x-consumer-timeout": 20, "x-deduplication-window": 600000}}`)
	ch := b.Channel()
	for range 3 {
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{MessageId: "a", Body: []byte("12345")}))
	}
	_, err := ch.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	var totals string
	testenv.Eventually(t, "the message waits for its retry", func() bool {
		_, totals = scrape(t, b, "/metrics")
		return strings.Contains(totals, "\nwarren_delayed_messages 1\n")
	})
	for _, name := range []string{"warren_deduplication_memory_bytes", "warren_deduplication_memory_limit_bytes"} {
		if strings.Contains(totals, "\n"+name+" 0\n") {
			t.Errorf("%s is 0", name)
		}
	}
	expect(t, b, "/metrics", "warren_delayed_bytes 5", "warren_messages_timed_out_total 1", "warren_messages_deduplicated_total 2",
		"rabbitmq_queue_messages 1", "rabbitmq_queue_messages_ready 0")
	const q = `{queue="q",vhost="/"} `
	expect(t, b, "/metrics/detailed?family=queue_coarse_metrics", "warren_queue_messages_delayed"+q+"1", "warren_queue_messages_timed_out_total"+q+"1")
	expect(t, b, "/metrics/per-object",
		"warren_queue_messages_delayed_bytes"+q+"5", "warren_queue_messages_deduplicated_total"+q+"2", "warren_queue_deduplication_ids"+q+"1")
}
