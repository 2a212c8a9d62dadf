package workload

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warrenmq/warren/api/v1beta1"
)

const (
	peerSecretKey = "secret"
	// peerSecretAnnotation has the digest of the secret and the recovery that a pod was started with. Pods that
	// differ in it cannot work together.
	peerSecretAnnotation = "warrenmq.io/peer-secret"
	// podsAnnotation has Peers.Pods.
	podsAnnotation = "warrenmq.io/pods"
	// unformedAnnotation has Peers.Unformed.
	unformedAnnotation = "warrenmq.io/unformed"
)

// MostPods is the size of the largest cluster.
const MostPods = 5

// Peers is what a Broker's pods share. Its Secret outlives the Broker, as the volumes do that it describes.
type Peers struct {
	// Pods is how many must run. It exceeds spec.replicas until the surplus pods have left the cluster.
	Pods   int32
	Secret string
	// Unformed says that the pods began without volumes, and none has been ready since. There is no data to lose.
	Unformed bool
	// Recovery is the last that was ordered, if any.
	Recovery string
}

// PeerSecretName names the Secret that keeps a Broker's Peers.
func PeerSecretName(broker *v1beta1.Broker) string { return broker.Name + v1beta1.PeerSecretSuffix }

// PeersOf reads a Broker's Secret, which may be empty, and adds what the spec needs. set is its StatefulSet, which may
// be empty too. volumes is how many pods it takes to reach every volume, and is read only if NeedsVolumes.
func PeersOf(broker *v1beta1.Broker, secret *corev1.Secret, set *appsv1.StatefulSet, volumes int32) Peers {
	recorded, _ := strconv.Atoi(secret.Annotations[podsAnnotation]) // none is 0
	pods, unformed := int32(min(recorded, MostPods)), secret.Annotations[unformedAnnotation] != ""
	switch {
	case recorded == 0 && set.UID == "":
		pods = volumes
	case recorded == 0 && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		pods = min(cmp.Or(*set.Spec.Replicas, volumes), MostPods)
	}
	if NeedsVolumes(secret, set) {
		unformed = unformed || volumes == 0
	}
	return Peers{
		Pods:     max(broker.Spec.Replicas, pods|1), // a cluster has an odd number
		Secret:   cmp.Or(string(secret.Data[peerSecretKey]), rand.Text()+rand.Text()),
		Unformed: unformed && set.Status.ReadyReplicas == 0,
		Recovery: secret.Annotations[v1beta1.RecoveryAnnotation],
	}
}

// NeedsVolumes reports whether one of the usual records of a Broker's pods is missing.
func NeedsVolumes(secret *corev1.Secret, set *appsv1.StatefulSet) bool {
	return secret.Annotations[podsAnnotation] == "" || set.UID == ""
}

// JoinOnly reports whether the data may be on pods that are to go, so that those that stay must not start empty.
func (p Peers) JoinOnly(broker *v1beta1.Broker) bool {
	return p.Pods > broker.Spec.Replicas && !p.Unformed
}

// Replicated reports whether the pods run as a cluster. A single pod is faster without.
func (p Peers) Replicated() bool { return p.Pods > 1 }

// SetPeers makes a Secret keep a Broker's Peers.
func SetPeers(secret *corev1.Secret, broker *v1beta1.Broker, peers Peers) {
	labelSecret(secret, broker)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, podsAnnotation, fmt.Sprint(peers.Pods))
	if delete(secret.Annotations, unformedAnnotation); peers.Unformed {
		secret.Annotations[unformedAnnotation] = "true"
	}
	// What a single pod writes has no recovery's number, and must not count as superseded when it gets peers again.
	if !peers.Replicated() {
		delete(secret.Annotations, v1beta1.RecoveryAnnotation)
	}
	secret.Data = map[string][]byte{peerSecretKey: []byte(peers.Secret)}
}

// DisruptionBudget lets a drain take one pod at a time. It never blocks the eviction of a single pod.
func DisruptionBudget(broker *v1beta1.Broker, _ *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Labels: selector(broker)},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   &metav1.LabelSelector{MatchLabels: selector(broker)},
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

// PodName names one of a Broker's pods, and its node in the cluster.
func PodName(broker *v1beta1.Broker, ordinal int32) string {
	return fmt.Sprintf("%s-%d", broker.Name, ordinal)
}

// MetricsAddress is where a pod tells of the cluster.
func MetricsAddress(pod *corev1.Pod) string {
	return net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(metricsListener.port))
}

// HasOtherPeerSecret reports whether a pod runs in a cluster, with another secret or recovery than the template's.
func HasOtherPeerSecret(pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	started := pod.Annotations[peerSecretAnnotation]
	return started != "" && started != template.Annotations[peerSecretAnnotation]
}

// addPeers lists only the pods that are to stay. The brokers change their membership to match.
func addPeers(template *corev1.PodTemplateSpec, broker *v1beta1.Broker, shared Peers) {
	var peers []string
	for ordinal := range broker.Spec.Replicas {
		peers = append(peers, fmt.Sprintf("%s=%[1]s.%s.%s.svc:%d", PodName(broker, ordinal), NodesServiceName(broker), broker.Namespace, peerListener.port))
	}
	template.Annotations[peerSecretAnnotation] = digest(shared.Secret + shared.Recovery)
	pod := &template.Spec
	pod.Containers[0].Env = []corev1.EnvVar{{
		Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"}},
	}}
	listen(&pod.Containers[0], peerListener)
	mountSecret(pod, "peers", PeerSecretName(broker), peerSecretKey)
	addArguments(pod, "--node=$(POD_NAME)", "--peers="+strings.Join(peers, ","), "--peer-secret="+path.Join(secretPath, "peers", peerSecretKey))
	if shared.JoinOnly(broker) {
		addArguments(pod, "--join-only")
	}
	if shared.Recovery != "" {
		addArguments(pod, "--recover-from="+shared.Recovery)
	}
	pod.Affinity = keptApart(broker)
}

// keptApart prefers a node and a zone for each pod, unless the spec has an anti-affinity of its own.
func keptApart(broker *v1beta1.Broker) *corev1.Affinity {
	affinity := cmp.Or(broker.Spec.Affinity.DeepCopy(), &corev1.Affinity{})
	apart := func(topologyKey string, weight int32) corev1.WeightedPodAffinityTerm {
		return corev1.WeightedPodAffinityTerm{Weight: weight, PodAffinityTerm: corev1.PodAffinityTerm{
			TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: selector(broker)},
		}}
	}
	affinity.PodAntiAffinity = cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
			apart(corev1.LabelHostname, 100), apart(corev1.LabelTopologyZone, 50),
		},
	})
	return affinity
}
