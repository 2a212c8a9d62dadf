package controllers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestManifestsRouteMessagesAndAreRemovedAgain(t *testing.T) {
	w := newWorld(t)
	all := []*resource{
		w.create("Binding", "cards", "source: billing, destination: cards, routingKey: CreditCard"),
		w.create("Binding", "chain", "source: amq.topic, destination: billing, destinationType: exchange, routingKey: '#'"),
		w.create("Queue", "cards", ""),
		w.create("Exchange", "billing", ""),
	}
	for _, r := range all {
		r.ready().hasEvent("Normal Created")
	}
	w.expect("durable", true, w.object("exchanges", "billing")["durable"])
	w.expect("durable", true, w.object("queues", "cards")["durable"])

	c := w.channel()
	c.publish("billing", "CreditCard", "direct", nil)
	c.publish("billing", "WireTransfer", "unrouted", nil)
	c.publish("amq.topic", "CreditCard", "chained", nil)
	w.expect("messages", "[direct chained]", w.drain("cards"))

	all[0].delete().gone()
	w.expect("bindings", "amq.topic # billing", w.bindings())
	for _, r := range all[1:] {
		r.delete().gone()
	}
	w.expect("anything left", false, w.has("queues", "cards") || w.has("exchanges", "billing"))
}

func TestBindingNamesAllThatIsMissingUntilItsEndsCome(t *testing.T) {
	w := newWorld(t)
	w = w.in(w.unique("late"))
	binding := w.create("Binding", "b", "source: orders, destination: audit")
	binding.is("WaitingForDependency", `for vhost "`+w.vhost, `exchange "orders"`, `queue "audit"`)

	w.create("Vhost", w.vhost, "").ready()
	w.create("Exchange", "orders", "").ready()
	binding.is("WaitingForDependency", `waiting for queue "audit" in vhost "`+w.vhost+`":`)

	must(w.channel().QueueDeclare("audit", true, false, false, false, nil)) // by an application, so only an event tells
	binding.ready()
}

func TestBindingsFollowBothTheirEnds(t *testing.T) {
	w := newWorld(t)
	exchange, queue := w.create("Exchange", "e", ""), w.create("Queue", "q", "")
	binding := w.create("Binding", "b", "source: e, destination: q, routingKey: k").ready()
	for _, end := range []*resource{exchange, queue} {
		end.delete().gone()
		binding.is("WaitingForDependency", strings.ToLower(end.kind))
		w.create(end.kind, end.name, "")
		binding.ready()
		w.expect("bindings", "e k q", w.bindings())
	}
}

func TestListsAndTablesInArgumentsReachTheBroker(t *testing.T) {
	w := newWorld(t)
	queue := w.create("Queue", "q", "arguments: {x-message-ttl: 6.0e+5, owners: [a, 1, {b: [true]}], none: {}, big: 9007199254740993, ratio: 0.5}").ready()
	w.create("Binding", "b", "source: amq.headers, destination: q, arguments: {x-match: all, pages: 3, owner: {team: ops}}").ready()
	w.expect("owners", "[a 1 map[b:[true]]]", w.argument("queues", "q", "owners"))
	_, text := w.call(http.MethodGet, "", "queues/%s/q", w.vhost)
	w.expect("a large integer kept whole", true, strings.Contains(string(text), "9007199254740993"))

	c := w.channel()
	c.publish("amq.headers", "", "number", amqp.Table{"pages": int64(3), "owner": amqp.Table{"team": "ops"}})
	c.publish("amq.headers", "", "text", amqp.Table{"pages": "3", "owner": amqp.Table{"team": "ops"}})
	w.expect("messages", "[number]", w.drain("q"))
	queue.delete().gone()
	w.expect("queue left", false, w.has("queues", "q"))
}

