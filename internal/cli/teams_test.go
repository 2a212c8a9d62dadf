package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// in is resources, in a namespace.
func in(namespace string, lines ...string) string {
	return strings.ReplaceAll(resources(lines...), "metadata: {", "metadata: {namespace: "+namespace+", ")
}

func namespace(name, labels string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}\n---\n", name, labels)
}

func orders(exportTo string) string {
	return in("orders", "Exchange events name: order-events, type: topic, exportTo: ["+exportTo+"]", "Queue shipping",
		`Binding all source: order-events, destination: shipping, routingKey: "order.*"`)
}

const importsPaid = "Binding paid sourceRef: {namespace: orders, name: events}, destination: invoices, routingKey: order.paid"

var (
	billing = in("billing", `Queue invoices arguments: {x-dead-letter-exchange: "", x-dead-letter-routing-key: disputes}`, "Queue disputes", importsPaid)
	// open is a Broker as the chart installs it.
	open = in("mq", "Broker main allowedNamespaces: {}")
)

func withStatus(manifest, vhost, reason string) string {
	return strings.Replace(manifest, "spec:", fmt.Sprintf("status: {vhost: %q, conditions: [{type: Ready, reason: %s, message: so says the operator}]}, spec:", vhost, reason), 1)
}

func TestLintFollowsTheRulesOfTenancy(t *testing.T) {
	const mistyped = "{matchExpressions: [{key: a, operator: In}]}"
	byLabel := in("mq", "Broker main allowedNamespaces: {matchLabels: {mq: main}}")
	for _, c := range []struct {
		name, manifests string
		// want has "RESOURCE SEVERITY RULE" for each finding.
		want, says string
	}{
		{"one name in two namespaces", in("prod", "Queue q type: quorum") + in("staging", "Queue q"), "", ""},
		{"one name in two that share", in("mq", "Broker main allowedNamespaces: {}, sharedVhostNamespaces: {}") + in("prod", "Queue q type: quorum") + in("staging", "Queue q durable: false"), "Queue/q error conflict", ""},
		{"an end in another namespace", in("a", "Queue q") + in("b", "Binding b source: amq.fanout, destination: q"), "Binding/b error missing-end", `vhost "ns.b"`},
		{"a tenant in /", open + in("a", "Queue q vhost: /"), "Queue/q error not-allowed", "ns.a"},
		{"what needs the refused is not blamed", open + in("a", "Vhost v name: ns.b", "Queue q vhost: v2") + in("b", "Queue r"), "Queue/q warning missing-vhost, Vhost/v error not-allowed", "reserved"},
		{"the Broker's namespace in /", open + in("mq", "Queue q vhost: /", "User u tags: [administrator]"), "", ""},
		{"a brokerRef tells the Broker's namespace", in("mq", "Queue q vhost: /, brokerRef: {name: main}") + in("a", "User u tags: [administrator]"), "User/u error not-allowed", ""},
		{"/ with no Broker in sight, once", in("a", "Queue q", "Queue r vhost: /", "Binding b vhost: /, source: amq.fanout, destination: q"), "Queue/r warning not-allowed", "sharedVhostNamespaces"},
		{"a tag with no Broker in sight", in("a", "User u tags: [administrator]"), "User/u warning not-allowed", "where the Broker is"},
		{"no namespace and no Broker", resources("Queue q vhost: /", "User u tags: [administrator]", "Vhost root name: /"), "", ""},
		{"no namespace beside a Broker", open + resources("Queue q vhost: /"), "Queue/q warning not-allowed", "-n"},
		{"the namespace default is one like any other", in("default", "Queue q") + resources("Binding b source: amq.fanout, destination: q"), "", ""},
		{"another's own vhost", in("a", "Policy p vhost: ns.b, pattern: q, definition: {max-length: 1}"), "Policy/p error not-allowed", "belongs to namespace b"},
		{"one that is shared", in("b", "Vhost v name: ns.b, allowedNamespaces: {matchLabels: {kubernetes.io/metadata.name: a}}") + in("a", "Queue q vhost: ns.b") + in("c", "Queue r vhost: ns.b"), "Queue/r error not-allowed", ""},
		{"another's user", open + in("b", "User u") + in("a", "Permission p user: b.u, permissions: {}"), "Permission/p error not-allowed", "User b/u"},
		{"a Broker that admits nobody", in("mq", "Broker main") + in("a", "Queue q"), "Queue/q error not-allowed", "allowedNamespaces"},
		{"labels", byLabel + namespace("a", "mq: main") + namespace("b", "") + in("a", "Queue q") + in("b", "Queue r"), "Queue/r error not-allowed", ""},
		{"labels that are not known", byLabel + in("a", "Queue q"), "Queue/q warning not-allowed", "labels of its Namespace"},
		{"an invalid selector", in("mq", "Broker main allowedNamespaces: "+mistyped) + in("a", "Queue q"), "Broker/main error", ""},
		{"an invalid label in a selector", in("a", `Vhost v allowedNamespaces: {matchLabels: {"a b": c}}`), "Vhost/v error", "allowedNamespaces"},
		{"the Broker's limits", in("mq", "Broker main allowedNamespaces: {}, namespaceLimits: {queues: 1}") + in("a", "Queue q", "Queue r") +
			in("b", "Vhost v name: ns.b, limits: {queues: 9}", "Queue s", "Queue t") + in("mq", "Queue u", "Queue v"), "Queue/r error refused, Queue/t error refused", "limit"},

		{"no grant", orders("audit") + billing, "Binding/paid error not-allowed", "exportTo"},
		{"the importer alone", billing, "", ""},
		{"the importer alone, without its queue", in("billing", importsPaid), "Binding/paid error missing-end", "destination"},
		{"the exporter alone", in("orders", "Exchange x exportTo: [billing]", "Queue q arguments: {x-dead-letter-exchange: x}"), "", ""},
		{"a mistyped Exchange", orders("billing") + strings.Replace(billing, "name: events", "name: event", 1), "Binding/paid warning missing-end", "orders/event"},
		{"an invalid Exchange is reported once", in("orders", "Exchange events type: topik") + billing, "Exchange/events error invalid", ""},
		{"an Exchange of one's own", in("a", "Exchange x", "Queue q", "Binding b sourceRef: {name: x}, destination: q", "Binding c sourceRef: {name: z}, destination: q"), "Binding/c error missing-end", "a/z"},

		{"what the operator has put in /", withStatus(in("a", "Queue q"), "/", "Ready") + withStatus(in("a", "Binding b vhost: /, source: amq.fanout, destination: q"), "/", "Ready"), "", ""},
		{"what the operator has refused", withStatus(in("a", "Queue q vhost: /"), "/", "NotAllowed"), "Queue/q error not-allowed", ""},
		{"an import that it has refused", withStatus(in("billing", importsPaid), "ns.billing", "NotAllowed"), "Binding/paid error not-allowed", "so says the operator"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := pipe(t, c.manifests, "lint", "-f", "-", "-o", "json")
			var report struct {
				Findings []struct{ Resource, Severity, Rule, Message string }
			}
			r.decode(&report)
			var got []string
			for _, f := range report.Findings {
				// The schema may be the first to refuse a selector.
				if strings.HasSuffix(c.want, " error") {
					f.Rule = ""
				}
				got = append(got, strings.TrimSpace(f.Resource+" "+f.Severity+" "+f.Rule))
			}
			if slices.Sort(got); strings.Join(got, ", ") != c.want || !strings.Contains(r.stdout, strings.ReplaceAll(c.says, `"`, `\"`)) {
				t.Errorf("got %q, want %q with %q:\n%s", got, c.want, c.says, r.stdout)
			}
		})
	}
}

