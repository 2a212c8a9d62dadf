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

func TestChangesAreReportedAsEvents(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	api.Do(http.MethodPut, "/queues/%2F/events", "")
	api.Do(http.MethodPost, "/bindings/%2F/e/amq.rabbitmq.event/q/events", `{"routing_key": "#"}`)
	events := consume(t, b.Channel(), "events")
	for _, c := range []struct{ call, body, key, headers string }{
		{"PUT /vhosts/v", "", "vhost.created", "name=v"},
		{"PUT /vhosts/v", `{"description": "d"}`, "vhost.updated", "name=v description=d"},
		{"PUT /vhost-limits/v/max-queues", `{"value": 5}`, "vhost.limits.set", "vhost=v max-queues=5"},
		{"DELETE /vhost-limits/v/max-queues", "", "vhost.limits.cleared", "vhost=v"},
		{"PUT /users/u", `{"password": "p", "tags": ""}`, "user.created", "name=u"},
		{"PUT /users/u", `{"password": "q", "tags": ""}`, "user.password.changed", "name=u"},
		{"PUT /users/u", `{"tags": ""}`, "user.password.cleared", "name=u"},
		{"PUT /users/u", `{"tags": "a"}`, "user.tags.set", "name=u tags=[a]"},
		{"PUT /user-limits/u/max-channels", `{"value": 5}`, "user.limits.set", "username=u max-channels=5"},
		{"DELETE /user-limits/u/max-channels", "", "user.limits.cleared", "username=u"},
		{"PUT /permissions/v/u", `{"configure": "c", "write": "w", "read": "r"}`, "permission.created", "vhost=v user=u read=r"},
		{"DELETE /permissions/v/u", "", "permission.deleted", "vhost=v user=u"},
		{"PUT /exchanges/v/x", "", "exchange.created", "vhost=v name=x type=direct"},
		{"PUT /warren/exchanges/v/x/arguments", `{"arguments": {"a": 1}}`, "exchange.updated", "name=x arguments=map[a:1]"},
		{"PUT /queues/v/q", "", "queue.created", "vhost=v name=q durable=false"},
		{"PUT /warren/queues/v/q/arguments", `{"arguments": {"x-max-length": 1}}`, "queue.updated", "vhost=v name=q"},
		{"POST /bindings/v/e/x/q/q", `{"routing_key": "k"}`, "binding.created", "source_name=x destination_name=q destination_kind=queue routing_key=k"},
		{"PUT /policies/v/p", `{"pattern": "^q", "definition": {"max-length": 1}}`, "queue.policy.updated", "vhost=v name=q pattern=^q"},
		{"GET /whoami", "", "policy.set", "vhost=v name=p"},
		{"DELETE /policies/v/p", "", "policy.cleared", "vhost=v name=p"},
		{"DELETE /queues/v/q", "", "binding.deleted", "source_name=x destination_name=q"},
		{"GET /whoami", "", "queue.deleted", "vhost=v name=q"},
		{"DELETE /exchanges/v/x", "", "exchange.deleted", "vhost=v name=x"},
		{"DELETE /users/u", "", "user.deleted", "name=u"},
		{"DELETE /vhosts/v", "", "vhost.deleted", "name=v"},
	} {
		method, target, _ := strings.Cut(c.call, " ")
		api.Do(method, target, c.body)
		event := testenv.Receive(t, events)
		for event.RoutingKey != c.key {
			event = testenv.Receive(t, events)
		}
		for header := range strings.FieldsSeq(c.headers + " user_who_performed_action=guest") {
			if name, want, _ := strings.Cut(header, "="); fmt.Sprint(event.Headers[name]) != want || event.Headers["timestamp_in_ms"] == nil {
				t.Errorf("%s has the headers %v, want %s", c.key, event.Headers, header)
			}
		}
	}
}

func TestOnlyMonitorsBindToEventsAndOnlyWhileTheyHaveTheTag(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	api.Do(http.MethodPost, "/definitions/%2F", `{"queues": [{"name": "theirs"}, {"name": "ours"}], "exchanges": [{"name": "relay"}]}`)
	for _, tag := range []string{"", "management", "policymaker"} {
		api.AddUser("u", tag, "/")
		conn := b.DialAs("u", "u", "/")
		if err := channel(t, conn).QueueBind("theirs", "#", "amq.rabbitmq.event", false, nil); codeOf(err) != amqp.AccessRefused {
			t.Errorf("binding a queue with the tag %q gave %v", tag, err)
		}
		if err := channel(t, conn).ExchangeBind("relay", "#", "amq.rabbitmq.event", false, nil); codeOf(err) != amqp.AccessRefused {
			t.Errorf("binding an exchange with the tag %q gave %v", tag, err)
		}
	}
	run(t, b.APIAs("u", "u"),
		step{"POST /bindings/%2F/e/amq.rabbitmq.event/q/theirs", "", 401, "needs the tag"},
		// Nor may a policy lead the events that match no binding elsewhere.
		step{"PUT /policies/%2F/tap", `{"pattern": "event", "definition": {"alternate-exchange": "amq.fanout"}}`, 201, ""},
		step{"POST /bindings/%2F/e/amq.fanout/q/theirs", "", 201, ""})
	api.AddUser("u", "monitoring")
	must(t, channel(t, b.DialAs("u", "u", "/")).QueueBind("theirs", "vhost.*", "amq.rabbitmq.event", false, nil))
	api.Do(http.MethodPost, "/bindings/%2F/e/amq.rabbitmq.event/q/ours", `{"routing_key": "vhost.created"}`)

	b.RestartWithoutHandover()
	api.AddUser("u", "management")
	api.Do(http.MethodPut, "/vhosts/secret", "")
	testenv.Receive(t, consume(t, b.Channel(), "ours"))
	run(t, api,
		step{"GET /exchanges/%2F/amq.rabbitmq.event/bindings/source?columns=destination", "", 200, `[{"destination": "ours"}]`},
		step{"GET /queues/%2F/theirs?columns=messages", "", 200, `{"messages": 0}`})
}
