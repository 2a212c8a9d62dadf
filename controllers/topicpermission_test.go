package controllers_test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// topicRights gives those of the world's vhost, sorted, each as "exchange write".
func (w *world) topicRights() any {
	var all []string
	for _, p := range w.list("vhosts/%s/topic-permissions", w.vhost) {
		all = append(all, fmt.Sprint(p["exchange"], " ", p["write"]))
	}
	slices.Sort(all)
	return all
}

func TestTopicPermissionLimitsKeysOnItsOwnExchange(t *testing.T) {
	w := newWorld(t)
	keys := w.create("TopicPermission", "keys", "userReference: {name: app}, permissions: {exchange: amq.topic, write: ^eu}").is("WaitingForDependency", `User "app"`)
	w.create("User", "app", "")
	w.create("Permission", "p", "userReference: {name: app}, "+allRights).ready()
	other := w.create("TopicPermission", "other", "user: %s.app, permissions: {exchange: a/b, write: ^us}", w.namespace).ready()
	keys.ready()
	app := w.application("app")
	app.publish("amq.topic", "eu.paid", "", nil)
	w.expect("another key is taken", false, must(app.PublishWithDeferredConfirm("amq.topic", "us.paid", false, false, amqp.Publishing{})).Wait())

	w.put(`{"exchange": "amq.topic", "write": ".*", "read": ""}`, "topic-permissions/%s/%s", w.vhost, w.namespace+".app")
	w.await("after a change", "[a/b ^us amq.topic ^eu]", w.topicRights)
	w.remove("topic-permissions/%s/%s", w.vhost, w.namespace+".app")
	w.await("after a delete", "[a/b ^us amq.topic ^eu]", w.topicRights)
	keys.hasEvent("Warning Repaired")

	other.edit("permissions: {exchange: c}").ready()
	w.expect("after an edit", "[amq.topic ^eu c ^us]", w.topicRights())
	w.create("TopicPermission", "rival", "userReference: {name: app}, permissions: {exchange: amq.topic, write: '.*'}").is("Conflict", "keys")
	other.delete().gone()
	w.expect("after its deletion", "[amq.topic ^eu]", w.topicRights())
}

func TestTopicPermissionStaysWithinItsTeamAndGoesWithItsAccess(t *testing.T) {
	platform, a, b := newTeams(t)
	a.create("User", "app", "").ready()
	const rights = "user: %s, permissions: {exchange: %s, write: k}"
	b.create("TopicPermission", "user", rights, a.namespace+".app", "x").is("NotAllowed", "belongs to User")
	b.in(a.vhost).create("TopicPermission", "vhost", rights, "nobody", "x").is("NotAllowed", "belongs to namespace")
	b.create("TopicPermission", "operator", rights, "guest", "x").is("NotAllowed", "operator's own account")
	kept := a.create("TopicPermission", "kept", rights, a.namespace+".app", "x").ready()
	a.create("TopicPermission", "left", rights, a.namespace+".app", "z").ready().abandon()
	a.expect("with access", "[x k z k]", a.topicRights())
	platform.evict(a.namespace)
	kept.is("NotAllowed").hasEvent("Warning Revoked")
	a.await("without access", "[]", a.topicRights)
}
