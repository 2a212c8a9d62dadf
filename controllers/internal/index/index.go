// Package index finds the resources that a change matters to. The cache lists each resource under index keys, one
// for each thing that it depends on, so that finding them takes no scan.
package index

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// field is the name of the cache's index.
const field = "dependsOn"

// OnBroker is the key of everything that lives on a Broker.
func OnBroker(broker types.NamespacedName) string { return "On " + broker.String() }

// Namespace is the key of everything that goes by a namespace's labels.
func Namespace(name string) string { return "Namespace " + name }

// Reference is the key of everything that refers to a Kubernetes object, such as a Secret or a User.
func Reference(kind, namespace, name string) string { return kind + " " + namespace + "/" + name }

// Object is the key of everything that stands for an object on a broker, or needs it.
func Object(broker types.NamespacedName, key brokerclient.Key) string {
	return broker.String() + " " + key.Group().String()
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

// List gives the objects with an index key, of the kind of an empty list. They are the cache's own, and must not be changed.
func List[T any](ctx context.Context, cache client.Reader, empty client.ObjectList, key string) (items []T, err error) {
	list := empty.DeepCopyObject().(client.ObjectList)
	if err := cache.List(ctx, list, client.MatchingFields{field: key}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		items = append(items, item.(T))
		return nil
	})
	return items, err
}
