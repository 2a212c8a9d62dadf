package controllers_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/internal/testenv"
)

// world is a test's namespace, and the Broker and vhost that its resources use unless they say otherwise.
type world struct {
	*testing.T
	*testBroker
	namespace, vhost string
	// byDefault leaves the vhost out of the specs, so that the operator has to choose it.
	byDefault bool
	// brokerResource is external, and leads to the broker through the two proxies.
	brokerResource       *resource
	amqpProxy, httpProxy *proxy
}

// newWorld runs the test in parallel, with a Broker that is Ready.
func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t, shared)
}

func newSerialWorld(t *testing.T, b *testBroker) *world {
	w := newNamespace(t, b)
	w.connect("")
	w.brokerResource.ready()
	return w
}

// newNamespace has a vhost, but no Broker yet.
func newNamespace(t *testing.T, b *testBroker) *world {
	name := "t" + strings.ToLower(rand.Text()[:10])
	w := &world{T: t, testBroker: b, namespace: name, vhost: name}
	w.brokerResource = &resource{w, "Broker", "broker"}
	w.ensureNamespace()
	if b != nil {
		w.amqpProxy, w.httpProxy = newProxy(t, b.amqp, nil), newProxy(t, b.http, nil)
		w.put("{}", "vhosts/%s", name)
		t.Cleanup(w.cleanUp)
	}
	return w
}

func (w *world) ensureNamespace() {
	check(client.IgnoreAlreadyExists(kube.Create(w.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}})))
}

// cleanUp first cuts the operator off, or it would make again what is being removed.
func (w *world) cleanUp() {
	w.brokerResource.w.setProxies(refusing)
	w.removeFromBroker()
}

// removeFromBroker removes the vhosts and users that are named after the namespace.
func (w *world) removeFromBroker() {
	for _, collection := range []string{"vhosts", "users"} {
		for _, object := range w.list("%s", collection) {
			if name, _ := object["name"].(string); strings.HasPrefix(strings.TrimPrefix(name, "ns."), w.namespace) {
				w.call(http.MethodDelete, "", collection+"/%s", name)
			}
		}
	}
}

// connect makes the world's Broker, with more fields for its spec.
func (w *world) connect(more string) {
	w.secret("external", "uri", "amqp://guest:guest@"+w.amqpProxy.address, "managementUri", "http://"+w.httpProxy.address)
	w.create("Broker", "broker", "external: {secretName: external}, %s", more)
}

func (w *world) setProxies(mode proxyMode) {
	w.amqpProxy.set(mode)
	w.httpProxy.set(mode)
}

// tenant is another namespace, whose resources refer to this world's Broker and vhost.
func (w *world) tenant() *world {
	tenant := newNamespace(w.T, nil)
	tenant.testBroker, tenant.brokerResource, tenant.vhost = w.testBroker, w.brokerResource, w.vhost
	w.Cleanup(tenant.cleanUp)
	return tenant
}

// team is another namespace as a user gets it: its resources name no vhost.
func (w *world) team() *world {
	team := w.tenant()
	team.vhost, team.byDefault = "ns."+team.namespace, true
	return team
}

// in is the same world with another vhost.
func (w *world) in(vhost string) *world {
	other := *w
	other.vhost, other.byDefault = vhost, false
	return &other
}

// unique is a name for a vhost or a user that no other test has.
func (w *world) unique(name string) string { return w.namespace + "-" + name }

