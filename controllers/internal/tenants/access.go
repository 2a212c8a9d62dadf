package tenants

import (
	"cmp"
	"context"
	"errors"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// CheckAccess reports NotAllowed unless the namespace may use the Broker, the object's vhost, and an import's source.
func (t *Tenant) CheckAccess(ctx context.Context, key brokerclient.Key) error {
	facts, err := t.facts(ctx, key)
	return cmp.Or(err, conditions.NotAllowed(t.Rules.Admit(key, facts)))
}

// CheckObject reports NotAllowed unless the namespace has access, and may also make or change this very object.
func (t *Tenant) CheckObject(ctx context.Context, object brokerclient.Object) error {
	key := object.Key()
	if t.View.IsOwnAccount(key) {
		return conditions.NotReady(v1beta1.ReasonNotAllowed, "user %q is the operator's own account: choose another username", key.Name)
	}
	var exists bool
	// An owner is on record before its user exists, so this look comes first.
	if user, isUser := object.(brokerclient.User); isUser && user.Passwordless {
		found, err := t.View.Find(ctx, key)
		if err != nil {
			return err
		}
		exists = found != nil
	}
	facts, err := t.facts(ctx, key)
	if err != nil {
		return err
	}
	facts.User.Exists = exists
	err = conditions.NotAllowed(t.Rules.Check(object, facts))
	if refused, ok := errors.AsType[*conditions.Error](err); ok && len(facts.Vhost.UsedBy)+len(facts.Retained) > 0 {
		return refused.WithRetry() // nothing enqueues a Vhost when those change
	}
	return err
}

// KeepsAccess reports whether a refusal only comes of an invalid selector, and the resource had access before.
func KeepsAccess(resource v1beta1.Resource, refusal error) bool {
	return tenancy.IsInvalidSelector(refusal) && resource.GetObjectStatus().Applied != nil && conditions.ReadyOf(resource).Reason != v1beta1.ReasonNotAllowed
}

// MustRevoke reports whether an object that the namespace has made must now be deleted, since it has lost its access.
func (t *Tenant) MustRevoke(ctx context.Context, key brokerclient.Key) (bool, error) {
	guestBinding := key.Kind == brokerclient.KindBinding && !key.IsImport() && t.Rules.OwnerOf(key.Vhost, tenancy.Vhost{}) != t.Rules.Namespace
	if !tenancy.IsRevocable(key) && !guestBinding {
		return false, nil
	}
	facts, err := t.facts(ctx, key)
	// Who holds a binding's ends can only spare it, so they are looked up last.
	if err == nil && guestBinding && t.Rules.Revokes(key, facts) {
		ends := key.Dependencies()[1:]
		if facts.SourceHolders, err = t.namespacesHolding(ctx, ends[0]); err == nil {
			facts.DestinationHolders, err = t.namespacesHolding(ctx, ends[1])
		}
	}
	return err == nil && t.Rules.Revokes(key, facts), err
}

// Revoke deletes an object that the namespace may no longer have, unless a namespace that may have it holds it too.
// The caller has locked the object.
func (t *Tenant) Revoke(ctx context.Context, key brokerclient.Key) (deleted bool, err error) {
	holders, err := t.Holders(ctx, key)
	if err != nil {
		return false, err
	}
	for _, holder := range holders {
		theirs, err := t.TenantOf(ctx, holder.Resource)
		if err != nil {
			return false, err
		}
		if revoke, err := theirs.MustRevoke(ctx, key); !revoke {
			return false, err
		}
	}
	found, err := t.View.Refresh(ctx, key)
	if found == nil || t.View.IsOwnAccount(key) {
		return false, err
	}
	if err := t.View.Delete(ctx, found); err != nil {
		return false, err
	}
	t.View.Changed(key)
	if key.Kind == brokerclient.KindPermission {
		return true, t.View.Disconnect(ctx, key.Name)
	}
	return true, nil
}
