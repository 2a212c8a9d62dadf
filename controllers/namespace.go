package controllers

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// ensureNamespaceVhost makes the namespace's own vhost when a resource first needs it, and again if it has been deleted.
func ensureNamespaceVhost[R v1beta1.Resource](ctx context.Context, r *managed.Reconciliation[R]) error {
	key := r.OwnVhost()
	if r.Vhost != key.Name {
		return nil
	}
	if found, err := r.View.Find(ctx, key); found != nil || err != nil {
		return cmp.Or(err, r.AddToLedger(ctx, key))
	}
	defer r.Lock(r.BrokerName, key)()
	if found, err := r.View.Find(ctx, key); found != nil || err != nil {
		return err
	}
	// A Vhost may set the default type of queues, so it has to come before them.
	vhosts, err := r.Resources(ctx, brokerclient.KindVhost, key)
	if err != nil || slices.ContainsFunc(vhosts, func(v v1beta1.Resource) bool { return v.GetNamespace() == r.Rules.Namespace && managed.IsActive(v) }) {
		return err
	}
	if err := awaitVhostDeletion(ctx, r); err != nil {
		return err
	}
	if err := r.AddToLedger(ctx, key); err != nil {
		return err
	}
	defer r.View.Changed(key)
	return r.View.Create(ctx, brokerclient.Vhost{Name: key.Name, Limits: r.VhostLimits(nil)})
}

// awaitVhostDeletion gives RabbitMQ time to finish deleting the resource's vhost, before that is made again.
func awaitVhostDeletion[R v1beta1.Resource](ctx context.Context, r *managed.Reconciliation[R]) error {
	if r.View.Info.IsWarren() || r.Applied() == nil {
		return nil
	}
	key := brokerclient.VhostKey(r.Vhost)
	if found, err := r.View.Find(ctx, key); found != nil || err != nil {
		return err
	}
	if delay := r.Delay(ratelimit.RabbitMQVhostRepairs, nil); delay > 0 {
		return conditions.NotReady(v1beta1.ReasonRepairDelayed, "%s is made again once the broker has finished deleting it", key).WithRequeueAfter(delay)
	}
	return nil
}
