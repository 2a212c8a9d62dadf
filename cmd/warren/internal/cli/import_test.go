package cli_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"
)

func TestImportDefinitions(t *testing.T) {
	pipe(t, `{"rabbit_version": "3.13.7",
	  "vhosts": [{"name": "/", "metadata": {"default_queue_type": "undefined"}}, {"name": "Shop", "metadata": {"tags": ["eu"]}}],
	  "users": [{"name": "guest", "tags": "administrator"}, {"name": "app", "password_hash": "c2FsdAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA", "tags": "", "limits": {"max-channels": 5}}],
	  "permissions": [{"user": "guest", "vhost": "/"}, {"user": "app", "vhost": "Shop", "configure": "", "write": ".*", "read": ".*"}],
	  "parameters": [{"vhost": "Shop", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 9}},
	                 {"vhost": "/", "component": "shovel", "name": "away", "value": {"dest-uri": "amqp://u:c2VjcmV0@h"}}],
	  "policies": [{"vhost": "Shop", "name": "ha", "pattern": "", "apply-to": "queues", "priority": 1, "definition": {"ha-mode": "all", "max-length": 10}}],
	  "exchanges": [{"name": "orders", "vhost": "Shop", "type": "headers", "durable": false, "arguments": {}},
	                {"name": "later", "vhost": "/", "type": "x-random", "durable": true}],
	  "queues": [{"name": "Paid Orders", "vhost": "Shop", "durable": true, "arguments": {"x-queue-type": "quorum"}},
	             {"name": "log", "vhost": "/", "durable": true, "arguments": {"x-queue-type": "jms"}}],
	  "bindings": [{"source": "orders", "vhost": "Shop", "destination": "Paid Orders", "destination_type": "queue", "routing_key": "no", "arguments": {"id": 9007199254740993}},
	               {"source": "amq.topic", "vhost": "/", "destination": "log", "destination_type": "queue", "routing_key": "#"}]}`,
		"import", "-").exits(0, `shovel "away"`, `ha-mode in policy "ha"`, `exchange "later"`, `its queue "log" is left out`, "passwords of app", "left out 6").prints(`
apiVersion: warrenmq.io/v1beta1
kind: Vhost
metadata:
  name: shop
spec:
  limits:
    queues: 9
  name: Shop
  tags:
  - eu
---
apiVersion: v1
kind: Secret
metadata:
  name: app-login
stringData:
  passwordHash: c2FsdAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
  username: app
---
apiVersion: warrenmq.io/v1beta1
kind: User
metadata:
  name: app
spec:
  importCredentialsSecret:
    name: app-login
  limits:
    channels: 5
  vhost: Shop
---
apiVersion: warrenmq.io/v1beta1
kind: Permission
metadata:
  name: shop-app
spec:
  permissions:
    configure: ""
    read: ".*"
    write: ".*"
  userReference:
    name: app
  vhost: Shop
---
apiVersion: warrenmq.io/v1beta1
kind: Policy
metadata:
  name: shop-ha
spec:
  applyTo: classic_queues
  definition:
    max-length: 10
  name: ha
  pattern: ""
  priority: 1
  vhost: Shop
---
apiVersion: warrenmq.io/v1beta1
kind: Exchange
metadata:
  name: shop-orders
spec:
  durable: false
  name: orders
  type: headers
  vhost: Shop
---
apiVersion: warrenmq.io/v1beta1
kind: Queue
metadata:
  name: shop-paid-orders
spec:
  name: Paid Orders
  type: quorum
  vhost: Shop
---
apiVersion: warrenmq.io/v1beta1
kind: Binding
metadata:
  name: shop-orders-to-paid-orders
spec:
  arguments:
    id: 9007199254740993
  destination: Paid Orders
  routingKey: "no"
  source: orders
  vhost: Shop
`)
}

