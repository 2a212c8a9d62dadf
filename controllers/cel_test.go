package controllers_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestAPIServerRefusesWhatCanNeverWork(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, nil)
	wide := strings.Repeat("é", 128) // 256 bytes
	for i, test := range []struct{ kind, name, spec, says string }{
		{"Exchange", "", "type: topics", `supported values: "direct"`},
		{"Exchange", "", "name: " + wide, "at most 255 bytes"},
		{"Exchange", "", "name: amq.mine", "reserved"},
		{"Exchange", "amq.mine", "", "reserved"},
		{"Exchange", "", "name: ''", "at least 1"},
		{"Queue", "", "name: amq.topic", "reserved"},
		{"Queue", "", "vhost: " + wide, "at most 255 bytes"},
		{"Queue", "", "type: quorum, durable: false", "a quorum queue is durable"},
		{"Queue", "", "type: quorum, autoDelete: true", "a quorum queue is durable"},
		{"Queue", "", "type: stream, autoDelete: true", "a stream is durable"},
		{"Queue", "", "type: stream, messageTTL: 1h", "limited by maxAge and maxBytes"},
		{"Queue", "", "type: quorum, maxAge: 1h", "maxAge is for a stream"},
		{"Queue", "", "type: stream, maxAge: 0s", "at least 1s"},
		{"Queue", "", "type: stream, maxAge: 1 week", "such as 7D"},
		{"Queue", "", "deletionPolicy: keep", `"retain"`},
		{"Queue", "", "arguments: [a]", "must be of type object"},
		{"Queue", "", "messageTTL: 60000", "must be of type string"},
		{"Queue", "", "messageTTL: '60000'", "such as 90s"},
		{"Queue", "", "messageTTL: 7d", "such as 90s"},
		{"Queue", "", "messageTTL: -1s", "such as 90s"},
		{"Queue", "", "messageTTL: 0.5ms", "from 1ms"},
		{"Queue", "", "messageTTL: 0.0000000001s", "from 1ms"},
		{"Queue", "", "messageTTL: ''", "from 1ms"},
		{"Queue", "", "expires: 0s", "from 1ms"},
		{"Queue", "", "expires: 87600h1ms", "ten years"},
		{"Queue", "", "consumerTimeout: 99999999999999999999h", "ten years"},
		{"Queue", "", "consumerTimeout: 500us", "from 1ms"},
		{"Queue", "", "maxLength: -1", "greater than or equal to 0"},
		{"Queue", "", "maxLength: 9223372036854775808", "spec.maxLength"},
		{"Queue", "", "maxBytes: -1", "number of bytes"},
		{"Queue", "", "maxBytes: -1Gi", "number of bytes"},
		{"Queue", "", "maxBytes: 1500m", "thousandths"},
		{"Queue", "", "maxBytes: '0.5'", "number of bytes"},
		{"Queue", "", "maxBytes: 1.5", "spec.maxBytes"},
		{"Queue", "", "maxBytes: 1GB", "such as 500M"},
		{"Queue", "", "maxBytes: '9e99'", "to 1Pi"},
		{"Queue", "", "overflow: drop", `"drop-head"`},
		{"Queue", "", "maxPriority: 256", "less than or equal to 255"},
		{"Queue", "", "type: quorum, maxPriority: 5", "remove maxPriority"},
		{"Queue", "", "deadLetter: {}", "exactly one of queue and exchange"},
		{"Queue", "", "deadLetter: {queue: q, exchange: x}", "exactly one of queue and exchange"},
		{"Queue", "", "deadLetter: {queue: q, routingKey: k}", "a queue needs none"},
		{"Queue", "", "deadLetter: {exchange: x, routingKey: " + wide + "}", "at most 255 bytes"},
		{"Queue", "", "retry: {}", "set attempts, delay or both"},
		{"Queue", "", "retry: {attempts: 0}", "greater than or equal to 1"},
		{"Queue", "", "retry: {attempts: 3, maxDelay: 1m}", "maxDelay needs a delay"},
		{"Queue", "", "retry: {delay: 1m, maxDelay: 59s}", "at least as long as delay"},
		{"Queue", "", "retry: {delay: soon, maxDelay: 59s}", "such as 90s"},
		{"Queue", "", "deduplication: {}", "window: Required"},
		{"Binding", "", "source: '', destination: q", "default exchange takes no bindings"},
		{"Binding", "", "source: amq.default, destination: q", "default exchange takes no bindings"},
		{"Binding", "", "source: e, destination: amq.default, destinationType: exchange", "default exchange takes no bindings"},
		{"Binding", "", "source: e, destination: q, routingKey: " + wide, "at most 255 bytes"},
		{"Binding", "", "destination: q", "set source or sourceRef"},
		{"Binding", "", "source: e, sourceRef: {name: e}, destination: q", "only one of"},
		{"Binding", "", "sourceRef: {name: e}, destination: x, destinationType: exchange", "the destination is a queue"},
		{"Exchange", "", "exportTo: ['billing, audit']", "should match"},
		{"Broker", "", "namespaceLimits: {bytes: 1GB}", "should match"},
		{"Permission", "", "permissions: {}", "exactly one of"},
		{"Permission", "", "user: u, userReference: {name: u}, permissions: {}", "exactly one of"},
		{"User", "", "tags: ['management,administrator']", "should match"},
		{"Policy", "", "pattern: a", "definition: Required"},
		{"Broker", "", "service: {loadBalancerClass: a}", "needs the type LoadBalancer"},
		{"Broker", "", "service: {externalTrafficPolicy: Local}", "needs the type NodePort"},
		{"Broker", "", "external: {secretName: s}, config: {logLevel: debug}", "runs no pods"},
		{"Broker", "", "replicas: 2", "replicas must be"},
		{"Broker", "", "replicas: 0", "replicas must be"},
		{"Broker", "", "external: {secretName: s}, image: i", "runs no pods"},
		{"Vhost", "", "limits: {queues: 3000000000}", "less than or equal to"},
		{"Broker", "", "topologySpreadConstraints: [{maxSkew: 3000000000, topologyKey: k, whenUnsatisfiable: DoNotSchedule}]", "less than or equal to"},
		{"Broker", "", "resources: {limits: {cpu: '1e1.5'}}", "should match"},
		{"Broker", "", "external: {secretName: s}, replicas: 3", "runs no pods"},
		{"Broker", "", "external: {secretName: s}, mqtt: {enabled: true}", "runs no pods"},
		{"Broker", "", "stomp: {}", "set enabled"},
		{"Broker", "with.dot", "", "used for a Service"},
	} {
		if _, err := w.tryCreate(test.kind, cmp.Or(test.name, fmt.Sprint("r", i)), test.spec); !strings.Contains(fmt.Sprint(err), test.says) {
			t.Errorf("%s {%s}: got %v, want %q", test.kind, test.spec, err, test.says)
		}
	}
}

