package controllers

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

var policies = &kind[*v1beta1.Policy]{
	object:      brokerclient.KindPolicy,
	newResource: func() *v1beta1.Policy { return &v1beta1.Policy{} },
	newList:     func() client.ObjectList { return &v1beta1.PolicyList{} },
	fromSpec:    func(p *v1beta1.Policy, vhost string) (brokerclient.Object, error) { return topology.Policy(p, vhost) },
}
