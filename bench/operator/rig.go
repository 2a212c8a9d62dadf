package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/bench/internal/process"
	"github.com/warrenmq/warren/bench/internal/report"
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
	ctx                 context.Context
	dir                 string
	cluster             *apiserver.Server
	kube                client.Client
	statuses            *statuses
	broker, operator    *process.Process
	amqp, http, metrics string // the broker's addresses, which it keeps over its restarts
	endpoint            brokerclient.Endpoint
	// objects is how many resources have been made, so the number of the next.
	objects int
	runs    int
	rows    []*report.Row
}

// must ends the benchmark on an error, with everything stopped and the files removed.
func (r *rig) must(err error) {
	if err != nil {
		log.Fatal(errors.Join(err, r.close()))
	}
}

func (r *rig) start() {
	crlog.SetLogger(logr.Discard())
	var err error
	r.dir, err = os.MkdirTemp("", "warren-bench")
	r.must(err)
	log.Print("building")
	r.must(process.Build(r.ctx, r.dir, "warren-broker", "warren-operator"))

	r.cluster, err = apiserver.Start(r.ctx)
	r.must(err)
	r.cluster.Config.QPS = -1
	r.kube, err = client.New(r.cluster.Config, client.Options{})
	r.must(err)
	r.watchStatuses()

	free, err := process.FreeAddresses(3)
	r.must(err)
	r.amqp, r.http, r.metrics = free[0], free[1], free[2]
	r.endpoint = brokerclient.Endpoint{URI: "amqp://guest:guest@" + r.amqp, ManagementURI: "http://" + r.http}
	meta := metav1.ObjectMeta{Namespace: brokerNamespace, Name: "bench"}
	r.create(&corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"uri": r.endpoint.URI, "managementUri": r.endpoint.ManagementURI}})
	r.create(&v1beta1.Broker{ObjectMeta: meta, Spec: v1beta1.BrokerSpec{
		External: &v1beta1.ExternalBroker{SecretName: meta.Name}, AllowedNamespaces: &metav1.LabelSelector{},
	}})
	r.startEmptyBroker()
	r.startOperator()
	r.awaitAll(v1beta1.ReasonReady)
}

func (r *rig) create(resource client.Object) { r.must(r.kube.Create(r.ctx, resource)) }

func (r *rig) spawn(program string, args ...string) *process.Process {
	cmd := exec.CommandContext(r.ctx, filepath.Join(r.dir, program), append(args, "--log-level=error")...)
	cmd.Stderr = os.Stderr
	p, err := process.Start(cmd)
	r.must(err)
	return p
}

func (r *rig) startEmptyBroker() {
	data := filepath.Join(r.dir, "data")
	r.must(os.RemoveAll(data))
	r.broker = r.spawn("warren-broker", "--data-dir", data, "--mqtt=", "--stomp=",
		"--amqp", r.amqp, "--http", r.http, "--metrics", r.metrics)
}

func (r *rig) startOperator() {
	r.operator = r.spawn("warren-operator", "--kubeconfig", r.cluster.Kubeconfig, "--default-broker", brokerNamespace+"/bench")
}

func (r *rig) killOperator() {
	r.operator.Stop(syscall.SIGKILL)
	r.operator = nil
}

// connect logs in to the broker, as somebody other than the operator would.
func (r *rig) connect() *brokerclient.Client {
	location, err := r.endpoint.Parse()
	r.must(err)
	admin, err := brokerclient.Connect(r.ctx, location, nil)
	r.must(err)
	return admin
}

func (r *rig) close() (err error) {
	r.killOperator()
	r.broker.Stop(syscall.SIGKILL)
	if r.statuses != nil {
		r.statuses.stop()
	}
	if r.cluster != nil {
		err = r.cluster.Stop()
	}
	return errors.Join(err, os.RemoveAll(r.dir))
}
