package brokers

import (
	"cmp"
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	policyv1ac "k8s.io/client-go/applyconfigurations/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/credentials"
	"github.com/warrenmq/warren/controllers/internal/operator"
)

const rollingOut = "a change is rolling out to the pods"

// runBundled runs Warren's own broker, and gives the message for Ready.
func (r *reconciler) runBundled(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	// A spec that cannot be applied leaves the pods as they are, and their resources go on working.
	peers, applyErr := r.applyWorkload(ctx, broker)
	if applyErr == nil {
		applyErr = r.applyClaims(ctx, broker, peers.Pods)
	}
	message, podsErr := r.runPods(ctx, broker, peers)
	if notReady, ok := errors.AsType[*conditions.Error](podsErr); ok && applyErr != nil && conditions.Reason(applyErr) == "" {
		// A passing error of the API server must not hide an outage.
		log.FromContext(ctx).Error(applyErr, "cannot apply the Broker's workload")
		return "", notReady.WithRetry()
	}
	return message, cmp.Or(applyErr, podsErr)
}

// applyWorkload gives the peers that the StatefulSet now runs, or nil if it could not be applied.
func (r *reconciler) applyWorkload(ctx context.Context, broker *v1beta1.Broker) (*peers, error) {
	image := cmp.Or(broker.Spec.Image, r.defaultImage)
	if image == "" {
		return nil, conditions.NotReady(v1beta1.ReasonRejected, "there is no image to run: set spec.image or spec.external, or start the operator with --broker-image")
	}
	if err := workload.CheckConfig(broker); err != nil {
		return nil, conditions.Rejected(err)
	}
	namespace, err := r.Namespace(ctx, broker.Namespace)
	if err != nil {
		return nil, err
	}
	ca, err := r.applyTLS(ctx, broker)
	if err != nil {
		return nil, err
	}
	admin, err := r.applyAdminSecret(ctx, broker, func(stored *corev1.Secret) map[string][]byte {
		password := cmp.Or(credentials.Value(stored, credentials.PasswordKey), credentials.NewPassword())
		return workload.AddressOf(broker, ca).AdminSecret(credentials.AdminUsername, password)
	})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(
		apply(ctx, r, broker, workload.NodesServiceName(broker), workload.NodesService, corev1ac.ExtractService),
		apply(ctx, r, broker, broker.Name, workload.ClientService, corev1ac.ExtractService),
		apply(ctx, r, broker, broker.Name, workload.DisruptionBudget, policyv1ac.ExtractPodDisruptionBudget),
	); err != nil {
		return nil, err
	}
	peers, err := r.applyPeers(ctx, broker)
	if err != nil {
		return nil, err
	}
	statefulSet := func(broker *v1beta1.Broker, current *appsv1.StatefulSet) *appsv1.StatefulSet {
		return workload.StatefulSet(broker, current, namespace, image, credentials.Value(admin, credentials.PasswordKey), peers.Peers)
	}
	if err := apply(ctx, r, broker, broker.Name, statefulSet, appsv1ac.ExtractStatefulSet); err != nil {
		return nil, err
	}
	return peers, nil
}

// applyAdminSecret gives the Secret of the Broker's administrator the data that a function derives from what it has now.
func (r *reconciler) applyAdminSecret(ctx context.Context, broker *v1beta1.Broker, data func(*corev1.Secret) map[string][]byte) (*corev1.Secret, error) {
	secret, err := r.GetOwnedSecret(ctx, broker.Namespace, credentials.BrokerSecretName(broker))
	if err == nil {
		err = r.UpdateSecret(ctx, broker, secret, func() { secret.Data = data(secret) })
	}
	if err == nil {
		broker.Status.Binding = &v1beta1.LocalReference{Name: secret.Name}
	}
	return secret, err
}

// runPods gives the message for Ready. applied is nil if the StatefulSet is not as the spec says.
func (r *reconciler) runPods(ctx context.Context, broker *v1beta1.Broker, applied *peers) (string, error) {
	set := &appsv1.StatefulSet{}
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(broker), set); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType && operator.IsOwned(set) {
		return r.runReplicas(ctx, broker, set, applied)
	}
	setMembers(&broker.Status, nil)
	message, err := r.connectService(ctx, broker, set)
	if applied != nil {
		if err := r.replaceBrokenPod(ctx, broker, set); err != nil {
			return "", err
		}
	}
	if (err == nil || errors.Is(err, conditions.ErrConnecting)) && !workload.RolledOut(set) {
		return "", conditions.NotReady(v1beta1.ReasonProgressing, rollingOut)
	}
	return message, err
}
