package managed

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// Setup adds the kind's controller to a manager.
func (k *Kind[R]) Setup(mgr manager.Manager, o *operator.Operator) error {
	b, indexed, err := o.NewController(mgr, k.newResource(), k.List, func(object client.Object) []string {
		return k.indexKeys(o.BrokerOf(object.(R)), object.(R))
	})
	if err != nil {
		return err
	}
	r := &reconciler[R]{Operator: o, kind: k, index: indexed, backoff: ratelimit.NewBackoff()}
	o.Kinds[k.Object] = operator.KindInfo{List: k.List, ShownAsManaged: k.ShownAsManaged, Index: indexed, EnqueueDue: r.enqueueDue}
	o.OnObjectChange(r.objectChanged)
	if k.ShownAsManaged {
		b = b.Watches(k.newResource(), r.onMarkChange())
	}
	return b.Watches(k.newResource(), index.OnChange(r.resourceChanged)).Complete(r)
}

// enqueueDue is for a new view, after which every resource is reconciled. With many, that takes a while.
func (r *reconciler[R]) enqueueDue(broker types.NamespacedName, view *brokerclient.View) {
	for _, resource := range index.Cached[R](r.index, index.OnBroker(broker)) {
		if !r.looksSettled(resource, broker, view) {
			r.index.EnqueueObject(index.DuePriority, resource)
		}
	}
}

func (r *reconciler[R]) looksSettled(resource R, broker types.NamespacedName, view *brokerclient.View) bool {
	ready := conditions.ReadyOf(resource)
	if ready.Reason != v1beta1.ReasonReady || ready.ObservedGeneration != resource.GetGeneration() {
		return false
	}
	applied := operator.Recorded(r.kind.Object, broker, operator.Enforced(resource))
	// What gives access may have to be revoked, which its record cannot show.
	if applied == nil || tenancy.IsRevocable(applied.Key()) {
		return false
	}
	found := view.Cached(applied.Key())
	return found != nil && len(topology.Compare(found, applied)) == 0
}

// objectChanged enqueues the resources that stand for an object on a broker, need it or observe it.
func (r *reconciler[R]) objectChanged(priority int, broker types.NamespacedName, key brokerclient.Key) {
	r.index.Enqueue(priority, index.Object(broker, key))
	if key.Kind == r.kind.Object {
		r.index.Enqueue(priority, r.kind.anyObject(broker))
	}
	if r.kind.ObservedBy != nil {
		if own, ok := r.kind.ObservedBy(key); ok {
			r.index.Enqueue(index.LowPriority, index.Object(broker, own))
		}
	}
}

// resourceChanged enqueues the other claimants of a resource's object and, where that object decides who has
// access, everything that uses it.
func (r *reconciler[R]) resourceChanged(changed client.Object) {
	resource := changed.(R)
	broker := r.BrokerOf(resource)
	for _, key := range r.kind.objectKeys(broker, resource) {
		switch {
		case key.Name == "":
		case r.kind.Exclusive, tenancy.IsRevocable(key):
			r.ObjectChanged(index.LowPriority, broker, key)
		default:
			r.index.Enqueue(index.LowPriority, index.Object(broker, key))
		}
	}
	if r.kind.Dependents != nil {
		r.Enqueue(index.NormalPriority, r.kind.Dependents(broker, resource)...)
	}
}

// onMarkChange tells a Broker's session when a resource starts or stops enforcing an object there, or changes its exports.
func (r *reconciler[R]) onMarkChange() handler.Funcs {
	enforced := func(object client.Object) *v1beta1.Record { return operator.Enforced(object.(R)) }
	changed := func(record *v1beta1.Record) {
		if record == nil {
			return
		}
		if connection, _ := r.Sessions.Get(operator.RecordedBroker(record)); connection.Session != nil {
			connection.Session.MarksChanged()
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ index.WorkQueue) {
			if !e.IsInInitialList { // which every session's first marks have
				changed(enforced(e.Object))
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ index.WorkQueue) {
			if before, now := enforced(e.ObjectOld), enforced(e.ObjectNew); !reflect.DeepEqual(before, now) ||
				!slices.Equal(operator.ExportedTo(e.ObjectOld), operator.ExportedTo(e.ObjectNew)) {
				changed(before)
				changed(now)
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ index.WorkQueue) { changed(enforced(e.Object)) },
	}
}
