package managed

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/operator"
)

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
