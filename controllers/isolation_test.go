package controllers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// newTeams gives the namespace of a Broker with the chart's settings, and two others whose resources name no vhost.
func newTeams(t *testing.T) (platform, a, b *world) {
	platform = newWorld(t)
	platform.brokerResource.edit("allowedNamespaces: {}").ready()
	return platform, platform.team(), platform.team()
}

const allRights = "permissions: {configure: '.*', write: '.*', read: '.*'}"

// gettingStarted applies the manifests of the manual's first page.
func (w *world) gettingStarted() []*resource {
	all := []*resource{
		w.create("Exchange", "shop", "type: topic"), w.create("Queue", "payments", ""),
		w.create("Binding", "payments", "source: shop, destination: payments, routingKey: 'payment.#'"),
		w.create("User", "checkout", ""),
		w.create("Permission", "checkout", "userReference: {name: checkout}, permissions: {write: ^shop$, read: ^payments$}"),
	}
	for _, r := range all {
		w.expect(r.kind+"'s vhost", w.vhost, r.ready().field("status", "vhost"))
	}
	return all
}

// application logs in with a User's Secret alone.
func (w *world) application(user string) channel {
	conn := must(amqp.Dial(w.readSecret(user + "-user-credentials")["uri"]))
	c := channel{must(conn.Channel()), conn}
	w.Cleanup(c.Close)
	check(c.Confirm(false))
	return c
}

func (w *world) evict(namespace string) {
	w.brokerResource.edit("allowedNamespaces: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [%s]}]}", namespace).ready()
}

func (w *world) share(namespaces ...string) {
	w.brokerResource.edit("sharedVhostNamespaces: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s]}]}", strings.Join(namespaces, ",")).ready()
}

// abandon deletes a resource so that its object stays, as its team can.
func (r *resource) abandon() {
	r.edit("suspend: true").ready()
	r.w.patch(r.read(), "metadata: {finalizers: null}")
	r.delete().gone()
}

func TestSameManifestsInTwoNamespacesAreTwoSystems(t *testing.T) {
	_, prod, staging := newTeams(t)
	prod.gettingStarted()
	staging.gettingStarted()
	prod.application("checkout").publish("shop", "payment.card", "42.00", nil)
	_, got, err := staging.application("checkout").Get("payments", true)
	staging.expect("staging got production's message", "false <nil>", fmt.Sprint(got, " ", err))
	prod.expect("production's messages", []string{"42.00"}, prod.drain("payments"))

	login := staging.readSecret("checkout-user-credentials")
	prod.expect("staging can log in to production", false, prod.canLogIn(login["username"], login["password"]))
	staging.expect("Secret", []string{staging.vhost, staging.vhost, staging.vhost + ":" + login["username"]},
		[]string{login["vhost"], login["virtual-host"], login["mqttUsername"]})
}

func TestPolicyGovernsOnlyItsOwnNamespace(t *testing.T) {
	_, prod, third := newTeams(t)
	prod.create("Queue", "payments", "").ready()
	prod.fill("payments", 99)
	const policy = "pattern: '.*', definition: {max-length: 10}"
	third.create("Policy", "cap", policy).ready()
	third.in(prod.vhost).create("Policy", "aimed", policy).is("NotAllowed", "belongs to namespace "+prod.namespace)
	own := third.create("Queue", "own", "").ready()
	prod.expect("production's messages", 99, prod.depth("payments"))
	if onWarren() { // RabbitMQ shows a queue's policy only seconds later
		third.expect("policy", "cap", own.hasEvent("Normal PolicyChanged", `"cap"`).field("status", "policy"))
	}
}

func TestNoKindReachesAVhostThatIsNotTheNamespaces(t *testing.T) {
	platform, victim, w := newTeams(t)
	victim.create("Queue", "q", "").ready()
	w.create("User", "app", "").ready()
	for i, vhost := range []string{"/", victim.vhost, platform.vhost, "ns.not-made-yet"} {
		name := fmt.Sprint(w.namespace, "-", i)
		for kind, spec := range map[string]string{
			"Queue": "", "Exchange": "", "Binding": "source: amq.direct, destination: q", "Policy": "pattern: a, definition: {max-length: 0}",
			"Permission": "userReference: {name: app}, " + allRights,
		} {
			w.in(vhost).create(kind, name, "%s", spec).is("NotAllowed")
		}
		w.create("Vhost", name, "name: '%s'", vhost).is("NotAllowed")
		in := w.in(vhost)
		w.expect("made in "+vhost, false, in.has("queues", name) || in.has("exchanges", name) || in.has("policies", name) || in.has("permissions", w.namespace+".app"))
	}
	platform.in(victim.vhost).create("Queue", "q", "").is("NotAllowed")
}

