package controllers_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
)

func TestOutageIsReportedAndEndsWhenTheBrokerReturns(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*world){
		"it is down":                   func(w *world) { w.setProxies(refusing) },
		"it accepts and never answers": func(w *world) { w.setProxies(hanging) },
		"only AMQP never answers":      func(w *world) { w.amqpProxy.set(hanging) },
		"only HTTP is down":            func(w *world) { w.httpProxy.set(refusing) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			queue := w.create("Queue", "q", "").ready()
			cut(w)
			queue.is("BrokerUnreachable", w.namespace+"/broker")
			w.brokerResource.is("BrokerUnreachable").hasEvent("Warning BrokerUnreachable")
			w.setProxies(passing)
			queue.ready()
			w.brokerResource.ready()
		})
	}
}

func TestBrokerThatHangsDoesNotStallAnother(t *testing.T) {
	stuck := newSerialWorld(t, shared)
	healthy := newSerialWorld(t, shared)
	tenant := stuck.team()
	var last *resource
	for i := range 80 { // more than a kind has workers
		last = tenant.create("Exchange", fmt.Sprint("stuck-", i), "")
	}
	last.is("NotAllowed")

	// Reads still pass and every declaration hangs, which no probe notices: each holds its worker until it times out.
	var hung atomic.Bool
	release := make(chan struct{})
	defer close(release)
	stuck.amqpProxy.adjust(func() {
		stuck.amqpProxy.edit = func(data []byte) []byte {
			if strings.Contains(string(data), "stuck-") {
				hung.Store(true)
				<-release
			}
			return data
		}
	})
	stuck.brokerResource.edit("allowedNamespaces: {}")
	stuck.await("a declaration hangs", true, func() any { return hung.Load() })
	healthy.create("Exchange", "e", "").ready()

	var list v1beta1.ExchangeList
	check(kube.List(t.Context(), &list, client.InNamespace(tenant.namespace)))
	for _, exchange := range list.Items {
		stuck.expect("a stuck call had to end first", false, strings.Contains(fmt.Sprint(exchange.Status.Conditions), "BrokerUnreachable"))
	}
}

// Such a write would wait its turn with the counts of all Queues, and hold back thousands of new ones for minutes.
func TestResourceThatMustWaitForItsBrokerGetsNoStatusWithoutACondition(t *testing.T) {
	w := newNamespace(t, shared)
	w.setProxies(hanging)
	w.connect("")
	w.await("the Broker is known", true, func() any { return w.brokerResource.field("status", "migration") != nil })
	before := reconciliations()["queue"]
	queue := w.create("Queue", "q", "")
	w.await("the Queue is reconciled", true, func() any { return reconciliations()["queue"] > before })
	w.expect("the vhost in its status", nil, queue.field("status", "vhost"))
	w.setProxies(passing)
	queue.ready()
}

func TestBrokerThatComesBackEmptyIsRefilled(t *testing.T) {
	w := newWorld(t)
	w = w.in(w.unique("team"))
	all := []*resource{
		w.create("Vhost", w.vhost, ""), w.create("User", "app", ""), w.create("Exchange", "e", ""), w.create("Queue", "q", ""),
		w.create("Permission", "p", "userReference: {name: app}, permissions: {read: '.*'}"),
		w.create("Policy", "p", "pattern: ^q, definition: {max-length: 5}"),
		w.create("Binding", "b", "source: e, destination: q, routingKey: k"),
	}
	for _, r := range all {
		r.ready()
	}
	login := w.readSecret("app-user-credentials")
	w.setProxies(refusing)
	for _, r := range all {
		r.is("BrokerUnreachable")
	}
	w.removeFromBroker()
	w.setProxies(passing)
	for _, r := range all {
		r.ready()
	}
	w.expect("bindings", "e k q", w.bindings())
	w.expect("policy", true, w.has("policies", "p"))
	w.expect("the old Secret works", true, w.canLogIn(login["username"], login["password"]))
}

func TestExternalBrokerSaysWhatIsWrongWithItsSecret(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, shared)
	queue := w.create("Queue", "q", "")
	broker := w.create("Broker", "broker", "external: {secretName: external}").is("WaitingForDependency", `Secret "external"`)
	queue.is("WaitingForBroker", "not ready")
	w.put(`{"password": "hunter2", "tags": "management"}`, "users/%s", w.unique("weak"))
	management := "http://" + w.http
	for _, test := range []struct{ uri, management, reason, words string }{
		{"amqp://guest:hunter2@" + w.amqp, "", "Rejected", "managementUri is missing"},
		{"amqp://guest:hunter2/#@" + w.amqp, management, "Rejected", "percent-encode"},
		{"amqp://guest:hunter2@" + w.amqp, w.amqp, "Rejected", "managementUri"},
		{"amqp://guest:hunter2@" + w.amqp, management, "WaitingForBroker", "refused the login"},
		{"amqp://" + w.unique("weak") + ":hunter2@" + w.amqp, management, "WaitingForBroker", "needs the tag administrator"},
	} {
		w.secret("external", "uri", test.uri, "managementUri", test.management)
		broker.is(test.reason, test.words)
		w.expect("password in the status", false, strings.Contains(fmt.Sprint(broker.field("status")), "hunter2"))
	}
	w.secret("external", "uri", "amqp://guest:guest@"+w.amqp, "managementUri", management)
	queue.ready()
	secret := w.readSecret(broker.ready().field("status", "binding", "name").(string))
	w.expect("Secret", []string{"rabbitmq", w.amqp, "guest", "guest", "amqp://guest:guest@" + w.amqp, management},
		[]string{secret["type"], secret["host"] + ":" + secret["port"], secret["username"], secret["password"], secret["uri"], secret["managementUri"]})
}
