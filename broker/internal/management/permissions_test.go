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

func only[T any](_ T, err error) error { return err }

// publish waits until the broker has taken the message or closed the channel.
func publish(ch *amqp.Channel, exchange, key string, headers amqp.Table) error {
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if ch.Publish(exchange, key, false, false, amqp.Publishing{Headers: headers}) != nil || ch.Qos(0, 0, false) != nil {
		return <-closed
	}
	return nil
}

// methods has each AMQP method that names an object, with the rights that it needs. The others
// (qos, cancel, ack, nack, reject, recover, confirm and tx) reach only what their own channel holds.
var methods = []struct {
	name, needs string
	call        func(*amqp.Channel) error
}{
	{"passive queue.declare", "", func(ch *amqp.Channel) error { return only(ch.QueueDeclarePassive("q", true, false, false, false, nil)) }},
	{"passive exchange.declare", "", func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive("x", "topic", true, false, false, false, nil)
	}},
	{"basic.consume of replies", "", func(ch *amqp.Channel) error {
		return only(ch.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil))
	}},
	{"queue.declare", "c", func(ch *amqp.Channel) error { return only(ch.QueueDeclare("new", true, false, false, false, nil)) }},
	{"queue.declare with a dead-letter exchange", "cwr", func(ch *amqp.Channel) error {
		return only(ch.QueueDeclare("", false, true, true, false, amqp.Table{"x-dead-letter-exchange": "x"}))
	}},
	{"exchange.declare", "c", func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare("new", "topic", true, false, false, false, nil)
	}},
	{"exchange.declare with an alternate", "cwr", func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare("forwarding", "topic", true, false, false, false, amqp.Table{"alternate-exchange": "x"})
	}},
	{"queue.bind", "wr", func(ch *amqp.Channel) error { return ch.QueueBind("q", "new", "x", false, nil) }},
	{"queue.unbind", "wr", func(ch *amqp.Channel) error { return ch.QueueUnbind("q", "k", "x", nil) }},
	{"exchange.bind", "wr", func(ch *amqp.Channel) error { return ch.ExchangeBind("amq.fanout", "new", "x", false, nil) }},
	{"exchange.unbind", "wr", func(ch *amqp.Channel) error { return ch.ExchangeUnbind("amq.fanout", "new", "x", false, nil) }},
	{"basic.publish", "w", func(ch *amqp.Channel) error { return publish(ch, "x", "k", nil) }},
	{"basic.publish to the default exchange", "w", func(ch *amqp.Channel) error { return publish(ch, "", "q", nil) }},
	{"basic.get", "r", func(ch *amqp.Channel) error { _, _, err := ch.Get("q", true); return err }},
	{"basic.consume", "r", func(ch *amqp.Channel) error { return only(ch.Consume("q", "", true, false, false, false, nil)) }},
	{"queue.purge", "r", func(ch *amqp.Channel) error { return only(ch.QueuePurge("q", false)) }},
	{"queue.delete", "c", func(ch *amqp.Channel) error { return only(ch.QueueDelete("q", false, false, false)) }},
	{"exchange.delete", "c", func(ch *amqp.Channel) error { return ch.ExchangeDelete("x", false, false) }},
}

func furnish(api brokertest.API, vhost string) {
	api.Call(http.MethodDelete, path("vhosts", vhost), "")
	api.Do(http.MethodPut, path("vhosts", vhost), "")
	api.Do(http.MethodPost, path("definitions", vhost), `{"queues": [{"name": "q"}], "exchanges": [{"name": "x", "type": "topic"}],
		"bindings": [{"source": "x", "destination": "q", "destination_type": "queue", "routing_key": "k"}]}`)
	api.Do(http.MethodPost, path("exchanges", vhost, "x", "publish"), publication("k", "waiting"))
}

func grant(api brokertest.API, vhost, user, rights string) {
	pattern := func(right string) string { return map[bool]string{true: ".*"}[strings.Contains(rights, right)] }
	api.Do(http.MethodPut, path("permissions", vhost, user),
		fmt.Sprintf(`{"configure": %q, "write": %q, "read": %q}`, pattern("c"), pattern("w"), pattern("r")))
}