func TestRouteKeepsNamespacesApart(t *testing.T) {
	both := in("prod", "Exchange x", "Queue live", "Binding b source: x, destination: live") +
		in("staging", "Exchange x", "Exchange only", "Queue test", "Binding b source: x, destination: test")
	pipe(t, both, "route", "-f", "-", "x").exits(2, "or a namespace with -n", "ns.prod, ns.staging")
	pipe(t, both, "route", "-f", "-", "x", "-n", "prod", "--expect", "live").exits(0)
	pipe(t, both, "route", "-f", "-", "x", "--vhost", "ns.staging", "--expect", "test").exits(0)
	pipe(t, both, "route", "-f", "-", "only", "--expect", "").exits(0)
	pipe(t, both, "route", "-f", "-", "only", "-n", "dev").exits(2, `nothing is in namespace "dev"`)

	warren(t, "graph", "-f", samples, "-o", "json").exits(0, `"vhost": "/"`)
	warren(t, "graph", "-f", samples, "-o", "json", "-n", "shop").exits(0, `"vhost": "ns.shop"`)
	pipe(t, open+resources("Queue q"), "graph", "-f", "-", "-o", "json", "-n", "mq").exits(0, `"vhost": "/"`)

	capped := open + in("mq", "Exchange x") + in("a", "Policy p vhost: /, pattern: x, definition: {alternate-exchange: amq.fanout}")
	if r := pipe(t, capped, "route", "-f", "-", "x").exits(0, "[not-allowed]"); strings.Contains(r.stdout, "alternate") {
		t.Errorf("a policy that is not allowed applies:\n%s", r.stdout)
	}
}

