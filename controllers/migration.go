package controllers

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/tenancy"
)

// migrate settles which namespaces share "/" without being selected. It must be on record before any
// resource is placed, since those that have not been are what it goes by.
func (c *brokerController) migrate(ctx context.Context, broker *v1beta1.Broker) error {
	name, selector := client.ObjectKeyFromObject(broker), broker.Spec.SharedVhostNamespaces
	replaced := selector != nil && checkSelector("", selector) == nil
	if done := broker.Status.Migration; done != nil && (!replaced || len(done.SharedVhostNamespaces) == 0) {
		return c.markMigrated(ctx, name, done.SharedVhostNamespaces, "true")
	}
	ledgers, err := c.ledgersWith(ctx, brokerTopic(name))
	if err != nil {
		return err
	}
	sharing := sets.New[string]()
	for _, l := range ledgers {
		if l.Data[ledgerMigratedKey] != "" {
			sharing.Insert(l.namespace())
		}
	}
	migration, mark := &v1beta1.BrokerMigration{}, ""
	if !replaced {
		if err := c.findSharers(ctx, name, sharing); err != nil {
			return err
		}
		migration.SharedVhostNamespaces, mark = sets.List(sharing), "true"
	}
	if err := c.markMigrated(ctx, name, sharing.UnsortedList(), mark); err != nil {
		return err
	}
	migrated := broker.DeepCopy()
	migrated.Status.Migration = migration
	if err := c.replaceStatus(ctx, migrated); err != nil {
		return err
	}
	broker.Status.Migration = migration
	if kept := migration.SharedVhostNamespaces; len(kept) > 0 {
		c.events.warning(broker, eventMigrated, `these namespaces go on sharing the vhost "/", until spec.sharedVhostNamespaces says otherwise: %s`, strings.Join(kept, ", "))
	}
	c.wakeAll(routine, brokerTopic(name))
	return nil
}

// markMigrated keeps the outcome in the ledgers, for a Broker that is deleted and made again.
func (c *brokerController) markMigrated(ctx context.Context, broker types.NamespacedName, namespaces []string, mark string) error {
	for _, namespace := range namespaces {
		if err := c.writeLedger(ctx, broker, namespace, ledgerMigratedKey, mark); err != nil {
			return err
		}
	}
	return nil
}

func (c *brokerController) findSharers(ctx context.Context, broker types.NamespacedName, sharing sets.Set[string]) error {
	var resources []v1beta1.Resource
	for _, loop := range c.loops {
		list := loop.newList()
		if err := c.cached.List(ctx, list, client.MatchingFields{topicIndex: brokerTopic(broker)}, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			resources = append(resources, item.(v1beta1.Resource))
			return nil
		})
		if err != nil {
			return err
		}
	}
	sharing.Insert(tenancy.LegacyNamespaces(resources)...).Delete(broker.Namespace)
	return nil
}
