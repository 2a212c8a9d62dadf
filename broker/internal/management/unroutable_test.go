package management_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/brokertest"
)

func TestUnroutableKeysComeWithTheirNearestBinding(t *testing.T) {
	t.Parallel()
	api := brokertest.Start(t).API()
	api.Do(http.MethodPost, "/definitions/%2F", `{"queues": [{"name": "q"}],
		"exchanges": [{"name": "x", "type": "topic"}, {"name": "inner"}, {"name": "bare"}], "bindings": [
		{"source": "x", "destination": "q", "destination_type": "queue", "routing_key": "payment.#"},
		{"source": "x", "destination": "inner", "destination_type": "exchange", "routing_key": "mail.*"},
		{"source": "x", "destination": "bare", "destination_type": "exchange", "routing_key": "void"},
		{"source": "inner", "destination": "q", "destination_type": "queue", "routing_key": "mail.sent"}]}`)
	const keys = "GET /warren/exchanges/%2F/x/unroutable"
	lose := func(key string) step {
		return step{"POST /exchanges/%2F/x/publish", publication(key, ""), 200, `{"routed": false}`}
	}
	run(t, api,
		step{keys, "", 200, `{"exchange": "x", "messages": 0, "minutes": 10, "keys": []}`},
		lose("payments.card"), lose("payments.card"),
		step{keys, "", 200, `"messages":2,"minutes":10,"keys":[{"routing_key":"payments.card","messages":2,"last_at":`},
		step{keys, "", 200, `"nearest":{"source":"x","source_type":"topic","destination":"q","destination_type":"queue","routing_key":"payment.#"},"reason":"word 1 is`},
		lose("mail.send"),
		step{keys, "", 200, `"nearest":{"source":"inner","source_type":"direct","destination":"q","destination_type":"queue","routing_key":"mail.sent"}`},
		lose("void"),
		step{keys, "", 200, `"routable":false,"reason":"It gets as far as the exchange 'bare'. Nothing is bound`},
		step{"POST /bindings/%2F/e/x/q/q", `{"routing_key": "payments.*"}`, 201, ""},
		step{keys, "", 200, `"routable":true}]`},
		step{"GET /exchanges/%2F/x?columns=messages_unroutable", "", 200, `{"messages_unroutable": 4}`},
		step{"GET /warren/exchanges/%2F/missing/unroutable", "", 404, ""})
}

func TestTheNearestBindingDoesNotNameAnotherTenantsQueue(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.API().Do(http.MethodPost, "/definitions", `{"vhosts": [{"name": "other"}], "exchanges": [{"vhost": "/", "name": "x"}],
		"queues": [{"vhost": "other", "name": "secret"}],
		"warren_imports": [{"vhost": "other", "source_vhost": "/", "source": "x", "destination": "secret", "routing_key": "key"}]}`)
	b.API().AddUser("u", "management", "/")
	b.API().Do(http.MethodPost, "/exchanges/%2F/x/publish", publication("kez", ""))
	reply := b.APIAs("u", "u").Do(http.MethodGet, "/warren/exchanges/%2F/x/unroutable", "")
	if strings.Contains(reply, "secret") || !strings.Contains(reply, `"vhost":"other"`) {
		t.Errorf("want the importer's vhost without its queue, got %s", reply)
	}
}
