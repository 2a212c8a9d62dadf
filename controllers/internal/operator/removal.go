package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/api/v1beta1"
)

const (
	// releasePage is how many resources are listed at once, and releaseWorkers how many are patched at once.
	releasePage    = 500
	releaseWorkers = 16
)

// IsDeleted reports whether a Deployment is going or gone.
func (o *Operator) IsDeleted(ctx context.Context, name types.NamespacedName) (bool, error) {
	deployment := &appsv1.Deployment{}
	err := o.Live.Get(ctx, name, deployment)
	return apierrors.IsNotFound(err) || deployment.DeletionTimestamp != nil, client.IgnoreNotFound(err)
}

// RemoveFinalizers lets every resource be deleted without the operator. It touches no broker. The controllers must have stopped.
func (o *Operator) RemoveFinalizers(ctx context.Context) (err error) {
	for _, kind := range o.Kinds {
		err = errors.Join(err, o.removeFinalizersOf(ctx, kind.List))
	}
	if err == nil {
		log.FromContext(ctx).Info("removed the finalizers, since the operator is being uninstalled")
	}
	return err
}

func (o *Operator) removeFinalizersOf(ctx context.Context, list client.ObjectList) error {
	kind, err := apiutil.GVKForObject(list, o.Live.Scheme())
	if err != nil {
		return err
	}
	var patches errgroup.Group
	patches.SetLimit(releaseWorkers)
	for next := ""; ; {
		page := &metav1.PartialObjectMetadataList{}
		page.SetGroupVersionKind(kind)
		err := o.Live.List(ctx, page, client.Limit(releasePage), client.Continue(next))
		for i := range page.Items {
			patches.Go(func() error { return o.removeFinalizer(ctx, &page.Items[i]) })
		}
		if next = page.Continue; next == "" || err != nil {
			return errors.Join(client.IgnoreNotFound(err), patches.Wait())
		}
	}
}

// removeFinalizer takes an invalid patch to mean that another copy of the operator was first.
func (o *Operator) removeFinalizer(ctx context.Context, resource *metav1.PartialObjectMetadata) error {
	i := slices.Index(resource.Finalizers, v1beta1.Finalizer)
	if i < 0 {
		return nil
	}
	patch := fmt.Appendf(nil, `[{"op": "test", "path": "/metadata/finalizers/%d", "value": %q}, {"op": "remove", "path": "/metadata/finalizers/%[1]d"}]`, i, v1beta1.Finalizer)
	if err := o.Live.Patch(ctx, resource, client.RawPatch(types.JSONPatchType, patch)); !apierrors.IsInvalid(err) {
		return client.IgnoreNotFound(err)
	}
	return nil
}
