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
	facts, err := t.facts(ctx, key)
	if err != nil {
		return err
	}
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
