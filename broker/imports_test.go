package broker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

// in makes a vhost, if need be, and opens a channel there in confirm mode.
func (a *app) in(vhost string) *app {
	a.t.Helper()
	a.broker.API().Do(http.MethodPut, brokertest.Path("vhosts", vhost), "")
	return (&app{t: a.t, broker: a.broker, conn: a.broker.DialAs("guest", "guest", vhost)}).sibling().confirming()
}

func (a *app) vhost() string { return a.conn.Config.Vhost }

// startTeams gives a channel of the exporter, which has the exchange "events", and one of the importer.
func startTeams(t *testing.T, kind string, arguments amqp.Table, options ...func(*broker.Config)) (orders, billing *app) {
	t.Helper()
	a := startApp(t, options...)
	orders, billing = a.in("orders"), a.in("billing")
	orders.exchange("events", kind, arguments)
	return orders, billing
}

func (a *app) changeImport(action, queue string, exporter *app, exchange, key string, match amqp.Table) {
	a.t.Helper()
	body, err := json.Marshal(map[string]any{
		"source_vhost": exporter.vhost(), "source": exchange, "destination": queue, "routing_key": key, "arguments": match,
	})
	a.must(err)
	a.broker.API().Do(http.MethodPost, brokertest.Path("warren", "imports", a.vhost())+action, string(body))
}

// importing declares a queue with those arguments, and binds it to the exporter's exchange "events".
func (a *app) importing(queue string, exporter *app, key string, arguments ...amqp.Table) {
	a.t.Helper()
	a.queue(queue, arguments...)
	a.changeImport("", queue, exporter, "events", key, nil)
}

func (a *app) countImports() int {
	a.t.Helper()
	var imports []any
	a.broker.API().Get("/warren/imports", &imports)
	return len(imports)
}

// announce publishes a persistent message for each word to the exchange "events", and gives their outcomes.
func (a *app) announce(key, words string) string {
	a.t.Helper()
	var outcomes []string
	for word := range strings.FieldsSeq(words) {
		outcomes = append(outcomes, a.publish("events", key, persistent(word)))
	}
	return strings.Join(outcomes, " ")
}

func TestAnImportRoutesByTheRuleOfItsExchange(t *testing.T) {
	for kind, c := range map[string]struct {
		key            string
		match          amqp.Table
		outcomes, gets string
	}{
		"direct":            {"order.paid", nil, "ack returned", "paid"},
		"topic":             {"*.paid", nil, "ack returned", "paid"},
		"headers":           {"", amqp.Table{"state": "sent"}, "returned ack", "sent"},
		"fanout":            {"", nil, "ack ack", "paid sent"},
		"x-consistent-hash": {"1", nil, "ack ack", "paid sent"},
	} {
		t.Run(kind, func(t *testing.T) {
			orders, billing := startTeams(t, kind, nil)
			billing.queue("invoices")
			billing.changeImport("", "invoices", orders, "events", c.key, c.match)
			var outcomes []string
			for _, state := range []string{"paid", "sent"} {
				outcomes = append(outcomes, orders.publish("events", "order."+state, amqp.Publishing{Headers: amqp.Table{"state": state}, Body: []byte(state)}))
			}
			orders.equal("outcomes", strings.Join(outcomes, " "), c.outcomes)
			billing.drains("invoices", c.gets)
		})
	}
}

