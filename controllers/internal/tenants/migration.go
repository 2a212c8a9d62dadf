package tenants

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/tenancy"
)

// Migrate settles which namespaces go on sharing "/" because they did before each had a vhost of its own. That must
// be in the Broker's status before any resource gets a status.vhost, since those without one are what it goes by.
func Migrate(ctx context.Context, o *operator.Operator, broker *v1beta1.Broker) error {
	name, selector := client.ObjectKeyFromObject(broker), broker.Spec.SharedVhostNamespaces
	// The ledgers keep the outcome, for a Broker that is deleted and made again.
	markLedgers := func(namespaces []string, mark string) error {
		for _, namespace := range namespaces {
			if err := New(o, name, namespace).writeLedger(ctx, ledgerMigratedKey, mark); err != nil {
				return err
			}
		}
		return nil
	}
	superseded := selector != nil && tenancy.CheckSelector("", selector) == nil
	if done := broker.Status.Migration; done != nil && (!superseded || len(done.SharedVhostNamespaces) == 0) {
		return markLedgers(done.SharedVhostNamespaces, "true")
	}
	namespaces, err := legacyNamespaces(ctx, o, name)
	if err != nil {
		return err
	}
	migrated, mark := broker.DeepCopy(), ""
	if migrated.Status.Migration = new(v1beta1.BrokerMigration); !superseded {
		migrated.Status.Migration.SharedVhostNamespaces, mark = namespaces, "true"
	}
	if err := markLedgers(namespaces, mark); err != nil {
		return err
	}
	if err := o.WriteStatus(ctx, migrated); err != nil {
		return err
	}
	broker.Status.Migration = migrated.Status.Migration
	if !superseded && len(namespaces) > 0 {
		o.Warning(broker, "Migrated", `these namespaces go on sharing the vhost "/", until spec.sharedVhostNamespaces says otherwise: %s`, strings.Join(namespaces, ", "))
	}
	o.Enqueue(index.LowPriority, index.OnBroker(name))
	return nil
}

// legacyNamespaces gives, in order, those that a ledger marks as sharing "/", or whose resources show that they did.
func legacyNamespaces(ctx context.Context, o *operator.Operator, broker types.NamespacedName) ([]string, error) {
	var resources []v1beta1.Resource
	for _, kind := range o.Kinds {
		some, err := index.Current[v1beta1.Resource](ctx, kind.Index, index.OnBroker(broker))
		if err != nil {
			return nil, err
		}
		resources = append(resources, some...)
	}
	namespaces := sets.New(tenancy.LegacyNamespaces(resources)...)
	ledgers, err := listLedgers(ctx, o, index.OnBroker(broker))
	for _, l := range ledgers {
		if l.Data[ledgerMigratedKey] != "" {
			namespaces.Insert(l.namespace())
		}
	}
	return sets.List(namespaces.Delete(broker.Namespace)), err
}