func TestImportWritesFieldsWhereTheySayTheSame(t *testing.T) {
	const retry = `"x-delayed-retry-type": "all", "x-delayed-retry-min": 1500, "x-delayed-retry-backoff": "exponential"`
	for args, want := range map[string]string{
		`"x-message-ttl": 0, "x-expires": 5400000, "x-max-length": 0, "x-max-length-bytes": 1073741824`: `"expires":"1h30m","maxBytes":"1Gi","maxLength":0,"messageTTL":"0s"`,
		`"x-max-length-bytes": 1000001, "x-overflow": "reject-publish", "x-max-priority": 5`:            `"maxBytes":"1000001","maxPriority":5,"overflow":"reject-publish"`,
		`"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"`:                           `"deadLetter":{"queue":"failed"}`,
		`"x-dead-letter-exchange": "x", "x-dead-letter-routing-key": ""`:                                `"deadLetter":{"exchange":"x","routingKey":""}`,
		retry + `, "x-delivery-limit": 7, "x-deduplication-window": 600000`:                             `"deduplication":{"window":"10m"},"retry":{"attempts":8,"delay":"1.5s"}`,
		// No field says just these, or not on RabbitMQ.
		`"x-dead-letter-exchange": "", "x-max-priority": 0, "x-single-active-consumer": false`: "",
		`"x-consumer-timeout": 60000, "x-message-deduplication": true, "x-cache-ttl": 5`:       "",
		`"x-delayed-retry-type": "all", "x-delayed-retry-min": 1500`:                           "",
		retry + `, "x-delivery-limit": -1`:                                                     "",
	} {
		if want == "" {
			want = `"arguments":{` + args + "}"
		}
		var got struct{ Items []struct{ Spec any } }
		var expected any
		must(t, json.Unmarshal([]byte(`{"vhost":"/",`+want+"}"), &expected))
		pipe(t, `{"queues": [{"name": "q", "durable": true, "arguments": {`+args+`}}]}`, "import", "-", "-o", "json", "--strict").exits(0).decode(&got)
		if !reflect.DeepEqual(got.Items[0].Spec, expected) {
			t.Errorf("%s: got %v, want %v", args, got.Items[0].Spec, expected)
		}
	}
}

func TestImportTakesWhatThePluginsMade(t *testing.T) {
	const export = `{"exchanges": [{"name": "later", "type": "x-delayed-message", "arguments": {"x-delayed-type": "headers"}},
	                {"name": "once", "type": "x-message-deduplication", "arguments": {"x-cache-size": 100, "x-cache-persistence": "disk"}}],
	  "policies": [{"name": "p", "pattern": "q", "definition": {"consumer-timeout": 60000, "delayed-retry-type": "failed", "delayed-retry-min": 5, "x-message-deduplication": true}}],
	  "queues": [{"name": "q"}],
	  "bindings": [{"source": "later", "destination": "q", "routing_key": "k", "arguments": {"a": 1}}, {"source": "once", "destination": "q", "routing_key": "k"}]}`
	imported := pipe(t, export, "import", "-", "--strict").exits(0, "delayed-retry-type: failed", "Wrote 6 manifests; left out 0").stdout
	pipe(t, imported, "graph", "-f", "-").exits(0).prints(`
exchange later (x-delayed-message, as headers)
└─ {"a":1} ─▶ queue q

exchange once (x-message-deduplication, as fanout)
└─▶ queue q
`)
}