func TestIntruderDoesNotStandInTheOwnersWay(t *testing.T) {
	_, owner, intruder := newTeams(t)
	intruder.secret("login", "username", owner.namespace+".app", "password", "squatted")
	intruder.create("User", "app", "importCredentialsSecret: {name: login}").is("NotAllowed", "kept for the Users of namespace "+owner.namespace)
	intruder.create("Vhost", owner.vhost, "").is("NotAllowed", "reserved")
	owner.create("User", "app", "").ready()
	owner.create("Vhost", owner.vhost, "").ready()
}

func TestBrokersOwnNamespaceAndThoseItSelectsShareTheDefaultVhost(t *testing.T) {
	platform, selected, private := newTeams(t)
	platform.share(selected.namespace)
	platform.byDefault = true
	for w, vhost := range map[*world]string{platform: "/", selected: "/", private: private.vhost} {
		exchange := w.create("Exchange", w.namespace, "").ready()
		w.expect("vhost", vhost, exchange.field("status", "vhost"))
		w.expect("on the broker", true, w.in(vhost).has("exchanges", w.namespace))
		exchange.delete().gone()
	}
}

func TestResourceStaysInItsVhostWhenTheDefaultChanges(t *testing.T) {
	platform, w, _ := newTeams(t)
	all := w.gettingStarted()
	w.fill("payments", 3)
	platform.share(w.namespace)
	w.expect("a new one's vhost", "/", w.create("User", "new", "").ready().field("status", "vhost"))
	for _, r := range all {
		w.expect(r.kind+"'s vhost", w.vhost, r.edit("suspend: true").edit("suspend: false").ready().field("status", "vhost"))
	}
	all[1].edit("vhost: %s", w.vhost).ready()
	w.expect("moving is refused", true, all[0].tryEdit("vhost: /") != nil)
	w.expect("messages", 3, w.depth("payments"))
}

func TestNamespaceVhostIsMadeAgainAndNeverDeleted(t *testing.T) {
	_, w, _ := newTeams(t)
	tuning := w.create("Vhost", w.vhost, "defaultQueueType: quorum, limits: {queues: 7}")
	queue := w.create("Queue", "q", "").ready()
	w.expect("type", "quorum", w.object("queues", "q")["type"])
	tuning.ready().delete().gone()
	w.await("limits", "map[]", w.limits)
	w.remove("vhosts/%s", w.vhost)
	queue.hasEvent("Warning Repaired").ready().edit("deleteIfEmpty: false, deleteIfUnused: false").delete().gone()
	w.expect("vhost left", true, w.get("vhosts/%s", w.vhost) != nil)
}

func TestNamespaceSharesItsVhostWithAVhost(t *testing.T) {
	_, host, guest := newTeams(t)
	host.create("Queue", "own", "").ready()
	queue := guest.in(host.vhost).create("Queue", "q", "").is("NotAllowed", "allowedNamespaces")
	vhost := host.create("Vhost", "mine", "name: %s, tags: [shop], allowedNamespaces: {}", host.vhost).ready()
	queue.ready()
	vhost.delete().gone()
	queue.is("NotAllowed")
}

func (w *world) limits() any {
	for _, entry := range w.list("vhost-limits/%s", w.vhost) {
		return entry["value"]
	}
	return map[string]any{}
}

func TestTenantCanLowerTheBrokersLimitsAndCannotRaiseThem(t *testing.T) {
	platform, w, _ := newTeams(t)
	platform.brokerResource.edit("namespaceLimits: {connections: 50, queues: 10}").ready()
	w.create("Queue", "q", "").ready()
	w.expect("limits", "map[max-connections:50 max-queues:10]", w.limits())

	other := w.in(w.unique("other"))
	for _, in := range []*world{w, other} {
		vhost := w.create("Vhost", in.vhost, "limits: {connections: 20, queues: 1000}").is("Ready", "namespaceLimits hold max-queues to 10")
		w.expect("tuned limits", "map[max-connections:20 max-queues:10]", in.limits())
		vhost.edit("suspend: true").ready()
	}
	platform.brokerResource.edit("namespaceLimits: {queues: 5}").ready()
	w.await("limits while suspended", "map[max-connections:20 max-queues:5]", w.limits)
	w.await("the other vhost's", "map[max-connections:20 max-queues:5]", other.limits)
}

func TestLimitOnBytesWorksOrIsRefusedByName(t *testing.T) {
	platform, w, other := newTeams(t)
	vhost := w.create("Vhost", w.vhost, "limits: {bytes: 1Ki}")
	platform.brokerResource.edit("namespaceLimits: {bytes: 2Ki}")
	if !onWarren() {
		vhost.is("Rejected", "limits.bytes")
		platform.brokerResource.is("Rejected", "namespaceLimits.bytes")
		other.create("Queue", "q", "").ready()
		return
	}
	platform.brokerResource.ready()
	vhost.ready()
	other.create("Queue", "q", "").ready()
	w.expect("limits", "map[max-bytes:1024] map[max-bytes:2048]", fmt.Sprint(w.limits(), " ", other.limits()))
}

