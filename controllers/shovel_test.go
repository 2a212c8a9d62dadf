package controllers_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/warrenmq/warren/controllers"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/testenv"
)

func (w *world) hasShovel(name string) bool { return w.has("parameters/shovel", name) }

func (w *world) localURI() string { return "amqp:///" + url.PathEscape(w.vhost) }

// remoteAccount makes a user for the world's vhost, and gives a URI that leads there over the network, through a proxy.
func (w *world) remoteAccount(through *proxy, password string) string {
	user := w.unique("mover")
	w.put(fmt.Sprintf(`{"password": %q, "tags": ""}`, password), "users/%s", user)
	w.put(`{"configure": ".*", "write": ".*", "read": ".*"}`, "permissions/%s/%s", w.vhost, user)
	return fmt.Sprintf("amqp://%s:%s@%s/%s", user, password, through.address, w.vhost)
}

func (r *resource) showsNo(secret string) {
	r.w.Helper()
	if shown := fmt.Sprint(r.read().Object, r.events()); strings.Contains(shown, secret) {
		r.w.Fatalf("%s shows %q: %s", r, secret, shown)
	}
}

func TestShovelMovesMessagesInItsVhostAndIsRepaired(t *testing.T) {
	_, w, _ := newTeams(t)
	w.create("Queue", "from", "").ready()
	w.fill("from", 3)
	shovel := w.create("Shovel", "move", "srcQueue: from, destExchange: e, destExchangeKey: k").is("WaitingForDependency", `exchange "e"`)
	shovel.edit("destExchange: null, destExchangeKey: null, destQueue: to").ready().hasEvent("Normal Created")
	w.await("messages moved", 3, func() any { return w.depth("to") })
	w.expect("messages", "[0 1 2]", w.drain("to"))
	w.expect("state", "running", shovel.field("status", "state"))
	definition := func() any { return w.object("parameters/shovel", "move")["value"] }
	want := fmt.Sprintf("map[ack-mode:on-confirm dest-queue:to dest-uri:%s src-queue:from src-uri:%[1]s]", w.localURI())
	w.expect("definition", want, definition())

	w.put(fmt.Sprintf(`{"value": {"src-uri": %q, "dest-uri": %[1]q, "src-queue": "from", "dest-queue": "other"}}`, w.localURI()), "parameters/shovel/%s/move", w.vhost)
	w.await("definition after a change", want, definition)
	w.remove("parameters/shovel/%s/move", w.vhost)
	w.await("definition after a delete", want, definition)
	shovel.hasEvent("Warning Repaired", "it is missing").ready()

	w.create("Shovel", "rival", "name: move, srcQueue: from, destQueue: other").is("Conflict", `destQueue is "to"`).delete().gone()
	shovel.edit("destQueue: from").is("Rejected", "both its source and its destination")
	shovel.delete().gone()
	w.expect("shovel left", false, w.hasShovel("move"))
}

func TestShovelLeavesAQueueToTheQueueThatDescribesIt(t *testing.T) {
	w := newWorld(t)
	vhost := w.create("Vhost", w.unique("late"), "suspend: true")
	late := w.in(vhost.name)
	queue := late.create("Queue", "to", "type: quorum").is("WaitingForDependency")
	w.secret("uris", "srcUri", w.localURI(), "destUri", late.localURI())
	shovel := w.create("Shovel", "move", "uriSecret: {name: uris}, srcQueue: from, destQueue: to").is("WaitingForDependency", late.vhost)
	vhost.edit("suspend: false")
	queue.ready()
	shovel.ready()
	w.fill("from", 2)
	w.await("messages moved", 2, func() any { return late.depth("to") })
}

