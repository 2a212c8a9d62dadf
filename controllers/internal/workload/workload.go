// Package workload builds the Kubernetes objects that run a Broker, and the Secrets that lead to it.
// Its functions do no I/O. Those that shape an object spell out the API server's defaults, so that
// shaping one that is already right changes nothing.
package workload

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warrenmq/warren/api/v1beta1"
)

// The label that marks every object that the operator makes.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	ManagedBy      = "warren-operator"
)

// A listener is a port of the broker. Its name is also that of the flag that opens it.
type listener struct {
	name string
	port int32
}

var (
	amqpListener    = listener{"amqp", 5672}
	httpListener    = listener{"http", 15672}
	amqpsListener   = listener{"amqps", 5671}
	httpsListener   = listener{"https", 15671}
	metricsListener = listener{"metrics", 15692}

	plainListeners = []listener{amqpListener, httpListener}
	tlsListeners   = []listener{amqpsListener, httpsListener}
)

// clientListeners are the ports that a Broker offers its clients.
func clientListeners(broker *v1beta1.Broker) []listener {
	var listeners []listener
	if !tlsOnly(broker) {
		listeners = append(listeners, plainListeners...)
	}
	if broker.Spec.TLS != nil {
		listeners = append(listeners, tlsListeners...)
	}
	return listeners
}

func tlsOnly(broker *v1beta1.Broker) bool {
	return broker.Spec.TLS != nil && broker.Spec.TLS.DisableNonTLSListeners
}

// Host is the name under which a Broker's Service is found in the cluster.
func Host(broker *v1beta1.Broker) string { return broker.Name + "." + broker.Namespace + ".svc" }

func selector(broker *v1beta1.Broker) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "warren-broker", "app.kubernetes.io/instance": broker.Name}
}

func label(object *metav1.ObjectMeta, broker *v1beta1.Broker) {
	object.Labels = merged(object.Labels, selector(broker))
}

// merged gives the entries of all the maps, a later one winning, or nil if there are none.
func merged(all ...map[string]string) map[string]string {
	entries := map[string]string{}
	for _, one := range all {
		maps.Copy(entries, one)
	}
	if len(entries) == 0 {
		return nil
	}
	return entries
}
