package integration_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/warrenmq/warren/cmd/warren/internal/cli"
	"github.com/warrenmq/warren/internal/testenv"
)

func (c *cluster) secret(namespace, name, key string) string {
	value, err := base64.StdEncoding.DecodeString(c.run("get", "secret", name, "-n", namespace, "-o", "jsonpath={.data."+key+"}"))
	must(c.T, err)
	return string(value)
}

// member is someone whose context has a namespace.
type member struct {
	*cluster
	namespace, kubeconfig string
}

// join gives someone with a role of Kubernetes' own, edit or view, in one namespace. No controller aggregates those here.
func (c *cluster) join(t *testing.T, namespace, role string) member {
	own := *c
	own.T, c = t, &own
	name := namespace + "-" + role
	c.run("apply", "-f", c.save("namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}"),
		"-f", "../../../config/rbac/edit-role.yaml", "-f", "../../../config/rbac/view-role.yaml")
	for _, part := range []string{"system:aggregate-to-view", "warren-view", "system:aggregate-to-" + role, "warren-" + role}[:map[string]int{"view": 2, "edit": 4}[role]] {
		c.run("create", "rolebinding", role+"-"+part, "-n", namespace, "--clusterrole", part, "--user", name)
	}
	user, err := c.environment.AddUser(envtest.User{Name: name}, nil)
	must(t, err)
	kubeconfig, err := user.KubeConfig()
	must(t, err)
	m := member{c, namespace, c.save(name, string(kubeconfig))}
	c.run("config", "set-context", "--current", "--namespace", namespace, "--kubeconfig", m.kubeconfig)
	return m
}

// applies takes lines of "KIND NAME SPEC", and waits until they are ready.
func (m member) applies(lines ...string) {
	m.Helper()
	var manifests strings.Builder
	for _, line := range lines {
		parts := append(strings.SplitN(line, " ", 3), "")
		fmt.Fprintf(&manifests, "---\n{apiVersion: warrenmq.io/v1beta1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", parts[0], parts[1], parts[2])
	}
	file := m.save("team.yaml", manifests.String())
	m.run("apply", "-n", m.namespace, "-f", file)
	m.run("wait", "-n", m.namespace, "-f", file, "--for=condition=Ready", "--timeout=1m")
}

// output is all that a command printed.
type output struct {
	*testing.T
	text string
}

func (m member) warren(code int, args ...string) output {
	m.Helper()
	var out strings.Builder
	if got := cli.Run(m.Context(), append([]string{"warren", args[0], "--kubeconfig", m.kubeconfig}, args[1:]...), nil, &out, &out); got != code {
		m.Fatalf("warren %q in %s ended with %d, want %d:\n%s", args, m.namespace, got, code, &out)
	}
	return output{m.T, out.String()}
}

func (o output) has(texts ...string) output {
	o.Helper()
	for _, text := range texts {
		if !strings.Contains(o.text, text) {
			o.Errorf("%q is not in:\n%s", text, o.text)
		}
	}
	return o
}

func (o output) lacks(texts ...string) output {
	o.Helper()
	for _, text := range texts {
		if strings.Contains(o.text, text) {
			o.Errorf("%q is in:\n%s", text, o.text)
		}
	}
	return o
}

// logins gives the resources that the command has made, but for those that are being deleted.
func (m member) logins() string {
	const template = `{{range .items}}{{if not .metadata.deletionTimestamp}}{{.kind}}/{{.metadata.name}} {{end}}{{end}}`
	return strings.TrimSpace(m.run("get", "wuser,wperm", "-n", m.namespace, "-l", "app.kubernetes.io/managed-by=warren-cli", "-o", "go-template="+template))
}

