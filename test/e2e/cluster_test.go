//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/testenv"
)

var (
	kubeContext   = flag.String("context", "", "the kubeconfig context of a cluster that the test may change")
	image         = flag.String("image", "", "Warren's image, as REPOSITORY:TAG")
	nextImage     = flag.String("next-image", "", "the image to upgrade to, which may be the same under another name")
	clientImage   = flag.String("client-image", "", "the image built from client/Dockerfile")
	released      = flag.String("released", "", "the commit of the last release")
	releasedImage = flag.String("released-image", "", "the image built from that commit, as REPOSITORY:TAG")
)

const (
	root         = "../.."
	patience     = 3 * time.Minute
	timeout      = "--timeout=3m"
	pollInterval = 400 * time.Millisecond
)

// attempt runs kubectl or helm against the named cluster, and returns its standard output.
func attempt(input, program string, args ...string) (string, error) {
	contextFlag := map[string]string{"kubectl": "--context=", "helm": "--kube-context="}[program]
	return output(exec.Command(program, append([]string{contextFlag + *kubeContext}, args...)...), input)
}

func output(command *exec.Cmd, input string) (string, error) {
	var stderr bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", command, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	out, err := attempt(input, program, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "", "kubectl", args...)
}

func helm(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "", "helm", args...)
}

// poll waits for longer than testenv.Await, since pods have to be scheduled and started.
func poll(t *testing.T, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// Each check starts a program, which competes with the pods for the processors.
	pace := time.NewTicker(pollInterval)
	defer pace.Stop()
	testenv.Must(t, testenv.Poll(ctx, func() (err error) {
		if err = check(); err != nil {
			<-pace.C
		}
		return err
	}))
}

// await repeats a kubectl command until it prints one of the wanted texts, and returns that text.
func await(t *testing.T, wanted []string, args ...string) (out string) {
	t.Helper()
	poll(t, func() (err error) {
		if out, err = attempt("", "kubectl", args...); err != nil || !slices.Contains(wanted, out) {
			return fmt.Errorf("kubectl %s printed %q (error: %v), want one of %q", strings.Join(args, " "), out, err, wanted)
		}
		return nil
	})
	return out
}

// awaitNone waits until a `kubectl get` finds nothing.
func awaitNone(t *testing.T, args ...string) {
	t.Helper()
	await(t, []string{""}, append([]string{"get", "--output=name"}, args...)...)
}

// step runs a part of a story whose later parts depend on it.
func step(t *testing.T, name string, part func(*testing.T)) {
	t.Helper()
	if !t.Run(name, part) {
		t.FailNow()
	}
}

// claimCluster refuses a cluster that has Warren or the test's namespaces, since the test ends by removing them.
func claimCluster(t *testing.T) {
	t.Helper()
	if *kubeContext == "" || *clientImage == "" || *nextImage == "" || !strings.Contains(*image, ":") {
		t.Fatal("name the cluster and the images: make test-e2e KUBE_CONTEXT=kind-kind IMAGE=REPOSITORY:TAG")
	}
	found := kubectl(t, "get", "--ignore-not-found", "--output=name",
		"crd/brokers.warrenmq.io", "namespace/"+system, "namespace/"+application, "namespace/"+otherTeam)
	if found != "" {
		t.Fatalf("the test needs a cluster without Warren, and %s has:\n%s", *kubeContext, found)
	}
	t.Cleanup(func() {
		if t.Failed() {
			describeCluster(t)
		}
		removeWarren(t)
	})
	for _, namespace := range []string{system, application, otherTeam} {
		kubectl(t, "create", "namespace", namespace)
		kubectl(t, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	}
}

func describeCluster(t *testing.T) {
	for _, args := range [][]string{
		{"get", "warren", "--all-namespaces", "--output=wide"},
		{"get", "pods,pvc,events", "--namespace", system},
		{"logs", "--namespace", system, "--selector=app.kubernetes.io/name", "--prefix", "--tail=40"},
	} {
		out, err := attempt("", "kubectl", args...)
		t.Logf("kubectl %s (error: %v)\n%s", strings.Join(args, " "), err, out)
	}
}

// awaitNoFinalizers waits for an uninstalled operator to have let go of the samples.
func awaitNoFinalizers(t *testing.T) {
	t.Helper()
	await(t, []string{""}, "get", "warren", "--namespace", application, "--output=jsonpath={.items[*].metadata.finalizers}")
}

// removeWarren works from any state that a failed test may leave, so what is already gone is no error.
func removeWarren(t *testing.T) {
	helm(t, "uninstall", release, "--namespace", system, "--ignore-not-found")
	removeGuard(t)
	// A namespace takes ten seconds to go, so all go side by side. Nothing gets a new finalizer once it is being deleted.
	namespaces := []string{"namespaces", system, application, otherTeam, "--ignore-not-found"}
	kubectl(t, append([]string{"delete", "--wait=false"}, namespaces...)...)
	kubectl(t, "delete", "--kustomize", root+"/config/default", "--ignore-not-found", "--wait=false")
	poll(t, func() error {
		if left, _ := attempt("", "kubectl", "get", "warren", "--all-namespaces", "--output=json"); strings.Contains(left, "finalizers") {
			_, _ = attempt(left, "kubectl", "patch", "--filename=-", "--type=merge", `--patch={"metadata":{"finalizers":null}}`) // some may have gone
			return errors.New("resources still have finalizers")
		}
		return nil
	})
	awaitNone(t, namespaces...)
	awaitNone(t, "--filename", root+"/config/crd/bases", "--ignore-not-found")
	kubectl(t, "delete", "clusterroles,clusterrolebindings", "--selector=app.kubernetes.io/name=warren-operator", timeout)
}

const clientPod = `
apiVersion: v1
kind: Pod
metadata: {generateName: client-}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: client
      image: %q
      args: [%q]
      envFrom: [{secretRef: {name: %q}}]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`

// startClient starts a command of ./client in a pod, logged in with the Secret that the resource's status names.
func startClient(t *testing.T, namespace, resource, command string) string {
	t.Helper()
	secret := kubectl(t, "get", resource, "--namespace", namespace, "--output=jsonpath={.status.binding.name}")
	return run(t, fmt.Sprintf(clientPod, *clientImage, command, secret),
		"kubectl", "create", "--namespace", namespace, "--filename=-", "--output=name")
}

// client gives the log of a command that has succeeded.
func client(t *testing.T, namespace, resource, command string) string {
	t.Helper()
	pod := startClient(t, namespace, resource, command)
	phase := await(t, []string{"Succeeded", "Failed"}, "get", pod, "--namespace", namespace, "--output=jsonpath={.status.phase}")
	log := kubectl(t, "logs", pod, "--namespace", namespace)
	if phase == "Failed" {
		t.Fatalf("client %s failed:\n%s", command, log)
	}
	kubectl(t, "delete", pod, "--namespace", namespace, "--wait=false")
	return log
}
