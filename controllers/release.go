package controllers

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// blockedRecheck is the time between tries of a blocked deletion: no event says that a queue has drained.
const blockedRecheck = 2 * time.Second

// finalized reports whether the operator is done with a resource that another finalizer still holds.
func finalized(resource client.Object) bool {
	return resource.GetDeletionTimestamp() != nil && !controllerutil.ContainsFinalizer(resource, v1beta1.Finalizer)
}

// finalize removes a deleted resource's object, if that is its to remove, and then lets the resource go.
func (p *pass[R]) finalize(ctx context.Context) error {
	if err := p.cleanUp(ctx); err != nil {
		return err
	}
	if err := p.removeFinalizer(ctx); err != nil {
		return err
	}
	return errFinalized
}

func (p *pass[R]) cleanUp(ctx context.Context) error {
	lives, err := p.brokerLivesOn(ctx)
	retains, suspended := p.kind.retains != nil && p.kind.retains(p.resource), p.resource.GetTarget().Suspend
	if lives && (retains || suspended) {
		err = p.enterRecords(ctx)
	}
	switch {
	case err != nil:
		return err
	case retains:
		return p.retain(ctx)
	case suspended, !lives:
		return nil
	}
	if reach, err := p.reachBroker(ctx); !reach {
		return err
	}
	if err := p.suspectUnrecorded(ctx); err != nil {
		return err
	}
	p.lock(nil)
	if err := p.settle(ctx); err != nil || p.applied() == nil {
		return err
	}
	left, err := p.release(ctx, p.applied())
	if left != "" {
		p.events.normal(p.resource, eventLeft, "left %s on the broker: %s", p.applied().Key(), left)
	}
	return err
}

// suspectUnrecorded takes the spec's object as pending when there is a finalizer but no record.
// The finalizer comes just before the first write, and the operator may have died just after that.
func (p *pass[R]) suspectUnrecorded(ctx context.Context) error {
	if p.kind.private || p.applied() != nil || p.pending() != nil {
		return nil
	}
	wanted, err := p.kind.want(ctx, &p.scope, p.resource)
	if err == nil {
		_, err = p.prepare(ctx, wanted)
	}
	if err == nil {
		p.status.Pending, err = p.newRecord(wanted)
	}
	if errors.As(err, new(*problem)) {
		return nil // such a spec made nothing
	}
	return err
}

// brokerLivesOn is false when the Broker is going or gone.
func (p *pass[R]) brokerLivesOn(ctx context.Context) (bool, error) {
	if doomed, err := p.terminating(ctx, p.brokerName.Namespace); doomed || err != nil {
		return false, err
	}
	err := p.findBroker(ctx)
	return err == nil, ignoreReason(err, v1beta1.ReasonWaitingForBroker)
}

// reachBroker connects, unless the namespace has lost its access.
func (p *pass[R]) reachBroker(ctx context.Context) (bool, error) {
	if err := p.place(p.resource); err != nil {
		return false, nil // it has no record, and has made nothing
	}
	unreachable := p.connect()
	if may, err := p.mayRemove(ctx); !may {
		return false, err
	}
	return unreachable == nil, unreachable
}

func (p *pass[R]) mayRemove(ctx context.Context) (bool, error) {
	if p.hasRevocable() || p.kind.credential && len(p.records()) > 0 {
		return true, nil // it holds no data
	}
	err := p.admitToVhost(ctx)
	if err == nil && p.frozen != nil {
		return false, blocked("%s", errors.Unwrap(p.frozen))
	}
	return err == nil, ignoreReason(err, v1beta1.ReasonNotAllowed)
}

func ignoreReason(err error, reason string) error {
	if hasReason(err, reason) {
		return nil
	}
	return err
}

func (p *pass[R]) retain(ctx context.Context) error {
	applied := p.applied()
	if applied == nil {
		return nil
	}
	p.lock(nil)
	if p.kind.retain != nil {
		if err := p.kind.retain(ctx, &p.scope, applied); err != nil {
			return err
		}
	}
	p.events.normal(p.resource, eventLeft, "left %s on the broker: deletionPolicy is retain", applied.Key())
	return nil
}