func TestEveryMethodNeedsItsRightsWhateverTheTag(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	furnish(api, "theirs")
	theirs := func() string {
		return api.Do(http.MethodGet, "/definitions/theirs", "") + api.Do(http.MethodGet, "/queues/theirs?columns=messages,message_stats.publish", "")
	}
	before := theirs()
	for _, tag := range append([]string{""}, anyTag...) {
		api.AddUser("user", tag)
		if _, err := amqp.Dial(b.URL("user", "user", "theirs")); err == nil {
			t.Fatalf("the tag %q opens a vhost without a permission", tag)
		}
		for _, rights := range []string{"withdrawn", "", "c", "w", "r", "cw", "cr", "wr", "cwr"} {
			furnish(api, "ours")
			grant(api, "ours", "user", "cwr")
			conn := b.DialAs("user", "user", "ours")
			// Each change must reach the connection that is already open.
			if grant(api, "ours", "user", rights); rights == "withdrawn" {
				api.Do(http.MethodDelete, "/permissions/ours/user", "")
			}
			for _, m := range methods {
				want := amqp.AccessRefused
				if rights != "withdrawn" && strings.Trim(m.needs, rights) == "" {
					want = 0
				}
				ch := channel(t, conn)
				if err := m.call(ch); codeOf(err) != want {
					t.Errorf("%s with the tag %q and the rights %q gave %v, want code %d", m.name, tag, rights, err, want)
				}
			}
		}
	}
	if after := theirs(); after != before {
		t.Errorf("objects of the same names in another vhost changed:\n%s\n%s", before, after)
	}
}

func TestPatternsHoldForHTTPAsForAMQP(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	furnish(b.API(), "v")
	b.API().AddUser("u", "management")
	b.API().Do(http.MethodPut, "/permissions/v/u", `{"configure": "^(?!q$|x$)", "write": "^amq\\.default$", "read": "^mine"}`)
	const get = `{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}`
	run(t, b.APIAs("u", "u"),
		step{"PUT /queues/v/mine", "", 201, ""},
		step{"DELETE /queues/v/q", "", 401, "configure access to queue 'q'"},
		step{"DELETE /warren/queues/v/q", "", 401, "configure access"},
		step{"PUT /warren/exchanges/v/x/arguments", `{"arguments": {}}`, 401, "configure access"},
		step{"PUT /warren/queues/v/mine/arguments", `{"arguments": {"x-dead-letter-exchange": "x"}}`, 401, "write access to exchange 'x'"},
		step{"POST /exchanges/v/amq.default/publish", publication("mine", "m"), 200, `{"routed": true}`},
		step{"POST /exchanges/v/x/publish", publication("k", "m"), 401, "write access"},
		step{"POST /queues/v/mine/get", get, 200, `"payload":"m"`},
		step{"POST /queues/v/q/get", get, 401, "read access"},
		step{"DELETE /queues/v/q/contents", "", 401, "read access"},
		step{"POST /warren/queues/v/q/release", "", 401, "read access"},
		step{"DELETE /warren/queues/v/q/delayed", "", 401, "read access"},
		step{"GET /warren/exchanges/v/x/unroutable", "", 401, "read access"},
		step{"DELETE /bindings/v/e/x/q/q/k", "", 401, "write access"},
	)
}

func TestTopicPermissionsLimitKeys(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	furnish(b.API(), "v")
	b.API().AddUser("a.b", "management", "v")
	conn := b.DialAs("a.b", "a.b", "v")
	b.API().Do(http.MethodPut, "/topic-permissions/v/a.b", `{"exchange": "x", "write": "^{username}\\.", "read": "^{vhost}\\."}`)
	for name, c := range map[string]struct {
		err  error
		code int
	}{
		"its own key":                    {publish(channel(t, conn), "x", "a.b.1", nil), 0},
		"a dot in its name is no joker":  {publish(channel(t, conn), "x", "aXb.1", nil), 403},
		"another's key hidden in BCC":    {publish(channel(t, conn), "x", "a.b.1", amqp.Table{"BCC": []any{"other"}}), 403},
		"another exchange":               {publish(channel(t, conn), "amq.topic", "other", nil), 0},
		"binding within its read":        {channel(t, conn).QueueBind("q", "v.#", "x", false, nil), 0},
		"binding outside its read":       {channel(t, conn).QueueBind("q", "#", "x", false, nil), 403},
		"unbinding outside its read":     {channel(t, conn).QueueUnbind("q", "k", "x", nil), 403},
		"binding an exchange outside it": {channel(t, conn).ExchangeBind("amq.fanout", "#", "x", false, nil), 403},
	} {
		if codeOf(c.err) != c.code {
			t.Errorf("%s gave %v, want code %d", name, c.err, c.code)
		}
	}
	run(t, b.APIAs("a.b", "a.b"), step{"POST /exchanges/v/x/publish", publication("other", ""), 401, "write access to topic 'other'"})
	b.API().Do(http.MethodDelete, "/topic-permissions/v/a.b/x", "")
	must(t, publish(channel(t, conn), "x", "other", nil))
}