func TestAwkwardNamesAndKeysAreMadeAndRemoved(t *testing.T) {
	w := newWorld(t)
	vhost := w.unique("a/b +%2F?#ü")
	owner := w.create("Vhost", "v", "name: %q", vhost).ready()
	w = w.in(vhost)
	for i, name := range []string{"a+b", "a b", "a/b", "100%", "%2F", "~", "null", "#?&", "очередь", "a..b", strings.Repeat("x", 255)} {
		id := fmt.Sprint("r", i)
		ends := []*resource{w.create("Exchange", id, "name: %q", name), w.create("Queue", id, "name: %q", name)}
		binding := w.create("Binding", id, "source: %q, destination: %[1]q, routingKey: %[1]q, arguments: {%[1]q: 1}", name).ready()
		w.expect("bindings", name+" "+name+" "+name, w.bindings())
		binding.delete().gone()
		w.expect("bindings", "", w.bindings())
		for _, end := range ends {
			end.ready().delete().gone()
		}
	}
	owner.delete().gone()
	w.expect("vhost left", false, w.get("vhosts/%s", vhost) != nil)
}

func TestBadArgumentIsNamedWithItsFixAndCanBeCorrected(t *testing.T) {
	w := newWorld(t)
	queue := w.create("Queue", "q", `name: mistake, arguments: {x-message-ttl: "60000"}`)
	queue.is("Rejected", "x-message-ttl", "60000 without quotes").hasEvent("Warning Rejected")
	queue.edit("name: meant, type: quorum, arguments: {x-message-ttl: 60000}").ready()
	w.expect("queues", "false true", fmt.Sprint(w.has("queues", "mistake"), w.has("queues", "meant")))

	queue.edit(`arguments: {x-message-ttl: "60000"}`).is("Rejected", "60000 without quotes")
	w.expect("TTL", 60000, w.argument("queues", "meant", "x-message-ttl"))
}

func TestMisspeltArgumentGetsAWarningNamingTheLikelyKey(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "q", "arguments: {x-mesage-ttl: 1000}").
		is("Ready", "x-mesage-ttl", "x-message-ttl").
		hasEvent("Warning UnknownArgument", "x-mesage-ttl", "x-message-ttl")
}

func TestWhatTheBrokerRefusesIsRejectedUntilItNoLongerDoes(t *testing.T) {
	w := newWorld(t)
	w.put(`{"value": 0}`, "vhost-limits/%s/max-queues", w.vhost)
	queue := w.create("Queue", "q", "").is("Rejected", "limit")
	w.remove("vhost-limits/%s/max-queues", w.vhost)
	queue.ready()
	w.create("Policy", "p", "pattern: '(', definition: {max-length: 1}").is("Rejected").edit("pattern: '^(?!amq)'").ready()
}

