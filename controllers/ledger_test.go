package controllers_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (w *world) ledgers() (names []string) {
	var list corev1.ConfigMapList
	check(kube.List(w.Context(), &list, client.InNamespace(w.namespace), client.HasLabels{"warrenmq.io/tenant"}))
	for _, ledger := range list.Items {
		names = append(names, ledger.Labels["warrenmq.io/tenant"])
	}
	return names
}

func (w *world) deleteLedgers() {
	check(kube.DeleteAllOf(w.Context(), &corev1.ConfigMap{}, client.InNamespace(w.namespace), client.HasLabels{"warrenmq.io/tenant"}))
}

func TestUserThatWasLeftBehindStaysItsNamespacesAndGoesWithItsAccess(t *testing.T) {
	platform, a, b := newTeams(t)
	name := a.unique("worker")
	a.secret("login", "username", name, "password", "of a")
	a.create("User", "worker", "importCredentialsSecret: {name: login}").ready().abandon()
	permission := b.create("Permission", "p", "user: %s, "+allRights, name).is("NotAllowed", "belongs to namespace "+a.namespace)
	platform.evict(a.namespace)
	permission.is("WaitingForDependency")
	a.expect("user left", false, a.get("users/%s", name) != nil)
}

func TestVhostThatIsRetainedBeforeThereWereLedgersStaysItsOwners(t *testing.T) {
	platform := newSerialWorld(t, shared)
	platform.brokerResource.edit("allowedNamespaces: {}, sharedVhostNamespaces: {}").ready()
	owner, other := platform.team(), platform.team()
	vhost := owner.create("Vhost", owner.unique("team"), "deletionPolicy: retain").ready()
	restartOperator(func() {
		platform.deleteLedgers()
		vhost.delete()
	})
	vhost.gone()
	other.in(vhost.name).create("Queue", "q", "").is("NotAllowed", "belongs to namespace "+owner.namespace)
}

func TestDeletedLedgerIsWrittenAgainAndAnEmptyOneIsDeleted(t *testing.T) {
	w := newWorld(t)
	user := w.create("User", "app", "").is("Ready", "no Permission").hasEvent("Normal Created")
	w.deleteLedgers()
	w.await("ledgers", []string{w.namespace}, func() any { return w.ledgers() })
	user.delete().gone()
	w.await("ledgers", "[]", func() any { return w.ledgers() })
}

func TestRetainingVhostsDoesNotMultiplyTheBrokersLimits(t *testing.T) {
	platform, w, _ := newTeams(t)
	platform.brokerResource.edit("namespaceLimits: {queues: 1}").ready()
	w.create("Vhost", w.unique("first"), "deletionPolicy: retain").ready().delete().gone()
	second := w.create("Vhost", w.unique("second"), "").is("NotAllowed", "has retained")
	w.create("Vhost", w.unique("first"), "").ready().delete().gone()
	second.ready()
}

func TestEvictedGuestsQueueNoLongerTurnsAwayTheHostsMessages(t *testing.T) {
	_, host, guest := newTeams(t)
	guest = guest.in(host.vhost)
	vhost := host.create("Vhost", host.vhost, "allowedNamespaces: {}").ready()
	host.create("Exchange", "e", "type: fanout")
	host.create("Queue", "hosts", "")
	guest.create("Queue", "full", "arguments: {x-max-length: 0, x-overflow: reject-publish}")
	tap, favour := guest.create("Binding", "tap", "source: e, destination: full").ready(), guest.create("Binding", "favour", "source: e, destination: hosts").ready()
	vhost.edit("allowedNamespaces: null")
	tap.is("NotAllowed").hasEvent("Warning Revoked")
	favour.is("NotAllowed").delete().gone()
	host.channel().publish("e", "", "confirmed", nil)
	host.expect("the host's messages", []string{"confirmed"}, host.drain("hosts"))
}
