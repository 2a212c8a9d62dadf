package controllers

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// tenantController holds each namespace to the rules for what is in its ledger, whatever has become of its resources.
type tenantController struct {
	*operator
	retries backoff
}

func addTenantController(ctx context.Context, mgr manager.Manager, o *operator) error {
	o.ledgers = &waker{cache: o.cache, newList: func() client.ObjectList { return &corev1.ConfigMapList{} }}
	if err := o.cache.IndexField(ctx, &corev1.ConfigMap{}, topicIndex, ledgerTopics); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		Named("tenant").
		For(&corev1.ConfigMap{}).
		Watches(&corev1.ConfigMap{}, handler.Funcs{DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ requestQueue) {
			// The resources and the Broker write again what they know.
			l := ledger{e.Object.(*corev1.ConfigMap)}
			o.wakeAll(urgent, namespaceTopic(l.namespace()))
			o.brokers.wake(urgent, brokerTopic(l.broker()))
		}}).
		WatchesRawSource(o.ledgers).
		WatchesMetadata(&corev1.Namespace{}, onChange(func(namespace metav1.Object) {
			o.ledgers.wake(urgent, namespaceTopic(namespace.GetName()))
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: newBackoff()}).
		Complete(&tenantController{operator: o, retries: newBackoff()})
}

// Reconcile goes through one ledger.
func (c *tenantController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	l := ledger{&corev1.ConfigMap{}}
	if err := c.cached.Get(ctx, request.NamespacedName, l.ConfigMap, client.UnsafeDisableDeepCopy); err != nil {
		return nextTry(c.retries, request, client.IgnoreNotFound(err))
	}
	s := &scope{operator: c.operator, namespace: l.namespace(), brokerName: l.broker()}
	defer s.letGo()
	return nextTry(c.retries, request, asProblem(s.brokerName, s.audit(ctx, l)))
}

func (s *scope) audit(ctx context.Context, l ledger) error {
	if err := s.findBroker(ctx); err != nil {
		return err
	}
	// Only here does an unknown namespace count as deleted: a new one has left nothing behind yet.
	s.tenant.Deleted = s.tenant.Labels == nil
	entries := l.entries()
	if len(entries) == 0 && l.Data[ledgerMigratedKey] == "" {
		return s.cached.Delete(ctx, l.DeepCopy(), client.Preconditions{ResourceVersion: &l.ResourceVersion})
	}
	if err := s.connect(); err != nil {
		return err
	}
	var failure error
	for _, key := range entries {
		// One that fails must not shield the others.
		failure = cmp.Or(failure, s.auditEntry(ctx, key))
	}
	return failure
}

func (s *scope) auditEntry(ctx context.Context, key brokerclient.Key) error {
	// A resource keeps the lock until its record is written, so an entry that has none under the lock is left over.
	defer s.locks.lock([]string{objectTopic(s.brokerName, key)})()
	holders, err := s.holdersOf(ctx, key)
	if err != nil {
		return err
	}
	held := slices.ContainsFunc(holders, func(r v1beta1.Resource) bool { return r.GetNamespace() == s.namespace })
	if held && key.Kind != brokerclient.KindVhost {
		return nil // the resource sees to it
	}
	found, err := s.view.Find(ctx, key)
	switch {
	case err != nil, held && found == nil:
		return err
	case found == nil, !held && len(holders) > 0:
		return s.strikeFromLedger(ctx, key)
	case key.Kind == brokerclient.KindVhost:
		return s.keepLimits(ctx, found.(brokerclient.Vhost), held)
	default:
		return s.revokeLeftover(ctx, key)
	}
}

func (s *scope) strikeFromLedger(ctx context.Context, key brokerclient.Key) error {
	return s.writeLedger(ctx, s.brokerName, s.namespace, entryName(key), "")
}

// keepLimits holds a vhost to the Broker's namespaceLimits. The namespace's own has exactly those, unless a Vhost tunes it.
func (s *scope) keepLimits(ctx context.Context, vhost brokerclient.Vhost, tuned bool) error {
	wanted := vhost
	if wanted.Limits = s.limits(vhost.Limits); !tuned && vhost.Name == tenancy.NamespaceVhost(s.namespace) {
		wanted.Limits = s.limits(nil)
	}
	if len(topology.Compare(vhost, wanted)) == 0 {
		return nil
	}
	defer s.view.Changed(vhost.Key())
	return s.view.SetVhostLimits(ctx, vhost.Name, wanted.Limits)
}

// revokeLeftover removes an object whose resource is gone, once its namespace has lost its access or is gone too.
func (s *scope) revokeLeftover(ctx context.Context, key brokerclient.Key) error {
	if facts, err := s.facts(ctx, key); err != nil || !s.tenant.RevokesLeftover(key, facts) {
		return err
	}
	removed, err := s.withdraw(ctx, key)
	if removed {
		s.events.warning(s.tenant.Broker, eventRevoked, "removed %s, which namespace %s had left behind and may no longer have", key, s.namespace)
	}
	if err != nil {
		return err
	}
	return s.strikeFromLedger(ctx, key)
}
