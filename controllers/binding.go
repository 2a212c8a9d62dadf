package controllers

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

var bindings = &kind[*v1beta1.Binding]{
	object:      brokerclient.KindBinding,
	newResource: func() *v1beta1.Binding { return &v1beta1.Binding{} },
	newList:     func() client.ObjectList { return &v1beta1.BindingList{} },
	fromSpec:    func(b *v1beta1.Binding, vhost string) (brokerclient.Object, error) { return topology.Binding(b, vhost) },
	resolve:     resolveBinding,
	references:  bindingSource,
	retains:     func(b *v1beta1.Binding) bool { return b.Spec.DeletionPolicy == v1beta1.DeletionPolicyRetain },
	rekeys:      true,
}

func bindingSource(resource *v1beta1.Binding) []string {
	if ref := resource.Spec.SourceRef; ref != nil {
		return []string{exchangeTopic(cmp.Or(ref.Namespace, resource.Namespace), ref.Name)}
	}
	return nil
}

// resolveBinding takes, for a sourceRef, the exchange that the Exchange holds on this Broker.
func resolveBinding(ctx context.Context, s *scope, resource *v1beta1.Binding) (brokerclient.Object, error) {
	binding, err := topology.Binding(resource, s.vhost)
	ref := resource.Spec.SourceRef
	if ref == nil || err != nil {
		return binding, err
	}
	if info := s.view.Info; !info.Imports() {
		return nil, notReady(v1beta1.ReasonRejected, "%s %s cannot route from one vhost to another, which a sourceRef needs: share a vhost and use source, or move to a current Warren broker",
			info.Product, info.Version)
	}
	name, exchange := client.ObjectKey{Namespace: cmp.Or(ref.Namespace, resource.Namespace), Name: ref.Name}, &v1beta1.Exchange{}
	if err := s.cached.Get(ctx, name, exchange, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err := s.tenant.CheckImport(*ref, exchange); err != nil {
		return nil, notAllowed(err)
	}
	source := recorded(brokerclient.KindExchange, s.brokerName, exchange.Status.Applied)
	if source == nil || finalized(exchange) {
		return nil, waitFor(fmt.Sprintf("Exchange %s on Broker %s", name, s.brokerName))
	}
	return topology.Import(binding, source.Key()), nil
}
