// Package index finds the resources that a change matters to. The cache lists each resource under index keys, one
// for each thing that it depends on, so that finding them takes no scan.
package index

import (
	"context"
	"fmt"
	"sync/atomic"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// name is that of the index in the cache.
	name = "dependsOn"
	// noNamespace is a name that no namespace can have.
	noNamespace = "-"
)

// Index has the cached objects of one kind by their keys. It reads the informer's own index, since one of
// controller-runtime's holds each key twice, and copies what it finds.
type Index struct {
	indexer toolscache.Indexer
	client  client.Reader
	empty   client.ObjectList
	// queue is nil until the kind's controller starts, which then reconciles every resource anyway.
	queue atomic.Pointer[priorityqueue.PriorityQueue[reconcile.Request]]
}

// New indexes a kind, of which empty is an empty list.
func New(mgr manager.Manager, kind client.Object, empty client.ObjectList, keys client.IndexerFunc) (*Index, error) {
	informer, err := mgr.GetCache().GetInformer(context.Background(), kind)
	if err != nil {
		return nil, err
	}
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil, fmt.Errorf("the cache of %T has no index to read", kind)
	}
	i := &Index{indexer: shared.GetIndexer(), client: mgr.GetClient(), empty: empty}
	return i, shared.AddIndexers(toolscache.Indexers{name: func(object any) ([]string, error) { return keys(object.(client.Object)), nil }})
}

// Cached gives the objects with a key. They are the cache's own, and must not be changed.
func Cached[T any](i *Index, key string) []T {
	found, _ := i.indexer.ByIndex(name, key) // it fails only for an index that was not added
	items := make([]T, len(found))
	for at, item := range found {
		items[at] = item.(T)
	}
	return items
}

// Current is Cached, once the cache shows all that the operator has written of the kind.
func Current[T any](ctx context.Context, i *Index, key string) ([]T, error) {
	// The client waits for that before any list, even one of nothing.
	if err := i.client.List(ctx, i.empty.DeepCopyObject().(client.ObjectList), client.InNamespace(noNamespace)); err != nil {
		return nil, err
	}
	return Cached[T](i, key), nil
}