// release removes an object that the resource holds. If it leaves the object instead, it says why.
func (p *pass[R]) release(ctx context.Context, held brokerclient.Object) (left string, err error) {
	key := held.Key()
	if topology.BuiltIn(key) || p.isOwnAccount(key) {
		return "the broker or the operator needs it", nil
	}
	if key == brokerclient.VhostKey(tenancy.NamespaceVhost(p.namespace)) {
		return "it is the namespace's own", nil
	}
	p.view.Invalidate(key)
	found, err := p.view.Find(ctx, key)
	if found == nil {
		return "", err
	}
	if err := p.observe(ctx, found); err != nil {
		return "", err
	}
	if len(topology.Compare(found, held).Immutable(p.view.Info)) > 0 {
		return "something else has taken its name", nil
	}
	if left, err = p.handOver(ctx, found); left != "" || err != nil {
		return left, err
	}
	if p.kind.remove != nil {
		err = p.kind.remove(ctx, &p.scope, p.resource, found)
	} else {
		err = p.view.Delete(ctx, found)
	}
	if spared, ok := errors.AsType[sparedError](err); ok {
		return string(spared), nil
	}
	if err != nil {
		return "", err
	}
	p.view.Changed(key)
	if p.resource.GetDeletionTimestamp() != nil {
		p.events.normal(p.resource, eventDeleted, "deleted %s", key)
	}
	return "", nil
}

// sparedError is how a kind's remove says that the object stays and the resource may go.
type sparedError string

func (s sparedError) Error() string { return string(s) }

// handOver says which other resource keeps an object, and waits for one that is about to adopt it.
func (p *pass[R]) handOver(ctx context.Context, found brokerclient.Object) (string, error) {
	rivals, err := p.rivals(ctx, found.Key())
	if err != nil {
		return "", err
	}
	for _, rival := range rivals {
		alike := len(topology.Compare(found, rival.object)) == 0
		if rival.holds || rival.pending && alike {
			return describe(rival.resource) + " still declares it", nil
		}
		ready := readyCondition(&rival.resource.GetObjectStatus().Status)
		if alike && (ready.ObservedGeneration != rival.resource.GetGeneration() || !stalled(ready.Reason)) {
			return "", notReady(v1beta1.ReasonProgressing, "waiting for %s to adopt %s", describe(rival.resource), found.Key()).retried()
		}
	}
	return "", nil
}

// blocked is the problem of a deletion that has to wait.
func blocked(format string, args ...any) error {
	return notReady(v1beta1.ReasonDeletionBlocked, format, args...).recheckedAfter(blockedRecheck)
}

func (p *pass[R]) addFinalizer(ctx context.Context) error {
	return p.patchFinalizers(ctx, controllerutil.AddFinalizer)
}

// removeFinalizer returns once the cache shows it. The last write to a resource gets no new version
// for the client to wait for, and two that share an object would each see the other still holding it.
func (p *pass[R]) removeFinalizer(ctx context.Context) error {
	if err := p.patchFinalizers(ctx, controllerutil.RemoveFinalizer); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 2*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		cached := p.kind.newResource()
		err := p.cache.Get(ctx, client.ObjectKeyFromObject(p.resource), cached)
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return cached.GetUID() != p.resource.GetUID() || finalized(cached), err
	})
}

// patchFinalizers fails if the resource has changed since it was read.
func (p *pass[R]) patchFinalizers(ctx context.Context, change func(client.Object, string) bool) error {
	changed := p.saved.DeepCopyObject().(R)
	if !change(changed, v1beta1.Finalizer) {
		return nil
	}
	return p.cached.Patch(ctx, changed, client.MergeFromWithOptions(p.saved, client.MergeFromWithOptimisticLock{}))
}
