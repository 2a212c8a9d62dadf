package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/recovery"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// podTimeout is how long a pod may take to answer through its node.
const podTimeout = 10 * time.Second

// Replicas is the pods of a Broker, which are reached one by one, whether they are ready or not.
type Replicas struct {
	Broker types.NamespacedName
	client *client
}

// FindReplicas finds a Broker that runs as a cluster.
func FindReplicas(ctx context.Context, options Options) (*Replicas, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	broker, err := c.findBroker(ctx, options.Broker)
	if err != nil {
		return nil, err
	}
	return &Replicas{types.NamespacedName{Namespace: broker.Namespace, Name: broker.Name}, c}, nil
}

// Observe asks every pod. One that does not answer is no error, but a right that the user lacks is.
func (r *Replicas) Observe(ctx context.Context) (state recovery.State, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	broker, err := r.client.findBroker(ctx, r.Broker.String())
	if err == nil {
		err = r.checkSize(ctx, broker)
	}
	var secret corev1.Secret
	if err == nil {
		err = r.client.getCore(ctx, "secrets", broker.Namespace, broker.Name+v1beta1.PeerSecretSuffix, &secret)
	}
	if err == nil {
		state.Ordered, err = v1beta1.ParseRecovery(broker, secret.Annotations[v1beta1.RecoveryAnnotation])
	}
	if err != nil {
		return state, err
	}
	if ready := meta.FindStatusCondition(broker.Status.Conditions, v1beta1.ConditionReady); ready != nil {
		state.Ready, state.Message = ready.Status == metav1.ConditionTrue, ready.Message
	}
	state.Replicas = make([]recovery.Replica, broker.Spec.Replicas)
	var asking errgroup.Group
	for i := range state.Replicas {
		asking.Go(func() (err error) {
			state.Replicas[i], err = r.ask(ctx, fmt.Sprintf("%s-%d", broker.Name, i))
			return err
		})
	}
	return state, asking.Wait()
}

// checkSize refuses a Broker that is no cluster, and one whose spec leaves out pods that may hold the data.
func (r *Replicas) checkSize(ctx context.Context, broker *v1beta1.Broker) error {
	if broker.Spec.External != nil {
		return fmt.Errorf("the Broker %s is external, so recover it where it runs", r.Broker)
	}
	set, err := r.client.api.Resource(appsv1.SchemeGroupVersion.WithResource("statefulsets")).Namespace(broker.Namespace).Get(ctx, broker.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	switch pods, _, _ := unstructured.NestedInt64(set.Object, "spec", "replicas"); {
	case pods > int64(broker.Spec.Replicas):
		return fmt.Errorf("the Broker %s is shrinking from %d pods, and any of them may hold the data: to recover it, first set spec.replicas back to %[2]d", r.Broker, pods)
	case broker.Spec.Replicas == 1:
		return fmt.Errorf("the Broker %s has one pod, and so no majority to lose; if its data is damaged, repair it or restore a backup", r.Broker)
	}
	return nil
}

func (r *Replicas) ask(ctx context.Context, name string) (recovery.Replica, error) {
	replica, pod := recovery.Replica{Name: name}, &corev1.Pod{}
	if err := r.client.getCore(ctx, "pods", r.Broker.Namespace, name, pod); apierrors.IsNotFound(err) {
		replica.Silence = "it has no pod"
		return replica, nil
	} else if err != nil {
		return replica, err
	}
	if replica.Silence = whyNotRunning(pod); replica.Silence != "" {
		return replica, nil
	}
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	t := &tunnel{client: r.client}
	err := t.start(ctx, pod, portOf(pod, corev1.ServicePort{TargetPort: intstr.FromString("metrics")}))
	if err == nil {
		defer t.close()
		replica.Report, err = brokerclient.NodeStatus(ctx, t.address, nil)
	}
	if apierrors.IsForbidden(err) {
		return replica, err
	} else if err != nil {
		replica.Silence = fmt.Sprintf("its pod on node %s does not answer", pod.Spec.NodeName)
	}
	return replica, nil
}

// whyNotRunning gives "" if the pod's broker may answer.
func whyNotRunning(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "its pod is being deleted from node " + pod.Spec.NodeName
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return "its pod is " + cmp.Or(c.Reason, "not scheduled")
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		switch {
		case c.Name != "broker":
		case c.State.Running != nil:
			return ""
		case c.State.Waiting != nil:
			return "its container waits with " + c.State.Waiting.Reason
		case c.State.Terminated != nil:
			return "its container has ended with " + c.State.Terminated.Reason
		}
	}
	return "its pod is starting"
}

// Order has the operator start a recovery. This one write is all that it takes.
func (r *Replicas) Order(ctx context.Context, order v1beta1.Recovery) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]string{v1beta1.RecoveryAnnotation: order.String()}}})
	if err == nil {
		_, err = r.client.api.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(r.Broker.Namespace).
			Patch(ctx, r.Broker.Name+v1beta1.PeerSecretSuffix, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "warren-recover"})
	}
	return err
}
