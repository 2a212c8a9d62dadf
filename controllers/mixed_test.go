package controllers_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker"
)

var (
	mixedSeeds = flag.Int("mixed.seeds", 2, "how many seeds the mixed test tries")
	mixedFirst = flag.Int("mixed.first", 1, "the mixed test's first seed")
)

// The mixed test waits for nothing between its steps, so they land at all points of the operator's work.
func TestMixOfEditsDriftAndRestartsEndsAsTheManifestsSay(t *testing.T) {
	for seed := *mixedFirst; seed < *mixedFirst+*mixedSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newMix(t, seed)
			steps := []func(){
				m.applyQueue, m.applyQueue, m.applyBinding, m.applyBinding, m.applyBinding, m.applyExchange, m.applyPolicy, m.applyUser,
				m.deleteOne, m.deleteOne, m.publish, m.publish, m.drift, m.drift, m.letOneSettle, m.letOneSettle, m.restart,
			}
			for range 150 {
				steps[m.random.IntN(len(steps))]()
			}
			m.verify()
		})
	}
}

// mix is a world, and the model of what its broker should end with.
type mix struct {
	*world
	random *rand.Rand
	// manifests has, for each resource that is not deleted, how its object should read on the broker.
	manifests map[resource]string
	deleted   []*resource
	// confirmed has the messages that each queue must still hold.
	confirmed map[string][]string
	serial    int
}

func newMix(t *testing.T, seed int) *mix {
	b := shared
	if onWarren() {
		b = openWarren(broker.Config{DataDir: t.TempDir()})
		t.Cleanup(b.stop)
	}
	return &mix{world: newSerialWorld(t, b), random: rand.New(rand.NewPCG(uint64(seed), 0)), manifests: map[resource]string{}, confirmed: map[string][]string{}}
}

func (m *mix) pick(prefix string, choices int) string {
	return fmt.Sprint(prefix, m.random.IntN(choices))
}

func (m *mix) next() int {
	m.serial++
	return m.serial
}

// apply creates or edits a resource, unless its last self is still being deleted.
func (m *mix) apply(kind, name, spec, object string) {
	r := resource{m.world, kind, name}
	if _, live := m.manifests[r]; live {
		r.edit("%s", spec)
	} else if r.read() == nil {
		m.create(kind, name, "%s", spec)
	} else {
		return
	}
	m.manifests[r] = object
}

func (m *mix) applyQueue() {
	name, limit := m.pick("q", 4), 1000
	if onWarren() {
		limit += m.next()
	}
	m.apply("Queue", name, fmt.Sprintf("arguments: {x-max-length: %d}", limit), fmt.Sprint("queue ", name, " ", limit))
}

// applyExchange gives each exchange two resources that may declare it.
func (m *mix) applyExchange() {
	name := m.pick("e", 2)
	m.apply("Exchange", m.pick(name+"-", 2), "name: "+name, "exchange "+name)
}

func (m *mix) applyBinding() {
	source, key, destination := m.pick("e", 2), m.pick("k", 2), m.pick("q", 4)
	m.apply("Binding", m.pick("b", 5), fmt.Sprintf("source: %s, routingKey: %s, destination: %s", source, key, destination), "binding "+source+" "+key+" "+destination)
}

func (m *mix) applyPolicy() {
	name, priority := m.pick("p", 2), m.next()
	m.apply("Policy", name, fmt.Sprintf("pattern: ^none, priority: %d, definition: {max-length: 1}", priority), fmt.Sprint("policy ", name, " ", priority))
}

func (m *mix) applyUser() {
	name := m.unique(m.pick("u", 3))
	m.secret("login", "username", name, "password", fmt.Sprint(m.next()))
	m.apply("User", "app", "importCredentialsSecret: {name: login}", "user "+name)
	m.apply("Permission", "app", "userReference: {name: app}, permissions: {read: '.*'}", "rights")
}

func (m *mix) anyResource() (resource, bool) {
	all := slices.SortedFunc(maps.Keys(m.manifests), func(a, b resource) int { return strings.Compare(a.String(), b.String()) })
	if len(all) == 0 {
		return resource{}, false
	}
	return all[m.random.IntN(len(all))], true
}

func (m *mix) deleteOne() {
	if r, ok := m.anyResource(); ok {
		delete(m.manifests, r)
		m.deleted = append(m.deleted, r.delete())
	}
}

