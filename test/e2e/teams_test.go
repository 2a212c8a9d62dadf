//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const (
	shop = `
{apiVersion: warrenmq.io/v1beta1, kind: Exchange, metadata: {name: shop}, spec: {type: topic}}
---
{apiVersion: warrenmq.io/v1beta1, kind: Queue, metadata: {name: payments}}
---
{apiVersion: warrenmq.io/v1beta1, kind: Binding, metadata: {name: payments}, spec: {source: shop, destination: payments, routingKey: "payment.#"}}
`
	invoices = `
{apiVersion: warrenmq.io/v1beta1, kind: Queue, metadata: {name: invoices}}
---
{apiVersion: warrenmq.io/v1beta1, kind: Binding, metadata: {name: invoices}, spec: {sourceRef: {namespace: ` + application + `, name: shop}, destination: invoices, routingKey: payment.card}}
`
	readyReason = `--output=jsonpath={.status.conditions[?(@.type=="Ready")].reason}`
)

func serveTwoTeams(t *testing.T) {
	warren := buildWarren(t)
	orders, billing := newTeam(t, warren, application), newTeam(t, warren, otherTeam)
	export := func(t *testing.T, to string) {
		orders.run(t, "", "kubectl", "patch", "wex", "shop", "--type=merge", `--patch={"spec":{"exportTo":`+to+`}}`)
	}

	step(t, "the same manifests are two systems", func(t *testing.T) {
		for _, team := range []team{orders, billing} {
			team.run(t, shop, "kubectl", "apply", "--filename=-")
			team.run(t, shop, "kubectl", "wait", "--filename=-", "--for=condition=Ready", timeout)
		}
		orders.run(t, "", warren, "publish", "shop", "payment.card", "first")
		orders.expect(t, "payments", "first")
		billing.expect(t, "payments", "")
		if out, err := billing.attempt("", warren, "peek", "payments", "--vhost", "ns."+application); err == nil || strings.Contains(out, "first") {
			t.Errorf("a team could look into the other's vhost: %s", out)
		}
	})

	step(t, "an exported exchange feeds the other team's queue", func(t *testing.T) {
		billing.run(t, invoices, "kubectl", "apply", "--filename=-")
		await(t, []string{"NotAllowed"}, "get", "wbind", "invoices", "--namespace", otherTeam, readyReason)
		export(t, `["`+otherTeam+`"]`)
		await(t, []string{"Ready"}, "get", "wbind", "invoices", "--namespace", otherTeam, readyReason)
		await(t, []string{otherTeam}, "get", "wex", "shop", "--namespace", application, "--output=jsonpath={.status.importedBy[*]}")
		orders.run(t, "", warren, "publish", "shop", "payment.card", "second")
		billing.expect(t, "invoices", "second")
		if graph := orders.run(t, "", warren, "graph"); !strings.Contains(graph, otherTeam) || strings.Contains(graph, "invoices") {
			t.Errorf("the exporter's graph should name the importer and not its queue:\n%s", graph)
		}
	})

	step(t, "withdrawing it unbinds and deletes no message", func(t *testing.T) {
		export(t, "null")
		await(t, []string{"NotAllowed"}, "get", "wbind", "invoices", "--namespace", otherTeam, readyReason)
		orders.run(t, "", warren, "publish", "shop", "payment.card", "third")
		billing.expect(t, "invoices", "second")
		billing.run(t, "", warren, "move", "invoices", "--to-queue", "payments")
		billing.expect(t, "payments", "second")
	})
}

// buildWarren builds where make does, so that the command is linked only once.
func buildWarren(t *testing.T) string {
	t.Helper()
	const warren = root + "/bin/warren"
	if out, err := exec.Command("go", "build", "-o", warren, root+"/cmd/warren").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return warren
}

// team is somebody with the role edit in one namespace, and no other right.
type team struct{ kubeconfig, warren string }

func newTeam(t *testing.T, warren, namespace string) team {
	t.Helper()
	kubectl(t, "create", "serviceaccount", "developer", "--namespace", namespace)
	kubectl(t, "create", "rolebinding", "developer", "--namespace", namespace, "--clusterrole=edit", "--serviceaccount="+namespace+":developer")
	await(t, []string{"yes"}, "auth", "can-i", "create", "queues.warrenmq.io", "--namespace", namespace, "--as=system:serviceaccount:"+namespace+":developer")
	config, err := clientcmd.Load([]byte(kubectl(t, "config", "view", "--minify", "--flatten")))
	if err != nil {
		t.Fatal(err)
	}
	context := config.Contexts[config.CurrentContext]
	context.Namespace = namespace
	config.AuthInfos[context.AuthInfo] = &api.AuthInfo{Token: kubectl(t, "create", "token", "developer", "--namespace", namespace)}
	file := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		t.Fatal(err)
	}
	return team{file, warren}
}

func (m team) attempt(input, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+m.kubeconfig)
	return output(command, input)
}

func (m team) run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	out, err := m.attempt(input, program, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// expect checks the bodies of all that a queue holds.
func (m team) expect(t *testing.T, queue, bodies string) {
	t.Helper()
	if got := m.run(t, "", m.warren, "peek", queue, "--all", "--output=body"); got != bodies {
		t.Errorf("queue %s holds %q, want %q", queue, got, bodies)
	}
}
