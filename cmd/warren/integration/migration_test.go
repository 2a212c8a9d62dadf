// Package integration_test follows docs/from-rabbitmq/migrate.md: warren migrate, and warren import with the same routing after it.
// It also has the other tests of the command that need an API server.
package integration_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	amqp "github.com/rabbitmq/amqp091-go"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/controllers"
	"github.com/warrenmq/warren/internal/testenv/apiserver"
)

// rabbitVariable names a RabbitMQ to migrate from, as "AMQP_PORT,HTTP_PORT" on 127.0.0.1, with
// guest/guest. Without it the old broker is a Warren too.
const rabbitVariable = "WARREN_TEST_RABBITMQ"

const vhost = "Old Shop"

var queues = []string{"Paid Orders", "no", "paid_orders", "unsorted", "注文"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type server struct{ amqp, http string }

func startWarren(t *testing.T) server {
	b, err := broker.Open(broker.Config{DataDir: t.TempDir(), AMQP: "127.0.0.1:0", HTTP: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return server{"amqp://guest:guest@" + b.Addr("amqp"), "http://guest:guest@" + b.Addr("http")}
}

func oldBroker(t *testing.T) server {
	if amqpPort, httpPort, named := strings.Cut(os.Getenv(rabbitVariable), ","); named {
		return server{"amqp://guest:guest@127.0.0.1:" + amqpPort, "http://guest:guest@127.0.0.1:" + httpPort}
	}
	return startWarren(t)
}

func (s server) definitions(t *testing.T, method string, body []byte) []byte {
	request, err := http.NewRequestWithContext(t.Context(), method, s.http+"/api/definitions", bytes.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if must(t, err); response.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s of definitions: %s %s", method, response.Status, reply)
	}
	return reply
}

// follower publishes a message, and gives the queues in which it arrived.
func (s server) follower(t *testing.T) func(exchange, key string, headers amqp.Table) []string {
	conn, err := amqp.Dial(s.amqp + "/" + url.PathEscape(vhost))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	must(t, channel.Confirm(false))
	return func(exchange, key string, headers amqp.Table) (reached []string) {
		confirmation, err := channel.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Headers: headers})
		must(t, err)
		confirmation.Wait()
		for _, queue := range queues {
			_, found, err := channel.Get(queue, true)
			if must(t, err); found {
				reached = append(reached, queue)
			}
		}
		return reached
	}
}

type cluster struct {
	*testing.T
	environment     *apiserver.Server
	dir, kubeconfig string
}

// startCluster runs an API server and the operator, whose default Broker is the server.
func startCluster(t *testing.T, target server) *cluster {
	c := startOperator(t, controllers.Options{DefaultBroker: types.NamespacedName{Namespace: "default", Name: "new"}})
	c.run("create", "secret", "generic", "new", "--from-literal=uri="+target.amqp, "--from-literal=managementUri="+target.http)
	c.run("apply", "-f", c.save("broker.yaml", "{apiVersion: warrenmq.io/v1beta1, kind: Broker, metadata: {name: new}, spec: {external: {secretName: new}}}"))
	return c
}

// startOperator takes flags of the API server.
func startOperator(t *testing.T, options controllers.Options, flags ...string) *cluster {
	log.SetLogger(logr.Discard())
	server, err := apiserver.Start(t.Context(), flags...)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	c := &cluster{T: t, environment: server, dir: t.TempDir(), kubeconfig: server.Kubeconfig}

	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	options.MetricsAddress, options.ProbeAddress = "0", "0"
	go func() { ended <- controllers.Run(ctx, server.Config, options) }()
	t.Cleanup(func() { stop(); must(t, <-ended) })
	return c
}

func (c *cluster) save(name, content string) string {
	path := filepath.Join(c.dir, name)
	must(c.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *cluster) run(args ...string) string {
	c.Helper()
	out, err := c.environment.Kubectl(c.Context(), "", args...)
	if err != nil {
		c.Fatalf("%v\n%s", err, out)
	}
	return out
}

func (c *cluster) warren(args ...string) string {
	c.Helper()
	var stdout, stderr strings.Builder
	if code := cli.Run(c.Context(), append([]string{"warren"}, args...), nil, &stdout, &stderr); code != 0 {
		c.Fatalf("warren %q ended with %d:\n%s%s", args, code, &stdout, &stderr)
	}
	return stdout.String()
}

func TestAnImportedExportRoutesTheSame(t *testing.T) {
	old, target := oldBroker(t), startWarren(t)
	seed, err := os.ReadFile("testdata/definitions.json")
	must(t, err)
	old.definitions(t, http.MethodPost, seed)
	c := startCluster(t, target)

	manifests := c.warren("import", "-f", c.save("definitions.json", string(old.definitions(t, http.MethodGet, nil))), "--vhost", vhost)
	if live := c.warren("import", "--url", old.http, "--vhost", vhost); live != manifests {
		t.Errorf("the broker itself gives other manifests than its export:\n%s\n%s", live, manifests)
	}
	c.run("apply", "-f", c.save("topology.yaml", manifests))
	c.run("wait", "warren", "--all", "--for=condition=Ready", "--timeout=2m")
	applied := c.save("applied.yaml", c.run("get", "warren", "-o", "yaml"))
	c.warren("lint", "--strict", "-f", applied)
	c.warren("lint", "--strict", "--kubeconfig", c.kubeconfig)
	target.awaitSettingsOf(t, old, vhost, "the operator")
	conn, err := amqp.Dial(strings.Replace(target.amqp, "guest:guest", "Shop_App:secret", 1) + "/" + url.PathEscape(vhost))
	must(t, err)
	must(t, conn.Close())

	before, after, seen := old.follower(t), target.follower(t), map[string]bool{}
	for _, exchange := range []string{"", "Orders.v2", "billing", "by/header", "amq.topic"} {
		for _, key := range []string{"", "007", "no", "eu.paid", "us.paid", "eu.a.b", "paid"} {
			for flags, headers := range map[string]amqp.Table{
				"": nil, "-H pages:=3 -H urgent:=true": {"pages": 3, "urgent": true}, "-H pages=3": {"pages": "3"}, "-H weight:=1.5": {"weight": 1.5},
			} {
				want := before(exchange, key, headers)
				if got := after(exchange, key, headers); !slices.Equal(got, want) {
					t.Errorf("%q %q %s reaches %q, and reached %q before", exchange, key, flags, got, want)
				}
				seen[fmt.Sprint(want)] = true
				for _, on := range [][]string{{"--url", old.http}, {"--kubeconfig", c.kubeconfig}, {"-f", applied}} {
					c.warren(slices.Concat([]string{"route", exchange, key, "--vhost", vhost, "--expect", strings.Join(want, ",")}, strings.Fields(flags), on)...)
				}
			}
		}
	}
	if len(seen) < 10 {
		t.Errorf("the messages had only these outcomes: %v", seen)
	}
}

func TestTheCommandFindsItsBroker(t *testing.T) {
	c := startCluster(t, startWarren(t))
	says := func(want string, flags ...string) {
		t.Helper()
		var out strings.Builder
		cli.Run(t.Context(), append([]string{"warren", "route", "amq.topic", "--vhost", "/", "--kubeconfig", c.kubeconfig}, flags...), nil, &out, &out)
		if !strings.Contains(out.String(), want) {
			t.Errorf("with %q it says %q, want %q", flags, &out, want)
		}
	}
	says("Using Broker default/new", "-n", "kube-public")
	c.run("apply", "-f", c.save("second.yaml",
		"{apiVersion: warrenmq.io/v1beta1, kind: Broker, metadata: {name: second, namespace: kube-system}, spec: {external: {secretName: absent}}}"))
	says("Reaches no queue")
	says("choose a Broker with --broker: default/new, kube-system/second", "-n", "kube-public")
	says("Reaches no queue", "-n", "kube-system", "--broker", "new")
	says(`reaching Broker kube-system/second: secrets "absent" not found`, "--broker", "kube-system/second")
	c.run("wait", "wbr/second", "-n", "kube-system", "--for=condition=Ready=false")
	says(`; its status is WaitingForDependency: `, "--broker", "kube-system/second")
	says("the cluster has no Broker third", "--broker", "third")
	says(`context "other" does not exist`, "--context", "other")
}

func TestLintAgreesWithTheAPIServer(t *testing.T) {
	c := startCluster(t, startWarren(t))
	var documents []string
	for _, rest := range []string{
		`Queue, spec: null`, `Queue, spec: {durable: null, vhost: null}`, `Queue, status: {messages: many}`, `Queue, spec: {vhost: ""}`,
		`Queue, spec: {name: amq.mine}`, `Queue, spec: {type: quorum, autoDelete: true}`, `Queue, spec: {durable: "true"}`, `Queue, durable: true`,
		`Queue, spec: {arguments: [a]}`, `Queue, spec: {name: ` + strings.Repeat("é", 128) + `}`, `Exchange, spec: {type: Topic}`, `Binding`,
		`Binding, spec: {source: "", destination: q}`, `Binding, spec: {source: x, destination: q, routingKey: null}`, `User, spec: {tags: ["a b"]}`,
		`Permission, spec: {permissions: {}}`, `Permission, spec: {user: u, permissions: {}}`, `Vhost, spec: {limits: {queues: -2}}`,
		`Policy, spec: {pattern: a, priority: 1.5, definition: {max-length: 1}}`, `Broker`, `Broker, spec: {replicas: 2}`, `Broker, spec: {storage: {size: big}}`,
	} {
		documents = append(documents, fmt.Sprintf("apiVersion: warrenmq.io/v1beta1, metadata: {name: case-%d}, kind: %s", len(documents), rest))
	}
	file := c.save("cases.yaml", "---\n{"+strings.Join(documents, "}\n---\n{")+"}\n")
	accepted, _ := c.environment.Kubectl(t.Context(), "", "apply", "--dry-run=server", "-o", "name", "-f", file)

	var out bytes.Buffer
	var report struct {
		Findings []struct{ Resource, Rule string }
	}
	cli.Run(t.Context(), []string{"warren", "lint", file, "-o", "json"}, nil, &out, &out)
	must(t, json.Unmarshal(out.Bytes(), &report))
	for i, document := range documents {
		name := fmt.Sprint("/case-", i)
		invalid := slices.ContainsFunc(report.Findings, func(f struct{ Resource, Rule string }) bool {
			return f.Rule == "invalid" && strings.HasSuffix(f.Resource, name)
		})
		if invalid == strings.Contains(accepted, name+"\n") {
			t.Errorf("lint finds it invalid: %t, and the API server disagrees: %s", invalid, document)
		}
	}
}