func TestImportWritesOutTheTopologyOperatorsDefaults(t *testing.T) {
	theirs := func(lines ...string) string {
		return strings.ReplaceAll(resources(lines...), "warrenmq.io", "rabbitmq.com")
	}
	const cluster = ", rabbitmqClusterReference: {name: rabbit}"
	var list struct {
		Items []struct{ Spec json.RawMessage }
	}
	input := theirs(
		"Exchange x name: x"+cluster, "Exchange kept name: kept, durable: true"+cluster, "Queue q name: q"+cluster,
		"Binding b source: x, destination: kept"+cluster, "Vhost v name: v, tracing: true"+cluster, "Shovel s name: s"+cluster)
	pipe(t, input, "import", "-", "-o", "json").exits(0, "Shovel/s").decode(&list)
	specs, _ := json.Marshal(list.Items)
	if want := `[{"Spec":{"durable":false,"name":"x","vhost":"/"}},{"Spec":{"durable":true,"name":"kept","vhost":"/"}},` +
		`{"Spec":{"deleteIfEmpty":false,"deleteIfUnused":false,"name":"q","vhost":"/"}},` +
		`{"Spec":{"destination":"kept","destinationType":"exchange","source":"x","vhost":"/"}},{"Spec":{"name":"v","tracing":true}}]`; string(specs) != want {
		t.Errorf("got  %s\nwant %s", specs, want)
	}
	pipe(t, input, "import", "-", "--strict").exits(1)

	two := theirs("Queue a name: q, durable: false"+cluster, "Queue b name: q, durable: true, rabbitmqClusterReference: {name: other}")
	pipe(t, two, "import", "-").exits(0, "brokerRef:\n    name: other", "left out 0")
	pipe(t, two, "import", "-", "--broker-ref", "mq/main").exits(0, "name: main\n    namespace: mq", "durable is false, not true", "left out 1")

	shared := strings.Replace(theirs("Vhost v name: v", "Queue q name: q, vhost: v"), "name: q}", "name: q, namespace: shop, uid: u}", 1)
	if r := pipe(t, shared, "import", "-").exits(0, "allowedNamespaces:", "- shop"); strings.Contains(r.stdout, "uid") {
		t.Errorf("a cluster's own metadata is kept:\n%s", r.stdout)
	}
	pipe(t, resources("Queue q"), "import", "-").exits(2, "nothing to import")
}

func TestImportedPolicyGovernsWhatItDid(t *testing.T) {
	for given, want := range map[string]string{
		`"definition": {"federation-upstream": "u"}`:                                  `"definition":{"queue-version":2}`,
		`"definition": {"delayed-retry-type": "all"}`:                                 `"definition":{"queue-version":2}`,
		`"definition": {"ha-mode": "all", "max-length": 1}`:                           `"definition":{"max-length":1,"queue-mode":"default"}`,
		`"apply-to": "queues", "definition": {"ha-mode": "all"}`:                      `"applyTo":"classic_queues","definition":{"queue-version":2}`,
		`"apply-to": "exchanges", "definition": {"ha-mode": "all", "expires": 9}`:     `"applyTo":"exchanges","definition":{"expires":9}`,
		`"apply-to": "quorum_queues", "definition": {"ha-mode": "all", "expires": 9}`: "",
	} {
		var got struct {
			Items []struct{ Spec json.RawMessage }
		}
		r := pipe(t, `{"policies": [{"name": "p", "pattern": "q", `+given+`}]}`, "import", "-", "-o", "json").exits(0, "left out 1")
		r.decode(&got)
		specs, _ := json.Marshal(got.Items)
		if want != "" {
			want = `{"Spec":{` + want + `,"pattern":"q","vhost":"/"}}`
		}
		if string(specs) != "["+want+"]" || strings.Contains(r.stderr, "next by priority") {
			t.Errorf("%s: got %s, want %s\n%s", given, specs, want, r.stderr)
		}
	}
	pipe(t, `{"policies": [{"name": "p", "pattern": "(", "definition": {"expires": 9}}]}`, "import", "-").exits(0, "goes to the next by priority")
	pipe(t, `{"queues": [{"name": "q"}], "policies": [{"name": "b", "pattern": "q", "definition": {"expires": 9}}, {"name": "a", "pattern": "", "definition": {"expires": 8}}]}`,
		"import", "-").exits(0, `policy "b" in vhost "/": "a" has the same priority and also matches the queue "q"`)
}

func TestImportSaysWhichPasswordItCannotKeepAndDoesNotRepeatIt(t *testing.T) {
	for user, want := range map[string]string{
		`"password_hash": "SECRET!"`: "is not base64",
		`"password_hash": "SECRETAAAAAAAAAAAAAAAAAAAAA=", "hashing_algorithm": "rabbit_password_hashing_md5"`: "is not a salted SHA-256",
		`"password": "SECRET", "password_hash": "SECRET=="`:                                                   "both a password and a password_hash",
	} {
		r := pipe(t, `{"users": [{"name": "u", `+user+`}]}`, "import", "-")
		if !strings.Contains(r.stderr, want) || strings.Contains(r.stdout+r.stderr, "SECRET") || strings.Contains(r.stdout, "passwordHash") {
			t.Errorf("%s: want %q, got\n%s%s", user, want, r.stdout, r.stderr)
		}
	}
	pipe(t, resources("User u importCredentialsSecret: {name: s}")+"{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {passwordHash: abcd}}",
		"lint", "-").exits(1, "the passwordHash of its importCredentialsSecret is not a salted")
}

