package workload

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warrenmq/warren/api/v1beta1"
)

const dataVolume = "data"

// ClaimName names the claim of one of a Broker's pods.
func ClaimName(broker *v1beta1.Broker, ordinal int32) string {
	return dataVolume + "-" + PodName(broker, ordinal)
}

// StorageSize is the least size of each pod's volume.
func StorageSize(broker *v1beta1.Broker) resource.Quantity {
	if storage := broker.Spec.Storage; storage != nil && storage.Size != nil {
		return *storage.Size
	}
	return resource.MustParse("10Gi")
}

// ShapeStatefulSet makes a StatefulSet run the Broker. The password is the administrator's: the
// broker reads it when it starts, so a new one restarts the pods.
func ShapeStatefulSet(set *appsv1.StatefulSet, broker *v1beta1.Broker, image, password string, peers Peers) {
	label(&set.ObjectMeta, broker)
	if set.CreationTimestamp.IsZero() {
		setImmutableFields(set, broker)
	}
	set.Spec.Replicas = new(peers.Pods)
	set.Spec.MinReadySeconds = 0
	set.Spec.Ordinals = nil
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
		WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
	}
	rolling := cmp.Or(set.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
	rolling.Partition = new(int32(0))
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: rolling}
	set.Spec.Template = podTemplate(broker, image, password, set.Spec.Template.Annotations)
	if peers.Replicated() {
		// The operator deletes the pods, since only it knows which one the cluster can spare.
		set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
		addPeers(&set.Spec.Template, broker, peers.Secret)
	}
}

func setImmutableFields(set *appsv1.StatefulSet, broker *v1beta1.Broker) {
	set.Spec.Selector = &metav1.LabelSelector{MatchLabels: selector(broker)}
	set.Spec.ServiceName = NodesServiceName(broker)
	// In order, a pod that never became ready would not be replaced when its spec is corrected,
	// and the first of several would wait for ever for its peers.
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Name: dataVolume},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: cmp.Or(broker.Spec.Storage, &v1beta1.BrokerStorage{}).StorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: StorageSize(broker)}},
		},
	}}
}

// RolledOut reports whether every pod runs the current template and is ready.
func RolledOut(set *appsv1.StatefulSet) bool {
	status, wanted := set.Status, *set.Spec.Replicas
	return status.ObservedGeneration >= set.Generation && status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted
}
