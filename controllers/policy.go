package controllers

import (
	"context"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=policies,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=policies/status,verbs=patch

func init() {
	register(&managed.Kind[*v1beta1.Policy]{
		Object:   brokerclient.KindPolicy,
		List:     &v1beta1.PolicyList{},
		FromSpec: func(p *v1beta1.Policy, vhost string) (brokerclient.Object, error) { return topology.Policy(p, vhost) },
		Observe:  observePolicy,
	})
}

func observePolicy(_ context.Context, r *managed.Reconciliation[*v1beta1.Policy], found brokerclient.Object) error {
	if reach, listed := observeReach(r, found); listed {
		status := &r.Resource.Status
		status.Queues, status.Exchanges, status.PassedOver = &reach.Queues, &reach.Exchanges, reach.PassedOver
	}
	return nil
}

// observeReach warns of the queues that a policy passes over. It has no counts until a listing has had the policy.
// One follows each change of it.
func observeReach[R v1beta1.Resource](r *managed.Reconciliation[R], policy brokerclient.Object) (reach topology.Reach, listed bool) {
	r.Trouble = managed.Trouble{}
	if reach, listed = r.Connection.Census.Of(policy.(brokerclient.Policy)); listed {
		r.Trouble = managed.Trouble{Reason: "PassedOver", Note: reach.Why}
	}
	return reach, listed
}
