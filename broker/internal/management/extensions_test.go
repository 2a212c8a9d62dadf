package management_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestAnEditKeepsTheQueueAndLetsOldDeclarationsPass(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	redeclare := func(args amqp.Table) error {
		return only(b.Channel().QueueDeclare("q", true, false, false, false, args))
	}
	original := amqp.Table{"x-max-length": 10}
	must(t, redeclare(original))
	api.Do(http.MethodPost, "/bindings/%2F/e/amq.fanout/q/q", "")
	fill(api, "q", 5)
	ch := b.Channel()
	must(t, ch.Qos(1, 0, false))
	testenv.Receive(t, consume(t, ch, "q"))
	const look = "GET /queues/%2F/q?columns=messages_ready,consumers,arguments"
	run(t, api,
		step{"GET /overview", "", 200, `"warren_extensions":["edit-arguments","delete-if-drained","replace-binding"`},
		step{"PUT /warren/queues/%2F/q/arguments", `{"arguments": {"x-max-length": 3}}`, 204, ""},
		step{"PUT /warren/queues/%2F/q/arguments", `{"arguments": {"x-max-priority": 3}}`, 400, "x-max-priority cannot be changed"},
		step{"PUT /warren/queues/%2F/q/arguments", `{"arguments": {"x-max-length": -1}}`, 400, "x-max-length"},
		step{"PUT /warren/queues/%2F/q/arguments", `{"x-max-length": 1}`, 400, "is missing"},
		step{"PUT /warren/queues/%2F/missing/arguments", `{"arguments": {}}`, 404, ""},
		step{look, "", 200, `{"messages_ready": 3, "consumers": 1, "arguments": {"x-max-length": 3, "x-queue-type": "classic"}}`},
		step{"POST /exchanges/%2F/amq.fanout/publish", publication("", ""), 200, `{"routed": true}`},
	)
	b.RestartWithoutHandover()
	must(t, redeclare(original))
	run(t, api, step{look, "", 200, `"x-max-length":3`})
	if err := redeclare(amqp.Table{"x-message-ttl": 1}); codeOf(err) != amqp.PreconditionFailed {
		t.Errorf("a key that was never edited gave %v", err)
	}
}

func TestAnEditChangesAnAlternateExchange(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	run(t, b.API(),
		step{"PUT /exchanges/%2F/x", `{"durable": true}`, 201, ""},
		step{"PUT /warren/exchanges/%2F/x/arguments", `{"arguments": {"alternate-exchange": "amq.fanout"}}`, 204, ""},
		step{"PUT /warren/exchanges/%2F/amq.rabbitmq.event/arguments", `{"arguments": {"alternate-exchange": "x"}}`, 401, "cannot be changed"})
	b.RestartWithoutHandover()
	run(t, b.API(),
		step{"PUT /exchanges/%2F/x", `{"durable": true}`, 204, ""},
		step{"PUT /queues/%2F/q", "", 201, ""},
		step{"POST /bindings/%2F/e/amq.fanout/q/q", "", 201, ""},
		step{"POST /exchanges/%2F/x/publish", publication("k", ""), 200, `{"routed": true}`})
}

func TestAGuardedDeleteWaitsForEveryMessage(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	for _, kind := range []string{"classic", "quorum"} {
		run(t, api,
			step{"PUT /vhosts/v", "", 201, ""},
			step{"PUT /queues/v/q", `{"durable": true, "type": "` + kind + `"}`, 201, ""},
			step{"POST /exchanges/v/amq.default/publish", publication("q", ""), 200, ""},
			step{"DELETE /warren/queues/v/q", "", 409, `"queues":[{"name":"q","messages_ready":1,"messages_unacknowledged":0,"messages_delayed":0,"consumers":0}]`})
		ch := channel(t, b.DialAs("guest", "guest", "v"))
		delivery := testenv.Receive(t, consume(t, ch, "q"))
		run(t, api,
			step{"DELETE /warren/queues/v/q", "", 409, `"error":"not_drained"`},
			step{"DELETE /warren/vhosts/v", "", 409, `"messages_unacknowledged":1`})
		must(t, delivery.Ack(false))
		must(t, ch.Qos(0, 0, false))
		run(t, api,
			step{"DELETE /warren/queues/v/q?if-unused=true", "", 409, `"consumers":1`},
			step{"DELETE /warren/queues/v/q?if-unused=yes", "", 400, "true or false"},
			step{"DELETE /warren/queues/v/q", "", 204, ""},
			step{"DELETE /warren/queues/v/q", "", 404, ""},
			step{"DELETE /warren/vhosts/v", "", 204, ""},
			step{"DELETE /warren/vhosts/v", "", 404, ""})
	}
}

func TestReplacingABindingRoutesEachMessageExactlyOnce(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	replace := func(from, to string) string {
		const binding = `{"source": "amq.direct", "destination": %q, "destination_type": "queue", "routing_key": "k"}`
		return fmt.Sprintf(`{"old": `+binding+`, "new": `+binding+`}`, from, to)
	}
	run(t, api,
		step{"POST /definitions/%2F", `{"queues": [{"name": "a"}, {"name": "b"}]}`, 204, ""},
		step{"POST /warren/bindings/%2F/replace", replace("absent", "a"), 204, ""},
		step{"POST /warren/bindings/%2F/replace", replace("a", "a"), 204, ""},
		step{"POST /warren/bindings/%2F/replace", replace("a", "absent"), 404, "no queue 'absent'"},
		step{"POST /warren/bindings/%2F/replace", strings.ReplaceAll(replace("a", "b"), "queue", "q"), 400, "destination_type"})
	ch := b.Channel()
	queues := []string{"a", "b"}
	for i := range 40 {
		for range 100 {
			must(t, ch.Publish("amq.direct", "k", false, false, amqp.Publishing{}))
		}
		api.Do(http.MethodPost, "/warren/bindings/%2F/replace", replace(queues[i%2], queues[1-i%2]))
	}
	must(t, ch.Qos(0, 0, false))
	run(t, api,
		step{"GET /vhosts/%2F?columns=messages,message_stats.drop_unroutable", "", 200, `{"messages": 4000, "message_stats": {"drop_unroutable": 0}}`},
		step{"GET /exchanges/%2F/amq.direct/bindings/source?columns=destination", "", 200, `[{"destination": "a"}]`})
}
