package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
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

		{"an export", orders("billing") + billing, "", ""},
		{"an export to all", orders(`"*"`) + billing, "", ""},
		{"no grant", orders("audit") + billing, "Binding/paid error not-allowed", "exportTo"},
		{"the importer alone", billing, "", ""},
		{"the importer alone, without its queue", in("billing", importsPaid), "Binding/paid error missing-end", "destination"},
		{"the exporter alone", in("orders", "Exchange x exportTo: [billing]", "Queue q arguments: {x-dead-letter-exchange: x}"), "", ""},
		{"a mistyped Exchange", orders("billing") + strings.Replace(billing, "name: events", "name: event", 1), "Binding/paid warning missing-end", "orders/event"},
		{"an invalid Exchange is reported once", in("orders", "Exchange events type: topik") + billing, "Exchange/events error invalid", ""},
		{"an Exchange of one's own", in("a", "Exchange x", "Queue q", "Binding b sourceRef: {name: x}, destination: q", "Binding c sourceRef: {name: z}, destination: q"), "Binding/c error missing-end", "a/z"},
		{"a wildcard across vhosts", in("orders", "Exchange events exportTo: [billing]") + strings.Replace(billing, "order.paid", `"order.*"`, 1), "Binding/paid warning wildcard", ""},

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

const routeAcross = `
exchange order-events (topic)
  ✓ order.* → queue shipping
  ✓ order.paid → queue invoices in vhost ns.billing

Reaches 2 queues: shipping, invoices in vhost ns.billing
`

func TestRouteAndGraphOfFilesCrossAnExport(t *testing.T) {
	files := orders("billing") + billing
	route := func(files string, args ...string) result {
		return pipe(t, files, append([]string{"route", "-f", "-", "order-events"}, args...)...)
	}
	route(files, "order.paid").exits(0).prints(routeAcross)
	route(files, "order.lost").exits(0, "✗ order.paid → queue invoices in vhost ns.billing", "Reaches 1 queue: shipping")
	for _, importer := range []string{"ns.billing/invoices", "ns.billing", " invoices"} {
		route(files, "order.paid", "--expect", "shipping,"+importer).exits(0)
	}
	route(files, "order.paid", "--expect", "shipping").exits(1, "reaches ns.billing/invoices, which is not expected")
	route(orders("")+billing, "order.paid", "--expect", "shipping").exits(0, "[not-allowed]")
	pipe(t, billing, "route", "-f", "-", "events").exits(2, "add the manifest of Exchange orders/events")

	pipe(t, files, "graph", "-f", "-", "-n", "orders").exits(0).prints(`
exchange order-events (topic)
├─ order.* ─▶ queue shipping
└─ order.paid ─▶ queue invoices (in vhost ns.billing)
`)
	pipe(t, files, "graph", "-f", "-", "-n", "billing").exits(0).prints(`
exchange order-events (topic, in vhost ns.orders)
└─ order.paid ─▶ queue invoices
   └─ dead letters ─▶ queue disputes
`)
	pipe(t, billing, "graph", "-f", "-").exits(0, "exchange events (in vhost ns.orders)\n└─ order.paid ─▶ queue invoices\n")
}

func TestEachSideOfAnExportSeesItsOwnPart(t *testing.T) {
	login := []string{"User app tags: [management]", `Permission app userReference: {name: app}, permissions: {read: ".*"}`}
	b, _ := startDev(t, save(t, t.TempDir(), "teams.yaml", orders("billing")+billing+in("orders", login...)+in("billing", login...)))
	as := func(namespace string, args ...string) result {
		return warren(t, append(args, "--url", strings.Replace(b.url, "//", fmt.Sprintf("//%s.app:%[1]s.app@", namespace), 1))...)
	}
	b.warren("route", "order-events", "order.paid", "-n", "orders").exits(0).prints(routeAcross)
	as("orders", "route", "order-events", "order.paid", "--expect", "shipping,ns.billing").exits(0).prints(`
exchange order-events (topic)
  ✓ order.* → queue shipping
  ✓ order.paid → a queue in vhost ns.billing

Reaches 2 queues: shipping, a queue in vhost ns.billing
`)
	as("orders", "graph").exits(0).prints(`
exchange order-events (topic)
├─ order.* ─▶ queue shipping
└─ order.paid ─▶ vhost ns.billing
`)
	as("billing", "graph").exits(0).prints(`
exchange order-events (in vhost ns.orders)
└─ order.paid ─▶ queue invoices
   └─ dead letters ─▶ queue disputes
`)
	as("billing", "graph", "--vhost", "ns.orders").exits(2, "may see")
}