func TestImportTakesTheTopologyOperatorsAccountsAndLimits(t *testing.T) {
	input := strings.ReplaceAll(resources(
		"User given importCredentialsSecret: {name: login}", "User made",
		"TopicPermission t vhost: /, userReference: {name: made}, permissions: {exchange: amq.topic, write: ^a}",
		"OperatorPolicy o name: o, pattern: q, definition: {max-length: 1}", "Queue q name: q, type: quorum",
	), "warrenmq.io", "rabbitmq.com") + `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: till, passwordHash: ""}}
---
{apiVersion: v1, kind: Secret, metadata: {name: made-user-credentials, ownerReferences: [{name: made}]}, data: {username: Ym90, password: cHc=}}`
	imported := pipe(t, input, "import", "-", "--strict").exits(0, "name: made-login", "passwords of given, made", "Wrote 7 manifests").stdout
	if strings.Contains(imported, "ownerReferences") {
		t.Errorf("a Secret keeps its old owner:\n%s", imported)
	}
	b, _ := startDev(t, save(t, t.TempDir(), "theirs.yaml", input))
	for route, want := range map[string]string{
		"users/till": `"password_hash":""`, "topic-permissions/%2F/bot": `"write":"^a"`, "queues/%2F/q": `"operator_policy":"o"`,
	} {
		_, got := b.call(http.MethodGet, route, "")
		result{T: t, stdout: got}.exits(0, want)
	}
}

func TestLintKeepsOperatorPoliciesToTheBrokersNamespace(t *testing.T) {
	in := func(namespace, definition string) string {
		return "{apiVersion: warrenmq.io/v1beta1, kind: OperatorPolicy, metadata: {name: o, namespace: " + namespace +
			"}, spec: {brokerRef: {name: b, namespace: platform}, vhost: ns.team, pattern: q, definition: {" + definition + "}}}"
	}
	pipe(t, in("platform", "max-length: 1"), "lint", "-", "--strict").exits(0)
	pipe(t, in("team", "max-length: 1"), "lint", "-").exits(1, "only the Broker's own namespace")
	pipe(t, in("platform", "dead-letter-exchange: x"), "lint", "-").exits(1, "cannot set dead-letter-exchange")
}

func TestDefinitionsBesideManifestsAreNotPassedOverInSilence(t *testing.T) {
	pipe(t, resources("Queue q")+`{"queues": [{"name": "other"}]}`, "lint", "-").exits(0, "Not read: what <stdin> has for RabbitMQ")
}

func TestImportNamesALimitThatItCannotRead(t *testing.T) {
	pipe(t, `{"vhosts": [{"name": "v"}], "users": [{"name": "u", "limits": {"max-channels": null}}],
	  "parameters": [{"vhost": "v", "component": "vhost-limits", "value": {"max-bytes": "1Gi", "max-queues": -1}}]}`, "import", "-", "--strict").
		exits(1, `limit "max-bytes" of vhost "v": "1Gi" is not a whole number`, `limit "max-channels" of user "u"`, "left out 2")
}

func TestImportTellsOfAPermissionForNobody(t *testing.T) {
	pipe(t, `{"users": [{"name": "app"}], "topic_permissions": [{"user": "App", "exchange": "x"}]}`, "import", "-").
		exits(0, `user "App" on exchange "x" in vhost "/": the definitions have no such user`)
}

func TestImportWithoutUsers(t *testing.T) {
	const export = `{"users": [{"name": "u"}], "permissions": [{"user": "u", "vhost": "/"}], "queues": [{"name": "q"}]}`
	pipe(t, export+"\n---\n{apiVersion: rabbitmq.com/v1beta1, kind: User, metadata: {name: v}}", "import", "-", "--no-users").exits(0, "kind: Queue", "Wrote 1 manifest; left out 0")
}

