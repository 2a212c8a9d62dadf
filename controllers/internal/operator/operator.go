// Package operator is what all controllers share: the clients of the API server, the sessions with brokers, the
// rate limiter, and the locks on brokers' objects.
package operator

import (
	"context"
	"time"

	"github.com/moby/locker"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/controllers/internal/sessions"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Name is the operator as a field manager, as the source of Events, and in ManagedByLabel.
const Name = "warren-operator"

// ManagedByLabel marks every object that the operator makes.
const ManagedByLabel = "app.kubernetes.io/managed-by"

// ReconcileTimeout bounds one reconciliation.
const ReconcileTimeout = 2 * time.Minute

// Operator is filled in before any controller runs, and its fields do not change afterwards.
type Operator struct {
	// DefaultBroker serves the resources that have no brokerRef.
	DefaultBroker types.NamespacedName
	// Client reads from the cache, and waits for that to show its own writes. Cache does not wait.
	Client client.Client
	Cache  client.Reader
	// Live is for Secrets and the workload, of which only metadata is cached.
	Live     client.Client
	Recorder events.EventRecorder
	Sessions sessions.Pool
	Start    sessions.Start
	Limiter  ratelimit.Limiter
	// Kinds has every kind of resource but Broker, by the kind of object that it stands for.
	Kinds map[brokerclient.Kind]KindInfo
	// Ledgers has the ConfigMaps of package tenants.
	Ledgers *index.Index

	indexes   []*index.Index
	listeners []ObjectListener
	locks     locker.Locker
}

// KindInfo is what the other controllers know of a kind of resource.
type KindInfo struct {
	// List is an empty list of the kind.
	List client.ObjectList
	// ShownAsManaged says that a broker's web page shows the kind's objects as managed.
	ShownAsManaged bool
	Index          *index.Index
	// EnqueueDue puts ahead of the others those of a Broker's resources that plainly have something to do.
	EnqueueDue func(broker types.NamespacedName, view *brokerclient.View)
}

// ObjectListener is told that an object on a broker has changed, and with which priority to reconcile.
type ObjectListener func(priority int, broker types.NamespacedName, key brokerclient.Key)

// NewController begins the controller of a kind whose objects have these index keys, and gives their index too.
func (o *Operator) NewController(mgr manager.Manager, kind client.Object, empty client.ObjectList, keys client.IndexerFunc) (*builder.Builder, *index.Index, error) {
	indexed, err := index.New(mgr, kind, empty, keys)
	if err != nil {
		return nil, nil, err
	}
	o.indexes = append(o.indexes, indexed)
	options := controller.Options{MaxConcurrentReconciles: 4 * sessions.SlotsPerBroker, RateLimiter: ratelimit.NewBackoff()}
	return indexed.NewController(mgr, kind).WithOptions(options), indexed, nil
}

// Enqueue has every controller reconcile what has one of the index keys.
func (o *Operator) Enqueue(priority int, keys ...string) {
	for _, indexed := range o.indexes {
		indexed.Enqueue(priority, keys...)
	}
}

// OnObjectChange adds a listener to those that ObjectChanged calls.
func (o *Operator) OnObjectChange(listener ObjectListener) {
	o.listeners = append(o.listeners, listener)
}

// ObjectChanged tells the controllers that an object on a broker has changed.
func (o *Operator) ObjectChanged(priority int, broker types.NamespacedName, key brokerclient.Key) {
	for _, listener := range o.listeners {
		listener(priority, broker, key)
	}
}

// Recounted tells only the resources that stand for an object that its counts have changed.
func (o *Operator) Recounted(broker types.NamespacedName, key brokerclient.Key) {
	o.Kinds[key.Kind].Index.Enqueue(index.LowPriority, index.Object(broker, key))
}

// Lock lets one reconciliation at a time decide about these objects. Everyone takes them in the same order.
func (o *Operator) Lock(broker types.NamespacedName, keys ...brokerclient.Key) (unlock func()) {
	names := sets.New[string]()
	for _, key := range keys {
		names.Insert(index.Object(broker, key))
	}
	for _, name := range sets.List(names) {
		o.locks.Lock(name)
	}
	return func() {
		for name := range names {
			_ = o.locks.Unlock(name) // it fails only for a name that is not locked
		}
	}
}

// Namespace is empty for one so new that the cache lacks it. Its arrival enqueues its resources.
func (o *Operator) Namespace(ctx context.Context, name string) (*metav1.PartialObjectMetadata, error) {
	metadata := &metav1.PartialObjectMetadata{}
	metadata.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return metadata, client.IgnoreNotFound(o.Cache.Get(ctx, client.ObjectKey{Name: name}, metadata))
}

// IsTerminating reports whether a namespace is being deleted.
func (o *Operator) IsTerminating(ctx context.Context, namespace string) (bool, error) {
	metadata, err := o.Namespace(ctx, namespace)
	return metadata.DeletionTimestamp != nil, err
}
