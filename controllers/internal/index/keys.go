package index

import (
	"encoding/binary"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// OnBroker is the key of everything that lives on a Broker.
func OnBroker(broker types.NamespacedName) string { return "On " + broker.String() }

// Namespace is the key of everything that goes by a namespace's labels.
func Namespace(name string) string { return "Namespace " + name }

// Reference is the key of everything that refers to a Kubernetes object, such as a Secret or a User.
func Reference(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

// Object is the key of everything that stands for an object on a broker, or needs it.
func Object(broker types.NamespacedName, key brokerclient.Key) string {
	parts := [...]string{broker.Namespace, broker.Name, string(key.Kind), key.Vhost, key.Name, key.SourceVhost, string(key.DestinationKind), key.Destination, key.RoutingKey}
	text := make([]byte, 0, 256)
	for _, part := range parts {
		// A name may hold any character, so only its length can say where it ends.
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	return string(text)
}

// Observed is the key of everything whose status tells of an object that it neither stands for nor needs.
func Observed(broker types.NamespacedName, key brokerclient.Key) string {
	return "Observed " + Object(broker, key)
}

// Export is the key of everything that imports an exchange.
func Export(broker types.NamespacedName, exchange brokerclient.Key) string {
	return "Export " + Object(broker, exchange)
}

// ObjectAndDependencies gives the keys of an object, and of all that it depends on.
func ObjectAndDependencies(broker types.NamespacedName, key brokerclient.Key) (keys []string) {
	for _, dependency := range key.Dependencies() {
		keys = append(keys, Object(broker, dependency))
	}
	if key.Name != "" {
		keys = append(keys, Object(broker, key))
	}
	if key.IsImport() {
		keys = append(keys, Export(broker, key.Source()))
	}
	return keys
}