func (w *world) label(key, value string) {
	patch := fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, key, value)
	check(kube.Patch(w.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// terminate marks the namespace as deleted. No controller here empties it, so the test does, in the order that it likes.
func (w *world) terminate() {
	check(kube.Delete(w.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}))
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

// secret creates or replaces a Secret, from keys and values in turn.
func (w *world) secret(name string, pairs ...string) {
	secret := &corev1.Secret{ObjectMeta: w.meta(name), Data: map[string][]byte{}}
	for pair := range slices.Chunk(pairs, 2) {
		secret.Data[pair[0]] = []byte(pair[1])
	}
	if kube.Create(w.Context(), secret) != nil {
		check(kube.Update(w.Context(), secret))
	}
}

// readSecret is empty if there is no such Secret.
func (w *world) readSecret(name string) map[string]string {
	secret, data := &corev1.Secret{}, map[string]string{}
	check(client.IgnoreNotFound(kube.Get(w.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, secret)))
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

func (w *world) deleteSecret(name string) {
	check(kube.Delete(w.Context(), &corev1.Secret{ObjectMeta: w.meta(name)}))
}

// await waits until a value prints as wanted.
func (w *world) await(what string, want any, value func() any) {
	w.Helper()
	testenv.Await(w, func() error { return unlike(what, want, value()) })
}

func (w *world) expect(what string, want, got any) {
	w.Helper()
	testenv.Must(w, unlike(what, want, got))
}

func unlike(what string, want, got any) error {
	if fmt.Sprint(got) == fmt.Sprint(want) {
		return nil
	}
	return fmt.Errorf("%s: got %v, want %v", what, got, want)
}

func (w *world) put(body, route string, names ...any) {
	w.Helper()
	w.change(w.T, http.MethodPut, body, route, names...)
}

func (w *world) remove(route string, names ...any) {
	w.Helper()
	w.change(w.T, http.MethodDelete, "", route, names...)
}

// object gives a queue, exchange, policy or permission of the world's vhost, or nil.
func (w *world) object(collection, name string) map[string]any {
	return w.get(collection+"/%s/%s", w.vhost, name)
}

func (w *world) has(collection, name string) bool { return w.object(collection, name) != nil }

func (w *world) argument(collection, name, key string) any {
	arguments, _ := w.object(collection, name)["arguments"].(map[string]any)
	return arguments[key]
}

// bindings gives those of the world's vhost, sorted, each as "source key destination".
func (w *world) bindings() any {
	var all []string
	for _, b := range w.list("bindings/%s", w.vhost) {
		if b["source"] != "" {
			all = append(all, fmt.Sprint(b["source"], " ", b["routing_key"], " ", b["destination"]))
		}
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// channel is an application's, with confirms. Closing it closes its connection.
type channel struct {
	*amqp.Channel
	connection *amqp.Connection
}

func (c channel) Close() { c.connection.Close() }

func (w *world) channel() channel {
	conn := must(w.dial("guest", "guest", w.vhost))
	c := channel{must(conn.Channel()), conn}
	w.Cleanup(c.Close)
	check(c.Confirm(false))
	return c
}

func (c channel) publish(exchange, key, body string, headers amqp.Table) {
	message := amqp.Publishing{Body: []byte(body), Headers: headers, DeliveryMode: amqp.Persistent}
	if !must(c.PublishWithDeferredConfirmWithContext(context.Background(), exchange, key, false, false, message)).Wait() {
		panic("a message was not confirmed")
	}
}

func (w *world) fill(queue string, count int) {
	c := w.channel()
	defer c.Close()
	for i := range count {
		c.publish("", queue, fmt.Sprint(i), nil)
	}
}

// drain takes every message from a queue. It asks for no more than there are, since a deletion that waits for
// the queue to be empty may take the queue, or its whole vhost, right after the last.
func (w *world) drain(queue string) (bodies []string) {
	c := w.channel()
	defer c.Close()
	for range w.depth(queue) {
		message, _, err := c.Get(queue, true)
		check(err)
		bodies = append(bodies, string(message.Body))
	}
	return bodies
}

func (w *world) depth(queue string) int {
	c := w.channel()
	defer c.Close()
	return must(c.QueueDeclarePassive(queue, false, false, false, false, nil)).Messages
}

func (w *world) canLogIn(user, password string) bool {
	conn, err := w.dial(user, password, w.vhost)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
