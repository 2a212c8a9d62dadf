package controllers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

const reconcileTimeout = 2 * time.Minute

// loop reconciles the resources of one kind.
type loop[R v1beta1.Resource] struct {
	*operator
	kind    *kind[R]
	retries backoff
	// pacing maps a request to its *pacing. Only the reconcile of that request uses the value.
	pacing sync.Map
}

// pacing is all that the operator remembers of a resource between reconciles. Losing it is harmless.
type pacing struct {
	write, repair          turn
	repairs                *rate.Limiter
	dependencies, teardown grace
	setback                setback
}

// pass is one reconcile of one resource.
type pass[R v1beta1.Resource] struct {
	scope
	kind     *kind[R]
	resource R
	status   *v1beta1.ObjectStatus
	// saved is the resource as the API server has it.
	saved  R
	pacing *pacing
	// wrote is set once the pass has asked the broker for a change.
	wrote bool
	// frozen is the refusal for want of a valid selector, under which the pass only watches.
	frozen error
}

func addLoop[R v1beta1.Resource](ctx context.Context, mgr manager.Manager, o *operator, k *kind[R]) error {
	l := &loop[R]{operator: o, kind: k, retries: newBackoff()}
	o.loops[k.object] = &waker{cache: o.cache, newList: k.newList}
	err := o.cache.IndexField(ctx, k.newResource(), topicIndex, func(object client.Object) []string {
		return k.topics(o.brokerOf(object.(R)), object.(R))
	})
	if err != nil {
		return err
	}
	b := builder.ControllerManagedBy(mgr).
		For(k.newResource()).
		Watches(k.newResource(), onChange(l.wakeRelated)).
		WatchesRawSource(o.loops[k.object]).
		WatchesMetadata(&corev1.Namespace{}, onChange(func(namespace metav1.Object) {
			o.loops[k.object].wake(routine, namespaceTopic(namespace.GetName()))
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: newBackoff()})
	if slices.Contains(markedKinds, k.object) {
		b = b.Watches(k.newResource(), o.onMarkChange())
	}
	if k.object == brokerclient.KindUser {
		b = b.WatchesMetadata(&corev1.Secret{}, onChange(func(secret metav1.Object) {
			o.loops[k.object].wake(urgent, secretTopic(secret.GetNamespace(), secret.GetName()))
		}))
	}
	return b.Complete(l)
}

// wakeRelated wakes the resources that claim the same object as one that changed and, if that one
// gives a namespace the object, those that use it.
func (l *loop[R]) wakeRelated(changed metav1.Object) {
	resource := changed.(R)
	broker := l.brokerOf(resource)
	for _, key := range l.kind.keys(broker, resource) {
		switch {
		case key.Name == "":
		case l.kind.private, tenancy.IsRevocable(key):
			l.objectChanged(routine, broker, key)
		default:
			l.loops[key.Kind].wake(routine, objectTopic(broker, key))
		}
	}
	if l.kind.dependents != nil {
		kind, topics := l.kind.dependents(broker, resource)
		l.loops[kind].wake(urgent, topics...)
		l.ledgers.wake(urgent, topics...)
	}
}

// Reconcile observes, compares, acts and reads back, and then writes the status once.
func (l *loop[R]) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// A stop lets the reconcile finish, so that what it did to the broker is recorded.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reconcileTimeout)
	defer cancel()
	resource := l.kind.newResource()
	err := l.cached.Get(ctx, request.NamespacedName, resource)
	if apierrors.IsNotFound(err) || finalized(resource) {
		l.pacing.Delete(request)
		l.retries.Forget(request)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}

	p := l.newPass(request, resource)
	defer p.letGo()
	if resource.GetDeletionTimestamp() != nil {
		err = p.finalize(ctx)
	} else {
		err = p.apply(ctx)
	}
	err = asProblem(p.brokerName, err)
	wait, reportErr := p.report(ctx, err)
	if wait > 0 {
		return reconcile.Result{RequeueAfter: wait, Priority: new(routine)}, nil
	}
	return nextTry(l.retries, request, cmp.Or(reportErr, err))
}

func (l *loop[R]) newPass(request reconcile.Request, resource R) *pass[R] {
	paced, _ := l.pacing.LoadOrStore(request, &pacing{})
	return &pass[R]{
		scope:    scope{operator: l.operator, namespace: resource.GetNamespace(), brokerName: l.brokerOf(resource)},
		kind:     l.kind,
		resource: resource,
		status:   resource.GetObjectStatus(),
		saved:    resource.DeepCopyObject().(R),
		pacing:   paced.(*pacing),
	}
}

// asProblem words a failed call to a broker for the resource's status.
func asProblem(broker types.NamespacedName, err error) error {
	if refusal, ok := errors.AsType[*brokerclient.RefusedError](err); ok {
		return notReady(v1beta1.ReasonRejected, "the broker refused: %s", refusal).retried()
	}
	if errors.Is(err, brokerclient.ErrNotFound) {
		return notReady(v1beta1.ReasonWaitingForDependency, "the broker lacks something that it had listed, and is asked again: %s", err).retried()
	}
	if lost, ok := errors.AsType[*brokerclient.NoAnswerError](err); ok {
		return notReady(v1beta1.ReasonBrokerUnreachable, "a call to Broker %s failed and is being retried: %s", broker, lost).retried()
	}
	return err
}

// lock keeps other resources from deciding about the objects that this one has on record, or wants.
func (p *pass[R]) lock(wanted brokerclient.Object) {
	p.held = append(p.held, p.locks.lock(p.lockNames(wanted)))
}

func (p *pass[R]) lockNames(wanted brokerclient.Object) (names []string) {
	for _, object := range append(p.records(), wanted) {
		if object != nil {
			names = append(names, objectTopic(p.brokerName, object.Key()))
		}
	}
	return names
}
