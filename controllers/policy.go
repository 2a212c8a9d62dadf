package controllers

import (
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
	})
}