func TestRetainedVhostStaysItsOwners(t *testing.T) {
	platform, owner, stranger := newTeams(t)
	sharer := platform.team()
	platform.share(sharer.namespace)
	owner = owner.in(owner.unique("team"))
	vhost := owner.create("Vhost", owner.vhost, "deletionPolicy: retain, limits: {queues: 5}")
	owner.create("Queue", "q", "deletionPolicy: retain").ready().delete().gone()
	owner.fill("q", 3)
	vhost.delete().gone()

	for _, w := range []*world{stranger, sharer} {
		w.in(owner.vhost).create("Queue", "q", "").is("NotAllowed", "belongs to namespace "+owner.namespace)
		w.create("Vhost", owner.vhost, "limits: {queues: 5}").is("NotAllowed", "has retained")
	}
	owner.create("Vhost", owner.vhost, "limits: {queues: 9}").ready()
	owner.create("Queue", "q", "").ready()
	owner.expect("messages", 3, owner.depth("q"))
}

func TestNameOfADeletedVhostIsFreeAgain(t *testing.T) {
	_, first, second := newTeams(t)
	name := first.unique("team")
	first.create("Vhost", name, "").ready().delete().gone()
	second.create("Vhost", name, "deletionPolicy: retain").ready().delete().gone()
	first.in(name).create("Queue", "q", "").is("NotAllowed", "belongs to namespace "+second.namespace)
}

func TestEvictionRevokesWhatWasLeftBehind(t *testing.T) {
	platform, w, _ := newTeams(t)
	user := w.create("User", "app", "")
	permission := w.create("Permission", "p", "userReference: {name: app}, "+allRights).ready()
	w.create("Queue", "q", "").ready()
	w.create("Policy", "own", "pattern: ^q, definition: {max-length: 5}").ready()
	deliveries := must(w.application("app").Consume("q", "", true, false, false, false, nil))
	login := w.readSecret("app-user-credentials")
	permission.edit("suspend: true").ready().delete().gone()
	user.abandon()
	w.expect("can log in before", true, w.canLogIn(login["username"], login["password"]))

	platform.evict(w.namespace)
	w.await("can log in", false, func() any { return w.canLogIn(login["username"], login["password"]) })
	w.await("its consumer goes on", false, func() any {
		select {
		case _, open := <-deliveries:
			return open
		default:
			return true
		}
	})
	platform.brokerResource.hasEvent("Warning Revoked", login["username"])
	w.expect("the policy in its own vhost is left", true, w.has("policies", "own"))
}

func TestPolicyInASharedVhostGoesWithTheNamespacesAccess(t *testing.T) {
	platform, w, _ := newTeams(t)
	platform.share(w.namespace)
	w = w.in(platform.vhost)
	const policy = "pattern: '.*', definition: {max-length: 10}"
	kept := w.create("Policy", "kept", policy).ready()
	w.create("Policy", "abandoned", policy).ready().abandon()

	platform.share("nobody")
	kept.is("NotAllowed").hasEvent("Warning Revoked")
	w.await("policies", 0, func() any { return len(w.list("policies/%s", w.vhost)) })
	platform.share(w.namespace)
	kept.ready()
}

func TestRevokedPermissionReturnsToItsVhost(t *testing.T) {
	platform, w, _ := newTeams(t)
	platform.share(w.namespace)
	w.create("User", "app", "")
	permission := w.create("Permission", "p", "userReference: {name: app}, permissions: {}").ready()
	platform.share("nobody")
	permission.is("NotAllowed").hasEvent("Warning Revoked").edit("permissions: {read: a}").is("NotAllowed")
	platform.share(w.namespace)
	w.expect("vhost", "/", permission.ready().field("status", "vhost"))
}

func TestDeletedNamespaceLeavesNoRights(t *testing.T) {
	_, w, _ := newTeams(t)
	user := w.create("User", "app", "")
	w.create("Permission", "p", "userReference: {name: app}, "+allRights).ready().abandon()
	user.abandon()
	w.terminate()
	namespace := &corev1.Namespace{}
	check(kube.Get(t.Context(), client.ObjectKey{Name: w.namespace}, namespace))
	namespace.Spec.Finalizers = nil
	check(kube.SubResource("finalize").Update(t.Context(), namespace))
	w.await("rights left", false, func() any { return w.has("permissions", w.namespace+".app") })
}

