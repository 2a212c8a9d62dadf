// Package workload builds the Kubernetes objects that run a Broker. Its functions do no I/O. Those that build an
// object set only what the operator has an opinion on, and are given the object as it is now, which may be empty.
package workload

import (
	"github.com/warrenmq/warren/api/v1beta1"
)

// Host is the name under which a Broker's Service is found in the cluster.
func Host(broker *v1beta1.Broker) string { return broker.Name + "." + broker.Namespace + ".svc" }

func selector(broker *v1beta1.Broker) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "warren-broker", "app.kubernetes.io/instance": broker.Name}
}
