package brokers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers/rollout"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/controllers/internal/conditions"
)

// No event tells of membership or lag, so a replicated Broker's pods are asked this often.
const (
	settledPoll   = 10 * time.Second
	unsettledPoll = time.Second
)

const recoveryAdvice = `Bring the missing pods back. If most volumes are lost for good, run "warren recover"`

// peers is a Broker's Peers, with the Secret that keeps them.
type peers struct {
	workload.Peers
	secret *corev1.Secret
}

// applyPeers records that more pods may become members before any of them starts.
func (r *reconciler) applyPeers(ctx context.Context, broker *v1beta1.Broker) (*peers, error) {
	secret, err := r.GetOwnedSecret(ctx, broker.Namespace, workload.PeerSecretName(broker))
	set := &appsv1.StatefulSet{}
	if err := cmp.Or(err, r.GetOwned(ctx, broker.Namespace, broker.Name, set)); err != nil {
		return nil, err
	}
	var volumes int32
	if workload.NeedsVolumes(secret, set) {
		if volumes, err = r.countVolumes(ctx, broker); err != nil {
			return nil, err
		}
	}
	p := &peers{workload.PeersOf(broker, secret, set, volumes), secret}
	if !p.Replicated() {
		return p, nil
	}
	if _, err := v1beta1.ParseRecovery(broker, p.Recovery); err != nil {
		return nil, conditions.Rejected(err)
	}
	return p, r.savePeers(ctx, broker, p)
}

func (r *reconciler) savePeers(ctx context.Context, broker *v1beta1.Broker, p *peers) error {
	return r.UpdateSecret(ctx, nil, p.secret, func() { workload.SetPeers(p.secret, broker, p.Peers) })
}

// runReplicas shows a cluster in its Broker's status and, given the peers that its StatefulSet was
// just applied with, takes the next step of any change. It gives the message for Ready.
func (r *reconciler) runReplicas(ctx context.Context, broker *v1beta1.Broker, set *appsv1.StatefulSet, applied *peers) (string, error) {
	answers, connectErr := r.connectService(ctx, broker, set)
	pods, err := r.livePods(ctx, set)
	if err != nil {
		return "", cmp.Or(connectErr, err)
	}
	step := rollout.Next(r.describePods(ctx, broker, set, pods), int(broker.Spec.Replicas))
	setMembers(&broker.Status, step.Cluster)
	if set.Status.ObservedGeneration < set.Generation {
		// Until then its status names an older revision, and a deleted pod might come back with that.
		if step.Cluster != nil && step.Cluster.Leader != "" {
			step.State, step.Message = rollout.Changing, rollingOut
		}
	} else if applied != nil {
		if err := r.takeStep(ctx, broker, step, pods, applied); err != nil {
			return "", err
		}
	}
	if step.State == rollout.Leaderless && applied != nil && applied.JoinOnly(broker) {
		step.Message += fmt.Sprintf("; no empty cluster is founded while pods are being removed, so if all volumes are lost, set spec.replicas back to %d", applied.Pods)
	}
	outcome := explainStep(broker, step, connectErr)
	if notReady, ok := errors.AsType[*conditions.Error](outcome); ok {
		outcome = notReady.WithRequeueAfter(unsettledPoll)
	}
	return answers + "; " + step.Message, outcome
}

func (r *reconciler) takeStep(ctx context.Context, broker *v1beta1.Broker, step rollout.Step, pods map[string]*corev1.Pod, peers *peers) error {
	if step.Shrink {
		peers.Pods, peers.Unformed = broker.Spec.Replicas, false
		return r.savePeers(ctx, broker, peers)
	}
	for _, name := range step.Restart {
		if err := r.restartPod(ctx, broker, pods[name]); err != nil {
			return err
		}
	}
	return nil
}

func explainStep(broker *v1beta1.Broker, step rollout.Step, connectErr error) error {
	before := conditions.Ready(&broker.Status.Status)
	// A pod that has not come up since a change is still part of that change.
	changed := before.ObservedGeneration != broker.Generation || before.Reason == v1beta1.ReasonProgressing || before.Reason == v1beta1.ReasonWaitingForBroker
	switch {
	case step.State == rollout.NoMajority:
		return conditions.NotReady(v1beta1.ReasonNoMajority, "no majority of the members works, so nothing is served. %s. %s", recoveryAdvice, step.Message)
	case step.State == rollout.Leaderless:
		return unreachable(broker, "no pod says that it leads; %s", step.Message)
	case step.State == rollout.Changing, step.State == rollout.Degraded && changed:
		return conditions.NotReady(v1beta1.ReasonProgressing, "%s", step.Message)
	case step.State == rollout.Degraded:
		return conditions.NotReady(v1beta1.ReasonDegraded, "%s", step.Message)
	}
	return connectErr
}
