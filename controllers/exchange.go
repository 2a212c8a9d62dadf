package controllers

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/topology"
)

var exchanges = &kind[*v1beta1.Exchange]{
	object:      admin.KindExchange,
	newResource: func() *v1beta1.Exchange { return &v1beta1.Exchange{} },
	newList:     func() client.ObjectList { return &v1beta1.ExchangeList{} },
	fromSpec:    func(e *v1beta1.Exchange) (admin.Object, error) { return topology.Exchange(e) },
	retains:     func(e *v1beta1.Exchange) bool { return e.Spec.DeletionPolicy == v1beta1.DeletionPolicyRetain },
}
