package cli_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// farURI leads nowhere: no test may start a shovel that has it.
const farURI = "amqp://mover:s3cret@127.0.0.1:1/shop"

func uriSecret(name, source, destination string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: {srcUri: '" + source + "', destUri: '" + destination + "'}}\n---\n"
}

func (r result) hides(secret string) result {
	r.Helper()
	if strings.Contains(r.stdout+r.stderr, secret) {
		r.Errorf("the output has %q:\n%s%s", secret, r.stdout, r.stderr)
	}
	return r
}

func TestLintOfShovels(t *testing.T) {
	lint := func(spec, more string, args ...string) result {
		return pipe(t, resources("Shovel s "+spec, "Queue a", "Queue b")+more, append([]string{"lint", "-f", "-", "--strict"}, args...)...).hides("s3cret")
	}
	lint("srcQueue: a, destQueue: b", "").exits(0)
	lint("srcExchange: x, destQueue: b", resources("Exchange x")).exits(0)
	lint("srcQueue: far, destQueue: b, uriSecret: {name: u}", "").exits(0)
	lint("srcQueue: far, destQueue: b, uriSecret: {name: u}", uriSecret("u", farURI, "amqp://")).exits(0)
	for spec, finding := range map[string]string{
		"destQueue: b": "exactly one of srcQueue",
		"srcQueue: a, destQueue: b, destExchange: x":                             "at most one of destQueue",
		"srcQueue: a, destQueue: b, srcDeleteAfter: soon":                        "srcDeleteAfter",
		"srcQueue: a, destQueue: a":                                              "both its source and its destination",
		"srcQueue: a":                                                            "would come back",
		"srcQueue: A, destQueue: b":                                              `did you mean "a"`,
		"srcQueue: a, destExchange: x":                                           "its destExchange is missing",
		"srcQueue: a, destQueue: b, destProperties: {a: 1}":                      "destProperties does nothing",
		"srcAddress: a, srcProtocol: amqp10, destQueue: b, uriSecret: {name: u}": "do not speak AMQP 1.0",
	} {
		lint(spec, "").exits(1, finding)
	}
	lint("srcQueue: a, destQueue: b, uriSecret: {name: u}", uriSecret("u", "amqp://u:s3cret#@h", "amqp://")).exits(1, "srcUri of its uriSecret is not a URI")
	lint("srcQueue: a, destQueue: b, uriSecret: {name: u}, brokerRef: {name: warren, namespace: warren-system}", uriSecret("u", farURI, "amqp:///ns.shop"), "-n", "shop").
		exits(1, "only the Broker's own namespace", "[not-allowed]")
}

func TestGraphHasShovels(t *testing.T) {
	manifests := resources("Queue a", "Shovel in srcQueue: far, destQueue: a, uriSecret: {name: u}", "Shovel out srcQueue: a, destExchange: amq.fanout") + uriSecret("u", farURI, "amqp://")
	pipe(t, manifests, "graph", "-f", "-").exits(0).prints(`
queue far (at amqp://127.0.0.1:1/shop)
└─ shovel in ─▶ queue a
   └─ shovel out ─▶ exchange amq.fanout (fanout)
`)
	pipe(t, manifests, "graph", "-f", "-", "-o", "json").exits(0, `"shovel"`).hides("s3cret")
}

func TestImportOfShovelsInDefinitions(t *testing.T) {
	imported := pipe(t, `{"parameters": [
		{"vhost": "/", "component": "shovel", "name": "near", "value": {"src-uri": "amqp://", "dest-uri": ["amqp:///%2f"], "src-queue": "a", "src-protocol": "amqp091",
			"dest-exchange": "", "dest-exchange-key": "b", "delete-after": 5, "reconnect-delay": 0, "add-forward-headers": false, "ack-mode": "on-publish"}},
		{"vhost": "/", "component": "shovel", "name": "far", "value": {"src-uri": ["`+farURI+`", "amqp://127.0.0.1:2"], "dest-uri": "amqp://", "src-queue": "a", "dest-queue": "b"}},
		{"vhost": "/", "component": "shovel", "name": "odd", "value": {"src-uri": "amqp://u:other@127.0.0.1:1", "dest-uri": "amqp://", "src-queue": "a", "dest-queue": "b", "suspend": true}}
	]}`, "import", "-").exits(0, `shovel "odd"`, "keep that out of Git").hides("other")
	imported.prints(`
apiVersion: v1
kind: Secret
metadata:
  name: far-uris
stringData:
  destUri: "amqp://"
  srcUri: "` + farURI + `,amqp://127.0.0.1:2"
---
apiVersion: warrenmq.io/v1beta1
kind: Shovel
metadata:
  name: far
spec:
  destQueue: b
  srcQueue: a
  uriSecret:
    name: far-uris
  vhost: /
---
apiVersion: warrenmq.io/v1beta1
kind: Shovel
metadata:
  name: near
spec:
  ackMode: on-publish
  destExchange: ""
  destExchangeKey: b
  reconnectDelay: 0
  srcDeleteAfter: "5"
  srcQueue: a
  vhost: /
`)
	if strings.Contains(imported.stderr, "s3cret") {
		t.Errorf("the notes have a password: %s", imported.stderr)
	}
}

func TestImportOfTheTopologyOperatorsShovel(t *testing.T) {
	theirs := strings.ReplaceAll(resources("Shovel s name: pull, uriSecret: {name: u}, srcQueue: a, destQueue: b, destExchange: '', reconnectDelay: 0, prefetchCount: 9, rabbitmqClusterReference: {name: r}"),
		"warrenmq.io", "rabbitmq.com")
	pipe(t, theirs+uriSecret("u", farURI, "amqp://"), "import", "-").exits(0, "kind: Secret", "kind: Shovel", "prefetchCount: 9", "vhost: /").hides("reconnectDelay").hides("destExchange")
	pipe(t, theirs, "import", "-").exits(0, "kind: Shovel", "it needs its Secret u")
}

func TestDevRunsALocalShovelOnceAndNoneThatReachesAnotherBroker(t *testing.T) {
	dir := t.TempDir()
	edit := func(lines ...string) func() {
		return func() {
			save(t, dir, "topology.yaml", resources(append(lines, "Queue a", "Queue b")...)+uriSecret("u", farURI, "amqp://"))
		}
	}
	edit()()
	b, out := startDev(t, dir)
	b.send("", "a", amqp.Publishing{Body: []byte("first")})
	const once = "Shovel once srcQueue: a, destQueue: b, srcDeleteAfter: queue-length"
	out.after(t, edit(once), `"created":1`)
	testenv.Eventually(t, "the shovel is gone", func() bool {
		_, shovels := b.call("GET", "parameters/shovel", "")
		return strings.TrimSpace(shovels) == "[]"
	})
	b.had("b", "first")
	out.after(t, edit(once, "Shovel far srcQueue: a, destQueue: b, uriSecret: {name: u}"), `"created":0,"event":"applied","removed":0,"waiting":["shovel \"far\" in vhost \"/\": it is not started here`)
}
