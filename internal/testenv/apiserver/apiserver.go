// Package apiserver runs etcd and a Kubernetes API server with Warren's CRDs, for tests, benchmarks and make run.
// It has no controllers and no kubelet, so what is made there is only stored.
package apiserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/config/crd"
)

// Server is a running API server. Its Config, Client and Kubeconfig may do anything.
type Server struct {
	*envtest.Environment
	Client client.Client
	// Kubeconfig is the path of a file.
	Kubeconfig string
	dir        string
}

func init() {
	if err := v1beta1.AddToScheme(scheme.Scheme); err != nil {
		panic(err)
	}
}

// Start runs the programs in the folder that KUBEBUILDER_ASSETS names. Each flag is kube-apiserver's, as NAME=VALUE.
func Start(ctx context.Context, flags ...string) (s *Server, err error) {
	s = &Server{Environment: &envtest.Environment{ControlPlaneStartTimeout: 2 * time.Minute, UseExistingCluster: new(false)}}
	// Without these two the API server looks for a default route, and does not start offline.
	for _, flag := range append(flags, "advertise-address=127.0.0.1", "endpoint-reconciler-type=none") {
		name, value, _ := strings.Cut(flag, "=")
		s.ControlPlane.GetAPIServer().Configure().Set(name, value)
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting an API server from KUBEBUILDER_ASSETS, which make sets: %w", err), s.Stop())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "warren-apiserver"); err != nil {
		return err
	}
	if _, err = s.Start(); err != nil {
		return err
	}
	s.Kubeconfig = filepath.Join(s.dir, "kubeconfig")
	if err := errors.Join(crd.Install(ctx, s.Config), os.WriteFile(s.Kubeconfig, s.KubeConfig, 0o600)); err != nil {
		return err
	}
	s.Client, err = client.New(s.Config, client.Options{})
	return err
}

// Stop ends both programs, and removes their files.
func (s *Server) Stop() error { return errors.Join(s.Environment.Stop(), os.RemoveAll(s.dir)) }

// Kubectl gives what kubectl prints. An error has what it complained of.
func (s *Server) Kubectl(ctx context.Context, input string, args ...string) (string, error) {
	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, s.ControlPlane.KubectlPath, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+filepath.Join(s.dir, "cache"))
	command.Stdin, command.Stderr = strings.NewReader(input), &complaint
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, &complaint)
	}
	return string(out), err
}
