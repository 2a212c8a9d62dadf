package management_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

const publishToQueue = "POST /exchanges/%2F/amq.default/publish"

type delayedMessage struct {
	ID, Payload string
	DueAt       int64 `json:"due_at"`
}

func browseDelayed(t *testing.T, api brokertest.API, queue string) []delayedMessage {
	t.Helper()
	var page struct{ Messages []delayedMessage }
	must(t, json.Unmarshal([]byte(api.Do(http.MethodPost, path("warren", "queues", "/", queue, "browse"), `{"delayed": true}`)), &page))
	return page.Messages
}

func TestDelayedMessagesAreCountedBrowsedMovedReleasedAndPurged(t *testing.T) {
	t.Parallel()
	api, due := brokertest.Start(t).API(), time.Now().Add(time.Hour).UnixMilli()
	run(t, api, step{"PUT /queues/%2F/q", `{"durable": true}`, 201, ""}, step{"PUT /queues/%2F/other", `{"durable": true}`, 201, ""})
	for _, n := range []int64{3, 1, 4, 0, 2} {
		headers := fmt.Sprintf(`"headers": {"x-opt-delivery-time": %d}`, due+n)
		run(t, api, step{publishToQueue, publicationWith("q", fmt.Sprint("m", n), headers), 200, `{"routed": true}`})
	}
	const depth = "GET /queues/%2F/q?columns=messages,messages_ready,messages_delayed,message_bytes_delayed"
	run(t, api,
		step{depth, "", 200, `{"messages": 5, "messages_ready": 0, "messages_delayed": 5, "message_bytes_delayed": 10}`},
		step{"DELETE /warren/queues/%2F/q", "", 409, `"messages_delayed":5`},
		step{"POST /warren/queues/%2F/q/browse", "", 200, `{"messages": [], "scanned": 0, "ready": 0, "delayed": 5}`})
	var queue struct {
		Next int64 `json:"next_delayed_at"`
	}
	if api.Get("/queues/%2F/q", &queue); queue.Next > due || queue.Next < due-time.Minute.Milliseconds() {
		t.Errorf("next_delayed_at is %d, want %d or a little less", queue.Next, due)
	}
	listed := browseDelayed(t, api, "q")
	for n, m := range listed {
		if m.Payload != fmt.Sprint("m", n) || m.DueAt != due+int64(n) {
			t.Fatalf("the page is not in the order of due times from %d: %v", due, listed)
		}
	}

	run(t, api,
		step{"POST /warren/queues/%2F/q/move", `{"delayed": true, "contains": "m4", "to": {"queue": "other"}}`, 200, `"sent":1`},
		step{"POST /warren/queues/%2F/q/copy", `{"delayed": true, "to": {"queue": "other"}}`, 200, `"sent":4`},
		step{"POST /warren/queues/%2F/q/release", `{"ids": [` + quote(listed[2].ID) + `]}`, 200, `"ready":1,"delayed":3`},
		step{"POST /warren/queues/%2F/q/release", `{"ids": []}`, 200, `"sent":0`},
		step{"POST /warren/queues/%2F/q/release", `{"limit": 0}`, 400, "limit"},
		step{"POST /warren/queues/%2F/q/release", `{"delayed": false}`, 400, "only delayed messages"},
		step{"DELETE /warren/queues/%2F/q/delayed", "", 200, `{"purged": 3}`},
		step{depth + ",next_delayed_at", "", 200, `{"messages": 1, "messages_ready": 1, "messages_delayed": 0, "message_bytes_delayed": 0}`},
		step{"POST /warren/queues/%2F/q/browse", "", 200, `"payload":"m2"`})
	if moved := browseDelayed(t, api, "other"); len(moved) != 5 || moved[4].DueAt != due+4 {
		t.Errorf("the messages did not keep their due times from %d: %v", due, moved)
	}
	run(t, api, step{"POST /warren/queues/%2F/other/release", "", 200, `{"sent": 5, "unroutable": 0, "refused": 0, "scanned": 5, "ready": 5}`})
}

func TestABadDelayIsRefusedByName(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	api.Do(http.MethodPut, "/exchanges/%2F/x", `{"type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}}`)
	for _, header := range []string{"x-opt-delivery-delay", "x-opt-delivery-time", "x-delay"} {
		for _, value := range []string{`-1`, `"soon"`, `9000000000000000`} {
			headers := `"headers": {"` + header + `": ` + value + `}`
			run(t, api, step{"POST /exchanges/%2F/x/publish", publicationWith("q", "", headers), 400, header})
		}
	}
}