func TestAnImportGetsWhatReachesItsExchangeInAnyWay(t *testing.T) {
	orders, billing := startTeams(t, "fanout", nil)
	billing.importing("invoices", orders, "")
	billing.changeImport("", "invoices", orders, "events", "a second path", nil)

	orders.exchange("upstream", "direct", amqp.Table{"alternate-exchange": "events"})
	orders.must(orders.ExchangeBind("events", "bound", "upstream", false, nil))
	orders.publish("upstream", "bound", persistent("chained"))
	orders.publish("upstream", "other", persistent("alternate"))

	toEvents := amqp.Table{"x-dead-letter-exchange": "events"}
	orders.queue("work", toEvents)
	orders.send("work", "rejected")
	orders.fail("work", false)
	billing.drains("invoices", "chained alternate rejected")
	orders.sendAs("work", "expired", expiring(0))
	billing.drains("invoices", "expired")
	orders.queue("full", toEvents, amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish-dlx"})
	orders.send("full", "refused")

	orders.send("work", "moved")
	orders.callAPI(http.MethodPost, "warren/queues/orders/work/move", `{"to": {"exchange": "events"}}`)
	orders.callAPI(http.MethodPost, "exchanges/orders/events/publish", `{"routing_key": "", "payload": "posted", "payload_encoding": "string"}`)
	billing.drains("invoices", "refused moved posted")
	orders.equal("something is parked", orders.hasQueue(parked), false)
}

func TestATransactionReachesImportersAtItsCommitAndNoneOfThemFailsIt(t *testing.T) {
	for name, size := range map[string]int{"in memory": 8, "in a journal": 512 << 10} {
		t.Run(name, func(t *testing.T) {
			orders, billing := startTeams(t, "fanout", nil)
			billing.importing("invoices", orders, "")
			billing.importing("full", orders, "", rejecting)
			billing.importing("replaced", orders, "")
			tx := orders.sibling().transactional()
			for i := range 5 {
				tx.post("events", "", amqp.Publishing{MessageId: strconv.Itoa(i), Body: make([]byte, size)})
			}
			tx.sync()
			billing.equal("messages before the commit", billing.ready("invoices"), 0)
			_, err := billing.QueueDelete("replaced", false, false, false)
			billing.must(err)
			billing.queue("replaced")

			tx.must(tx.TxCommit())
			billing.equal("parked, and in the new queue", []int{billing.ready(parked), billing.ready("replaced")}, []int{5, 0})
			for i := range 5 {
				billing.equal("message", billing.take("invoices").MessageId, strconv.Itoa(i))
			}
		})
	}
}

func TestImportsChangeNothingThatTheExportersOwnQueuesGet(t *testing.T) {
	t.Run("an alternate exchange", func(t *testing.T) {
		orders, billing := startTeams(t, "topic", amqp.Table{"alternate-exchange": "amq.fanout"})
		orders.boundQueue("strays", "amq.fanout", "", nil)
		billing.importing("everything", orders, "#")
		orders.announce("mistyped", "stray")
		orders.drains("strays", "stray")
		billing.drains("everything", "stray")
	})
	t.Run("a consistent hash", func(t *testing.T) {
		orders, billing := startTeams(t, "x-consistent-hash", amqp.Table{"hash-property": "message_id"})
		audit := orders.in("audit")
		orders.boundQueue("own", "events", "1", nil)
		billing.importing("left", orders, "1000")
		billing.importing("right", orders, "1000")
		audit.importing("all", orders, "1")
		for i := range 40 {
			orders.publish("events", "one key", amqp.Publishing{MessageId: strconv.Itoa(i)})
		}
		left, right := billing.ready("left"), billing.ready("right")
		orders.equal("each vhost's messages", []int{orders.ready("own"), left + right, audit.ready("all")}, []int{40, 40, 40})
		orders.equal("both of a vhost's queues have a share", left > 0 && right > 0, true)
	})
	t.Run("an auto-delete", func(t *testing.T) {
		a := startApp(t)
		orders, billing := a.in("orders"), a.in("billing")
		orders.must(orders.ExchangeDeclare("events", "fanout", true, true, false, false, nil))
		billing.importing("invoices", orders, "")
		billing.changeImport("/remove", "invoices", orders, "events", "", nil)
		orders.equal("the exchange outlasts its last import", orders.hasExchange("events"), true)

		billing.importing("invoices", orders, "")
		orders.boundQueue("own", "events", "", nil)
		orders.must(orders.QueueUnbind("own", "", "events", nil))
		orders.equal("the exchange, and the imports", []any{orders.hasExchange("events"), a.countImports()}, []any{false, 0})
	})
}

func TestAnImportersFullQueueParksForTheImporterAndNeverNacks(t *testing.T) {
	eachQueueType(t, func(a *app, kind amqp.Table) {
		orders, billing := a.in("orders"), a.in("billing")
		orders.exchange("events", "fanout", nil)
		billing.importing("invoices", orders, "", kind, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		a.equal("outcomes", orders.announce("", "1 2"), "ack ack")
		a.equal("outcome", orders.publish("events", "", amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte("3")}), "ack")
		a.equal("queued and parked", billing.ready("invoices")+billing.ready(parked), 3)
		d := billing.take(parked)
		a.equal("the cause", []any{d.Headers["x-parked-reason"], deathsOf(d)}, []any{"target-full", "invoices/maxlen/1"})
		a.equal("the exporter has parked something", orders.hasQueue(parked), false)
	})
}

func TestAnImportersOverflowGoesToItsOwnDeadLetterExchangeIfItAsks(t *testing.T) {
	orders, billing := startTeams(t, "fanout", nil)
	orders.queue("dead")
	billing.queue("dead")
	billing.importing("invoices", orders, "", deadLettersTo("dead"), amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish-dlx"})
	orders.equal("outcome", orders.announce("", "1"), "ack")
	billing.drains("dead", "1")
	orders.drains("dead", "")
	billing.equal("something is parked", billing.hasQueue(parked), false)
}

func TestWhatAnImporterCannotEvenParkIsCountedForGood(t *testing.T) {
	orders, billing := startTeams(t, "fanout", nil)
	billing.queue(parked, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	billing.importing("invoices", orders, "", rejecting)
	orders.equal("outcomes", orders.announce("", "1 2 3"), "ack ack ack")
	orders.broker.RestartWithoutHandover()
	billing.equal("the queue", billing.callAPI(http.MethodGet, "queues/billing/invoices?columns=messages_dropped_imports,messages_parked", ""),
		`{"messages_dropped_imports":2,"messages_parked":1}`)
}

func TestAnImportWithinOneVhostIsApartFromTheBindingWithTheSameEnds(t *testing.T) {
	orders, _ := startTeams(t, "fanout", nil)
	orders.importing("q", orders, "", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	orders.must(orders.QueueBind("q", "", "events", false, nil))
	orders.equal("outcomes by both", orders.announce("", "1 2"), "ack nack")
	orders.must(orders.QueueUnbind("q", "", "events", nil))
	orders.equal("the outcome by the import alone", orders.announce("", "3"), "ack")
	orders.drains("q", "1")
	orders.drains(parked, "3")
}

func TestAnImportedMessageBringsNoKeysOrDeathsOfTheExporter(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(fmt.Sprint("restarts: ", restarts), func(t *testing.T) {
			orders, billing := startTeams(t, "fanout", nil)
			orders.queue("work", amqp.Table{"x-dead-letter-exchange": "events"})
			orders.boundQueue("dead", "events", "", nil)
			billing.importing("invoices", orders, "", amqp.Table{"x-dead-letter-exchange": ""})
			for _, name := range []string{"work", "blind", "copied"} {
				billing.queue(name)
			}
			orders.publish("", "work", amqp.Publishing{Headers: amqp.Table{"BCC": []any{"blind"}, "CC": []any{"copied"}}, Expiration: "0"})
			testenv.Eventually(t, "it is imported", func() bool { return billing.ready("invoices") == 1 })
			if restarts {
				orders.broker.RestartWithoutHandover()
				orders, billing = orders.in("orders"), orders.in("billing")
			}
			orders.equal("the exporter's own copy", deathsOf(orders.take("dead")), "work/expired/1")
			browsed := billing.callAPI(http.MethodPost, "warren/queues/billing/invoices/browse", "")
			billing.equal("a browse tells of a death: "+browsed, strings.Contains(browsed, "death") || strings.Contains(browsed, "origin"), false)
			d := billing.take("invoices")
			billing.equal("headers", d.Headers, amqp.Table{"CC": []any{"copied"}})

			billing.must(d.Reject(false))
			billing.equal("its deaths", deathsOf(billing.take("work")), "invoices/rejected/1")
			billing.equal("copies by the exporter's keys", billing.ready("blind")+billing.ready("copied"), 0)
			orders.drains("work", "")
		})
	}
}

func TestAWaitingImporterSeesNoDeathsOfTheExporterAndCannotReplyIntoIt(t *testing.T) {
	orders, billing := startTeams(t, "fanout", nil)
	billing.importing("invoices", orders, "")
	billing.exchange("events", "fanout", nil)
	billing.boundQueue("namesake", "events", "", nil)
	deliveries := billing.subscribe("invoices", nil)
	_, err := orders.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil)
	orders.must(err)
	orders.queue("work", amqp.Table{"x-dead-letter-exchange": "events", "x-max-length": 0})
	orders.publish("", "work", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to", Body: []byte("request")})

	d := billing.receives(deliveries, "request")
	billing.equal("headers", len(d.Headers), 0)
	billing.equal("a reply", billing.publish("", d.ReplyTo, persistent("reply")), "returned")
	billing.announce("", "local")
	billing.drains("namesake", "local")
	orders.announce("", "next")
	billing.receives(deliveries, "next")
}

func TestADeadLetterThatCyclesThroughVhostsIsParked(t *testing.T) {
	a := startApp(t)
	ring := []*app{a.in("a"), a.in("b"), a.in("c")}
	for _, each := range ring {
		each.exchange("events", "fanout", nil)
	}
	for i, each := range ring {
		each.importing("q", ring[(i+2)%3], "", amqp.Table{"x-dead-letter-exchange": "events", "x-message-ttl": 0})
	}
	ring[0].send("q", "restless")
	testenv.Eventually(t, "it is parked", func() bool { return ring[2].hasQueue(parked) })
	d := ring[2].take(parked)
	a.equal("the cause", []any{d.Headers["x-parked-reason"], deathsOf(d)}, []any{"cycle", "q/expired/1"})
}

func TestARejectedMessageMayGoBackAndForthBetweenVhosts(t *testing.T) {
	orders, billing := startTeams(t, "fanout", nil)
	billing.exchange("events", "fanout", nil)
	orders.importing("work", billing, "", amqp.Table{"x-dead-letter-exchange": "events"})
	billing.importing("wait", orders, "", amqp.Table{"x-dead-letter-exchange": "events", "x-message-ttl": 0})
	orders.send("work", "retried")
	for range 3 {
		orders.must(orders.take("work").Reject(false))
	}
	orders.drains("work", "retried")
}

func TestAnImportOutlastsARestartAndGoesWithEitherEnd(t *testing.T) {
	for name, c := range map[string]struct{ method, path, body, kept string }{
		"its removal":          {http.MethodPost, "warren/imports/billing/remove", `{"source_vhost": "orders", "source": "events", "destination": "invoices"}`, "before"},
		"the exchange":         {http.MethodDelete, "exchanges/orders/events", "", "before"},
		"the exporter's vhost": {http.MethodDelete, "vhosts/orders", "", "before"},
		"the queue":            {http.MethodDelete, "queues/billing/invoices", "", ""},
		"the importer's vhost": {http.MethodDelete, "vhosts/billing", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			orders, billing := startTeams(t, "fanout", nil)
			billing.importing("invoices", orders, "")
			reconnect := func() {
				orders, billing = orders.in("orders"), orders.in("billing")
				orders.exchange("events", "fanout", nil)
				billing.queue("invoices")
			}
			orders.broker.RestartWithoutHandover()
			reconnect()
			orders.equal("outcome", orders.announce("", "before"), "ack")

			orders.callAPI(c.method, c.path, c.body)
			for range 2 {
				reconnect()
				orders.equal("the outcome, and the imports", []any{orders.announce("", "after"), orders.countImports()}, []any{"returned", 0})
				orders.broker.RestartWithoutHandover()
			}
			reconnect()
			billing.drains("invoices", c.kept)
		})
	}
}

func TestNoEventLeavesByAnImport(t *testing.T) {
	a := startApp(t)
	billing := a.in("billing")
	a.exchange("events", "fanout", nil)
	a.boundQueue("own", "events", "", nil)
	billing.importing("curious", a, "")
	a.must(a.ExchangeBind("events", "queue.created", "amq.rabbitmq.event", false, nil))
	a.queue("secret")
	a.take("own")
	billing.drains("curious", "")
}

func TestAModelExplainsAnImport(t *testing.T) {
	m, err := broker.NewModel()
	testenv.Must(t, err)
	defer m.Close()
	for _, declaration := range []string{
		`vhost {"name": "billing"}`,
		`queue {"vhost": "billing", "name": "invoices"}`,
		`binding {"vhost": "billing", "source_vhost": "/", "source": "amq.topic", "destination": "invoices", "routing_key": "*.paid"}`,
	} {
		kind, definition, _ := strings.Cut(declaration, " ")
		testenv.Must(t, m.Declare(kind, []byte(definition)))
	}
	explanation, err := m.Explain(broker.Probe{Vhost: "/", Exchange: "amq.topic", RoutingKey: "order.paid"})
	if testenv.Must(t, err); fmt.Sprint(explanation.Queues, explanation.Imports) != "[] [{billing invoices}]" {
		t.Errorf("it reaches %v and %v", explanation.Queues, explanation.Imports)
	}
}
