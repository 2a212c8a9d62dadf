//go:build e2e

// Package e2e installs Warren on a real cluster and uses it as a team would. Run it with `make test-e2e`.
package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	release     = "warren"
	system      = "warren-system"
	application = "warren-e2e"
	otherTeam   = "warren-e2e-other"

	operator  = "deployment/warren-operator"
	broker    = "brokers.warrenmq.io/warren"
	brokerPod = "pod/warren-0"
	user      = "users.warrenmq.io/sample-app"

	samples     = root + "/config/samples"
	chartFolder = root + "/charts/warren"
)

func TestHelmReleaseKeepsMessagesThroughItsWholeLife(t *testing.T) {
	claimCluster(t)

	step(t, "install waits for a ready broker", func(t *testing.T) {
		chart(t, "install", chartFolder, "--set=broker.mqtt.enabled=true,broker.mqtt.webSocket=true")
		kubectl(t, "wait", broker, "--namespace", system, "--for=condition=Ready", "--timeout=0")
	})
	step(t, "samples become ready and route", applySamplesAndRoute)
	step(t, "an MQTT publish reaches a queue bound by manifest", func(t *testing.T) {
		const manifest = "--filename=testdata/sensor.yaml"
		kubectl(t, "apply", "--namespace", application, manifest)
		kubectl(t, "wait", "--namespace", application, manifest, "--for=condition=Ready", timeout)
		client(t, application, user, "sensor")
		kubectl(t, "delete", "--namespace", application, manifest, timeout)
	})

	step(t, "broker keeps topology and messages when its pod is deleted", func(t *testing.T) {
		client(t, application, user, "fill")
		// With the operator stopped, nothing can put back what the broker has forgotten.
		withoutOperator(t, func() {
			kubectl(t, "delete", brokerPod, "--namespace", system, timeout)
			client(t, application, user, "drain")
			client(t, application, user, "routes")
		})
	})

	step(t, "upgrade updates the CRDs and rolls the broker", func(t *testing.T) {
		client(t, application, user, "fill")
		// An older release: one CRD lacks a field.
		const crd, field = "crd/queues.warrenmq.io", "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deleteIfUnused"
		kubectl(t, "patch", crd, "--type=json", `--patch=[{"op": "remove", "path": "`+field+`"}]`)

		chart(t, "upgrade", chartFolder, "--set=broker.resources.requests.cpu=77m")

		if !strings.Contains(kubectl(t, "get", crd, "--output=json"), `"deleteIfUnused"`) {
			t.Error("the upgrade left the old CRD in place")
		}
		awaitNone(t, "clusterrole/warren-upgrade-crds", "--ignore-not-found")
		cpu := kubectl(t, "get", brokerPod, "--namespace", system, "--output=jsonpath={.spec.containers[0].resources.requests.cpu}")
		if cpu != "77m" {
			t.Errorf("the upgrade has returned, and the broker's pod requests %q of CPU, want 77m", cpu)
		}
		client(t, application, user, "drain")
	})

	step(t, "uninstall keeps the volume", func(t *testing.T) {
		client(t, application, user, "fill")
		helm(t, "uninstall", release, "--namespace", system, "--wait", timeout)
		awaitNone(t, "pods,statefulsets,services", "--namespace", system)
		awaitNoFinalizers(t)
		claims := kubectl(t, "get", "pvc", "--namespace", system, "--output=jsonpath={.items[*]['status.phase', 'metadata.deletionTimestamp']}")
		if claims != "Bound" {
			t.Fatalf("the volume claims are %q, want one that is Bound and not being deleted", claims)
		}
	})

	step(t, "reinstall of a later release finds the messages and logs in", func(t *testing.T) {
		// An uninstalled operator has lost the right to give up its lease, and the next would wait that out.
		kubectl(t, "delete", "leases", "--all", "--namespace", system)
		chart(t, "install", laterChart(t))
		client(t, system, broker, "login")
		client(t, application, user, "drain")
		awaitTopology(t)
		client(t, application, user, "routes")
	})
	step(t, "nothing confirmed is lost through scaling, a failover and an upgrade", changeUnderLoad)
	step(t, "samples can be deleted", deleteSamples)
}

func withoutOperator(t *testing.T, meanwhile func()) {
	t.Helper()
	kubectl(t, "scale", operator, "--namespace", system, "--replicas=0")
	awaitNone(t, "pods", "--namespace", system, "--selector=app.kubernetes.io/name=warren-operator")
	meanwhile()
	kubectl(t, "scale", operator, "--namespace", system, "--replicas=1")
}

// chart installs or upgrades the release, and waits for it.
func chart(t *testing.T, verb, folder string, args ...string) {
	t.Helper()
	repository, tag := splitImage(*image)
	helm(t, append([]string{
		verb, release, folder, "--namespace", system, "--wait", timeout,
		"--set-string=image.repository=" + repository, "--set-string=image.tag=" + tag,
	}, args...)...)
}

// laterChart returns a copy of the chart with a changed CRD, which Helm must be able to apply over the upgrade Job's.
func laterChart(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(chartFolder)); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(folder, "crds", "warrenmq.io_queues.yaml")
	crd, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, bytes.Replace(crd, []byte("name: Consumers"), []byte("name: Readers"), 1), 0o600); err != nil {
		t.Fatal(err)
	}
	return folder
}

func splitImage(image string) (repository, tag string) {
	colon := strings.LastIndex(image, ":")
	return image[:colon], image[colon+1:]
}

func applySamplesAndRoute(t *testing.T) {
	kubectl(t, "apply", "--namespace", application, "--filename", samples)
	awaitTopology(t)
	t.Log("\n" + client(t, application, user, "routes"))
}

func deleteSamples(t *testing.T) {
	kubectl(t, "delete", "--namespace", application, "--filename", samples, "--wait=false")
	awaitNone(t, "warren", "--namespace", application)
}
