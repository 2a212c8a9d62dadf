package routing

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/arguments"
)

func TestAMissSaysWhyNot(t *testing.T) {
	const direct, topic, headers = arguments.Direct, arguments.Topic, arguments.Headers
	for _, row := range []struct {
		exchangeType, key string
		args              fields
		in                *Input
		reason            string
	}{
		{direct, "CreditCard", nil, keyed("Wire"), `the key is "Wire" where the binding has "CreditCard"`},
		{direct, "CreditCard", nil, keyed("creditcard"), `the key is "creditcard" where the binding has "CreditCard" (only the case differs)`},
		{direct, "paid", nil, keyed("paid\n"), `the key is "paid\n" where the binding has "paid" (only the white space around it differs)`},
		{direct, "my.*.value", nil, keyed("my.routing.value"),
			`a direct exchange has no wildcards and compares whole keys; a topic exchange would match "my.*.value"`},
		{topic, "*.error", nil, keyed("billing.info"), `word 2 is "info" where the binding has "error"`},
		{topic, "#.error", nil, keyed("a.b.Error"), `word 3 is "Error" where the binding has "error" (only the case differs)`},
		{topic, "*.error", nil, keyed("a.b.error"), `word 2, "b", is one too many for the binding`},
		{topic, "USA.*.*.TEMPERATURE", nil, keyed("USA.TEXAS.TEMPERATURE"), `the key has no word for the binding's "*"`},
		{topic, "my.foo", nil, keyed("my.*"), `word 2 is "*" where the binding has "foo" (in a published key it is a plain word)`},
		{topic, "log*", nil, keyed("logs"), `word 1 is "logs" where the binding has "log*" (* and # are wildcards only as whole words)`},
		{topic, "", nil, keyed("a.b.c.d.e"),
			`word 1, "a", is one too many for the binding; word 2, "b", is one too many for the binding; word 3, "c", is one too many for the binding; and 2 more`},
		{headers, "", fields{"format": "pdf", "pages": 3}, headed(fields{"format": "pdf", "pages": "3"}),
			`the header "pages" is the text "3" where the binding has the integer 3`},
		{headers, "", fields{"pages": 3}, headed(fields{"pages": 3.0}), `the header "pages" is the floating-point number 3.0 where the binding has the integer 3`},
		{headers, "", fields{"format": "pdf"}, headed(fields{"format": "PDF"}),
			`the header "format" is the text "PDF" where the binding has the text "pdf" (only the case differs)`},
		{headers, "", fields{"x-match": "any", "a": nil, "b": 1}, headed(fields{"B": 1}),
			`the header "a" is missing; the header "b" is missing (the message has "B", and case counts)`},
		{headers, "", fields{"owner": fields{"team": "ops"}}, headed(fields{"owner": nil}), `the header "owner" is void where the binding has the table {"team":"ops"}`},
		{headers, "", fields{"v": true}, headed(fields{"v": make([]any, 1000)}), `the header "v" is a long list where the binding has the boolean true`},
		{headers, "", fields{"x-match": "any", "x-team": "ops"}, headed(fields{"x-team": "ops"}),
			`the binding needs any one of its conditions and has none (x- keys count only with any-with-x)`},
	} {
		r := newTopology()
		e := r.exchange("e", row.exchangeType)
		r.bind(e, "q", row.key, row.args)
		if misses := r.Explain(e, row.in).Hops[0].Misses; len(misses) != 1 || misses[0].Reason != row.reason {
			t.Errorf("got %+v, want the reason %s", misses, row.reason)
		}
	}
}

func TestTheNearestOfManyMissesComesFirst(t *testing.T) {
	for _, row := range []struct {
		workload
		in *Input
	}{
		{workloads[0], keyed("Orders.777")},
		{workloads[1], keyed("shop.777.us.payd")},
		{workloads[2], headed(fields{"format": "pdf", "tenant": "777"})},
	} {
		r, e := row.build(1000)
		r.RemoveQueue(r.Queue("q0"))
		hop := r.Explain(e, row.in).Hops[0]
		if len(hop.Misses) != maxMisses || hop.Misses[0].Destination != "q777" || hop.Unmatched != 999 || hop.Notes != nil {
			t.Errorf("%s: %+v", row.name, hop)
		}
	}
}

func TestAnExplanationSaysWhenItCouldNotCompareEveryBinding(t *testing.T) {
	r, e := workloads[0].build(50_000)
	hop := r.Explain(e, keyed("none")).Hops[0]
	if hop.Unmatched != 50_000 || len(hop.Misses) != maxMisses || !strings.Contains(fmt.Sprint(hop.Notes), "too many") {
		t.Errorf("%+v", hop)
	}
}

func TestAnExplanationAsJSON(t *testing.T) {
	r := newTopology()
	front, spare := r.exchange("front", arguments.Direct), r.exchange("spare", arguments.Fanout)
	front.SetAlternate(new("spare"))
	r.bind(front, "cards", "card", nil)
	r.bind(spare, "lost", "", fields{"odd": math.NaN(), "when": time.Unix(1_700_000_000_000, 0)})
	got, err := json.Marshal(r.Explain(front, keyed("cash")))
	want := `{"hops":[{"exchange":"front","type":"direct","matched":[],"alternate":"spare","misses":[` +
		`{"destination":"cards","destination_type":"queue","routing_key":"card","reason":"the key is \"cash\" where the binding has \"card\""}],"unmatched":1},` +
		`{"exchange":"spare","type":"fanout","matched":[` +
		`{"destination":"lost","destination_type":"queue","routing_key":"","arguments":{"odd":"NaN","when":1700000000000}}],"misses":[],"unmatched":0}],` +
		`"queues":["lost"]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestNotesTellWhatTheBindingsDoNotShow(t *testing.T) {
	r := newTopology()
	byName, empty, hash := r.exchange("", arguments.Direct), r.exchange("empty", arguments.Topic), r.exchange("hash", arguments.ConsistentHash)
	front, toDefault := r.exchange("front", arguments.Direct), r.exchange("to-default", arguments.Direct)
	front.SetAlternate(new("absent"))
	toDefault.SetAlternate(new(""))
	hash.SetArguments(table(fields{arguments.HashHeader: "tenant"}))
	r.chain(front, empty, "onward")
	r.bind(hash, "orders", "1", nil)
	for _, row := range []struct {
		from      *testExchange
		key, note string
	}{
		{empty, "", "Nothing is bound"},
		{front, "other", `"absent" does not exist`},
		{front, "onward", `"absent" is skipped`},
		{toDefault, "orders", "routes nothing as an alternate"},
		{hash, "", `"tenant" is missing`},
		{byName, "Orders", `no queue is named "Orders"`},
	} {
		hops := r.Explain(row.from, keyed(row.key)).Hops
		if !slices.ContainsFunc(hops, func(hop Hop) bool { return strings.Contains(fmt.Sprint(hop.Notes), row.note) }) {
			t.Errorf("no note says %s in %+v", row.note, hops)
		}
	}
	if misses := r.Explain(byName, keyed("Orders")).Hops[0].Misses; len(misses) != 1 || !strings.Contains(misses[0].Reason, "only the case") {
		t.Errorf("the default exchange's misses are %+v", misses)
	}
}
