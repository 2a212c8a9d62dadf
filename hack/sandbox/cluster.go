package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/warrenmq/warren/config/crd"
)

// cluster is etcd and an API server that has Warren's CRDs.
type cluster struct {
	environment *envtest.Environment
	binDir      string
	kubeconfig  string
}

func startCluster(dir string) (*cluster, error) {
	definitions, err := crd.Definitions()
	if err != nil {
		return nil, err
	}
	c := &cluster{
		environment: &envtest.Environment{
			CRDs:                     definitions,
			CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
			ControlPlaneStartTimeout: 2 * time.Minute,
			UseExistingCluster:       new(false),
		},
		binDir:     os.Getenv("KUBEBUILDER_ASSETS"),
		kubeconfig: filepath.Join(dir, "kubeconfig"),
	}
	// Otherwise the API server looks for a default route, and does not start offline.
	c.environment.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")

	if _, err = c.environment.Start(); err == nil {
		err = os.WriteFile(c.kubeconfig, c.environment.KubeConfig, 0o600)
	}
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("starting etcd and kube-apiserver from KUBEBUILDER_ASSETS=%q: %w", c.binDir, err)
	}
	return c, nil
}

func (c *cluster) stop() {
	if err := c.environment.Stop(); err != nil {
		log.Print("stopping the API server: ", err)
	}
}

func (c *cluster) kubectl(ctx context.Context, input string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, filepath.Join(c.binDir, "kubectl"), args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig, "KUBECACHEDIR="+c.kubeconfig+".cache")
	command.Stdin, command.Stderr = strings.NewReader(input), os.Stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w", strings.Join(args, " "), err)
	}
	return out, err
}
