package broker_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

const traceExchange = "amq.rabbitmq.trace"

func (a *app) setTracing(value string) {
	a.t.Helper()
	a.broker.API().Do(http.MethodPut, "/vhosts/%2F", `{"tracing": `+value+`}`)
}

// traces empties the queue "traces", and gives each one's key and body.
func (a *app) traces() string {
	a.t.Helper()
	var all []string
	for a.ready("traces") > 0 {
		d, _, err := a.Get("traces", true)
		a.must(err)
		all = append(all, d.RoutingKey+":"+string(d.Body))
	}
	return strings.Join(all, " ")
}

func TestATraceHasRabbitMQsHeaders(t *testing.T) {
	a := startApp(t)
	a.setTracing("true")
	a.boundQueue("traces", traceExchange, "#", nil)
	a.boundQueue("q", "amq.direct", "key", nil)
	traces := a.subscribe("traces", nil)
	a.publish("amq.direct", "key", amqp.Publishing{Body: []byte("a"), DeliveryMode: amqp.Persistent, MessageId: "m", Timestamp: time.Unix(5, 0),
		Headers: amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}})
	a.must(a.take("q").Nack(false, true))
	a.receives(a.subscribe("q", nil), "a*")
	for _, want := range []struct {
		key, header string
		value       any
	}{{"publish.amq.direct", "routed_queues", []any{"q"}}, {"deliver.q", "redelivered", int32(0)}, {"deliver.q", "redelivered", int32(1)}} {
		d := a.receives(traces, "a")
		connection, _ := d.Headers["connection"].(string)
		node, _ := d.Headers["node"].(string)
		a.equal("the trace", []any{d.Exchange, d.RoutingKey, strings.HasPrefix(connection, a.conn.LocalAddr().String()), node != ""}, []any{traceExchange, want.key, true, true})
		a.equal("its headers", d.Headers, amqp.Table{
			want.header: want.value, "exchange_name": "amq.direct", "routing_keys": []any{"key", "cc", "bcc"},
			"vhost": "/", "user": "guest", "channel": int32(1), "connection": connection, "node": node,
			"properties": amqp.Table{"delivery_mode": int32(2), "message_id": "m", "timestamp": int64(5), "headers": amqp.Table{"CC": []any{"cc"}}},
		})
	}
}

func TestTracingIsOffByDefaultAndStaysAsItWasSet(t *testing.T) {
	a := startApp(t)
	a.boundQueue("traces", traceExchange, "#", nil)
	a.send("nowhere", "unseen")
	a.equal("by default", a.traces(), "")
	a.setTracing("true")
	a.broker.API().Do(http.MethodPut, "/vhosts/%2F", `{"description": "says nothing of tracing"}`)
	a.restart()
	a.equal("the outcome", a.send("nowhere", "seen"), "returned")
	a.equal("after a restart", a.traces(), "publish.:seen")
	a.setTracing("false")
	a.send("nowhere", "unseen")
	a.equal("once it is off", a.traces(), "")
}

func TestTracesGoToAnyTypeOfQueueAndAFullOneRefusesNoPublisher(t *testing.T) {
	a := startApp(t).prefetching(10)
	a.setTracing("true")
	a.queue("q")
	large := strings.Repeat("x", 1<<20)
	for name, arguments := range map[string]amqp.Table{"full": {"x-max-length": 1, "x-overflow": "reject-publish"}, "quorum": quorum, "log": {"x-queue-type": "stream"}} {
		a.queue(name, arguments)
		a.must(a.QueueBind(name, "#", traceExchange, false, nil))
	}
	a.equal("the outcomes", a.send("q", "a "+large), "ack ack")
	a.drains("q", "a "+large)
	a.drains("full", "a")
	a.receives(a.subscribe("log", amqp.Table{"x-stream-offset": "first"}), "a "+large+" a "+large)
	a.drains("quorum", "a "+large+" a "+large)
}

func TestTracingShowsNeitherEventsNorOtherVhostsNorAnythingToAPolicy(t *testing.T) {
	a := startApp(t)
	api := a.broker.API()
	a.setTracing("true")
	a.boundQueue("traces", traceExchange, "#.q", nil)
	a.must(a.QueueBind("traces", "deliver.events", traceExchange, false, nil))
	a.boundQueue("caught", "amq.fanout", "", nil)
	api.Do(http.MethodPut, "/policies/%2F/all", `{"pattern": "trace", "apply-to": "exchanges", "definition": {"alternate-exchange": "amq.fanout"}}`)
	a.boundQueue("events", "amq.rabbitmq.event", "vhost.created", nil)
	api.Do(http.MethodPut, "/vhosts/other", "")
	testenv.Receive(t, a.subscribe("events", nil))
	api.Do(http.MethodPut, "/queues/other/q", "")
	api.Do(http.MethodPost, "/exchanges/other/amq.default/publish", `{"routing_key": "q", "payload": "theirs", "payload_encoding": "string", "properties": {}}`)
	api.Do(http.MethodPost, "/queues/other/q/get", `{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}`)
	a.queue("q")
	a.send("q", "ours")
	a.drains("q", "ours")
	a.equal("traces", a.traces(), "deliver.q:ours")
	a.drains("caught", "")
}
