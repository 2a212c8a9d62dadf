package cli_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/cli"
)

func TestRouteShowsHopsAndNearMisses(t *testing.T) {
	manifests := resources(
		"Exchange logs type: topic, arguments: {alternate-exchange: rest}", "Exchange rest type: fanout", "Queue errors", "Queue unsorted",
		`Binding a source: logs, destination: errors, routingKey: "*.error"`, "Binding b source: rest, destination: unsorted")
	pipe(t, manifests, "route", "-f", "-", "logs", "billing.eror").exits(0).prints(`
exchange logs (topic)
  ✗ *.error → queue errors
      word 2 is "eror" where the binding has "error"
  ✓ nothing matches → alternate exchange rest

exchange rest (fanout)
  ✓ → queue unsorted

Reaches 1 queue: unsorted
`)
}

func TestRouteAsATest(t *testing.T) {
	for _, c := range []struct {
		name string
		args []string
		code int
		says string
	}{
		{"exactly those queues, in any order", []string{"orders", "order.paid", "--expect", "shipping, analytics"}, 0, ""},
		{"one more is reached", []string{"orders", "order.paid", "--expect", "shipping"}, 1, "reaches analytics, which is not expected"},
		{"one is not reached", []string{"billing", "CreditCard", "--expect", "card-payments,audit"}, 1, "does not reach audit"},
		{"none is expected and none reached", []string{"billing", "creditcard", "--expect", ""}, 0, "only the case differs"},
		{"none is expected but one reached", []string{"billing", "CreditCard", "--expect", ""}, 1, "reaches card-payments"},
		{"the default exchange", []string{"", "tasks", "--expect", "tasks"}, 0, ""},
		{"a header with = is text", []string{"documents", "-H", "pages=3", "--expect", ""}, 0, `is the text "3" where the binding has the integer 3`},
		{"a header with := is JSON", []string{"documents", "-H", `owner:={"team":"ops"}`, "--expect", "ops-documents"}, 0, ""},
		{"CC adds keys", []string{"billing", "CreditCard", "-H", `CC:=["WireTransfer"]`, "--expect", "card-payments,wire-transfers"}, 0, ""},
		{"a missing exchange is no answer", []string{"biling", "x", "--expect", ""}, 2, `there is no exchange "biling"`},
		{"a header without a value", []string{"documents", "-H", "pages: 3"}, 2, "write NAME=TEXT"},
		{"text after :=", []string{"documents", "-H", "format:=pdf"}, 2, "for text write format=pdf"},
		{"a key that is too long", []string{"billing", strings.Repeat("k", 256)}, 2, "the limit is 255"},
		{"an unused vhost", []string{"billing", "x", "--vhost", "shop"}, 2, `nothing is in the vhost "shop"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			warren(t, append([]string{"route", "-f", samples}, c.args...)...).exits(c.code, c.says)
		})
	}
}

func TestRouteSaysWhatItsAnswerLeavesOut(t *testing.T) {
	route := func(lines ...string) result { return pipe(t, resources(lines...), "route", "-f", "-", "x", "k") }
	route("Exchange x", "Binding b source: x, destination: q, routingKey: k").exits(0, `<stdin>:3: this binding is left out`, "Reaches no queue")
	route("Exchange x", "Queue q", "Binding b source: x, destination: q, routingkey: k").exits(2, "<stdin>:5: error", "did you mean spec.routingKey?")
	route("Exchange x internal: true", "Queue q", "Binding b source: x, destination: q, routingKey: k").exits(0, "✓ k → queue q", "cannot publish to internal")
	route("Exchange x brokerRef: {name: a}", "Queue q brokerRef: {name: b}").exits(2, "--broker: default/a, default/b")
	route("Exchange x vhost: a", "Queue q vhost: b").exits(2, "--vhost: a, b")
	route("Exchange x vhost: a", "Queue q").exits(2, "try --vhost a")
}

func TestAQueueWithAShortExpiryStaysInTheModel(t *testing.T) {
	lines := []string{"Queue brief arguments: {x-expires: 1}"}
	for i := range 300 {
		lines = append(lines, fmt.Sprint("Queue q", i))
	}
	pipe(t, resources(lines...), "route", "-f", "-", "", "brief", "--expect", "brief").exits(0)
}

type randomTopology struct{ *rand.Rand }

const randomExchanges, randomQueues = 5, 6

func (r randomTopology) pick(choices ...string) string { return choices[r.IntN(len(choices))] }

func (r randomTopology) key(words ...string) string {
	key := make([]string, r.IntN(4))
	for i := range key {
		key[i] = r.pick(words...)
	}
	return strings.Join(key, ".")
}

func (r randomTopology) manifests() string {
	var lines, types []string
	for i := range randomExchanges {
		types = append(types, r.pick("direct", "topic", "topic", "headers", "fanout", "x-consistent-hash"))
		alternate := r.pick("", "", fmt.Sprintf("arguments: {alternate-exchange: x%d}", r.IntN(randomExchanges+1)))
		lines = append(lines, fmt.Sprintf("Exchange x%d type: %s, %s", i, types[i], alternate))
	}
	for i := range randomQueues {
		lines = append(lines, fmt.Sprint("Queue q", i))
	}
	lines = append(lines, fmt.Sprintf(`Policy p pattern: "^x%d", applyTo: exchanges, definition: {alternate-exchange: x0}`, r.IntN(randomExchanges)))
	for i := range 18 {
		source := r.IntN(randomExchanges)
		key := r.key("a", "b", "*", "#")
		if types[source] == "x-consistent-hash" {
			key = r.pick("1", "2")
		}
		destination := fmt.Sprint("q", r.IntN(randomQueues))
		if r.IntN(4) == 0 {
			destination = fmt.Sprintf("x%d, destinationType: exchange", r.IntN(randomExchanges))
		}
		lines = append(lines, fmt.Sprintf("Binding b%d source: x%d, destination: %s, routingKey: %q, arguments: {x-match: %s, size: %s, %s}",
			i, source, destination, key, r.pick("all", "any"), r.pick("3", `"3"`, "1.5", "true"), r.pick("", "kind: a")))
	}
	return resources(lines...)
}

// headers gives the same headers as flags and as a client's table.
func (r randomTopology) headers() (flags []string, table amqp.Table) {
	table = amqp.Table{}
	sizes := map[string]any{"size=3": "3", "size:=3": int32(3), "size:=1.5": 1.5, "size:=true": true}
	if size := r.pick("", "size=3", "size:=3", "size:=1.5", "size:=true"); size != "" {
		flags, table["size"] = append(flags, "-H", size), sizes[size]
	}
	if r.IntN(2) == 0 {
		flags, table["kind"] = append(flags, "-H", "kind=a"), "a"
	}
	if extra := r.pick("", "", "", "CC", "BCC"); extra != "" {
		flags, table[extra] = append(flags, "-H", extra+`:=["a","q1"]`), []any{"a", "q1"}
	}
	return flags, table
}

func TestRouteNamesTheQueuesThatARealPublishReaches(t *testing.T) {
	outcomes := map[int]bool{}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := randomTopology{rand.New(rand.NewPCG(seed, 8))}
			file := save(t, t.TempDir(), "topology.yaml", random.manifests())
			b, _ := startDev(t, file)
			for range 20 {
				exchange, key := fmt.Sprint("x", random.IntN(randomExchanges)), random.key("a", "b", "c", "*")
				if random.IntN(10) == 0 {
					exchange, key = "", random.pick("q0", "nobody")
				}
				flags, headers := random.headers()
				b.send(exchange, key, amqp.Publishing{Headers: headers})
				var reached []string
				for i := range randomQueues {
					for range b.drain(fmt.Sprint("q", i)) {
						reached = append(reached, fmt.Sprint("q", i))
					}
				}
				outcomes[len(reached)] = true
				for _, on := range [][]string{{"-f", file}, {"--url", b.url}} {
					var answer struct{ Queues []string }
					warren(t, slices.Concat([]string{"route", exchange, key, "-o", "json"}, flags, on)...).exits(0).decode(&answer)
					if slices.Sort(answer.Queues); !slices.Equal(answer.Queues, reached) {
						t.Fatalf("route %q %q %v %s names %v, but a publish reached %v", exchange, key, flags, on[0], answer.Queues, reached)
					}
				}
			}
		})
	}
	if len(outcomes) < 4 {
		t.Errorf("the messages reached only these numbers of queues: %v", outcomes)
	}
}

func TestTheWayToABrokerIsExplained(t *testing.T) {
	b := startBroker(t)
	host := strings.TrimPrefix(b.url, "http://")
	for url, says := range map[string]string{
		"http://guest:hunter2@" + host:   `refused the login of user "guest"`,
		"amqp://guest:hunter2@" + host:   "must be that of the management API",
		"http://guest:hunter2/#@" + host: "percent-encode",
		b.url + "/elsewhere":             "no management API answers",
	} {
		if r := warren(t, "route", "amq.topic", "--url", url).exits(2, says); strings.Contains(r.stderr, "hunter2") {
			t.Errorf("the password is shown: %s", r.stderr)
		}
	}
	for _, url := range []string{host, b.url + "/", b.url + "/api/", b.url + "/#/queues"} {
		warren(t, "route", "amq.topic", "--url", url).exits(0)
	}
	warren(t, "route", "amq.topic").exits(2, "no kubeconfig", "-f", "--url")
	t.Setenv("WARREN_URL", b.url)
	warren(t, "route", "amq.topic").exits(0)
	warren(t, "route", "amq.topic", "--context", "production").exits(2, "production")
}

func TestCompletionOffersNames(t *testing.T) {
	warren(t, "__complete", "route", "-f", samples, "order").exits(0).prints("orders\norder-copies\n:4\n")
	var out strings.Builder
	cli.Run(t.Context(), []string{"/bin/kubectl_complete-warren", "rou"}, nil, &out, &out)
	cli.Run(t.Context(), []string{"/bin/kubectl-warren", "route"}, nil, &out, &out)
	result{T: t, stdout: out.String()}.exits(0, "route\tShow where", "Usage: kubectl warren route")
}
