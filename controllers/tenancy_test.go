package controllers_test

import "testing"

// newTenants gives the namespace of a Broker that admits all, and two others that may use vhosts without an owner.
func newTenants(t *testing.T) (platform, a, b *world) {
	platform = newWorld(t)
	platform.brokerResource.edit("allowedNamespaces: {}, sharedVhostNamespaces: {}").ready()
	return platform, platform.tenant(), platform.tenant()
}

func TestBrokerAdmitsOnlyTheNamespacesThatItSelects(t *testing.T) {
	platform := newWorld(t)
	w := platform.team()
	queue := w.create("Queue", "q", "").is("NotAllowed", "allowedNamespaces")
	platform.brokerResource.edit("allowedNamespaces: {matchLabels: {warren: allowed}}").ready()
	w.expect("made without access", false, w.has("queues", "q"))
	w.label("warren", "allowed")
	queue.ready()

	w.label("warren", "no")
	queue.is("NotAllowed")
}

func TestWithdrawingAccessRevokesRightsAndDeletesNoData(t *testing.T) {
	platform, w, _ := newTenants(t)
	queue, user := w.create("Queue", "q", "deleteIfEmpty: false").ready(), w.create("User", "app", "")
	permission := w.create("Permission", "p", "userReference: {name: app}, permissions: {read: '.*'}").ready()
	login := w.readSecret("app-user-credentials")
	w.fill("q", 3)

	platform.brokerResource.edit("allowedNamespaces: null")
	permission.is("NotAllowed").hasEvent("Warning Revoked")
	w.expect("can log in without access", false, w.canLogIn(login["username"], login["password"]))
	platform.brokerResource.edit("allowedNamespaces: {}")
	permission.ready()
	w.expect("can log in with access", true, w.canLogIn(login["username"], login["password"]))

	platform.brokerResource.edit("allowedNamespaces: null")
	queue.is("NotAllowed").delete().gone()
	user.is("NotAllowed").delete().gone()
	w.expect("messages", 3, w.depth("q"))
	w.expect("user left", false, w.get("users/%s", login["username"]) != nil)
}

func TestVhostAdmitsOnlyTheNamespacesThatItSelects(t *testing.T) {
	_, a, b := newTenants(t)
	a, b = a.in(a.unique("team")), b.in(a.unique("team"))
	b.create("User", "app", "").ready()
	intruders := []*resource{
		b.create("Queue", "q", ""), b.create("Exchange", "e", ""), b.create("Binding", "b", "source: e, destination: q"),
		b.create("Policy", "p", "pattern: '', definition: {max-length: 0}"),
		b.create("Permission", "p", "userReference: {name: app}, permissions: {read: '.*'}"),
	}
	intruders[0].is("WaitingForDependency")
	vhost := a.create("Vhost", a.vhost, "").ready()
	for _, r := range intruders {
		r.is("NotAllowed", "Vhost "+a.namespace+"/")
	}
	a.expect("made without access", false, a.has("queues", "q") || a.has("exchanges", "e") || a.has("policies", "p") || a.has("permissions", b.namespace+".app"))

	vhost.edit("allowedNamespaces: {matchLabels: {kubernetes.io/metadata.name: %s}}", b.namespace)
	for _, r := range intruders {
		r.ready()
	}
	vhost.edit("allowedNamespaces: null")
	for _, r := range intruders {
		r.is("NotAllowed")
	}
	a.expect("queue left", true, a.has("queues", "q"))
	a.expect("rights left", false, a.has("permissions", b.namespace+".app"))
}

func TestNamespaceCannotTakeOverAnothersVhostOrUser(t *testing.T) {
	platform, a, b := newTenants(t)
	name := a.unique("team")
	early := b.create("Vhost", "early", "name: %s, suspend: true", name).is("Suspended")
	a.secret("login", "username", name, "password", "same")
	b.secret("login", "username", name, "password", "same")
	a.create("Vhost", name, "").ready()
	a.create("User", "app", "importCredentialsSecret: {name: login}").ready()

	for _, r := range []*resource{
		early.edit("suspend: false").is("Conflict", "another namespace"),
		b.create("User", "app", "importCredentialsSecret: {name: login}").is("Conflict", "another namespace"),
		b.create("Permission", "p", "user: %s, permissions: {read: '.*'}", name).is("NotAllowed", "belongs to User "+a.namespace),
	} {
		r.delete().gone()
	}
	a.expect("vhost and user left", true, a.get("vhosts/%s", name) != nil && a.get("users/%s", name) != nil)
	platform.create("Permission", "p", "user: %s, permissions: {}", name).ready()

	a.create("Queue", "q", "").ready() // in a vhost without an owner
	b.create("Vhost", "grab", "name: %s", a.vhost).is("NotAllowed", "is using")
}

func TestNobodyManagesTheOperatorsAccount(t *testing.T) {
	w := newWorld(t)
	w.secret("login", "username", "guest", "password", "guest")
	w.create("User", "u", "importCredentialsSecret: {name: login}, tags: [administrator]").is("NotAllowed", "operator's own account").delete().gone()
	w.create("Permission", "p", "user: guest, permissions: {configure: '.*', write: '.*', read: '.*'}").is("NotAllowed").delete().gone()
	w.expect("the account works", true, w.canLogIn("guest", "guest"))
}

func TestOnlyTheBrokersNamespaceHasWhatSeesEveryVhost(t *testing.T) {
	platform, tenant, _ := newTenants(t)
	for w, reason := range map[*world]string{tenant.in("/"): "NotAllowed", platform.in("/"): "Ready"} {
		for _, r := range []*resource{
			w.create("Queue", w.namespace, "deleteIfEmpty: false").ready(),
			w.create("Binding", "b", "source: amq.rabbitmq.event, destination: %s", w.namespace).is(reason),
			w.create("Policy", w.namespace, "pattern: rabbitmq.event, definition: {alternate-exchange: mine}").is(reason),
			w.create("User", "a", "tags: [administrator]").is(reason),
			w.create("User", "m", "tags: [management, monitoring]").is(reason),
			w.create("Vhost", "root", "name: /, allowedNamespaces: {}").is(reason),
		} {
			r.delete().gone()
		}
	}
	platform.expect(`vhost "/" left`, true, platform.get("vhosts/%s", "/") != nil)
}
