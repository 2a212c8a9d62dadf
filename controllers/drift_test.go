package controllers_test

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/warrenmq/warren/controllers"
)

func TestWhatIsRemovedOrAlteredOnTheBrokerIsRepairedWithAnEvent(t *testing.T) {
	w := newWorld(t)
	w = w.in(w.unique("team"))
	name := w.namespace + ".app"
	vhost, user := w.create("Vhost", w.vhost, "tags: [a], limits: {queues: 9}"), w.create("User", "app", "limits: {channels: 5}")
	permission := w.create("Permission", "p", "userReference: {name: app}, permissions: {read: ^q}").ready()
	policy := w.create("Policy", "p", "pattern: ^q, definition: {max-length: 5}")
	exchange, queue := w.create("Exchange", "e", ""), w.create("Queue", "q", "")
	binding := w.create("Binding", "b", "source: e, destination: q, routingKey: k").ready()
	password := w.readSecret("app-user-credentials")["password"]
	state := func() any {
		return fmt.Sprint(w.bindings(), w.object("policies", "p")["definition"], w.object("permissions", name)["read"],
			w.get("vhosts/%s", w.vhost)["tags"], w.list("vhost-limits/%s", w.vhost),
			w.get("users/%s", name)["tags"], w.get("users/%s", name)["limits"], w.canLogIn(name, password))
	}
	all := []*resource{vhost, user, permission, policy, exchange, queue, binding}
	for _, r := range all {
		r.ready()
	}
	want := state()

	for _, drift := range []struct {
		victim              *resource
		method, body, route string
	}{
		{binding, http.MethodDelete, "", "bindings/%[1]s/e/e/q/q/k"},
		{queue, http.MethodDelete, "", "queues/%[1]s/q"},
		{exchange, http.MethodDelete, "", "exchanges/%[1]s/e"},
		{policy, http.MethodDelete, "", "policies/%[1]s/p"},
		{policy, http.MethodPut, `{"pattern": "^q", "definition": {"max-length": 6}}`, "policies/%[1]s/p"},
		{permission, http.MethodPut, `{"configure": "", "write": "", "read": ".*"}`, "permissions/%[1]s/%[2]s"},
		{permission, http.MethodDelete, "", "permissions/%[1]s/%[2]s"},
		{user, http.MethodPut, `{"password": "other", "tags": "administrator"}`, "users/%[2]s"},
		{user, http.MethodDelete, "", "user-limits/%[2]s/max-channels"},
		{user, http.MethodDelete, "", "users/%[2]s"},
		{vhost, http.MethodPut, `{"tags": ["b"]}`, "vhosts/%[1]s"},
		{vhost, http.MethodPut, `{"value": 99}`, "vhost-limits/%[1]s/max-queues"},
		{vhost, http.MethodDelete, "", "vhosts/%[1]s"},
	} {
		w.change(t, drift.method, drift.body, drift.route, w.vhost, name)
		w.await("the broker after "+drift.method+" "+drift.route, want, state)
		drift.victim.hasEvent("Warning Repaired")
		for _, r := range all {
			r.ready()
		}
	}
}

func TestQueueReplacedByAnotherIsNeitherChangedNorDeleted(t *testing.T) {
	w := newWorld(t)
	queue := w.create("Queue", "q", "").ready().edit("suspend: true").ready()
	w.remove("queues/%s/q", w.vhost)
	w.put(`{"durable": true, "arguments": {"x-max-priority": 3}}`, "queues/%s/q", w.vhost)
	queue.edit("suspend: false").is("Mismatch", "x-max-priority").delete().gone()
	w.expect("the other queue", 3, w.argument("queues", "q", "x-max-priority"))
}

func TestQueueThatRemovesItselfIsMadeAgainButNotInATightLoop(t *testing.T) {
	w := newWorld(t)
	queue := w.create("Queue", "q", "autoDelete: true").ready()
	c := w.channel()
	must(c.Consume("q", "only", true, false, false, false, nil))
	check(c.Cancel("only", false))
	queue.hasEvent("Warning Repaired", "removes itself").ready()
	w.expect("made again", true, w.has("queues", "q"))

	fleeting := w.create("Queue", "fleeting", "arguments: {x-expires: 100}") // long enough to be read back
	fleeting.is("RepairDelayed", "keeps removing itself")
}

func TestBrokerWithoutEventsIsPolled(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, shared)
	w.amqpProxy.adjust(func() {
		w.amqpProxy.edit = func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte("amq.rabbitmq.event"), []byte("not.on.this.broker"))
		}
	})
	w.connect("")
	w.brokerResource.is("Ready", "polling")
	queue := w.create("Queue", "q", "")
	binding := w.create("Binding", "b", "source: later, destination: q").is("WaitingForDependency", `waiting for exchange "later" in vhost "`+w.vhost+`":`)
	w.put(`{"type": "direct"}`, "exchanges/%s/later", w.vhost)
	binding.ready()
	w.remove("queues/%s/q", w.vhost)
	queue.hasEvent("Warning Repaired")
	w.await("bindings", "later  q", w.bindings)
}

func TestSlowListingRefreshesCountsAndNeverRenewsAnExpiry(t *testing.T) {
	withOperator(t, func(o *controllers.Options) { o.Sessions.Resync = 100 * time.Millisecond })
	w := newSerialWorld(t, shared)
	expiring := w.create("Queue", "expiring", "arguments: {x-expires: 2500}")
	queue := w.create("Queue", "q", "").ready()
	counts := func() any { return []any{queue.field("status", "messages"), queue.field("status", "consumers")} }
	w.await("counts", "[0 0]", counts)
	w.fill("q", 7)
	must(w.channel().Consume("q", "", false, false, false, false, nil))
	w.await("counts", "[7 1]", counts)
	expiring.hasEvent("Warning Repaired", "removes itself")
}
