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
