package workload

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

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

// StatefulSet runs the Broker. The password is the administrator's: the broker reads it when it starts, so a new one restarts the pods.
func StatefulSet(broker *v1beta1.Broker, current *appsv1.StatefulSet, namespace metav1.Object, image, password string, peers Peers) *appsv1.StatefulSet {
	spec := appsv1.StatefulSetSpec{
		Replicas:    new(peers.Pods),
		Selector:    &metav1.LabelSelector{MatchLabels: selector(broker)},
		ServiceName: NodesServiceName(broker),
		// In order, a pod that never became ready would not be replaced when its spec is corrected,
		// and the first of several would wait for ever for its peers.
		PodManagementPolicy: appsv1.ParallelPodManagement,
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		},
		UpdateStrategy:       appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))}, Type: appsv1.RollingUpdateStatefulSetStrategyType},
		Template:             podTemplate(broker, namespace, image, password),
		VolumeClaimTemplates: current.Spec.VolumeClaimTemplates, // they cannot change
	}
	if spec.VolumeClaimTemplates == nil {
		spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{claimTemplate(broker)}
	}
	if peers.Replicated() {
		// The operator deletes the pods, since only it knows which one the cluster can spare.
		spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
		addPeers(&spec.Template, broker, peers)
	}
	return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Labels: selector(broker)}, Spec: spec}
}

func claimTemplate(broker *v1beta1.Broker) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: dataVolume},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: cmp.Or(broker.Spec.Storage, &v1beta1.BrokerStorage{}).StorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: StorageSize(broker)}},
		},
	}
}

// KeepFromPruning tells Argo CD to leave a claim alone. A claim gets the pods' label app.kubernetes.io/instance,
// by which Argo CD takes it for a part of the application of that name.
func KeepFromPruning(claim *corev1.PersistentVolumeClaim) {
	claim.Annotations = labels.Merge(labels.Set{
		"argocd.argoproj.io/sync-options":    "Prune=false,Delete=false",
		"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
	}, claim.Annotations)
}

// RolledOut reports whether every pod runs the current template and is ready.
func RolledOut(set *appsv1.StatefulSet) bool {
	status, wanted := set.Status, *set.Spec.Replicas
	return status.ObservedGeneration >= set.Generation && status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted
}
