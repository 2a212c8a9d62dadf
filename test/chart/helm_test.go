package chart

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/config/crd"
)

const chartFolder = "../../charts/warren"

// apiServer has no controllers, so what a release makes there is only stored.
type apiServer struct {
	*envtest.Environment
	client.Client
	kubeconfig string
}

var stopAPIServer = func() {}

// sharedAPIServer starts when the first test needs it.
var sharedAPIServer = sync.OnceValues(func() (*apiServer, error) {
	s := &apiServer{Environment: &envtest.Environment{ControlPlaneStartTimeout: 2 * time.Minute, UseExistingCluster: new(false)}}
	// Otherwise the API server looks for a default route, and does not start offline.
	s.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	folder, err := os.MkdirTemp("", "warren-chart")
	if err != nil {
		return nil, err
	}
	stopAPIServer = func() {
		if err := cmp.Or(s.Stop(), os.RemoveAll(folder)); err != nil {
			log.Print(err)
		}
	}
	config, err := s.Start()
	if err != nil {
		return nil, fmt.Errorf("starting the API server (make test sets KUBEBUILDER_ASSETS): %w", err)
	}
	s.kubeconfig = filepath.Join(folder, "kubeconfig")
	if err := cmp.Or(v1beta1.AddToScheme(scheme.Scheme), crd.Install(context.Background(), config), os.WriteFile(s.kubeconfig, s.KubeConfig, 0o600)); err != nil {
		return nil, err
	}
	s.Client, err = client.New(config, client.Options{})
	return s, err
})

func TestMain(m *testing.M) {
	defer func() { stopAPIServer() }()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// helmProgram is $HELM, or the one that the Makefile installs, or the one on PATH.
func helmProgram(t *testing.T) string {
	installed, _ := filepath.Glob("../../bin/tools/helm/*/bin/helm") // the pattern is valid
	for _, name := range append(append([]string{os.Getenv("HELM")}, installed...), "helm") {
		if program, err := exec.LookPath(name); err == nil {
			return program
		}
	}
	t.Skip("there is no helm: run make lint-chart, or set HELM")
	return ""
}

func helm(t *testing.T, values string, args ...string) (string, error) {
	command := exec.CommandContext(t.Context(), helmProgram(t), args...)
	if values != "" {
		command.Args, command.Stdin = append(command.Args, "--values=-"), strings.NewReader(values)
	}
	var complaints strings.Builder
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &complaints)
	}
	return string(out), nil
}

// tryRender gives the manifests of the release warren in warren-system.
func tryRender(t *testing.T, values string) (string, error) {
	return helm(t, values, "template", "warren", chartFolder, "--namespace=warren-system", "--kube-version=1.30.0")
}

func render(t *testing.T, values string) string {
	t.Helper()
	manifests, err := tryRender(t, values)
	must(t, err)
	return manifests
}

// objectsOf decodes the manifests of one kind.
func objectsOf[T any](t *testing.T, manifests, kind string) (objects []T) {
	t.Helper()
	for document := range strings.SplitSeq(manifests, "\n---") {
		var typed metav1.TypeMeta
		if must(t, yaml.Unmarshal([]byte(document), &typed)); typed.Kind == kind {
			objects = append(objects, *new(T))
			must(t, yaml.Unmarshal([]byte(document), &objects[len(objects)-1]))
		}
	}
	return objects
}

// release has a namespace of its own, under its own name.
type release struct {
	*apiServer
	t    *testing.T
	name string
}

func install(t *testing.T, values string) release {
	t.Helper()
	helmProgram(t)
	server, err := sharedAPIServer()
	must(t, err)
	r := release{server, t, "warren-" + strings.ToLower(rand.Text()[:8])}
	must(t, r.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.name}}))
	_, err = r.run("install", values, "--skip-crds")
	must(t, err)
	return r
}

// run gives the notes. No Job would finish here, so it runs no hooks.
func (r release) run(verb, values string, flags ...string) (string, error) {
	return helm(r.t, values, append([]string{
		verb, r.name, chartFolder, "--namespace", r.name, "--kubeconfig", r.kubeconfig, "--no-hooks", "--disable-openapi-validation",
	}, flags...)...)
}

func (r release) upgrade(values string, flags ...string) string {
	r.t.Helper()
	notes, err := r.run("upgrade", values, flags...)
	must(r.t, err)
	return notes
}

func (r release) broker() v1beta1.BrokerSpec {
	r.t.Helper()
	var broker v1beta1.Broker
	must(r.t, r.Get(r.t.Context(), client.ObjectKey{Namespace: r.name, Name: "warren"}, &broker))
	return broker.Spec
}