func TestDevGivesEachNamespaceAVhost(t *testing.T) {
	dir := t.TempDir()
	write := func(broker string) func() {
		return func() {
			save(t, dir, "all.yaml", in("mq", "Broker main "+broker)+in("prod", "Queue q", "Policy p pattern: q, definition: {max-length: 9}")+
				in("staging", "Queue q", "User u", "Permission u userReference: {name: u}, permissions: {}"))
		}
	}
	write("allowedNamespaces: {}, namespaceLimits: {queues: 7}")()
	b, out := startDev(t, dir)
	var ready struct{ Vhosts map[string]string }
	for line := range strings.Lines(out.String()) {
		must(t, json.Unmarshal([]byte(line), &ready))
	}
	prod, staging := dial(t, ready.Vhosts["ns.prod"], ""), dial(t, ready.Vhosts["ns.staging"], "")
	prod.fill("q", "real")
	staging.had("q", "")
	t.Setenv("WARREN_URL", b.url)
	t.Setenv("WARREN_VHOST", "ns.prod")
	warren(t, "peek", "q").exits(0, "real")
	b.warren("peek", "q").exits(2, "vhost '/'")

	has := func(path string, status int, text string) {
		t.Helper()
		if got, reply := b.call(http.MethodGet, path, ""); got != status || !strings.Contains(reply, text) {
			t.Errorf("%s gives %d %s", path, got, reply)
		}
	}
	has("vhost-limits/ns.prod", http.StatusOK, `"max-queues":7`)
	out.after(t, write("allowedNamespaces: {matchLabels: {kubernetes.io/metadata.name: prod}}, namespaceLimits: {queues: 8}"), `"removed":1`)
	has("vhost-limits/ns.prod", http.StatusOK, `"max-queues":8`)
	has("queues/ns.staging/q", http.StatusOK, "")
	has("permissions/ns.staging/staging.u", http.StatusNotFound, "")
}

func TestImportWritesTheVhost(t *testing.T) {
	const export = `{"users": [{"name": "u"}], "permissions": [{"user": "u", "vhost": "/"}], "policies": [{"name": "p", "vhost": "/", "definition": {"max-length": 1}}],
	  "exchanges": [{"name": "x", "vhost": "/"}], "queues": [{"name": "q", "vhost": "/"}], "bindings": [{"source": "x", "destination": "q", "vhost": "/"}]}`
	theirs := strings.ReplaceAll(resources("User u", "Permission u userReference: {name: u}, permissions: {}", "Policy p pattern: q, definition: {max-length: 1}",
		"Exchange x", `Queue q vhost: ""`, "Binding b source: x, destination: q, destinationType: queue"), "warrenmq.io", "rabbitmq.com")
	for _, input := range []string{export, theirs} {
		imported := pipe(t, input, "import", "-", "-n", "shop").exits(0, "sharedVhostNamespaces", "left out 0").stdout
		if strings.Count(imported, "\n  vhost: /\n") != 6 {
			t.Errorf("want the vhost on six kinds:\n%s", imported)
		}
		pipe(t, imported, "lint", "-").exits(0, "0 errors, 1 warning")
	}
}
