package tenants

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// ledgerController holds each namespace to the rules for what is in its ledger, whatever has become of its resources.
type ledgerController struct {
	*operator.Operator
	backoff ratelimit.Backoff
}

// Setup adds the controller of the ledgers to a manager.
func Setup(mgr manager.Manager, o *operator.Operator) error {
	b, ledgers, err := o.NewController(mgr, &corev1.ConfigMap{}, &corev1.ConfigMapList{}, ledgerIndexKeys)
	if err != nil {
		return err
	}
	o.Ledgers = ledgers
	o.OnObjectChange(func(_ int, broker types.NamespacedName, key brokerclient.Key) {
		if key.Kind == brokerclient.KindVhost || belongsInLedger(key) {
			ledgers.Enqueue(index.LowPriority, index.Object(broker, key))
		}
	})
	return b.Named("tenant").
		Watches(&corev1.ConfigMap{}, handler.Funcs{DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ index.WorkQueue) {
			// The resources and the Broker write again what they know.
			l := ledger{e.Object.(*corev1.ConfigMap)}
			o.Enqueue(index.NormalPriority, index.Namespace(l.namespace()), index.Reference("Broker", l.Namespace, l.broker().Name))
		}}).
		Complete(&ledgerController{o, ratelimit.NewBackoff()})
}

// Reconcile goes through one ledger.
func (c *ledgerController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, operator.ReconcileTimeout)
	defer cancel()
	l := ledger{&corev1.ConfigMap{}}
	if err := c.Client.Get(ctx, request.NamespacedName, l.ConfigMap, client.UnsafeDisableDeepCopy); err != nil {
		return c.backoff.Result(request, client.IgnoreNotFound(err))
	}
	t := New(c.Operator, l.broker(), l.namespace())
	defer t.Close()
	return c.backoff.Result(request, conditions.FromBroker(t.BrokerName, t.reconcileLedger(ctx, l)))
}

func (t *Tenant) reconcileLedger(ctx context.Context, l ledger) error {
	if err := t.FindBroker(ctx); err != nil {
		return err
	}
	// Only here does an unknown namespace count as deleted: a new one has left nothing behind yet.
	t.Rules.Deleted = t.Rules.Labels == nil
	entries := l.entries()
	if len(entries) == 0 && l.Data[ledgerMigratedKey] == "" {
		return t.Client.Delete(ctx, l.DeepCopy(), client.Preconditions{ResourceVersion: &l.ResourceVersion})
	}
	if err := t.Connect(ctx); err != nil {
		return err
	}
	var failure error
	for _, key := range entries {
		// One that fails must not shield the others.
		failure = cmp.Or(failure, t.reconcileEntry(ctx, key))
	}
	return failure
}

func (t *Tenant) reconcileEntry(ctx context.Context, key brokerclient.Key) error {
	// A resource keeps the lock until its record is written, so an entry that has no holder under the lock is an orphan.
	defer t.Lock(t.BrokerName, key)()
	holders, err := t.namespacesHolding(ctx, key)
	held := slices.Contains(holders, t.Rules.Namespace)
	if err != nil || held && key.Kind != brokerclient.KindVhost {
		return err // the resource sees to it
	}
	found, err := t.View.Find(ctx, key)
	switch {
	case err != nil, held && found == nil:
		return err
	case found == nil, !held && len(holders) > 0:
		return t.removeFromLedger(ctx, key)
	case key.Kind == brokerclient.KindVhost:
		return t.enforceLimits(ctx, found.(brokerclient.Vhost), held)
	default:
		return t.revokeOrphan(ctx, key)
	}
}

// enforceLimits holds a vhost to the Broker's namespaceLimits. The namespace's own has exactly those, unless a Vhost holds it.
func (t *Tenant) enforceLimits(ctx context.Context, vhost brokerclient.Vhost, held bool) error {
	wanted := vhost
	if wanted.Limits = t.VhostLimits(vhost.Limits); !held && vhost.Key() == t.OwnVhost() {
		wanted.Limits = t.VhostLimits(nil)
	}
	if len(topology.Compare(vhost, wanted)) == 0 {
		return nil
	}
	defer t.View.Changed(vhost.Key())
	return t.View.SetVhostLimits(ctx, vhost.Name, wanted.Limits)
}

// revokeOrphan deletes an object whose resource is gone, once its namespace has lost its access or is gone too.
func (t *Tenant) revokeOrphan(ctx context.Context, key brokerclient.Key) error {
	if facts, err := t.facts(ctx, key); err != nil || !t.Rules.RevokesLeftover(key, facts) {
		return err
	}
	deleted, err := t.Revoke(ctx, key)
	if deleted {
		t.Warning(t.Rules.Broker, "Revoked", "removed %s, which namespace %s had left behind and may no longer have", key, t.Rules.Namespace)
	}
	if err != nil {
		return err
	}
	return t.removeFromLedger(ctx, key)
}
