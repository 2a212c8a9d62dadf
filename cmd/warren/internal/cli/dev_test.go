package cli_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// after waits until dev has said something new.
func (o *transcript) after(t *testing.T, change func(), says string) {
	t.Helper()
	before := len(o.String())
	change()
	testenv.Eventually(t, "dev says "+says, func() bool { return strings.Contains(o.String()[before:], says) })
}

func TestDevAppliesEachSave(t *testing.T) {
	dir := t.TempDir()
	edit := func(lines ...string) func() { return func() { save(t, dir, "topology.yaml", resources(lines...)) } }
	edit("Exchange x", "Queue q", "Binding b source: x, destination: q, routingKey: old")()
	b, out := startDev(t, dir)
	b.send("x", "old", amqp.Publishing{Body: []byte("kept")})

	out.after(t, edit("Exchange x", "Queue q arguments: {x-max-length: 9}", "Binding b source: x, destination: q, routingKey: new.*"),
		`{"changed":1,"created":1,"event":"applied","removed":1,"waiting":[]}`)
	b.warren("route", "x", "old", "--expect", "").exits(0)

	out.after(t, edit("Exchange x type: topic", "Queue q arguments: {x-max-length: 9}", "Binding b source: x, destination: q, routingKey: new.*"),
		`"changed":0,"created":0,"event":"applied","removed":0,"waiting":["Mismatch: exchange`)
	b.warren("route", "x", "new.one", "--expect", "").exits(0)
	out.after(t, edit("Exchange x name: x2, type: topic", "Queue q arguments: {x-max-length: 9}", "Binding b source: x2, destination: q, routingKey: new.*"), `"removed":2,"waiting":[]`)

	out.after(t, edit("Exchange x name: x2, type: topic", "Queue q maxLength: 9, retry: {delay: 1s}", "Binding b source: x2, destination: q, routingKey: new.*"), `"changed":1,"created":0`)

	out.after(t, edit("Exchange x type: topik"), `"event":"refused"`)
	b.warren("route", "x2", "new.one", "--expect", "q").exits(0)

	out.after(t, func() { must(t, os.Remove(dir+"/topology.yaml")) }, "is not removed yet")
	out.after(t, func() { b.had("q", "kept") }, `"removed":1,"waiting":[]`)
	if status, _ := b.call(http.MethodGet, "queues/%2F/q", ""); status != http.StatusNotFound {
		t.Errorf("the queue is still there: %d", status)
	}

	out.after(t, func() {
		save(t, dir, "new/folder.yaml", resources("Binding late source: amq.fanout, destination: theirs"))
	}, "theirs")
	out.after(t, func() { b.queue("theirs", nil) }, `"created":1`)
	b.warren("route", "amq.fanout", "--expect", "theirs").exits(0)
}

func TestDevMakesUsersAndVhosts(t *testing.T) {
	b, _ := startDev(t, save(t, t.TempDir(), "shop.yaml", resources(
		"Queue q vhost: shop", "User app importCredentialsSecret: {name: login}", "User plain",
		`Permission a vhost: shop, userReference: {name: app}, permissions: {read: ".*"}`,
		`Permission b vhost: shop, userReference: {name: plain}, permissions: {read: ".*"}`,
	)+"{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: shop}, data: {password: c2VjcmV0}}"))
	_, overview := b.call(http.MethodGet, "permissions", "")
	result{T: t, stdout: overview}.exits(0, `"user":"shop"`, `"user":"default.plain"`)
	for _, login := range []string{"shop:secret", "default.plain:default.plain"} {
		dial(t, strings.Replace(b.uri, "guest:guest", login, 1)+"/shop", "").had("q", "")
	}
}

func TestDevDoesNotStartOnManifestsWithErrors(t *testing.T) {
	pipe(t, resources("Queue q durable: maybe"), "dev", "-f", "-", "--amqp", anyPort, "--http", anyPort).exits(2, "<stdin>:1: error", "1 error")
}