func TestShovelIsReadyOnlyWhileItRunsAndFollowsItsSecret(t *testing.T) {
	w := newWorld(t)
	link := newProxy(t, w.amqp, nil)
	uri := w.remoteAccount(link, "first-s3cret")
	shovel := w.create("Shovel", "pull", "uriSecret: {name: uris}, srcQueue: far, destQueue: near, reconnectDelay: 1").is("WaitingForDependency", `Secret "uris"`)
	for _, bad := range []string{"", "amqp://u:s3cret/x@" + link.address, "amqp://u:s3cret@" + link.address + "/v?heartbeat=s3cret"} {
		w.secret("uris", "srcUri", bad, "destUri", w.localURI())
		shovel.is("Rejected", map[bool]string{true: "has no srcUri", false: "is not"}[bad == ""]).showsNo("s3cret")
	}
	w.secret("uris", "srcUri", uri+"\n", "destUri", w.localURI())
	shovel.ready()

	link.set(refusing)
	shovel.is("NotRunning").hasEvent("Warning NotRunning")
	w.expect("state, and a reason", "terminated true", fmt.Sprint(shovel.field("status", "state"), " ", shovel.field("status", "reason") != nil))
	w.expect("kstatus", status.InProgressStatus, must(status.Compute(shovel.read())).Status)
	w.fill("far", 2)
	uri = w.remoteAccount(link, "second-s3cret")
	link.set(passing)
	w.secret("uris", "srcUri", uri, "destUri", w.localURI())
	shovel.ready().hasEvent("Normal Updated", "srcUri differs").showsNo("s3cret")
	w.await("messages moved", 2, func() any { return w.depth("near") })
}

func TestCompletedShovelIsNotMadeAgain(t *testing.T) {
	platform, w, _ := newTeams(t)
	w.create("Queue", "from", "").ready()
	w.fill("from", 3)
	w.secret("uris", "srcUri", w.localURI(), "destUri", w.localURI())
	shovel := w.create("Shovel", "once", "uriSecret: {name: uris}, srcQueue: from, destQueue: to, srcDeleteAfter: queue-length").is("Completed").hasEvent("Normal Completed")
	w.expect("state", "completed", shovel.field("status", "state"))
	w.expect("conditions", 1, len(shovel.field("status", "conditions").([]any)))
	w.expect("kstatus", status.CurrentStatus, must(status.Compute(shovel.read())).Status)
	w.expect("Argo CD health", "Healthy", runHealthCheck(argoHealthCheck(), shovel.read().Object))

	w.fill("from", 3)
	w.deleteSecret("uris")
	shovel.edit("deletionPolicy: retain").is("Completed")
	platform.evict(w.namespace)
	shovel.is("NotAllowed")
	platform.brokerResource.edit("allowedNamespaces: {matchExpressions: null}")
	shovel.is("Completed")
	depths := func() any { return fmt.Sprint(w.depth("from"), w.depth("to")) }
	w.await("messages", "3 3", depths)

	shovel.edit("uriSecret: null, srcDeleteAfter: '2'").is("Completed")
	w.await("messages after an edit", "1 5", depths)
	shovel.delete().gone()
}

func TestTeamsShovelStaysInItsVhostAndGoesWithItsAccess(t *testing.T) {
	platform, a, b := newTeams(t)
	b.create("Queue", "private", "").ready()
	b.fill("private", 1)
	link := newProxy(t, a.amqp, nil)
	for i, uri := range []string{
		b.localURI(), "amqp://", "amqp:///ns.none", a.localURI() + "," + b.localURI(), a.localURI() + "?auth_mechanism=plain", "amqp://guest:guest@" + a.localURI()[len("amqp://"):],
		"amqp://guest:guest@" + link.address + "/" + a.vhost,
	} {
		for _, end := range [][2]string{{"srcUri", "destUri"}, {"destUri", "srcUri"}} {
			name := strings.ToLower(fmt.Sprint(end[0], i))
			a.secret(name, end[0], uri, end[1], a.localURI())
			a.create("Shovel", name, "uriSecret: {name: %s}, srcQueue: private, destQueue: mine", name).is("NotAllowed", end[0], "only the Broker's own namespace")
		}
	}
	a.in(b.vhost).create("Shovel", "there", "srcQueue: private, destQueue: mine").is("NotAllowed", "belongs to namespace "+b.namespace)
	a.create("Shovel", "forged", "srcQueue: q, destQueue: r, destPublishProperties: {user_id: guest}").is("NotAllowed", "user_id")
	a.create("Shovel", "spy", "srcExchange: amq.rabbitmq.event, destQueue: r").is("NotAllowed", "reports on every vhost")
	a.expect("shovels, and the other team's messages", "0 1", fmt.Sprint(len(a.list("parameters/shovel/%s", a.vhost)), b.depth("private")))

	kept := a.create("Shovel", "kept", "srcQueue: q, destQueue: r").ready().edit("suspend: true").ready()
	a.create("Shovel", "left", "srcQueue: s, destQueue: r, deletionPolicy: retain").ready().delete().gone()
	a.expect("retained shovel", true, a.hasShovel("left"))
	platform.evict(a.namespace)
	kept.is("NotAllowed").hasEvent("Warning Revoked")
	a.expect("shovel and state left", "false <nil>", fmt.Sprint(a.hasShovel("kept"), " ", kept.field("status", "state")))
	a.await("retained shovel", false, func() any { return a.hasShovel("left") })
}

