package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/testenv/apiserver"
)

// The resources are a tenant's, in the vhost that it gets by default.
const (
	namespace       = "default"
	brokerNamespace = "kube-public"
)

var vhost = tenancy.NamespaceVhost(namespace)

// rig is an API server, a broker and an operator that manages it as an external Broker.
type rig struct {
	dir              string
	cluster          *apiserver.Server
	kube             client.Client
	statuses         *statuses
	broker, operator process
	endpoint         brokerclient.Endpoint
	brokerMetrics    string
	// objects is how many resources have been made, so the number of the next.
	objects int
}

func (r *rig) start(ctx context.Context) (err error) {
	crlog.SetLogger(logr.Discard())
	if r.dir, err = os.MkdirTemp("", "warren-bench"); err != nil {
		return err
	}
	log.Print("building")
	const programs = "github.com/warrenmq/warren/cmd/"
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", r.dir, programs+"warren-broker", programs+"warren-operator").CombinedOutput(); err != nil {
		return fmt.Errorf("building: %w\n%s", err, output)
	}
	for _, step := range []func(context.Context) error{r.startCluster, r.placeBroker, r.startPrograms} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return r.statuses.await(ctx, v1beta1.ReasonReady, 1)
}

func (r *rig) startCluster(ctx context.Context) (err error) {
	if r.cluster, err = apiserver.Start(ctx); err != nil {
		return err
	}
	r.cluster.Config.QPS = -1
	if r.kube, err = client.New(r.cluster.Config, client.Options{}); err != nil {
		return err
	}
	r.statuses, err = watchStatuses(ctx, r.cluster.Config)
	return err
}

// placeBroker picks free ports, which the broker keeps over its restarts.
func (r *rig) placeBroker(context.Context) error {
	var addresses [3]string
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	r.endpoint = brokerclient.Endpoint{URI: "amqp://guest:guest@" + addresses[0], ManagementURI: "http://" + addresses[1]}
	r.brokerMetrics = "http://" + addresses[2] + "/metrics"
	r.broker = process{path: filepath.Join(r.dir, "warren-broker"), args: []string{
		"--data-dir", r.dataDir(), "--amqp", addresses[0], "--http", addresses[1], "--metrics", addresses[2], "--mqtt=", "--stomp=", "--log-level=error",
	}}
	return nil
}

func (r *rig) dataDir() string { return filepath.Join(r.dir, "data") }

func (r *rig) startPrograms(ctx context.Context) error {
	r.operator = process{path: filepath.Join(r.dir, "warren-operator"), args: []string{
		"--kubeconfig", r.cluster.Kubeconfig, "--default-broker", brokerNamespace + "/bench", "--log-level=error",
	}}
	meta := metav1.ObjectMeta{Namespace: brokerNamespace, Name: "bench"}
	return errors.Join(
		r.kube.Create(ctx, &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"uri": r.endpoint.URI, "managementUri": r.endpoint.ManagementURI}}),
		r.kube.Create(ctx, &v1beta1.Broker{ObjectMeta: meta, Spec: v1beta1.BrokerSpec{
			External: &v1beta1.ExternalBroker{SecretName: meta.Name}, AllowedNamespaces: &metav1.LabelSelector{},
		}}),
		r.broker.start(),
		r.operator.start(),
	)
}

// byHand connects to the broker as somebody other than the operator would.
func (r *rig) byHand(ctx context.Context) (*brokerclient.Client, error) {
	location, err := r.endpoint.Parse()
	if err != nil {
		return nil, err
	}
	return brokerclient.Connect(ctx, location, nil)
}

func (r *rig) close() (err error) {
	r.operator.kill()
	r.broker.kill()
	if r.statuses != nil {
		r.statuses.stop()
	}
	if r.cluster != nil {
		err = r.cluster.Stop()
	}
	return errors.Join(err, os.RemoveAll(r.dir))
}