func TestAConsumerThatLosesReadAccessIsCancelled(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	furnish(b.API(), "v")
	b.API().AddUser("u", "", "v")
	ch := channel(t, b.DialAs("u", "u", "v"))
	cancelled := ch.NotifyCancel(make(chan string, 1))
	must(t, testenv.Receive(t, consume(t, ch, "q")).Ack(false))
	must(t, ch.Qos(0, 0, false))
	grant(b.API(), "v", "u", "cw")
	testenv.Receive(t, cancelled)
	run(t, b.API(),
		step{"POST /exchanges/v/x/publish", publication("k", "later"), 200, ""},
		step{"GET /queues/v/q?columns=consumers,messages_ready", "", 200, `{"consumers": 0, "messages_ready": 1}`})
}

func TestConnectionsEndWithTheirUserOrVhostOrWhenClosed(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	for target, reason := range map[string]string{
		"/users/u": "user 'u' is deleted", "/vhosts/v": "vhost 'v' is deleted", "/connections/username/u": "Closed via management plugin",
	} {
		furnish(b.API(), "v")
		b.API().AddUser("u", "", "v")
		bystander := b.Channel()
		closed := b.DialAs("u", "u", "v").NotifyClose(make(chan *amqp.Error, 1))
		b.API().Do(http.MethodDelete, target, "")
		if err := testenv.Receive(t, closed); err.Code != amqp.ConnectionForced || !strings.Contains(err.Reason, reason) {
			t.Errorf("DELETE %s ended the connection with %v", target, err)
		}
		must(t, bystander.Qos(0, 0, false))
	}
}

func TestLimitsRefuseWhatIsOverThem(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	api := b.API()
	furnish(api, "v")
	api.AddUser("u", "", "v")
	conn := b.DialAs("u", "u", "v")
	for _, limit := range []string{"/vhost-limits/v/max-connections", "/user-limits/u/max-connections"} {
		api.Do(http.MethodPut, limit, `{"value": 1}`)
		if _, err := amqp.Dial(b.URL("u", "u", "v")); err == nil {
			t.Errorf("%s let a second connection in", limit)
		}
		api.Do(http.MethodPut, limit, `{"value": -1}`)
		must(t, b.DialAs("u", "u", "v").Close())
	}
	run(t, api,
		step{"PUT /vhost-limits/v/max-queues", `{"value": "1"}`, 204, ""},
		step{"PUT /queues/v/second", "", 400, "queue limit in vhost 'v' (1) is reached"},
		step{"PUT /queues/v/q", `{"durable": true}`, 204, ""},
		step{"DELETE /vhost-limits/v/max-queues", "", 204, ""},
		step{"PUT /queues/v/second", "", 201, ""},
		step{"PUT /vhost-limits/v/max-widgets", `{"value": 1}`, 400, "unknown limit 'max-widgets'"},
		step{"PUT /user-limits/nobody/max-channels", `{"value": 1}`, 400, "user 'nobody' not found"},
		step{"PUT /user-limits/u/max-channels", `{"value": 1}`, 204, ""},
	)
	must(t, channel(t, conn).Close())
	channel(t, conn)
	if _, err := conn.Channel(); codeOf(err) != amqp.NotAllowed {
		t.Errorf("a second channel gave %v", err)
	}
}
