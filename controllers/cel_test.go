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
		{"Queue", "", "deletionPolicy: keep", `"retain"`},
		{"Queue", "", "arguments: [a]", "must be of type object"},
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
