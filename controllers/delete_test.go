package controllers_test

import (
	"testing"
)

func TestQueueWithMessagesIsNotDeletedUntilItIsDrained(t *testing.T) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			w := newWorld(t)
			queue := w.create("Queue", "q", "type: %s", queueType).ready()
			w.fill("q", 100)
			queue.delete().is("DeletionBlocked", "100 messages", "deleteIfEmpty").hasEvent("Warning DeletionBlocked")
			w.expect("messages", 100, len(w.drain("q")))
			queue.gone()
			w.expect("queue left", false, w.has("queues", "q"))
		})
	}
}

func TestUnacknowledgedMessageHoldsADeletion(t *testing.T) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			w := newWorld(t)
			queue := w.create("Queue", "q", "type: %s", queueType).ready()
			w.fill("q", 1)
			message, _, err := w.channel().Get("q", false)
			check(err)
			queue.delete().is("DeletionBlocked", "1 unacknowledged")
			check(message.Ack(false))
			queue.gone()
		})
	}
}

func TestBlockedDeletionGoesOnWhenTheSpecAllowsIt(t *testing.T) {
	w := newWorld(t)
	for name, edit := range map[string]string{"discarded": "deleteIfEmpty: false", "kept": "deletionPolicy: retain"} {
		queue := w.create("Queue", name, "").ready()
		w.fill(name, 2)
		queue.delete().is("DeletionBlocked").edit("%s", edit).gone()
	}
	w.expect("discarded queue left", false, w.has("queues", "discarded"))
	w.expect("kept messages", 2, w.depth("kept"))
}

func TestConsumerHoldsADeletionUnlessTheSpecSaysOtherwise(t *testing.T) {
	w := newWorld(t)
	c := w.channel()
	plain, unguarded, careless := w.create("Queue", "plain", ""), w.create("Queue", "unguarded", "deleteIfUnused: false"),
		w.create("Queue", "careless", "deleteIfEmpty: false")
	for _, queue := range []*resource{plain, unguarded, careless} {
		must(c.Consume(queue.ready().name, "", true, false, false, false, nil))
		queue.delete()
	}
	unguarded.gone()
	plain.is("DeletionBlocked", "1 consumer", "deleteIfUnused")
	careless.is("DeletionBlocked", "1 consumer", "deleteIfUnused")
	c.Close()
	plain.gone()
	careless.gone()
}

func TestQueuePrunedByMistakeIsKeptWithItsMessagesAndItsConsumer(t *testing.T) {
	_, w, _ := newTeams(t)
	queue := w.create("Queue", "q", "").ready()
	c := w.channel()
	deliveries := must(c.Consume("q", "", false, false, false, false, nil))
	queue.delete().is("DeletionBlocked", "call the deletion off", "kubectl patch wq q -n "+w.namespace+` --type merge -p '{"spec":{"deletionPolicy":"retain"}}'`)
	c.publish("", "q", "during", nil)
	queue.edit("deletionPolicy: retain").gone()
	w.create("Queue", "q", "").ready().hasEvent("Normal Adopted")
	c.publish("", "q", "after", nil)
	w.expect("what the first consumer got", "during after", string((<-deliveries).Body)+" "+string((<-deliveries).Body))
}

func TestRetainedObjectsStayOnTheBroker(t *testing.T) {
	w := newWorld(t)
	w = w.in(w.unique("team"))
	all := []*resource{
		w.create("Vhost", w.vhost, "deletionPolicy: retain"),
		w.create("Exchange", "e", "deletionPolicy: retain"),
		w.create("Queue", "q", "deletionPolicy: retain"),
		w.create("Binding", "b", "source: e, destination: q, routingKey: k, deletionPolicy: retain").ready(),
	}
	for _, r := range all {
		r.ready().delete().gone()
	}
	w.expect("bindings", "e k q", w.bindings())
}