func TestAQueueShowsItsRetriesTimeoutsAndDuplicates(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	const settings = "GET /queues/%2F/q?columns=retry,consumer_timeout,deduplication,missing_dead_letter_exchange"
	run(t, api,
		step{"PUT /queues/%2F/q", `{"durable": true}`, 201, ""},
		step{settings, "", 200, `{}`},
		step{"PUT /policies/%2F/p", `{"pattern": "q", "definition": {"delayed-retry-type": "all", "delayed-retry-min": 3600000, "delayed-retry-max": 7200000,
			"delayed-retry-backoff": "exponential", "consumer-timeout": 20, "deduplication-window": 600000, "dead-letter-exchange": "dlx"}}`, 201, ""})
	// A consumer stays timed out only while its queue has another.
	for priority := range 2 {
		must(t, only(b.Channel().Consume("q", "", false, false, false, false, amqp.Table{"x-priority": priority})))
	}
	run(t, api,
		step{publishToQueue, publicationWith("q", "first", `"message_id": "a"`), 200, `{"routed": true}`},
		step{publishToQueue, publicationWith("q", "second", `"message_id": "a"`), 200, `{"routed": true}`},
		step{settings, "", 200, `{"retry": {"type": "all", "min": 3600000, "max": 7200000, "backoff": "exponential"}, "consumer_timeout": 20,
			"deduplication": {"window": 600000, "by_message_id": true, "ids": 1}, "missing_dead_letter_exchange": "dlx"}`},
		step{"PUT /exchanges/%2F/dlx", `{}`, 201, ""},
		step{"GET /queues/%2F/q?columns=missing_dead_letter_exchange", "", 200, `{}`})

	testenv.Eventually(t, "the message waits for its retry", func() bool { return len(browseDelayed(t, api, "q")) == 1 })
	run(t, api,
		step{"GET /consumers?columns=active,activity_status,consumer_timeout&sort=activity_status", "", 200, `[
			{"active": false, "activity_status": "timeout", "consumer_timeout": 20}, {"active": true, "activity_status": "up", "consumer_timeout": 20}]`},
		step{"GET /queues/%2F/q?columns=message_stats.timeout,message_stats.drop_duplicate", "", 200, `{"message_stats": {"timeout": 1, "drop_duplicate": 1}}`},
		step{"POST /warren/queues/%2F/q/browse", `{"delayed": true}`, 200, `"x-delivery-count":1`},
		step{"POST /warren/queues/%2F/q/release", "", 200, `"sent":1`})
	testenv.Eventually(t, "the released message has had its second attempt", func() bool {
		return strings.Contains(api.Do(http.MethodPost, "/warren/queues/%2F/q/browse", `{"delayed": true}`), `"x-delivery-count":2`)
	})
}

func TestDefinitionsCarryThePluginsExchangesAndTheKeysForRetries(t *testing.T) {
	t.Parallel()
	from, to := brokertest.Start(t).API(), brokertest.Start(t).API()
	from.Do(http.MethodPost, "/definitions/%2F", `{
		"exchanges": [{"name": "later", "type": "x-delayed-message", "durable": true, "arguments": {"x-delayed-type": "topic"}},
			{"name": "once", "type": "x-message-deduplication", "durable": true, "arguments": {"x-cache-size": 9}}],
		"queues": [{"name": "q", "durable": true, "arguments": {"x-delayed-retry-type": "all", "x-delayed-retry-min": 5, "x-delivery-limit": 3}}],
		"policies": [{"name": "p", "pattern": "q", "definition": {"deduplication-window": 1000, "consumer-timeout": 60000}}],
		"bindings": [{"source": "later", "destination": "q", "destination_type": "queue", "routing_key": "a.*"}]}`)
	export := from.Do(http.MethodGet, "/definitions/%2F", "")
	once := step{"POST /exchanges/%2F/once/publish", publicationWith("", "", `"headers": {"x-deduplication-header": "a"}`), 200, `{"routed": true}`}
	run(t, to,
		step{"POST /definitions/%2F", export, 204, ""},
		step{"GET /definitions/%2F", "", 200, strings.TrimSpace(export)},
		step{"POST /exchanges/%2F/later/publish", publicationWith("a.b", "", `"headers": {"x-delay": 3600000}`), 200, `{"routed": true}`},
		step{"GET /queues/%2F/q?columns=messages_delayed,delivery_limit,retry.min,consumer_timeout,deduplication.window", "", 200,
			`{"messages_delayed": 1, "delivery_limit": 3, "retry": {"min": 5}, "consumer_timeout": 60000, "deduplication": {"window": 1000}}`},
		step{"POST /bindings/%2F/e/once/q/q", `{}`, 201, ""}, once, once,
		step{"GET /exchanges/%2F/once?columns=message_stats.drop_duplicate", "", 200, `{"message_stats": {"drop_duplicate": 1}}`})
}