func TestDevMakesAnImportAndUnbindsItOnWithdrawal(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) func() { return func() { save(t, dir, name, content) } }
	write("billing.yaml", strings.Replace(billing, "routingKey: order.paid", "routingKey: order.paid, deletionPolicy: retain", 1))()
	importer, out := startDev(t, dir)
	result{T: t, stdout: out.String()}.exits(0, "add the manifest of Exchange orders/events")
	root, cut := strings.CutSuffix(importer.uri, "/ns.billing")
	if !cut {
		t.Fatalf("the URI is %s", importer.uri)
	}
	out.after(t, write("orders.yaml", orders("billing")), `{"amqp":"`+root+`/ns.orders","event":"vhost","vhost":"ns.orders"}`)
	exporter := dial(t, root+"/ns.orders", "")
	pay := func(body string) { exporter.send("order-events", "order.paid", amqp.Publishing{Body: []byte(body)}) }
	pay("granted")
	out.after(t, write("orders.yaml", orders("")), `"removed":1`)
	pay("withdrawn")
	out.after(t, write("orders.yaml", orders("billing")), `"created":1`)
	out.after(t, write("billing.yaml", strings.Replace(billing, in("billing", importsPaid), "", 1)), `"removed":0`)
	pay("retained")
	out.after(t, write("orders.yaml", orders("audit")), `"removed":1`)
	pay("withdrawn")
	importer.had("invoices", "granted retained")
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
	b.warren("peek", "q").exits(2, "vhost '/'; --vhost chooses another: ns.prod, ns.staging")
	b.warren("graph").exits(0, "--vhost shows another: ns.prod, ns.staging")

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

func TestImportOfTeamsGivesTheirManifestsBack(t *testing.T) {
	teams := orders("billing") + billing + in("billing", "Vhost v name: ns.billing, limits: {bytes: 1Gi}", "Queue shipping", "User app",
		"Permission app userReference: {name: app}, permissions: {}")
	b, _ := startDev(t, save(t, t.TempDir(), "teams.yaml", teams))
	imported := b.warren("import").exits(0, `bytes: "1Gi"`, "exportTo:\n  - billing", "sourceRef:\n    name: order-events\n    namespace: orders", "left out 1").stdout
	if strings.Count(imported, "  name: shipping\n") != 2 || strings.Count(imported, "kind: Vhost") != 1 {
		t.Errorf("want the name shipping in both namespaces, and one Vhost:\n%s", imported)
	}
	pipe(t, open+imported, "lint", "-", "--strict").exits(0)
	b.warren("lint", "--strict").exits(0)
	_, export := b.call(http.MethodGet, "definitions", "")
	pipe(t, export, "route", "-f", "-", "order-events", "order.paid").exits(0).prints(routeAcross)
	pipe(t, imported, "route", "-f", "-", "order-events", "order.paid").exits(0).prints(routeAcross)

	for _, vhost := range []string{"ns.orders", "ns.billing"} {
		b.warren("import", "--vhost", vhost, "--no-users", "--strict").exits(1, `exchange "order-events" of vhost "ns.orders" to queue "invoices"`, "left out 1")
	}
	outside := strings.ReplaceAll(export, "ns.orders", "shop")
	pipe(t, outside, "import", "-").exits(0, "say with -n")
	pipe(t, outside, "import", "-", "-n", "mq").exits(0, "name: shop-order-events\n    namespace: mq")
	pipe(t, strings.ReplaceAll(export, `"topic"`, `"x-random"`), "import", "-").exits(0, "its exchange is left out")
}
