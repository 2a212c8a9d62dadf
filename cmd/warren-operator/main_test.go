package main

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client/config"
)

func TestLeaseOutsideAClusterIsInTheNamespaceOfTheContext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	const kubeconfig = `
current-context: c
contexts: [{name: c, context: {cluster: c, namespace: platform}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]`
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := flag.Set(config.KubeconfigFlagName, path); err != nil {
		t.Fatal(err)
	}
	if namespace, err := ownNamespace(); namespace != "platform" || err != nil {
		t.Errorf("got %q, %v", namespace, err)
	}
}
