package index

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// What is enqueued in bulk has a low priority, and yields to what a user or an event has just changed.
// Within that, what is known to be due goes first.
const (
	NormalPriority = 0
	DuePriority    = LowPriority + 1
	LowPriority    = handler.LowPriority
)

// WorkQueue is a controller's queue, as an event handler is given it.
type WorkQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Enqueue adds the resources that have any of the keys to the work queue of the kind's controller.
func (i *Index) Enqueue(priority int, keys ...string) {
	for _, key := range keys {
		for _, object := range Cached[client.Object](i, key) {
			i.EnqueueObject(priority, object)
		}
	}
}

// EnqueueObject adds one resource.
func (i *Index) EnqueueObject(priority int, object client.Object) {
	if queue := i.queue.Load(); queue != nil {
		(*queue).AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
	}
}

// NewController begins the kind's controller. That reconciles an object when it changes, when a Namespace or a
// Secret among its keys does, and when Enqueue says so.
func (i *Index) NewController(mgr manager.Manager, kind client.Object) *builder.Builder {
	// A source.Channel would block a broker's event stream while the controller is not running.
	start := source.Func(func(_ context.Context, queue WorkQueue) error {
		i.queue.Store(new(queue.(priorityqueue.PriorityQueue[reconcile.Request])))
		return nil
	})
	return builder.ControllerManagedBy(mgr).For(kind).WatchesRawSource(start).
		WatchesMetadata(&corev1.Namespace{}, OnChange(func(namespace client.Object) {
			i.Enqueue(NormalPriority, Namespace(namespace.GetName()))
		})).
		WatchesMetadata(&corev1.Secret{}, OnChange(func(secret client.Object) {
			i.Enqueue(NormalPriority, Reference("Secret", secret.GetNamespace(), secret.GetName()))
		}))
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
