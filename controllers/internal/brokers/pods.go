package brokers

import (
	"cmp"
	"context"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers/rollout"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// livePods gives, by name, the pods of a StatefulSet that are not being deleted.
func (r *reconciler) livePods(ctx context.Context, set *appsv1.StatefulSet) (map[string]*corev1.Pod, error) {
	list, pods := &corev1.PodList{}, map[string]*corev1.Pod{}
	err := r.Live.List(ctx, list, client.InNamespace(set.Namespace), client.MatchingLabels(set.Spec.Selector.MatchLabels))
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && metav1.IsControlledBy(&pod, set) {
			pods[pod.Name] = &pod
		}
	}
	return pods, err
}

func (r *reconciler) restartPod(ctx context.Context, broker *v1beta1.Broker, pod *corev1.Pod) error {
	if err := r.Live.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.Event(broker, "Restarted", "deleted pod %s, so that it starts with the present spec", pod.Name)
	return nil
}

// replaceBrokenPod restarts a single pod that is stale and not ready. The StatefulSet's controller should,
// but in the first releases of Kubernetes 1.35 it waits for the pod to become ready.
func (r *reconciler) replaceBrokenPod(ctx context.Context, broker *v1beta1.Broker, set *appsv1.StatefulSet) error {
	if !operator.IsOwned(set) || set.Status.ObservedGeneration < set.Generation || workload.RolledOut(set) {
		return nil
	}
	pods, err := r.livePods(ctx, set)
	if pod := pods[workload.PodName(broker, 0)]; pod != nil && isStale(pod, set) && !isReady(pod) {
		return r.restartPod(ctx, broker, pod)
	}
	return err
}

func isStale(pod *corev1.Pod, set *appsv1.StatefulSet) bool {
	return pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision
}

func isReady(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// describePods describes each ordinal of a StatefulSet.
func (r *reconciler) describePods(ctx context.Context, broker *v1beta1.Broker, set *appsv1.StatefulSet, pods map[string]*corev1.Pod) []rollout.Pod {
	described := make([]rollout.Pod, *set.Spec.Replicas)
	var asking sync.WaitGroup
	for ordinal := range *set.Spec.Replicas {
		name := workload.PodName(broker, ordinal)
		described[ordinal] = rollout.Pod{Name: name, Problem: "its pod is being replaced or created"}
		if pod := pods[name]; pod != nil {
			asking.Go(func() { described[ordinal] = r.describePod(ctx, set, pod) })
		}
	}
	asking.Wait()
	return described
}

func (r *reconciler) describePod(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) rollout.Pod {
	described := rollout.Pod{
		Name:      pod.Name,
		Stale:     isStale(pod, set),
		OldSecret: workload.HasOtherPeerSecret(pod, &set.Spec.Template),
		Ready:     isReady(pod),
	}
	switch state := containerState(pod); {
	case state.Waiting != nil:
		described.Problem = "its container waits with " + state.Waiting.Reason
	case state.Terminated != nil:
		described.Problem = "its container has ended with " + state.Terminated.Reason
	case state.Running == nil || pod.Status.PodIP == "":
		described.Problem = "its pod is " + cmp.Or(podCondition(pod, corev1.PodScheduled).Reason, "starting")
	default:
		var err error
		described.Running = true
		if described.Report, err = brokerclient.NodeStatus(ctx, workload.MetricsAddress(pod), r.sessionOptions.Dial); err != nil {
			described.Problem = "the operator cannot reach its metrics port: " + err.Error()
		}
	}
	return described
}

func containerState(pod *corev1.Pod) corev1.ContainerState {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == workload.ContainerName {
			return container.State
		}
	}
	return corev1.ContainerState{}
}

func podCondition(pod *corev1.Pod, wanted corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == wanted }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}
