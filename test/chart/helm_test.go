package chart

import (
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

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/testenv"
	"github.com/warrenmq/warren/internal/testenv/apiserver"
)

const chartFolder = "../../charts/warren"

var stopAPIServer = func() error { return nil }

// sharedAPIServer starts when the first test needs it.
var sharedAPIServer = sync.OnceValues(func() (*apiserver.Server, error) {
	server, err := apiserver.Start(context.Background())
	if err == nil {
		stopAPIServer = server.Stop
	}
	return server, err
})

func TestMain(m *testing.M) {
	m.Run()
	if err := stopAPIServer(); err != nil {
		log.Print(err)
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
	testenv.Must(t, err)
	return manifests
}

// objectsOf decodes the manifests of one kind.
func objectsOf[T any](t *testing.T, manifests, kind string) (objects []T) {
	t.Helper()
	for document := range strings.SplitSeq(manifests, "\n---") {
		var typed metav1.TypeMeta
		if testenv.Must(t, yaml.Unmarshal([]byte(document), &typed)); typed.Kind == kind {
			objects = append(objects, *new(T))
			testenv.Must(t, yaml.Unmarshal([]byte(document), &objects[len(objects)-1]))
		}
	}
	return objects
}

// release has a namespace of its own, under its own name.
type release struct {
	client.Client
	server *apiserver.Server
	t      *testing.T
	name   string
}

func install(t *testing.T, values string) release {
	t.Helper()
	helmProgram(t)
	server, err := sharedAPIServer()
	testenv.Must(t, err)
	r := release{server.Client, server, t, "warren-" + strings.ToLower(rand.Text()[:8])}
	testenv.Must(t, r.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.name}}))
	_, err = r.run("install", values, "--skip-crds")
	testenv.Must(t, err)
	return r
}

// run gives the notes. No Job would finish here, so it runs no hooks.
func (r release) run(verb, values string, flags ...string) (string, error) {
	return helm(r.t, values, append([]string{
		verb, r.name, chartFolder, "--namespace", r.name, "--kubeconfig", r.server.Kubeconfig, "--no-hooks", "--disable-openapi-validation",
	}, flags...)...)
}

func (r release) upgrade(values string, flags ...string) string {
	r.t.Helper()
	notes, err := r.run("upgrade", values, flags...)
	testenv.Must(r.t, err)
	return notes
}

func (r release) broker() v1beta1.BrokerSpec {
	r.t.Helper()
	var broker v1beta1.Broker
	testenv.Must(r.t, r.Get(r.t.Context(), client.ObjectKey{Namespace: r.name, Name: "warren"}, &broker))
	return broker.Spec
}