func TestEqualObjectIsAdoptedWithItsMessages(t *testing.T) {
	w := newWorld(t)
	must(w.channel().QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length": int32(10)}))
	w.fill("q", 3)
	queue := w.create("Queue", "q", "arguments: {x-max-length: 10}").ready().hasEvent("Normal Adopted")
	w.expect("messages", 3, len(w.drain("q")))
	queue.delete().gone()
	w.expect("queue left", false, w.has("queues", "q"))
}

func TestAdoptedBindingWithNarrowIntegersIsRemoved(t *testing.T) {
	w := newWorld(t)
	w.create("Queue", "q", "").ready()
	check(w.channel().QueueBind("q", "a+b ~", "amq.headers", false, amqp.Table{"pages": int32(3)}))
	binding := w.create("Binding", "b", "source: amq.headers, destination: q, routingKey: a+b ~, arguments: {pages: 3}").ready()
	w.expect("bindings", "amq.headers a+b ~ q", w.bindings())
	binding.delete().gone()
	w.expect("bindings", "", w.bindings())
}

func TestDifferentObjectIsAMismatchAndUntouched(t *testing.T) {
	w := newWorld(t)
	user := w.unique("app")
	w.put(`{"durable": true, "arguments": {"x-max-length": 10}}`, "queues/%s/x", w.vhost)
	w.put(`{"type": "fanout", "durable": true}`, "exchanges/%s/x", w.vhost)
	w.put(`{"pattern": "^a", "definition": {"max-length": 1}}`, "policies/%s/x", w.vhost)
	w.put(`{"password": "theirs", "tags": ""}`, "users/%s", user)
	w.put(`{"configure": "", "write": "", "read": ".*"}`, "permissions/%s/%s", w.vhost, user)
	w.secret("login", "username", user, "password", "mine")
	for _, r := range []*resource{
		w.create("Queue", "x", "arguments: {x-max-length: 20}").is("Mismatch", "x-max-length is 10, not 20"),
		w.create("Exchange", "x", "").is("Mismatch", `type is "fanout", not "direct"`),
		w.create("Policy", "x", "pattern: ^b, definition: {max-length: 1}").is("Mismatch", "pattern"),
		w.create("User", "x", "importCredentialsSecret: {name: login}").is("Mismatch", "the password differs"),
		w.create("Permission", "x", "user: %s, permissions: {write: '.*'}", user).is("Mismatch", "write", "read"),
		w.create("Vhost", w.vhost, "tags: [mine]").is("Mismatch", "tags"),
	} {
		r.delete().gone()
	}
	w.expect("limit", 10, w.argument("queues", "x", "x-max-length"))
	w.expect("type", "fanout", w.object("exchanges", "x")["type"])
	w.expect("pattern", "^a", w.object("policies", "x")["pattern"])
	w.expect("read", ".*", w.object("permissions", user)["read"])
	w.expect("old password works", true, w.canLogIn(user, "theirs"))
}

func TestMismatchEndsWhenTheOtherObjectGoes(t *testing.T) {
	w := newWorld(t)
	w.put(`{"type": "fanout", "durable": true}`, "exchanges/%s/e", w.vhost)
	w.put(`{"password": "theirs", "tags": ""}`, "users/%s", w.namespace+".app")
	exchange, user := w.create("Exchange", "e", "").is("Mismatch"), w.create("User", "app", "").is("Mismatch")
	w.remove("exchanges/%s/e", w.vhost)
	w.remove("users/%s", w.namespace+".app")
	exchange.ready()
	user.ready()
}

func TestBuiltInExchangeIsAdoptedAndNeverDeleted(t *testing.T) {
	w := newWorld(t)
	w.create("Exchange", "amq.topic", "type: topic").ready().delete().gone()
	w.expect("amq.topic", true, w.has("exchanges", "amq.topic"))
}

func TestOperatorGivesItselfRightsInAVhostThatItDidNotMake(t *testing.T) {
	w := newWorld(t)
	w.remove("permissions/%s/guest", w.vhost)
	w.create("Queue", "q", "").ready()
}

func TestResourceWithoutBrokerRefUsesTheDefaultBroker(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, shared)
	w.byDefault = true
	queue := w.create("Queue", "q", "brokerRef: null").is("WaitingForBroker", "platform/main")

	platform := newNamespace(t, nil)
	platform.namespace = "platform"
	platform.ensureNamespace()
	platform.secret("main", "uri", "amqp://guest:guest@"+w.amqp+"\n", "managementUri", "http://"+w.http+"/api/\r\n")
	platform.create("Broker", "main", "external: {secretName: main}, allowedNamespaces: {}")
	queue.ready()
	queue.edit("brokerRef: {namespace: platform, name: main}").ready().delete().gone()
}

func TestSuspendedResourceChangesNothingAndStillTellsTheTruth(t *testing.T) {
	w := newWorld(t)
	exchange := w.create("Exchange", "e", "").ready().edit("suspend: true").ready()
	w.remove("exchanges/%s/e", w.vhost)
	exchange.is("Suspended", "missing")
	w.expect("repaired while suspended", false, w.has("exchanges", "e"))
	exchange.edit("suspend: false").ready()
	exchange.edit("suspend: true").delete().gone()
	w.expect("left by a suspended resource", true, w.has("exchanges", "e"))
}
