package management_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

const (
	paidImport = `{"vhost": "billing", "source_vhost": "orders", "source": "events", "destination": "invoices", "destination_type": "queue",
		"routing_key": "*.paid", "arguments": {}}`
	explainPaid = "POST /warren/exchanges/orders/events/explain"
)

func paidWith(old, replacement string) string {
	return strings.Replace(paidImport, old, replacement, 1)
}

// startTeams gives a broker on which billing imports from orders. Each vhost has a user of its name.
func startTeams(t *testing.T) *brokertest.Broker {
	t.Parallel()
	b := brokertest.Start(t)
	for _, team := range []string{"orders", "billing", "other"} {
		b.API().Do(http.MethodPut, "/vhosts/"+team, "")
		b.API().AddUser(team, "policymaker", team)
	}
	run(t, b.API(),
		step{"PUT /exchanges/orders/events", `{"type": "topic", "durable": true}`, 201, ""},
		step{"PUT /queues/billing/invoices", `{"durable": true}`, 201, ""},
		step{"POST /warren/imports/billing", paidImport, 201, ""},
	)
	return b
}

func TestEachSideSeesOnlyItsOwnPartOfAnImport(t *testing.T) {
	b := startTeams(t)
	mark := paidWith("{", `{"kind": "binding", "managed_by": "Binding billing/paid", `)
	whole, part := "["+paidWith("{", `{"managed_by": "Binding billing/paid", `)+"]", "["+paidWith(`"destination": "invoices",`, "")+"]"
	run(t, b.API(),
		step{"PUT /warren/marks/set", `{"objects": [` + mark + `]}`, 204, ""},
		step{"GET /warren/imports", "", 200, whole},
		step{"GET /warren/imports/other", "", 200, "[]"},
		step{"GET /warren/imports/missing", "", 404, ""},
		step{"GET /warren/imports?destination=invoices", "", 400, "needs a vhost"},
		step{"GET /bindings/billing?columns=source", "", 200, `[{"source": ""}]`},
		step{"GET /exchanges/orders/events/bindings/source", "", 200, "[]"},
		step{"GET /definitions/billing?columns=bindings,warren_imports", "", 200, `{"bindings": []}`},
		step{explainPaid, `{"routing_key": "order.paid"}`, 200, `"imports":[{"vhost":"billing","queue":"invoices"}]`},
		step{explainPaid, `{"routing_key": "order.Paid"}`, 200, `"import_misses":[{"vhost":"billing","destination":"invoices"`},
	)
	run(t, b.APIAs("billing", "billing"),
		step{"GET /warren/imports", "", 200, whole},
		step{"GET /warren/imports/billing?destination=invoices", "", 200, whole},
		step{"GET /warren/imports/billing?destination=another", "", 200, "[]"},
		step{"GET /warren/imports/orders", "", 401, ""},
		step{explainPaid, "", 401, ""},
	)
	exporter := b.APIAs("orders", "orders")
	run(t, exporter,
		step{"GET /warren/imports", "", 200, part},
		step{"GET /warren/imports/orders", "", 200, part},
		step{"GET /warren/imports?columns=vhost,destination&sort=destination", "", 200, `[{"vhost": "billing"}]`},
		step{"GET /warren/imports/orders?destination=invoices", "", 200, "[]"},
		step{explainPaid, `{"routing_key": "order.paid"}`, 200, `"imports":[{"vhost":"billing"}]`},
	)
	for _, key := range []string{"order.paid", "order.sent"} {
		if reply := exporter.Do(http.MethodPost, "/warren/exchanges/orders/events/explain", `{"routing_key": "`+key+`"}`); strings.Contains(reply, "invoices") {
			t.Errorf("the exporter is told %s", reply)
		}
	}
	run(t, b.APIAs("other", "other"), step{"GET /warren/imports", "", 200, "[]"})
}

