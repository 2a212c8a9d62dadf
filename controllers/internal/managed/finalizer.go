package managed

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// Orphaned says why an object stays on the broker although its resource goes.
type Orphaned string

func (o Orphaned) Error() string { return string(o) }

// finalize deletes or orphans a deleted resource's object, and then removes the finalizer.
func (r *Reconciliation[R]) finalize(ctx context.Context) error {
	err := r.deleteApplied(ctx)
	if orphaned, ok := errors.AsType[Orphaned](err); ok {
		r.Event(r.Resource, "Left", "left %s on the broker: %s", r.Applied().Key(), orphaned)
	} else if err != nil {
		return err
	}
	return r.removeFinalizer(ctx)
}

func (r *Reconciliation[R]) deleteApplied(ctx context.Context) error {
	brokerStays, err := r.brokerStays(ctx)
	retains, suspended := topology.Retains(r.Resource), r.Resource.GetTarget().Suspend
	if brokerStays && (retains || suspended) {
		err = r.AddToLedger(ctx, r.recordedKeys()...)
	}
	switch {
	case err != nil:
		return err
	case retains:
		return r.retain(ctx)
	case suspended, !brokerStays, r.FindVhost(r.Resource) != nil: // one that has no vhost has made nothing
		return nil
	}
	unreachable := r.Connect(ctx)
	if may, err := r.mayDelete(ctx); !may {
		return err
	}
	if unreachable != nil {
		return unreachable
	}
	if err := r.recoverPending(ctx); err != nil {
		return err
	}
	r.lock()
	if err := r.resolvePending(ctx); err != nil || r.Applied() == nil {
		return err
	}
	return r.delete(ctx, r.Applied())
}

// brokerStays is false when the Broker is going or gone.
func (r *Reconciliation[R]) brokerStays(ctx context.Context) (bool, error) {
	if terminating, err := r.IsTerminating(ctx, r.BrokerName.Namespace); terminating || err != nil {
		return false, err
	}
	err := r.FindBroker(ctx)
	return err == nil, conditions.Ignore(err, v1beta1.ReasonWaitingForBroker)
}

// mayDelete is false if the namespace has lost its access, and the object may hold data.
func (r *Reconciliation[R]) mayDelete(ctx context.Context) (bool, error) {
	if r.hasRevocable() || r.kind.Credential && len(r.recordedKeys()) > 0 {
		return true, nil
	}
	err := r.checkAccess(ctx)
	if err == nil && r.invalidSelector != nil {
		return false, conditions.DeletionBlocked("%s", r.invalidSelector)
	}
	return err == nil, conditions.Ignore(err, v1beta1.ReasonNotAllowed)
}

func (r *Reconciliation[R]) retain(ctx context.Context) error {
	applied := r.Applied()
	if applied == nil {
		return nil
	}
	r.lock()
	if r.kind.Retained != nil {
		if err := r.kind.Retained(ctx, r, applied); err != nil {
			return err
		}
	}
	return Orphaned("deletionPolicy is retain")
}

// delete deletes an object that the resource has applied. It returns Orphaned if the object has to stay.
// What blocks a deletion, such as a queue's messages, is in each kind's own Delete.
func (r *Reconciliation[R]) delete(ctx context.Context, applied brokerclient.Object) error {
	key := applied.Key()
	if topology.BuiltIn(key) || r.View.IsOwnAccount(key) {
		return Orphaned("the broker or the operator needs it")
	}
	found, err := r.View.Refresh(ctx, key)
	if found == nil {
		return err
	}
	if err := r.observe(ctx, found); err != nil {
		return err
	}
	if topology.Decide(found, applied, r.View.Info).Action == topology.Mismatch {
		return Orphaned("something else has taken its name")
	}
	if err := r.checkUnclaimed(ctx, found); err != nil {
		return err
	}
	if r.kind.Delete != nil {
		err = r.kind.Delete(ctx, r, found)
	} else {
		err = r.View.Delete(ctx, found)
	}
	if err != nil {
		return err
	}
	r.View.Changed(key)
	if r.Resource.GetDeletionTimestamp() != nil {
		r.Event(r.Resource, "Deleted", "deleted %s", key)
	}
	return nil
}

// checkUnclaimed returns Orphaned if another resource keeps an object, and waits for one that is about to adopt it.
func (r *Reconciliation[R]) checkUnclaimed(ctx context.Context, found brokerclient.Object) error {
	others, err := r.OtherClaims(ctx, found.Key())
	if err != nil {
		return err
	}
	for _, other := range others {
		alike := len(topology.Compare(found, other.Object)) == 0
		if other.Applied || other.Pending && alike {
			return Orphaned(operator.Describe(other.Resource) + " still declares it")
		}
		ready := conditions.ReadyOf(other.Resource)
		if alike && (ready.ObservedGeneration != other.Resource.GetGeneration() || !conditions.IsStalled(ready.Reason)) {
			return conditions.NotReady(v1beta1.ReasonProgressing, "waiting for %s to adopt %s", operator.Describe(other.Resource), found.Key()).WithRetry()
		}
	}
	return nil
}

// OrphanIfTerminating gives up a deletion that something other than messages blocks, if the namespace is waiting for it.
func (r *Reconciliation[R]) OrphanIfTerminating(ctx context.Context, obstacle string) error {
	terminating, err := r.IsTerminating(ctx, r.Resource.GetNamespace())
	if terminating {
		return Orphaned("its namespace is being deleted, and " + obstacle)
	}
	return err
}

func (r *Reconciliation[R]) addFinalizer(ctx context.Context) error {
	if controllerutil.ContainsFinalizer(r.stored, v1beta1.Finalizer) {
		return nil
	}
	return r.patchFinalizers(ctx, controllerutil.AddFinalizer)
}

// removeFinalizer returns once the cache shows it. The last write to a resource gets no new version
// for the client to wait for, and two that share an object would each see the other still holding it.
func (r *Reconciliation[R]) removeFinalizer(ctx context.Context) error {
	if err := r.patchFinalizers(ctx, controllerutil.RemoveFinalizer); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 2*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		cached := r.kind.newResource()
		err := r.Cache.Get(ctx, client.ObjectKeyFromObject(r.Resource), cached)
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return cached.GetUID() != r.Resource.GetUID() || operator.IsFinalized(cached), err
	})
}

// patchFinalizers fails if the resource has changed since it was read.
func (r *Reconciliation[R]) patchFinalizers(ctx context.Context, change func(client.Object, string) bool) error {
	changed := r.stored.DeepCopyObject().(R)
	change(changed, v1beta1.Finalizer)
	return r.Client.Patch(ctx, changed, client.MergeFromWithOptions(r.stored, client.MergeFromWithOptimisticLock{}))
}
