//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKustomizeInstallRoutes(t *testing.T) {
	claimCluster(t)

	install := func(t *testing.T) {
		kubectl(t, "apply", "--server-side", "--kustomize", overlay(t))
		kubectl(t, "wait", "--filename", root+"/config/crd/bases", "--for=condition=Established", timeout)
		kubectl(t, "apply", "--server-side", "--kustomize", root+"/config/broker")
		kubectl(t, "wait", broker, "--namespace", system, "--for=condition=Ready", timeout)
	}
	step(t, "install gives a ready broker", install)
	step(t, "samples become ready and route", applySamplesAndRoute)
	step(t, "deleting twice leaves no finalizer, and a new install finds the messages", func(t *testing.T) {
		client(t, application, user, "fill")
		for range 2 {
			if _, err := attempt("", "kubectl", "delete", "--kustomize", root+"/config/default", timeout); !strings.Contains(fmt.Sprint(err), "Remove everything") {
				t.Fatalf("the guard has not refused: %v", err)
			}
		}
		kubectl(t, "delete", "--kustomize", root+"/config/broker", timeout)
		awaitNone(t, "pods,statefulsets,services", "--namespace", system)
		awaitNoFinalizers(t)
		install(t)
		client(t, application, user, "drain")
		awaitTopology(t)
	})
	step(t, "everything can be removed on purpose", func(t *testing.T) {
		kubectl(t, "delete", operator, "--namespace", system, "--cascade=foreground", timeout)
		removeGuard(t)
		kubectl(t, "delete", "--kustomize", root+"/config/default", "--ignore-not-found", timeout)
		awaitNone(t, "namespaces,crds,clusterroles,clusterrolebindings", "--selector=app.kubernetes.io/part-of=warren")
	})
}

// removeGuard returns once the API server has forgotten it.
func removeGuard(t *testing.T) {
	t.Helper()
	kubectl(t, "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "warren-removal-guard", "--ignore-not-found")
	poll(t, func() error {
		_, err := attempt("", "kubectl", "delete", "namespace", system, "--ignore-not-found", "--dry-run=server")
		return err
	})
}

// overlay writes the kustomization with which a user chooses the image, and returns its folder.
func overlay(t *testing.T) string {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(filepath.Join(folder, "config"), os.DirFS(root+"/config")); err != nil {
		t.Fatal(err)
	}
	repository, tag := splitImage(*image)
	text := fmt.Sprintf("resources: [config/default]\nimages: [{name: warren, newName: %q, newTag: %q}]\n", repository, tag)
	if err := os.WriteFile(filepath.Join(folder, "kustomization.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return folder
}
