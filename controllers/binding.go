package controllers

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=bindings,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=bindings/status,verbs=patch

type bindingReconciliation = managed.Reconciliation[*v1beta1.Binding]

func init() {
	register(&managed.Kind[*v1beta1.Binding]{
		Object:         brokerclient.KindBinding,
		List:           &v1beta1.BindingList{},
		FromSpec:       func(b *v1beta1.Binding, vhost string) (brokerclient.Object, error) { return topology.Binding(b, vhost) },
		Resolve:        resolveSourceRef,
		References:     referencedExchange,
		Replace:        rebind,
		Replaceable:    true,
		ShownAsManaged: true,
	})
}

func referencedExchange(resource *v1beta1.Binding) []string {
	if ref := resource.Spec.SourceRef; ref != nil {
		return []string{index.Reference("Exchange", cmp.Or(ref.Namespace, resource.Namespace), ref.Name)}
	}
	return nil
}

// resolveSourceRef takes as the source the exchange that the Exchange has applied on this Broker.
func resolveSourceRef(ctx context.Context, r *bindingReconciliation) (brokerclient.Object, error) {
	binding, err := topology.Binding(r.Resource, r.Vhost)
	ref := r.Resource.Spec.SourceRef
	if ref == nil || err != nil {
		return binding, err
	}
	if info := r.View.Info; !info.Imports() {
		return nil, conditions.NotReady(v1beta1.ReasonRejected,
			"%s %s cannot route from one vhost to another, which a sourceRef needs: share a vhost and use source, or move to a current Warren broker", info.Product, info.Version)
	}
	name, exchange := client.ObjectKey{Namespace: cmp.Or(ref.Namespace, r.Resource.Namespace), Name: ref.Name}, &v1beta1.Exchange{}
	if err := r.Client.Get(ctx, name, exchange, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err := r.Rules.CheckImport(*ref, exchange); err != nil {
		return nil, conditions.NotAllowed(err)
	}
	source := operator.Recorded(brokerclient.KindExchange, r.BrokerName, exchange.Status.Applied)
	if source == nil || operator.IsFinalized(exchange) {
		return nil, conditions.WaitingFor(fmt.Sprintf("Exchange %s on Broker %s", name, r.BrokerName))
	}
	return topology.Import(binding, source.Key()), nil
}

// rebind swaps an edited binding in one step, unless another Binding needs the old one.
func rebind(ctx context.Context, r *bindingReconciliation, old, wanted brokerclient.Object) error {
	others, err := r.OtherClaims(ctx, old.Key())
	if err != nil {
		return fmt.Errorf("looking for other users of %s: %w", old.Key(), err)
	}
	if len(others) > 0 {
		return r.View.Create(ctx, wanted)
	}
	defer r.View.Invalidate(old.Key())
	return r.View.Rebind(ctx, old.(brokerclient.Binding), wanted.(brokerclient.Binding))
}
