package brokers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/controllers/internal/conditions"
)

// claim gives a pod's claim, which is empty if there is none.
func (r *reconciler) claim(ctx context.Context, broker *v1beta1.Broker, ordinal int32) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{}
	return claim, client.IgnoreNotFound(r.Live.Get(ctx, client.ObjectKey{Namespace: broker.Namespace, Name: workload.ClaimName(broker, ordinal)}, claim))
}

// countVolumes gives how many pods it takes to reach every claim that has a volume.
func (r *reconciler) countVolumes(ctx context.Context, broker *v1beta1.Broker) (int32, error) {
	for pods := int32(workload.MostPods); pods > 0; pods-- {
		if claim, err := r.claim(ctx, broker, pods-1); err != nil || hasVolume(claim) {
			return pods, err
		}
	}
	return 0, nil
}

// hasVolume is also true of a claim that is being restored.
func hasVolume(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" || claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil
}

// applyClaims does to the claims what a StatefulSet's template cannot, since that never changes.
func (r *reconciler) applyClaims(ctx context.Context, broker *v1beta1.Broker, pods int32) error {
	size := workload.StorageSize(broker)
	for ordinal := range pods {
		claim, err := r.claim(ctx, broker, ordinal)
		if err != nil {
			return err
		}
		wanted := claim.DeepCopy()
		workload.KeepFromPruning(wanted)
		// A new claim has the template's size, and can grow only once it is bound. Its pod's start brings the Broker back here.
		grows := ordinal < broker.Spec.Replicas && claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(size) < 0
		if grows {
			wanted.Spec.Resources.Requests[corev1.ResourceStorage] = size
		}
		if claim.UID == "" || equality.Semantic.DeepEqual(claim, wanted) {
			continue
		}
		err = r.Live.Patch(ctx, wanted, client.MergeFrom(claim))
		refused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err)
		if refused && grows {
			return conditions.NotReady(v1beta1.ReasonRejected, "the volume cannot grow to %s, so allow expansion in its class or restore storage.size: %s", &size, err).WithRetry()
		}
		if !refused && client.IgnoreNotFound(err) != nil { // the broker runs as well without the annotations
			return err
		}
	}
	return nil
}
