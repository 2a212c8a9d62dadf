package controllers

import (
	"context"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=operatorpolicies,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=operatorpolicies/status,verbs=patch

func init() {
	register(&managed.Kind[*v1beta1.OperatorPolicy]{
		Object: brokerclient.KindOperatorPolicy,
		List:   &v1beta1.OperatorPolicyList{},
		FromSpec: func(p *v1beta1.OperatorPolicy, vhost string) (brokerclient.Object, error) {
			return topology.OperatorPolicy(p, vhost)
		},
		Observe: observeOperatorPolicy,
	})
}

func observeOperatorPolicy(_ context.Context, r *managed.Reconciliation[*v1beta1.OperatorPolicy], found brokerclient.Object) error {
	if reach, listed := observeReach(r, found); listed {
		r.Resource.Status.Queues, r.Resource.Status.PassedOver = &reach.Queues, reach.PassedOver
	}
	return nil
}
