package controllers

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

var exchanges = &kind[*v1beta1.Exchange]{
	object:      brokerclient.KindExchange,
	newResource: func() *v1beta1.Exchange { return &v1beta1.Exchange{} },
	newList:     func() client.ObjectList { return &v1beta1.ExchangeList{} },
	fromSpec: func(e *v1beta1.Exchange, vhost string) (brokerclient.Object, error) {
		return topology.Exchange(e, vhost)
	},
	dependents: exchangeImports,
	observe:    observeImporters,
	retains:    func(e *v1beta1.Exchange) bool { return e.Spec.DeletionPolicy == v1beta1.DeletionPolicyRetain },
}

func exchangeImports(broker types.NamespacedName, resource *v1beta1.Exchange) (brokerclient.Kind, []string) {
	topics := []string{exchangeTopic(resource.Namespace, resource.Name)}
	if len(resource.Spec.ExportTo) == 0 {
		return brokerclient.KindBinding, topics
	}
	if applied := recorded(brokerclient.KindExchange, broker, resource.Status.Applied); applied != nil {
		topics = append(topics, exportTopic(broker, applied.Key()))
	}
	return brokerclient.KindBinding, topics
}

// observeImporters goes by the ledgers, which also have the imports that were retained.
func observeImporters(ctx context.Context, s *scope, resource *v1beta1.Exchange, found brokerclient.Object) error {
	ledgers, err := s.ledgersWith(ctx, exportTopic(s.brokerName, found.Key()))
	if err != nil {
		return err
	}
	var importers []string
	for _, l := range ledgers {
		for _, key := range l.entries() {
			if !key.IsImport() || key.Source() != found.Key() {
				continue
			}
			if binding, err := s.view.Find(ctx, key); err != nil {
				return err
			} else if binding != nil {
				importers = append(importers, l.namespace())
				break
			}
		}
	}
	resource.Status.ImportedBy = importers
	return nil
}