func TestAnImportThatCannotWorkIsRefusedWithItsCause(t *testing.T) {
	b := startTeams(t)
	_, err := channel(t, b.DialAs("guest", "guest", "billing")).QueueDeclare("mine", false, false, true, false, nil)
	must(t, err)
	const post = "POST /warren/imports/billing"
	run(t, b.API(),
		step{post, paidImport, 201, ""},
		step{post, paidWith("events", "missing"), 404, "no exchange 'missing' in vhost 'orders'"},
		step{post, paidWith("invoices", "missing"), 404, "no queue 'missing' in vhost 'billing'"},
		step{post, paidWith("orders", "missing"), 404, "vhost 'missing'"},
		step{post, paidWith("orders", ""), 400, "source_vhost is empty"},
		step{post, paidWith("events", ""), 400, "default exchange"},
		step{post, paidWith(`"orders", "source": "events"`, `"/", "source": "amq.rabbitmq.event"`), 400, "cannot be imported"},
		step{post, paidWith("events", "amq.rabbitmq.trace"), 400, "cannot be imported"},
		step{post, paidWith("events", "amq.rabbitmq.log"), 400, "cannot be imported"},
		step{post, paidWith(`"queue"`, `"exchange"`), 400, "leads to a queue"},
		step{post, paidWith("invoices", "warren.parked"), 400, "cannot lead to"},
		step{post, paidWith("invoices", "mine"), 400, "exclusive"},
		step{post, paidWith("*.paid", strings.Repeat("k", 256)), 400, "routing key"},
		step{"POST /warren/imports/other", paidImport, 400, "must be the importer's"},
		step{post + "/remove", paidWith("orders", "missing"), 204, ""},
		step{post + "/remove", paidWith("*.paid", "other"), 204, ""},
		step{"GET /warren/imports", "", 200, "[" + paidImport + "]"},
		step{post + "/remove", paidImport, 204, ""},
		step{post + "/remove", paidImport, 204, ""},
		step{"GET /warren/imports", "", 200, "[]"},
	)
}

func TestAnAdministratorReplacesAnImportOrABindingWithEither(t *testing.T) {
	b := startTeams(t)
	sent, local := paidWith("*.paid", "*.sent"), paidWith(`"source_vhost": "orders", "source": "events"`, `"source": "amq.topic"`)
	replace := func(old, replacement string, status int) step {
		return step{"POST /warren/bindings/billing/replace", `{"old": ` + old + `, "new": ` + replacement + `}`, status, ""}
	}
	imports := func(want string) step { return step{"GET /warren/imports", "", 200, "[" + want + "]"} }
	bindings := func(want string) step {
		return step{"GET /exchanges/billing/amq.topic/bindings/source?columns=routing_key", "", 200, "[" + want + "]"}
	}
	run(t, b.APIAs("billing", "billing"), replace(paidImport, local, 401), replace(local, sent, 401))
	run(t, b.API(),
		replace(paidImport, paidImport, 204), imports(paidImport),
		replace(paidImport, paidWith("events", "missing"), 404), imports(paidImport),
		replace(paidImport, sent, 204), imports(sent),
		replace(sent, local, 204), imports(""), bindings(`{"routing_key": "*.paid"}`),
		replace(local, paidImport, 204), imports(paidImport), bindings(""),
	)
}

func TestTheWholeBrokersDefinitionsCarryItsImports(t *testing.T) {
	exported := startTeams(t).API().Do(http.MethodGet, "/definitions", "")
	run(t, brokertest.Start(t).API(),
		step{"POST /definitions", `{"vhosts": [{"name": "billing"}], "warren_imports": [` + paidImport + `]}`, 400, "vhost 'orders' not found"},
		step{"POST /definitions", strings.Replace(exported, `"name":"invoices"`, `"name":"other"`, 1), 400, "no such destination queue"},
		step{"POST /definitions/%2F", `{"warren_imports": [` + paidImport + `]}`, 400, "cannot go into one vhost"},
		step{"GET /warren/imports", "", 200, "[]"},
		step{"POST /definitions", exported, 204, ""},
		step{"POST /definitions", `{"warren_imports": [` + paidImport + `]}`, 204, ""},
		step{"GET /warren/imports", "", 200, "[" + paidImport + "]"},
	)
}

func TestAnImportsEventsNameBothVhosts(t *testing.T) {
	b := startTeams(t)
	api := b.API()
	api.Do(http.MethodPut, "/queues/%2F/events", "")
	api.Do(http.MethodPost, "/bindings/%2F/e/amq.rabbitmq.event/q/events", `{"routing_key": "binding.*"}`)
	events := consume(t, b.Channel(), "events")
	testenv.Receive(t, events)
	for _, c := range []struct{ call, body, key string }{
		{"POST /warren/imports/billing/remove", paidImport, "binding.deleted"},
		{"POST /warren/imports/billing", paidImport, "binding.created"},
		{"DELETE /queues/billing/invoices", "", "binding.deleted"},
		{"PUT /queues/billing/invoices", "", ""},
		{"POST /warren/imports/billing", paidImport, "binding.created"},
		{"DELETE /vhosts/orders", "", "binding.deleted"},
	} {
		method, target, _ := strings.Cut(c.call, " ")
		if api.Do(method, target, c.body); c.key == "" {
			continue
		}
		event := testenv.Receive(t, events)
		h := event.Headers
		if got := fmt.Sprintln(event.RoutingKey, h["vhost"], h["destination_name"], h["source_vhost"], h["source_name"]); got != c.key+" billing invoices orders events\n" {
			t.Errorf("%s gives the event %s", c.call, got)
		}
	}
}