func TestVhostIsNotDeletedOverRetainedDeclaredOrNonEmptyQueues(t *testing.T) {
	w := newWorld(t)
	w = w.in(w.unique("team"))
	vhost := w.create("Vhost", w.vhost, "").ready()
	w.create("Queue", "archive", "deletionPolicy: retain").ready().delete().gone()
	declared := w.create("Queue", "declared", "").ready()
	w.put(`{"durable": true}`, "queues/%s/backlog", w.vhost)
	w.put(`{"durable": true}`, "queues/%s/scratch", w.vhost)
	exchange := w.create("Exchange", "e", "").ready()
	w.fill("backlog", 3)

	vhost.delete().is("DeletionBlocked", `"archive" is retained`, `"backlog" holds 3`, `"declared" is declared by Queue`)
	declared.delete().gone()
	w.remove("queues/%s/archive", w.vhost)
	vhost.is("DeletionBlocked", `"backlog" holds 3 messages (3 ready`)
	w.expect("messages", 3, len(w.drain("backlog")))
	vhost.gone()
	exchange.is("WaitingForDependency", "vhost")
	w.expect("vhost left", false, w.get("vhosts/%s", w.vhost) != nil)
}

func TestRetainedQueueBlocksItsVhostAfterItsNamespaceAndTheFirstOwnerHaveGone(t *testing.T) {
	t.Parallel()
	w := newNamespace(t, shared)
	w.connect("allowedNamespaces: {}")
	w = w.in(w.unique("team"))
	first := w.create("Vhost", "first", "name: %s, allowedNamespaces: {}", w.vhost).ready()
	second := w.create("Vhost", "second", "name: %s", w.vhost).ready()
	queue := w.tenant().create("Queue", "archive", "deletionPolicy: retain").ready()
	first.edit("allowedNamespaces: null")
	queue.is("NotAllowed").delete().gone()
	first.delete().gone()
	second.delete().is("DeletionBlocked", `"archive" is retained`)
}

func TestDeletionWaitsForAnUnreachableBrokerButNotForOneThatIsGone(t *testing.T) {
	w := newWorld(t)
	first, second := w.create("Queue", "first", "").ready(), w.create("Queue", "second", "").ready()
	w.setProxies(refusing)
	first.is("BrokerUnreachable").delete().is("BrokerUnreachable")
	w.setProxies(passing)
	first.gone()
	w.expect("first queue left", false, w.has("queues", "first"))

	w.brokerResource.delete()
	second.is("WaitingForBroker").delete().gone()
	w.expect("second queue left", true, w.has("queues", "second"))
}

func TestNamespaceWithItsOwnBrokerFinishesInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"sbr", "srb", "bsr", "brs", "rsb", "rbs"} { // Secrets, Broker, resources
		t.Run(order, func(t *testing.T) {
			w := newWorld(t)
			w.secret("login", "username", w.unique("app"), "password", "secret")
			all := []*resource{
				w.create("Queue", "q", "").ready(),
				w.create("User", "app", "importCredentialsSecret: {name: login}").ready(),
				w.create("Permission", "p", "userReference: {name: app}, permissions: {}").ready(),
			}
			w.fill("q", 2)
			w.terminate()
			for _, step := range order {
				switch step {
				case 's':
					w.deleteSecret("external")
					w.deleteSecret("login")
				case 'b':
					w.brokerResource.delete().gone()
				case 'r':
					for _, r := range all {
						r.delete()
					}
					for _, r := range all {
						r.gone()
					}
				}
			}
			w.expect("messages", 2, w.depth("q"))
		})
	}
}

func TestOnlyMessagesHoldANamespaceWhoseBrokerLivesOn(t *testing.T) {
	platform := newWorld(t)
	platform.brokerResource.edit("allowedNamespaces: {}")
	w := platform.tenant()
	w = w.in(w.unique("team"))
	w.secret("login", "username", w.unique("app"), "password", "secret")
	vhost, full := w.create("Vhost", w.vhost, ""), w.create("Queue", "full", "").ready()
	rest := []*resource{
		w.create("Queue", "retained", "deletionPolicy: retain").ready(),
		w.create("Queue", "consumed", "deleteIfUnused: true").ready(),
		w.create("User", "app", "importCredentialsSecret: {name: login}").ready(),
		w.create("Permission", "p", "userReference: {name: app}, permissions: {}").ready(),
	}
	w.fill("full", 2)
	must(w.channel().Consume("consumed", "", true, false, false, false, nil))

	w.terminate()
	w.deleteSecret("login")
	vhost.delete()
	full.delete()
	for _, r := range rest {
		r.delete().gone()
	}
	w.expect("user left", false, w.get("users/%s", w.unique("app")) != nil)
	full.is("DeletionBlocked", "2 messages")
	vhost.is("DeletionBlocked", `"full"`)
	w.drain("full")
	full.gone()
	vhost.gone()
	w.expect("retained queue left", true, w.has("queues", "retained"))
}