func TestInvalidSelectorFreezesAccessAsItIs(t *testing.T) {
	const mistyped = "{matchExpressions: [{key: team, operator: in, values: [a]}]}"
	t.Parallel()
	for _, field := range []string{"allowedNamespaces", "sharedVhostNamespaces", "the Vhost's"} {
		t.Run(field, func(t *testing.T) {
			platform, w, evicted := newTeams(t)
			owner, name := platform.brokerResource, field
			switch field {
			case "sharedVhostNamespaces":
				owner.edit("sharedVhostNamespaces: {}").ready()
				w, evicted = w.in(platform.vhost), evicted.in(platform.vhost)
			case "the Vhost's":
				owner, name = platform.create("Vhost", platform.vhost, "allowedNamespaces: {}").ready(), "allowedNamespaces"
				w, evicted = w.in(platform.vhost), evicted.in(platform.vhost)
			}
			const rights = "userReference: {name: app}, permissions: {read: '.*'}"
			w.create("User", "app", "")
			evicted.create("User", "app", "")
			permission, queue := w.create("Permission", "p", rights).ready(), w.create("Queue", "q", "").ready()
			lost := []*resource{evicted.create("Permission", "p", rights).ready(), evicted.create("Queue", "lost", "").ready()}
			owner.edit("%s: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [%s]}]}", name, evicted.namespace).ready()
			for _, r := range lost {
				r.is("NotAllowed")
			}

			owner.edit("%s: %s", name, mistyped).is("Rejected", name+" is invalid", `"in"`)
			w.create("Queue", "new", "").is("NotAllowed", "is invalid")
			for _, r := range lost {
				r.is("NotAllowed", "is invalid")
			}
			queue.edit("deleteIfEmpty: false").ready().delete().is("DeletionBlocked", "is invalid")
			permission.edit("permissions: {write: '.*'}").is("Suspended", "is invalid")
			w.expect("rights", "true false", fmt.Sprint(w.has("permissions", w.namespace+".app"), evicted.has("permissions", evicted.namespace+".app")))

			owner.edit("%s: {matchExpressions: null}", name).ready()
			permission.ready()
			queue.gone()
		})
	}
}

func TestUserWithoutAPermissionOnItsVhostSaysSo(t *testing.T) {
	_, w, _ := newTeams(t)
	user := w.create("User", "app", "").is("Ready", "no Permission", w.vhost)
	permission := w.create("Permission", "p", "userReference: {name: app}, permissions: {}").ready()
	w.await("still warns", false, func() any { return user.isNot("Ready", "no Permission") == nil })
	permission.delete().gone()
	user.is("Ready", "no Permission")
}

func TestPolicyCannotDeadLetterTheOperatorsEvents(t *testing.T) {
	w := newSerialWorld(t, shared)
	w.brokerResource.edit("allowedNamespaces: {}").ready()
	private, sharer := w.team(), w.team()
	w.share(sharer.namespace)
	policy := fmt.Sprintf(`pattern: '^amq\.gen', definition: {message-ttl: 0, dead-letter-exchange: %s}`, sharer.namespace)
	private.in("/").create("Policy", "tap", "%s", policy).is("NotAllowed")
	sharer = sharer.in("/")
	all := []*resource{
		sharer.create("Exchange", sharer.namespace, "type: fanout"), sharer.create("Queue", sharer.namespace, "deleteIfEmpty: false"),
		sharer.create("Binding", "tap", "source: %s, destination: %[1]s", sharer.namespace).ready(), sharer.create("Policy", sharer.namespace, "%s", policy).ready(),
	}
	// While the operator reads nothing, large events fill its socket, and the next ones expire in its queue.
	c, bulk := w.channel(), amqp.Table{"bulk": strings.Repeat("x", 60_000)}
	witness := sharer.channel()
	must(witness.QueueDeclare(w.unique("witness"), false, false, true, false, nil))
	check(witness.QueueBind(w.unique("witness"), "exchange.created", "amq.rabbitmq.event", false, nil))
	events := must(witness.Consume(w.unique("witness"), "", true, false, false, false, nil))
	resume := w.amqpProxy.stall()
	for i := range 600 {
		check(c.ExchangeDeclare(fmt.Sprint("e", i), "direct", false, false, false, true, bulk))
	}
	w.await("the last event", true, func() any {
		for {
			select {
			case event := <-events:
				if event.Headers["name"] == "e599" {
					return true
				}
			case <-time.After(time.Second):
				return false
			}
		}
	})
	resume()
	private.create("Queue", "after", "").ready()
	w.expect("events that the tenant got", 0, sharer.depth(sharer.namespace))
	for _, r := range slices.Backward(all) {
		r.delete().gone()
	}
}
