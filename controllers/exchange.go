package controllers

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=exchanges,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=exchanges/status,verbs=patch

func init() {
	register(&managed.Kind[*v1beta1.Exchange]{
		Object: brokerclient.KindExchange,
		List:   &v1beta1.ExchangeList{},
		FromSpec: func(e *v1beta1.Exchange, vhost string) (brokerclient.Object, error) {
			return topology.Exchange(e, vhost)
		},
		Dependents:     exchangeImports,
		Observe:        observeExchange,
		ObservedBy:     func(changed brokerclient.Key) (brokerclient.Key, bool) { return changed.Source(), changed.IsImport() },
		ShownAsManaged: true,
	})
}

func exchangeImports(broker types.NamespacedName, resource *v1beta1.Exchange) []string {
	keys := []string{index.Reference("Exchange", resource.Namespace, resource.Name)}
	if len(resource.Spec.ExportTo) == 0 {
		return keys
	}
	if applied := operator.Recorded(brokerclient.KindExchange, broker, resource.Status.Applied); applied != nil {
		keys = append(keys, index.Export(broker, applied.Key()))
	}
	return keys
}

func observeExchange(ctx context.Context, r *managed.Reconciliation[*v1beta1.Exchange], found brokerclient.Object) error {
	r.Resource.Status.Unroutable = found.(brokerclient.Exchange).Unroutable
	importers, err := r.Importers(ctx, found.Key())
	if err == nil {
		r.Resource.Status.ImportedBy = importers
	}
	return err
}