func TestImportOfOneVhost(t *testing.T) {
	const export = `{"queues": [{"name": "q", "durable": true}]}`
	pipe(t, export, "import", "-", "--vhost", "shop", "-n", "team").exits(0, "vhost: shop", "namespace: team")
	pipe(t, `{"original_vhost_name": "shop", "metadata": {"default_queue_type": "quorum"}, `+export[1:], "import", "-").exits(0, "vhost: shop", "defaultQueueType: quorum")
	pipe(t, `{"vhosts": [{"name": "a"}, {"name": "b"}], "queues": [{"name": "q", "vhost": "a"}, {"name": "q", "vhost": "b"}]}`,
		"import", "-", "--vhost", "b").exits(0, "name: b-q", "Wrote 2 manifests")
	pipe(t, `{"vhosts": [{"name": "/", "default_queue_type": "quorum"}]}`, "import", "-").exits(0, "name: default", "allowedNamespaces: {}")
	pipe(t, `{"queues": [{"name": 7}]}`, "import", "-").exits(2, "not in the form of exported definitions")
}

func TestAnyNamesImportAsValidResourcesWithTheSameTopology(t *testing.T) {
	parts := []string{"a", "A", "_", "-", ".", " ", "é", "日本", "/", "0", "true", "null", "#", ": ", `"`, "\t", "\u0085", "\u2028", "~", "<<", "1e3", strings.Repeat("long", 15)}
	for seed := range uint64(8) {
		random, made := rand.New(rand.NewPCG(seed, 2)), map[string]bool{}
		var queues, bindings []map[string]any
		for len(queues) < 40 {
			var name string
			for range 1 + random.IntN(4) {
				name += parts[random.IntN(len(parts))]
			}
			if !made[name] {
				made[name], queues = true, append(queues, map[string]any{"name": name, "durable": true})
				for _, key := range []string{name, name + "2"} {
					bindings = append(bindings, map[string]any{"source": "amq.match", "destination": name, "routing_key": key, "arguments": map[string]any{name: key}})
				}
			}
		}
		export, err := json.Marshal(map[string]any{"queues": queues, "bindings": bindings})
		must(t, err)
		imported := pipe(t, string(export), "import", "-").exits(0, "Wrote 120 manifests; left out 0").stdout
		pipe(t, imported, "lint", "-", "--ignore", "misspelt").exits(0, "120 resources: 0 errors")
		pipe(t, imported, "graph", "-f", "-", "-o", "dot").prints(pipe(t, string(export), "graph", "-f", "-", "-o", "dot").stdout)

		random.Shuffle(len(queues), func(i, j int) { queues[i], queues[j] = queues[j], queues[i] })
		export, err = json.Marshal(map[string]any{"queues": queues, "bindings": bindings})
		must(t, err)
		t.Run(fmt.Sprint("names do not depend on order ", seed), func(t *testing.T) { pipe(t, string(export), "import", "-").prints(imported) })
	}
}

func TestRouteOnDefinitionsWithWhatWarrenLacks(t *testing.T) {
	const export = `{"exchanges": [{"name": "x", "type": "direct"}, {"name": "later", "type": "x-random"}],
	  "policies": [{"name": "p", "pattern": "^x$", "definition": {"federation-upstream": "u", "alternate-exchange": "amq.fanout"}}],
	  "queues": [{"name": "log", "type": "jms"}, {"name": "amq.gen-1"}],
	  "bindings": [{"source": "amq.fanout", "destination": "log"}, {"source": "amq.fanout", "destination": "amq.gen-1"},
	               {"source": "amq.fanout", "destination": "later", "destination_type": "exchange"}]}`
	pipe(t, export, "route", "-f", "-", "x", "k", "--expect", "log,amq.gen-1").exits(0, `to exchange "later"`, "is left out")
	pipe(t, export, "route", "-f", "-", "later", "k").exits(2, "of type x-random")
}
