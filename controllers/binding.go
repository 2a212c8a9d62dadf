package controllers

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/topology"
)

// reportingExchanges carry news of every vhost.
var reportingExchanges = []string{admin.EventExchange, "amq.rabbitmq.log"}

var bindings = &kind[*v1beta1.Binding]{
	object:      admin.KindBinding,
	newResource: func() *v1beta1.Binding { return &v1beta1.Binding{} },
	newList:     func() client.ObjectList { return &v1beta1.BindingList{} },
	fromSpec:    func(b *v1beta1.Binding) (admin.Object, error) { return topology.Binding(b) },
	allow:       allowBinding,
	retains:     func(b *v1beta1.Binding) bool { return b.Spec.DeletionPolicy == v1beta1.DeletionPolicyRetain },
}

func allowBinding(_ context.Context, s *scope, _ *v1beta1.Binding, wanted admin.Object) error {
	for _, end := range wanted.Key().Needs() {
		if end.Kind == admin.KindExchange && slices.Contains(reportingExchanges, end.Name) {
			return s.reserved(fmt.Sprintf("bind to %s, which reports on every vhost", end.Name))
		}
	}
	return nil
}