// publish sends to a queue that is declared and there. From the confirm on, nothing may lose the message.
func (m *mix) publish() {
	r := resource{m.world, "Queue", m.pick("q", 3)}
	if _, live := m.manifests[r]; live && m.has("queues", r.name) {
		body := fmt.Sprint(m.next())
		c := m.channel()
		defer c.Close()
		c.publish("", r.name, body, nil)
		m.confirmed[r.name] = append(m.confirmed[r.name], body)
	}
}

// drift removes objects by hand, but for the queues that publish uses.
func (m *mix) drift() {
	routes := []string{
		"queues/%s/q3", "exchanges/%s/" + m.pick("e", 2), "policies/%s/" + m.pick("p", 2),
		"bindings/%s/e/" + m.pick("e", 2) + "/q/" + m.pick("q", 4) + "/" + m.pick("k", 2),
		"users/%s-" + m.pick("u", 3), "permissions/%s/%[1]s-" + m.pick("u", 3),
	}
	m.call(http.MethodDelete, "", routes[m.random.IntN(len(routes))], m.vhost)
}

func (m *mix) letOneSettle() {
	if r, ok := m.anyResource(); ok {
		m.await("observed generation", r.read().GetGeneration(), func() any { return r.field("status", "observedGeneration") })
	}
}

func (m *mix) restart() {
	if m.random.IntN(2) == 0 {
		restartOperator(func() {
			m.applyBinding()
			m.deleteOne()
			m.drift()
		})
		return
	}
	m.setProxies(refusing)
	if onWarren() {
		m.stop()
		m.start()
		m.amqpProxy.adjust(func() { m.amqpProxy.target = m.amqp })
		m.httpProxy.adjust(func() { m.httpProxy.target = m.http })
	}
	m.applyBinding()
	m.setProxies(passing)
}

func (m *mix) verify() {
	for queue, bodies := range m.confirmed {
		if _, live := m.manifests[resource{m.world, "Queue", queue}]; !live {
			(&resource{m.world, "Queue", queue}).is("DeletionBlocked")
		}
		m.expect("messages in "+queue, bodies, m.drain(queue))
	}
	for _, r := range m.deleted {
		if _, again := m.manifests[*r]; !again {
			r.gone()
		}
	}
	// With both ends of every binding there, all that is declared can be Ready.
	for i := range 4 {
		if r := (resource{m.world, "Queue", fmt.Sprint("q", i)}); m.manifests[r] == "" {
			m.apply(r.kind, r.name, "", fmt.Sprint("queue ", r.name, " <nil>"))
		}
		m.apply("Exchange", fmt.Sprint("e", i%2, "-0"), fmt.Sprint("name: e", i%2), fmt.Sprint("exchange e", i%2))
	}
	m.applyUser()
	for r := range m.manifests {
		r.ready()
	}
	m.await("the broker", slices.Compact(slices.Sorted(maps.Values(m.manifests))), m.contents)
	login := m.readSecret("login")
	m.await("the user can log in", true, func() any { return m.canLogIn(login["username"], login["password"]) })

	for r := range m.manifests {
		r.delete()
	}
	m.await("the broker once all is deleted", "[]", m.contents)
}

// contents reads the broker in the form of the manifests' values.
func (m *mix) contents() any {
	var all []string
	add := func(when bool, words ...any) {
		if when {
			all = append(all, strings.TrimSpace(fmt.Sprintln(words...)))
		}
	}
	for _, q := range m.list("queues/%s", m.vhost) {
		add(true, "queue", q["name"], q["arguments"].(map[string]any)["x-max-length"])
	}
	for _, e := range m.list("exchanges/%s", m.vhost) {
		add(strings.HasPrefix(e["name"].(string), "e"), "exchange", e["name"])
	}
	for _, b := range m.list("bindings/%s", m.vhost) {
		add(b["source"] != "", "binding", b["source"], b["routing_key"], b["destination"])
	}
	for _, p := range m.list("policies/%s", m.vhost) {
		add(true, "policy", p["name"], p["priority"])
	}
	for _, u := range m.list("users") {
		add(strings.HasPrefix(u["name"].(string), m.namespace), "user", u["name"])
	}
	for _, p := range m.list("permissions") {
		add(p["vhost"] == m.vhost && p["user"] != "guest", "rights")
	}
	slices.Sort(all)
	return all
}
