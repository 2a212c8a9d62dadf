package management_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

var (
	must = testenv.Must
	path = brokertest.Path
)

// step is a request, such as "PUT /queues/%2F/q", and what it must give. A reply that starts like
// JSON is compared as JSON; any other must be part of the answer.
type step struct {
	call, body string
	status     int
	reply      string
}

func run(t *testing.T, api brokertest.API, steps ...step) {
	t.Helper()
	for _, s := range steps {
		method, target, _ := strings.Cut(s.call, " ")
		status, reply := api.Call(method, target, s.body)
		if status != s.status || !fits(reply, s.reply) {
			t.Fatalf("%s %.200s\ngave %d %.2000s\nwant %d %s", s.call, s.body, status, reply, s.status, s.reply)
		}
	}
}

func fits(reply, want string) bool {
	if !strings.HasPrefix(want, "{") && !strings.HasPrefix(want, "[") {
		return strings.Contains(reply, want)
	}
	var got, wanted any
	return json.Unmarshal([]byte(reply), &got) == nil && json.Unmarshal([]byte(want), &wanted) == nil && reflect.DeepEqual(got, wanted)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return string(quoted)
}

func publication(key, payload string) string {
	return publicationWith(key, payload, `"delivery_mode": 2`)
}

const inAnHour = `"headers": {"x-opt-delivery-delay": 3600000}`

func publicationWith(key, payload, properties string) string {
	return `{"routing_key": ` + quote(key) + `, "payload": ` + quote(payload) + `, "payload_encoding": "string", "properties": {` + properties + `}}`
}

func channel(t testing.TB, conn *amqp.Connection) *amqp.Channel {
	t.Helper()
	ch, err := conn.Channel()
	must(t, err)
	return ch
}

// codeOf gives the AMQP reply code of an error, 0 for none and -1 for any other.
func codeOf(err error) int {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return refusal.Code
	} else if err != nil {
		return -1
	}
	return 0
}

func consume(t testing.TB, ch *amqp.Channel, queue string) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	return deliveries
}

func nodeName(api brokertest.API) string {
	var overview struct{ Node string }
	api.Get("/overview", &overview)
	return overview.Node
}
