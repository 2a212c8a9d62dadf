package managed

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/tenants"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// authorize finds the Broker and the vhost, connects, revokes what the namespace may no longer have, and checks its access.
func (r *Reconciliation[R]) authorize(ctx context.Context) error {
	if err := r.FindBroker(ctx); err != nil {
		return err
	}
	if err := r.FindVhost(r.Resource); err != nil {
		return err
	}
	r.status.Vhost = r.Vhost
	// This fills in what was made before the ledger was. Its error comes last, since a full ledger must not hold off a revocation.
	ledgerErr := r.AddToLedger(ctx, r.recordedKeys()...)
	if err := r.Connect(ctx); err != nil {
		if r.hasRevocable() {
			return err // NotAllowed would say that it is gone
		}
		return cmp.Or(r.checkAccess(ctx), err)
	}
	for _, key := range r.recordedKeys() {
		if err := r.revokeIfDue(ctx, key); err != nil {
			return err
		}
	}
	return cmp.Or(r.checkAccess(ctx), ledgerErr)
}

// checkAccess checks that the namespace may use the Broker and the resource's vhost.
func (r *Reconciliation[R]) checkAccess(ctx context.Context) error {
	object, _ := r.kind.FromSpec(r.Resource, r.Vhost)
	return r.unlessAccessIsKept(r.CheckAccess(ctx, object.Key()))
}

// unlessAccessIsKept lets a resource that had access go on, read-only, while a selector is invalid.
func (r *Reconciliation[R]) unlessAccessIsKept(refusal error) error {
	if tenants.KeepsAccess(r.Resource, refusal) {
		r.invalidSelector = errors.Unwrap(refusal)
		return nil
	}
	return refusal
}

// unlessRevocationIsDue holds back a refusal that came after the look for what to revoke. NotAllowed would say that it is gone.
func (r *Reconciliation[R]) unlessRevocationIsDue(ctx context.Context, outcome error) error {
	if conditions.Reason(outcome) != v1beta1.ReasonNotAllowed || r.View == nil {
		return outcome
	}
	for _, key := range r.recordedKeys() {
		if due, err := r.MustRevoke(ctx, key); due || err != nil {
			return cmp.Or(err, error(conditions.NotReady(v1beta1.ReasonProgressing, "the namespace has lost its access, and %s is being removed", key).WithRetry()))
		}
	}
	return outcome
}

func (r *Reconciliation[R]) hasRevocable() bool {
	return slices.ContainsFunc(r.recordedKeys(), tenancy.IsRevocable)
}

// revokeIfDue deletes an object on record if the namespace may no longer have it. Suspending does not hold that off.
func (r *Reconciliation[R]) revokeIfDue(ctx context.Context, key brokerclient.Key) error {
	if due, err := r.MustRevoke(ctx, key); !due {
		return err
	}
	defer r.Lock(r.BrokerName, r.recordedKeys()...)()
	if err := r.resolvePending(ctx); err != nil || !r.hasApplied(key) {
		return err
	}
	if due, err := r.MustRevoke(ctx, key); !due {
		return err // the access came back during the wait for the lock
	}
	deleted, err := r.Revoke(ctx, key)
	if err != nil {
		return err
	}
	if deleted {
		r.Warning(r.Resource, "Revoked", "removed %s, because the namespace lost its access", key)
	}
	r.status.Applied, r.status.Revoked = nil, true
	return nil
}
