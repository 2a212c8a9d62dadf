package index

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// What is enqueued in bulk has a low priority, and yields to what a user or an event has just changed.
const (
	NormalPriority = 0
	LowPriority    = handler.LowPriority
)

// WorkQueue is a controller's queue, as an event handler is given it.
type WorkQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Enqueuer adds the resources with an index key to one controller's work queue. It is a source.Func and not a
// source.Channel, which would block a broker's event stream while the controller is not running.
type Enqueuer struct {
	// enqueue is nil until the controller starts, which then reconciles every resource anyway.
	enqueue atomic.Pointer[func(priority int, key string)]
}

// Enqueue adds the resources that have any of the keys.
func (e *Enqueuer) Enqueue(priority int, keys ...string) {
	if enqueue := e.enqueue.Load(); enqueue != nil {
		for _, key := range keys {
			(*enqueue)(priority, key)
		}
	}
}

// NewController indexes a kind by its keys, and begins its controller. That reconciles an object when it changes,
// when a Namespace or a Secret among its keys does, and when the Enqueuer says so.
func (e *Enqueuer) NewController(mgr manager.Manager, kind client.Object, empty client.ObjectList, keys client.IndexerFunc) (*builder.Builder, error) {
	start := source.Func(func(ctx context.Context, queue WorkQueue) error {
		e.enqueue.Store(new(func(priority int, key string) {
			objects, err := List[client.Object](ctx, mgr.GetCache(), empty, key)
			if err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "cannot find the resources to reconcile", "key", key)
			}
			for _, object := range objects {
				request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)}
				queue.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, request)
			}
		}))
		return nil
	})
	b := builder.ControllerManagedBy(mgr).For(kind).WatchesRawSource(start).
		WatchesMetadata(&corev1.Namespace{}, OnChange(func(namespace client.Object) {
			e.Enqueue(NormalPriority, Namespace(namespace.GetName()))
		})).
		WatchesMetadata(&corev1.Secret{}, OnChange(func(secret client.Object) {
			e.Enqueue(NormalPriority, Reference("Secret", secret.GetNamespace(), secret.GetName()))
		}))
	return b, mgr.GetFieldIndexer().IndexField(context.Background(), kind, field, keys)
}

// OnChange calls changed for each object that comes, changes or goes once the watch has begun.
func OnChange(changed func(client.Object)) handler.Funcs {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ WorkQueue) {
			if !e.IsInInitialList {
				changed(e.Object)
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ WorkQueue) {
			changed(e.ObjectOld)
			changed(e.ObjectNew)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ WorkQueue) { changed(e.Object) },
	}
}
