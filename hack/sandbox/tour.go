package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv/apiserver"
	"github.com/warrenmq/warren/test/samples"
)

// No pod runs without a kubelet, so the broker is given to the operator as an external one.
const externalBroker = `
apiVersion: v1
kind: Secret
metadata: {name: warren}
stringData: {uri: %q, managementUri: %q}
---
apiVersion: warrenmq.io/v1beta1
kind: Broker
metadata: {name: warren}
spec: {external: {secretName: warren}, allowedNamespaces: {}}
`

const guide = `
Warren is running. In another terminal:

  export KUBECONFIG=%[1]q
  export PATH="%[2]s:%[3]s:$PATH"
  kubectl get warren
  kubectl edit wbind card-payments
  warren route events billing.error

  Any AMQP client   %[4]s
  Web page and API  %[5]s (guest, guest)
  MQTT and STOMP    %[6]s and %[7]s
  Log               %[8]s

With Python's pika, for example:

  channel = pika.BlockingConnection(pika.URLParameters("%[4]s")).channel()
  channel.confirm_delivery()
  channel.basic_publish("billing", "CreditCard", b"hello")
  print(channel.basic_get("card-payments", auto_ack=True))

Press Ctrl-C to stop. Nothing is kept.
`

// tour shows a newcomer the samples at work, and how to go on.
type tour struct {
	out     io.Writer
	cluster *apiserver.Server
	broker  *broker.Broker
	logFile string
}

func (t tour) uri() string           { return "amqp://guest:guest@" + t.broker.Addr("amqp") }
func (t tour) managementURI() string { return "http://" + t.broker.Addr("http") }

func (t tour) give(ctx context.Context) error {
	if err := t.applySamples(ctx); err != nil {
		return err
	}
	if err := t.showRoutes(ctx); err != nil {
		return err
	}
	programs, err := filepath.Abs("bin")
	if err != nil {
		return err
	}
	fmt.Fprintf(t.out, guide, t.cluster.Kubeconfig, programs, filepath.Dir(t.cluster.ControlPlane.KubectlPath), t.uri(), t.managementURI(),
		t.broker.Addr("mqtt"), t.broker.Addr("stomp"), t.logFile)
	return nil
}

func (t tour) applySamples(ctx context.Context) error {
	fmt.Fprintln(t.out, "\n$ kubectl apply -f config/samples")
	manifest := fmt.Sprintf(externalBroker, t.uri(), t.managementURI())
	if _, err := t.cluster.Kubectl(ctx, manifest, "apply", "-f", "-", "-f", "config/samples"); err != nil {
		return err
	}
	_, notReady := t.cluster.Kubectl(ctx, "", "wait", "-f", "config/samples", "--for=condition=Ready", "--timeout=90s")
	get := []string{"get", "warren"}
	if notReady != nil {
		get = append(get, "--output=wide")
	}
	table, err := t.cluster.Kubectl(ctx, "", get...)
	fmt.Fprintf(t.out, "$ kubectl get warren\n%s\n", table)
	return errors.Join(notReady, err)
}

func (t tour) showRoutes(ctx context.Context) error {
	connection, err := amqp.Dial(t.uri())
	if err != nil {
		return err
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	fmt.Fprint(t.out, "An AMQP client publishes some messages, and looks in every queue for each:\n\n")
	return samples.Check(ctx, channel, t.out)
}