func TestResourceWithoutASpecGetsTheSafeDefaults(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, nil)
	for kind, want := range map[string]string{
		"Exchange": "map[deletionPolicy:delete durable:true type:direct]",
		"Queue":    "map[deleteIfEmpty:true deleteIfUnused:true deletionPolicy:delete durable:true]",
		"Vhost":    "map[deletionPolicy:delete]",
		"User":     "map[]",
		"Broker":   "map[replicas:1]",
	} {
		object := (&resource{w, kind, "bare"}).blank()
		check(kube.Create(t.Context(), object, client.DryRunAll))
		w.expect(kind, want, object.Object["spec"])
	}
}

func TestIdentityCannotChangeOnceApplied(t *testing.T) {
	w := newWorld(t)
	identity := []string{"name: other", "vhost: other", "brokerRef: {name: other}", "brokerRef: {namespace: other}", "brokerRef: null"}
	exchange := w.create("Exchange", "e", "")
	for r, edits := range map[*resource][]string{
		exchange:                             append(identity, "type: topic"),
		w.create("Queue", "q", ""):           append(identity, "type: quorum"),
		w.create("User", "app", ""):          identity[2:],
		w.create("Vhost", w.unique("v"), ""): {"name: other"},
		w.create("Policy", "p", "pattern: a, definition: {max-length: 1}"):         identity,
		w.create("Binding", "b", "source: e, destination: q"):                      identity[1:],
		w.create("Permission", "p", "userReference: {name: app}, permissions: {}"): identity[1:],
	} {
		r.ready()
		for _, edit := range edits {
			if err := r.tryEdit(edit); !strings.Contains(fmt.Sprint(err), "cannot change once applied") {
				t.Errorf("%s {%s}: got %v", r, edit, err)
			}
		}
	}
	exchange.edit("name: e").ready().edit("name: null").ready()
	w.expect("removing external is refused", true, w.brokerResource.tryEdit("external: null") != nil)
}
