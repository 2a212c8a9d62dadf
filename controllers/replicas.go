package controllers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/rollout"
	"github.com/warrenmq/warren/controllers/internal/workload"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// No event tells of membership or lag, so a replicated Broker's pods are asked this often.
const (
	settledPoll   = 10 * time.Second
	unsettledPoll = time.Second
)

const recoveryAdvice = `Bring the missing pods back. If most volumes are lost for good, follow "Recovering from one survivor" in docs/replication.md`

// applyPeers records that more pods may become members before any of them starts.
func (c *brokerController) applyPeers(ctx context.Context, broker *v1beta1.Broker) (workload.Peers, error) {
	secret, err := c.ownSecret(ctx, broker.Namespace, workload.PeerSecretName(broker))
	if err != nil {
		return workload.Peers{}, err
	}
	peers := workload.PeersOf(broker, secret)
	if !peers.Replicated() {
		return peers, nil
	}
	return peers, c.savePeers(ctx, broker, peers)
}

func (c *brokerController) savePeers(ctx context.Context, broker *v1beta1.Broker, peers workload.Peers) error {
	secret := &corev1.Secret{}
	return c.shapeUnowned(ctx, broker.Namespace, secret, workload.PeerSecretName(broker), func() error {
		workload.ShapePeerSecret(secret, broker, peers)
		return nil
	})
}

// runReplicas shows a cluster in its Broker's status and, given the peers that its StatefulSet was
// just shaped for, takes the next step of any change. It gives the message for Ready.
func (c *brokerController) runReplicas(ctx context.Context, broker *v1beta1.Broker, set *appsv1.StatefulSet, applied *workload.Peers) (string, error) {
	answers, unreachable := c.reachService(ctx, broker, set)
	pods, err := c.livePods(ctx, set)
	if err != nil {
		return "", cmp.Or(unreachable, err)
	}
	step := rollout.Next(c.askPods(ctx, broker, set, pods), int(broker.Spec.Replicas))
	showMembers(&broker.Status, step.View)
	if set.Status.ObservedGeneration < set.Generation {
		// Until then its status names an older revision, and a deleted pod might come back with that.
		if step.View != nil && step.View.Leader != "" {
			step.State, step.Message = rollout.Changing, rollingOut
		}
	} else if applied != nil {
		if err := c.takeStep(ctx, broker, step, pods, *applied); err != nil {
			return "", err
		}
	}
	outcome := explainStep(broker, step, unreachable)
	if trouble, isProblem := errors.AsType[*problem](outcome); isProblem {
		outcome = trouble.recheckedAfter(unsettledPoll)
	}
	return answers + "; " + step.Message, outcome
}

func (c *brokerController) takeStep(ctx context.Context, broker *v1beta1.Broker, step rollout.Step, pods map[string]*corev1.Pod, peers workload.Peers) error {
	if step.Shrink {
		peers.Pods = broker.Spec.Replicas
		return c.savePeers(ctx, broker, peers)
	}
	for _, name := range step.Restart {
		if err := c.live.Delete(ctx, pods[name], client.Preconditions{UID: &pods[name].UID}); err != nil {
			return err
		}
		c.events.normal(broker, "Restarted", "deleted pod %s, so that it starts with the present spec", name)
	}
	return nil
}

func explainStep(broker *v1beta1.Broker, step rollout.Step, unreachable error) error {
	before := readyCondition(&broker.Status.Status)
	// A pod that has not come up since a change is still part of that change.
	changed := before.ObservedGeneration != broker.Generation || before.Reason == v1beta1.ReasonProgressing || before.Reason == v1beta1.ReasonWaitingForBroker
	switch {
	case step.State == rollout.NoMajority:
		return notReady(v1beta1.ReasonNoMajority, "no majority of the members works, so nothing is served. %s. %s", recoveryAdvice, step.Message)
	case step.State == rollout.Leaderless:
		return outOfReach(broker, "no pod says that it leads; %s", step.Message)
	case step.State == rollout.Changing, step.State == rollout.Degraded && changed:
		return notReady(v1beta1.ReasonProgressing, "%s", step.Message)
	case step.State == rollout.Degraded:
		return notReady(v1beta1.ReasonDegraded, "%s", step.Message)
	}
	return unreachable
}

func showMembers(status *v1beta1.BrokerStatus, view *brokerclient.Cluster) {
	view = cmp.Or(view, &brokerclient.Cluster{})
	status.Leader, status.Members = view.Leader, nil
	for _, m := range view.Members {
		status.Members = append(status.Members, v1beta1.BrokerMember{Name: m.Name, Role: m.Role, Ready: m.Ready, Lag: m.Lag})
	}
	slices.SortFunc(status.Members, func(a, b v1beta1.BrokerMember) int { return strings.Compare(a.Name, b.Name) })
}