// opens runs warren open until the test ends, and gives a way to fetch from its page.
func (m member) opens() func(path string) output {
	ctx, stop := context.WithCancel(context.Background())
	printed, stdout := io.Pipe()
	var running sync.WaitGroup
	var stderr strings.Builder
	running.Go(func() {
		cli.Run(ctx, []string{"warren", "open", "--no-browser", "-o", "json", "-n", m.namespace, "--kubeconfig", m.kubeconfig}, nil, stdout, &stderr)
		stdout.CloseWithError(fmt.Errorf("open has ended: %s", &stderr))
	})
	m.Cleanup(func() { stop(); printed.Close(); running.Wait() })
	var link struct{ URL string }
	must(m.T, json.NewDecoder(printed).Decode(&link))
	jar, err := cookiejar.New(nil)
	must(m.T, err)
	browser := &http.Client{Jar: jar}
	landed, err := browser.Get(link.URL)
	must(m.T, err)
	defer landed.Body.Close()
	root := "http://" + landed.Request.URL.Host + landed.Request.URL.Path
	return func(path string) output {
		response, err := browser.Get(root + path)
		must(m.T, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(m.T, err)
		return output{m.T, response.Status + "\n" + string(body)}
	}
}

var sameTopology = []string{"Exchange events type: topic", "Queue jobs", "Queue held", `Binding jobs source: events, destination: jobs, routingKey: "job.*"`}

func TestATeamWithOnlyEdit(t *testing.T) {
	c, network := startInstallation(t)

	t.Run("works on its own vhost and on no other", func(t *testing.T) {
		prod, staging := c.join(t, "prod", "edit"), c.join(t, "staging", "edit")
		prod.applies(sameTopology...)
		staging.applies(sameTopology...)
		prod.warren(0, "publish", "events", "job.1", "real").has("Created User prod/warren-cli", "Created Permission prod/warren-cli")
		prod.warren(0, "copy", "jobs", "--to-queue", "held").has("Copied 1 message").lacks("Created")
		prod.warren(0, "move", "held", "--to-exchange", "events").has("Moved 1 message")
		prod.warren(0, "peek", "jobs").has("real", "Showed 2 of 2").lacks(prod.secret("prod", "warren-cli-user-credentials", "password"))
		prod.warren(0, "route", "events", "job.2", "--expect", "jobs")
		prod.warren(0, "graph").has("job.* ─▶ queue jobs")
		prod.warren(0, "lint", "--strict").has("about prod alone")
		prod.warren(2, "peek", "absent").has("absent", "ns.prod")

		staging.warren(0, "peek", "jobs").has("Showed 0 of 0")
		for _, vhost := range []string{"ns.prod", "/"} {
			staging.warren(2, "peek", "jobs", "--vhost", vhost).has("NotAllowed").lacks("real")
		}
		staging.warren(2, "peek", "jobs", "-n", "prod").has(`you need the role edit in namespace "prod"`)
		staging.warren(2, "import").has("administrator")
		if made := staging.logins(); made != "User/warren-cli Permission/warren-cli" {
			t.Errorf("what was refused has left %s", made)
		}

		page := staging.opens()
		page("").has("200", "<title>Warren</title>")
		page("api/queues?columns=vhost,name").has("ns.staging").lacks("ns.prod")
		page("api/queues/ns.prod/jobs").has("401")
		page("%2E%2E/%2E%2E/%2E%2E/%2E%2E/staging/secrets").has("404").lacks("SecretList")
	})

	t.Run("sees its own part of an export", func(t *testing.T) {
		orders, billing := c.join(t, "orders", "edit"), c.join(t, "billing", "edit")
		orders.applies("Exchange events type: topic, exportTo: [billing]", "Queue shipping", `Binding all source: events, destination: shipping, routingKey: "#"`)
		billing.applies("Queue invoices", "Binding paid sourceRef: {namespace: orders, name: events}, destination: invoices, routingKey: order.paid")
		orders.warren(0, "route", "events", "order.paid", "--expect", "shipping,ns.billing").lacks("invoices")
		orders.warren(0, "graph", "-o", "json").has("ns.billing").lacks("invoices")
		billing.warren(0, "graph").has("exchange events (in vhost ns.orders)", "queue invoices").lacks("shipping")
		billing.warren(0, "lint", "--strict")
		orders.warren(0, "publish", "events", "order.paid", "twelve euros")
		billing.warren(0, "peek", "invoices").has("twelve euros")

		orders.applies("Exchange events type: topic")
		billing.run("wait", "wbind/paid", "-n", "billing", "--for=condition=Stalled", "--timeout=1m")
		billing.warren(1, "lint").has("Binding/paid", "[not-allowed]")
	})

	t.Run("reaches any name, and a Vhost of its own", func(t *testing.T) {
		odd := c.join(t, "odd", "edit")
		names, lines := []string{"a/b", "/", ".", "..", "a/../b", "100%", "%2F", "a b+c?d#e", "注文"}, []string{"Vhost eu name: shop/eu"}
		for i, name := range names {
			lines = append(lines, fmt.Sprintf("Queue q%d vhost: shop/eu, name: %q", i, name))
		}
		odd.applies(lines...)
		for _, name := range names {
			odd.warren(0, "publish", "", name, "for "+name, "--vhost", "shop/eu")
			odd.warren(0, "peek", name).has("│ for "+name+"\n", "Showed 1 of 1")
		}
		odd.applies("Queue plain")
		odd.warren(0, "graph", "-o", "json").has(`"vhost": "ns.odd"`)
	})

	t.Run("gets the vhost / if its namespace shares that", func(t *testing.T) {
		old := c.join(t, "old", "edit")
		old.run("patch", "broker/warren", "-n", "warren-system", "--type=merge", "-p", `{"spec": {"sharedVhostNamespaces": {"matchLabels": {"kubernetes.io/metadata.name": "old"}}}}`)
		old.applies("Queue shared vhost: /")
		old.warren(0, "publish", "", "shared", "hello")
		old.opens()("api/queues/%2F/shared").has("200", `"messages":1`)
	})

	t.Run("leaves alone a User that has the login's name", func(t *testing.T) {
		taken := c.join(t, "taken", "edit")
		taken.applies("User warren-cli")
		taken.warren(0, "graph").has("Created User taken/warren-cli-")
		taken.warren(0, "graph").lacks("Created")
		output{t, taken.run("get", "wuser/warren-cli", "-n", "taken", "-o", "yaml")}.lacks("management")
	})

	t.Run("makes nothing to complete a word", func(t *testing.T) {
		typist := c.join(t, "typist", "edit")
		typist.applies("Queue jobs")
		complete := func() output {
			var out strings.Builder
			cli.Run(t.Context(), []string{"warren", "__complete", "peek", "--kubeconfig", typist.kubeconfig, "j"}, nil, &out, &out)
			return output{t, out.String()}
		}
		if complete().lacks("jobs"); typist.logins() != "" {
			t.Errorf("completing has made %s", typist.logins())
		}
		typist.warren(0, "peek", "jobs")
		complete().has("jobs")
	})

	t.Run("has an administrator, who forwards a port, and again when that ends", func(t *testing.T) {
		administrator := c.join(t, "watched", "edit")
		administrator.applies("Queue jobs")
		administrator.kubeconfig = c.kubeconfig
		administrator.warren(0, "publish", "", "jobs", "hello", "-n", "watched").lacks("Created")
		page := administrator.opens()
		page("api/whoami").has("warren-admin")
		network.endForwarding()
		testenv.Eventually(t, "the page answers again", func() bool { return strings.Contains(page("api/whoami").text, "warren-admin") })

		reader := c.join(t, "reader", "edit")
		reader.run("create", "clusterrole", "reader", "--verb=get,list", "--resource=brokers.warrenmq.io,secrets,services,pods,namespaces")
		reader.run("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader-edit")
		reader.warren(0, "graph").has("Created User reader/warren-cli")
	})

	t.Run("is told what is in the way", func(t *testing.T) {
		c.join(t, "guests", "view").warren(2, "graph").has(`you need the role edit in namespace "guests"`)
		lost := c.join(t, "lost", "edit")
		lost.warren(2, "graph", "--broker", "other").has("give --broker NAMESPACE/other")

		lost.run("apply", "-n", "warren-system", "-f", lost.save("closed.yaml", "{apiVersion: warrenmq.io/v1beta1, kind: Broker, metadata: {name: closed}, spec: {external: {secretName: warren-broker-credentials}}}"))
		lost.run("wait", "-n", "warren-system", "broker/closed", "--for=condition=Ready", "--timeout=1m")
		if lost.warren(2, "graph", "--broker", "warren-system/closed").has("does not admit namespace lost"); lost.logins() != "" {
			t.Errorf("a refused login has left %s", lost.logins())
		}

		lost.run("delete", "rolebinding/warren-service-proxy", "-n", "warren-system")
		lost.warren(2, "graph").has("does not pass requests on to Service warren-system/warren", "services/proxy", "--url")
	})
}

func TestAnExternalBrokerIsReachedDirectlyInTheNamespacesVhost(t *testing.T) {
	c := startCluster(t, startWarren(t))
	c.run("patch", "broker/new", "--type=merge", "-p", `{"spec": {"allowedNamespaces": {}, "sharedVhostNamespaces": {"matchLabels": {"shares": "yes"}}}}`)
	shop := c.join(t, "shop", "edit")
	shop.applies("Queue jobs")
	shop.warren(0, "publish", "", "jobs", "hello").has("Created User shop/warren-cli")

	administrator := member{c, "default", c.kubeconfig}
	administrator.warren(0, "peek", "jobs", "-n", "shop").has("hello").lacks("Created")
	administrator.warren(2, "peek", "jobs").has("vhost '/'")
	c.run("label", "namespace", "shop", "shares=yes")
	administrator.warren(0, "peek", "jobs", "-n", "shop").has("hello")
	administrator.warren(2, "graph", "-n", "kube-public").has(`namespace "kube-public" has nothing on this broker`, "ns.kube-public")
	c.run("label", "namespace", "kube-public", "shares=yes")
	administrator.warren(0, "graph", "-n", "kube-public", "-o", "json").has(`"vhost": "/"`)
}
