package controllers_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/diff"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/controllers"
	"github.com/warrenmq/warren/internal/testenv"
)

// reconciliations counts those of each controller, over all the operators that this process has run.
func reconciliations() map[string]float64 {
	counts := map[string]float64{}
	for _, family := range must(metrics.Registry.Gather()) {
		if family.GetName() == "controller_runtime_reconcile_total" {
			for _, metric := range family.GetMetric() {
				counts[metric.GetLabel()[0].GetValue()] += metric.GetCounter().GetValue()
			}
		}
	}
	return counts
}

func TestRestartWritesNothing(t *testing.T) {
	bundled := newBundled(t, "service: {type: LoadBalancer}, resources: {limits: {cpu: '0.5'}}")
	defer bundled.startPod(broker.Config{DataDir: t.TempDir()}).stop()
	w := newSerialWorld(t, shared)
	withOperator(t, func(o *controllers.Options) { o.Sessions.Resync = 200 * time.Millisecond })
	w.secret("uris", "srcUri", w.remoteAccount(newProxy(t, w.amqp, nil), "s3cret"), "destUri", w.localURI())
	shovel := w.create("Shovel", "s", "uriSecret: {name: uris}, srcQueue: from, destQueue: to")
	w = w.in(w.unique("team"))
	all := []*resource{
		w.create("Vhost", w.vhost, "limits: {queues: 5}, tags: [b, a]"), w.create("User", "app", "tags: [management]"),
		w.create("Permission", "p", "userReference: {name: app}, permissions: {read: '.*'}"),
		w.create("Policy", "p", "pattern: ^none, definition: {max-length: 5}"),
		w.create("OperatorPolicy", "p", "pattern: ^none, definition: {max-length: 5}"),
		w.create("TopicPermission", "p", "userReference: {name: app}, permissions: {exchange: amq.topic, write: ^eu}"),
		w.create("Exchange", "e", "type: headers"), w.create("Queue", "q", "arguments: {x-message-ttl: 5, list: [1, {}]}"),
		w.create("Binding", "b", "source: e, destination: q, arguments: {pages: 1}"),
		bundled.create("Queue", "q", ""),
		shovel,
	}
	for _, r := range all {
		r.ready().hasEvent("Normal Created")
	}
	w.await("the User's warning has gone", true, func() any { return all[1].isNot("Ready", "no Permission") != nil })
	w.create("Queue", "rival", "name: q").is("Conflict").hasEvent("Warning Conflict")
	w.create("Binding", "waiting", "source: e, destination: missing").is("WaitingForDependency", `waiting for queue`)
	bundled.brokerResource.ready().hasEvent("Normal Ready")
	if onWarren() {
		w.awaitMarks("Exchange e", "Queue q", "Binding b")
	}
	// These counts come only with a later listing.
	for r, count := range map[*resource]string{all[3]: "queues", all[4]: "queues", all[7]: "messages", all[9]: "messages", shovel: "rate"} {
		w.await(count+" in the status", 0, func() any { return r.field("status", count) })
	}
	writes := func() []string {
		return slices.Concat(apiWrites.in(w.namespace), apiWrites.in(bundled.namespace),
			slices.Repeat([]string{"HTTP"}, int(w.httpProxy.writes.Load())), slices.Repeat([]string{"AMQP"}, int(w.amqpProxy.writes.Load())))
	}

	w.expect("writes are seen", true, w.httpProxy.writes.Load() > 0 && w.amqpProxy.writes.Load() > 0 && len(apiWrites.in(w.namespace)) > 0)

	var before []string
	var counted map[string]float64
	restartOperator(func() { before, counted = writes(), reconciliations() })
	for controller, count := range counted {
		testenv.Eventually(t, "the controller of "+controller+" has run", func() bool { return reconciliations()[controller] > count })
	}
	w.expect("controllers", 12, len(counted))
	// Each session probes its broker every two seconds, long after its first listing has enqueued every resource.
	probes := w.httpProxy.probes.Load()
	w.await("probes", true, func() any { return w.httpProxy.probes.Load() >= probes+3 })
	restartOperator(func() { w.expect("the writes since", "", diff.Diff(before, writes())) })
}

func TestObjectMadeJustBeforeACrashIsStillDeleted(t *testing.T) {
	w := newWorld(t)
	apiWrites.refuse.Store(w.namespace, func(line string) bool { return strings.HasSuffix(line, "/status") })
	queue := w.create("Queue", "q", "")
	w.await("queue", true, func() any { return w.has("queues", "q") })
	w.expect("record", nil, queue.field("status", "applied"))
	queue.delete().gone()
	w.expect("queue left", false, w.has("queues", "q"))
}

func TestSwapWhoseOutcomeWasNeverRecordedLeavesNothingBehind(t *testing.T) {
	w := newSerialWorld(t, shared)
	w.create("Queue", "q", "")
	binding := w.create("Binding", "b", "source: amq.direct, destination: q, routingKey: first").ready()
	apiWrites.refuse.Store(w.namespace, func(string) bool { return strings.Contains(w.bindings().(string), "second") })
	binding.edit("routingKey: second")
	w.await("bindings", "amq.direct second q", w.bindings)
	restartOperator(func() {
		apiWrites.refuse.Delete(w.namespace)
		binding.edit("routingKey: third")
	})
	binding.ready()
	w.expect("bindings", "amq.direct third q", w.bindings())
}

func TestStandbyWorksOnlyOnceTheLeaderHasGone(t *testing.T) {
	w := newSerialWorld(t, shared)
	options := usualOptions
	options.LeaderElect, options.LeaderElectionNamespace = true, w.namespace
	holder := func() any {
		return *awaitObject(w, "warren-operator.warrenmq.io", &coordinationv1.Lease{}).Spec.HolderIdentity
	}
	restartOperator(func() {
		leader := startOperatorAs(adminConfig, options)
		defer leader.stop()
		first := holder()
		standby := startOperatorAs(adminConfig, options)
		defer standby.stop()
		queue := w.create("Queue", "before", "").ready().hasEvent("Normal Created")
		w.expect("holder", first, holder())

		leader.stop()
		w.create("Queue", "after", "").ready()
		w.expect("a new holder", false, slices.Contains([]any{first, ""}, holder()))
		w.expect("Events", 1, len(queue.events()))
	})
}
