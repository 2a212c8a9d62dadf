package managed

import (
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/controllers/internal/tenants"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// reconciler reconciles the resources of one kind.
type reconciler[R v1beta1.Resource] struct {
	*operator.Operator
	kind    *Kind[R]
	index   *index.Index
	backoff ratelimit.Backoff
	// retries maps a request to its *retryState, while its resource is not Ready. Only that request's worker uses the value.
	retries sync.Map
}

// retryState is all that the operator remembers of a resource between reconciliations. Losing it is harmless.
type retryState struct {
	reservations ratelimit.Reservations
	failures     ratelimit.Failures
}

// Reconciliation is one run of the loop for one resource.
type Reconciliation[R v1beta1.Resource] struct {
	*tenants.Tenant
	// Resource has the status that will be written.
	Resource R
	// InputChanged is for Resolve to say that something beside the spec has changed what is wanted, so that a write is no repair.
	InputChanged bool
	// AfterApply is for Resolve to ask for a further step, once the broker has the object as wanted.
	AfterApply func(context.Context) error
	// Warnings are added to the message for Ready.
	Warnings []string
	// Trouble is for Observe to say what keeps an object that is as specified from doing its job.
	Trouble Trouble
	// Events are normal Events, from reason to note, that are recorded once the status that goes with them is written.
	Events map[string]string

	*retryState
	kind   *Kind[R]
	status *v1beta1.ObjectStatus
	// stored is the resource as the API server has it.
	stored R
	// unlock runs only after the status is written, so that the next to decide about the object sees it.
	unlock func()
	// observed is the object as the broker last showed it.
	observed brokerclient.Object
	// wrote is set once the broker has been asked for a change.
	wrote bool
	// invalidSelector is set when the namespace's access cannot be decided. The reconciliation is then read-only.
	invalidSelector error
}

// Trouble is a warning in the message for Ready, and a warning Event when it begins. The zero value is none.
type Trouble struct{ Reason, Note string }

// Reconcile applies or finalizes a resource, and then writes its status once.
func (c *reconciler[R]) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// A stop lets the reconciliation finish, so that what it did to the broker is recorded.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), operator.ReconcileTimeout)
	defer cancel()
	c.awaitBrokerAtStart(ctx, request)
	resource := c.kind.newResource()
	err := c.Client.Get(ctx, request.NamespacedName, resource)
	if err == nil && !operator.IsFinalized(resource) {
		err = c.reconcile(ctx, request, resource)
	} else {
		err = client.IgnoreNotFound(err)
	}
	if err == nil {
		c.retries.Delete(request)
	}
	return c.backoff.Result(request, err)
}

// awaitBrokerAtStart is only for a resource that was Ready, and so has a Broker that is likely to answer.
func (c *reconciler[R]) awaitBrokerAtStart(ctx context.Context, request reconcile.Request) {
	if c.Start.IsOver() {
		return
	}
	resource := c.kind.newResource()
	if c.Cache.Get(ctx, request.NamespacedName, resource) == nil && conditions.ReadyOf(resource).Reason == v1beta1.ReasonReady {
		c.Start.Await(ctx, c.BrokerOf(resource))
	}
}

func (c *reconciler[R]) reconcile(ctx context.Context, request reconcile.Request, resource R) error {
	state, _ := c.retries.LoadOrStore(request, &retryState{reservations: ratelimit.Reservations{}})
	r := &Reconciliation[R]{
		Tenant:   tenants.New(c.Operator, c.BrokerOf(resource), resource.GetNamespace()),
		Resource: resource, Events: map[string]string{},
		retryState: state.(*retryState), kind: c.kind, status: resource.GetObjectStatus(), stored: resource.DeepCopyObject().(R), unlock: func() {},
	}
	defer func() {
		r.unlock()
		r.Close()
	}()
	if resource.GetDeletionTimestamp() == nil {
		return r.report(ctx, r.conclude(ctx, r.unlessRevocationIsDue(ctx, r.apply(ctx))))
	}
	if err := r.finalize(ctx); err != nil {
		return r.report(ctx, err)
	}
	return nil
}

// Delay is ratelimit.Limiter.Delay with this resource's reservations.
func (r *Reconciliation[R]) Delay(limit *ratelimit.Limit, subject any) time.Duration {
	return r.Limiter.Delay(limit, subject, r.reservations)
}

// lock keeps other resources from deciding about these objects, and about those on record, until the reconciliation ends.
func (r *Reconciliation[R]) lock(keys ...brokerclient.Key) {
	r.unlock = r.Lock(r.BrokerName, append(r.recordedKeys(), keys...)...)
}