func TestShovelAdoptsItsEqualAndShowsNothingOfAnother(t *testing.T) {
	w := newWorld(t)
	uri := w.remoteAccount(newProxy(t, w.amqp, nil), "s3cret")
	w.put(fmt.Sprintf(`{"value": {"src-uri": [%q], "dest-uri": [%q], "src-queue": "a", "dest-queue": "b", "prefetch-count": 5, "add-forward-headers": false}}`, uri, w.localURI()),
		"parameters/shovel/%s/old", w.vhost)
	shovel := w.create("Shovel", "old", "srcQueue: a, destQueue: b, srcPrefetchCount: 5").is("Mismatch", "because srcUri differs:")
	shovel.showsNo(w.unique("mover"))
	w.expect("state", nil, shovel.field("status", "state"))
	w.secret("uris", "srcUri", uri, "destUri", w.localURI())
	shovel.edit("uriSecret: {name: uris}").ready().hasEvent("Normal Adopted").showsNo("s3cret")
}

func TestShovelRunsInAVhostWhereTheOperatorHadNoRights(t *testing.T) {
	w := newWorld(t)
	w.call(http.MethodDelete, "", "permissions/%s/guest", w.vhost)
	w.create("Shovel", "move", "srcQueue: a, destQueue: b").ready()
}

func TestShovelShowsItsRate(t *testing.T) {
	w := newSerialWorld(t, shared)
	withOperator(t, func(o *controllers.Options) { o.Sessions.Resync = 200 * time.Millisecond })
	shovel := w.create("Shovel", "move", "srcQueue: a, destQueue: b").ready()
	c := w.channel()
	w.await("a rate and a count", true, func() any {
		c.publish("", "a", "", nil)
		rate, _ := shovel.field("status", "rate").(int64)
		forwarded, _ := shovel.field("status", "forwarded").(int64)
		return rate > 0 && forwarded > 0
	})
}

func TestShovelThatKeepsFailingIsNotReportedEachTime(t *testing.T) {
	w := newWorld(t)
	link := newProxy(t, w.amqp, nil)
	w.secret("uris", "srcUri", w.remoteAccount(link, "s3cret"), "destUri", w.localURI())
	link.set(refusing)
	shovel := w.create("Shovel", "pull", "uriSecret: {name: uris}, srcQueue: far, destQueue: near, reconnectDelay: 1").is("NotRunning")
	for range ratelimit.ShovelRecoveries.Burst {
		link.set(passing)
		shovel.ready()
		link.set(refusing)
		shovel.is("NotRunning")
	}
	link.set(passing)
	w.await("state on the broker", "running", func() any { return w.list("shovels/%s", w.vhost)[0]["state"] })
	// Each session probes its broker every two seconds, and looks at its shovels twice as often.
	probes := w.httpProxy.probes.Load()
	w.await("probes", true, func() any { return w.httpProxy.probes.Load() >= probes+2 })
	if since := time.Since(shovel.read().GetCreationTimestamp().Time); since < ratelimit.ShovelRecoveries.Interval {
		testenv.Must(t, shovel.isNot("NotRunning"))
	}
	shovel.edit("reconnectDelay: 2").ready()
}

func TestShovelIsNotReadyOnceItsDestinationIsDeleted(t *testing.T) {
	w := newWorld(t)
	shovel := w.create("Shovel", "move", "srcQueue: a, destQueue: b").ready()
	w.remove("queues/%s/b", w.vhost)
	shovel.is("WaitingForDependency", `its destination, queue "b"`)
	w.create("Queue", "b", "").ready()
	shovel.ready()
}
