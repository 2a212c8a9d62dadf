package controllers_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/broker"
)

// asReleased takes from the statuses what the last release did not write. The operator must be stopped.
func asReleased(all ...*resource) {
	for _, r := range all {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"status": {"vhost": null, "migration": null}}`))
		check(kube.Status().Patch(r.w.Context(), r.blank(), patch))
	}
}

func (w *world) migrated() any {
	return w.brokerResource.field("status", "migration", "sharedVhostNamespaces")
}

func TestNamespaceThatUsedTheDefaultVhostKeepsItUntilTheBrokerSaysOtherwise(t *testing.T) {
	own := openWarren(broker.Config{DataDir: t.TempDir()})
	t.Cleanup(own.stop)
	platform := newSerialWorld(t, own)
	platform.brokerResource.edit("allowedNamespaces: {}, sharedVhostNamespaces: {}").ready()
	old, owner, later := platform.team().in("/"), platform.team().in("payments"), platform.team()
	all := old.gettingStarted()
	others := []*resource{owner.create("Vhost", "payments", "").ready(), owner.create("Queue", "q", "").ready(), platform.brokerResource}
	old.fill("payments", 3)
	secret := old.readSecret("checkout-user-credentials")

	restartOperator(func() {
		platform.brokerResource.edit("sharedVhostNamespaces: null")
		asReleased(append(others, all...)...)
		for _, r := range all {
			r.edit("vhost: null") // as kubectl replace does, now that the schema has no default
		}
	})
	platform.await("migrated", []string{old.namespace}, platform.migrated)
	platform.brokerResource.hasEvent("Warning Migrated", old.namespace)
	for _, r := range all {
		old.expect(r.kind+"'s vhost", "/", r.ready().field("status", "vhost"))
	}
	old.expect("Secret", secret, old.readSecret("checkout-user-credentials"))
	old.byDefault = true
	old.expect("a new resource's vhost", "/", old.create("Queue", "new", "").ready().field("status", "vhost"))
	later.in("/").create("Queue", "q", "").is("NotAllowed")

	remakeBroker := func() {
		platform.brokerResource.delete().gone()
		all[1].is("WaitingForBroker")
		platform.connect("allowedNamespaces: {}")
		platform.brokerResource.ready()
	}
	platform.deleteLedgers()
	platform.await("its ledger is marked again", true, func() any {
		var list corev1.ConfigMapList
		check(kube.List(t.Context(), &list, client.InNamespace(platform.namespace), client.MatchingLabels{"warrenmq.io/tenant": old.namespace}))
		return len(list.Items) == 1 && list.Items[0].Data["migrated"] != ""
	})
	remakeBroker()
	platform.expect("migrated, on a Broker that was made again", []string{old.namespace}, platform.migrated())
	all[1].ready()

	platform.share("nobody")
	all[4].is("NotAllowed").hasEvent("Warning Revoked")
	platform.brokerResource.edit("sharedVhostNamespaces: null").ready()
	platform.expect("migrated, once replaced", nil, platform.migrated())
	remakeBroker()
	all[1].is("NotAllowed")
	old.expect("messages", 3, old.depth("payments"))
}

func TestResourceThatWaitedForANewBrokerIsNotMigrated(t *testing.T) {
	t.Parallel()
	platform := newNamespace(t, shared)
	queue := platform.team().in("/").create("Queue", platform.namespace, "").is("WaitingForBroker")
	platform.connect("allowedNamespaces: {}")
	queue.is("NotAllowed")
	platform.expect("migrated", nil, platform.migrated())
}
