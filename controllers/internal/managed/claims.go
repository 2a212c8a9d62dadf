package managed

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/tenants"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// OtherClaims gives the other resources' claims to an object, in order of precedence.
func (r *Reconciliation[R]) OtherClaims(ctx context.Context, key brokerclient.Key) (claims []tenants.Claim, err error) {
	resources, err := r.Resources(ctx, key.Kind, key)
	for _, other := range resources {
		if other.GetUID() == r.Resource.GetUID() {
			continue
		}
		if claim, err := r.otherClaim(ctx, other.(R), key); err != nil {
			return nil, err
		} else if claim.Object != nil {
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, tenants.Precedence)
	return claims, err
}

// otherClaim gives a claim without an Object if the resource has none to this key.
func (r *Reconciliation[R]) otherClaim(ctx context.Context, other R, key brokerclient.Key) (tenants.Claim, error) {
	claim, status := r.ClaimOf(other, key), other.GetObjectStatus()
	if IsActive(other) {
		switch wanted, err := r.resolveOther(ctx, other); {
		case err != nil && conditions.Reason(err) == "":
			return claim, err
		case err == nil && wanted.Key() == key:
			claim.Object = wanted
			return claim, nil
		}
	}
	if claim.Applied {
		claim.Object = operator.Recorded(key.Kind, r.BrokerName, status.Applied)
	} else if claim.Pending {
		claim.Object = operator.Recorded(key.Kind, r.BrokerName, status.Pending)
	}
	return claim, nil
}

// resolveOther gives what another resource asks for, if it may. So one that has no access never stands in the way.
func (r *Reconciliation[R]) resolveOther(ctx context.Context, other R) (brokerclient.Object, error) {
	tenant, err := r.TenantOf(ctx, other)
	if err != nil {
		return nil, err
	}
	theirs := &Reconciliation[R]{Tenant: tenant, Resource: other, kind: r.kind, status: other.GetObjectStatus()}
	wanted, err := theirs.resolve(ctx)
	if err != nil {
		return nil, err
	}
	return wanted, tenant.CheckObject(ctx, wanted)
}

// IsActive reports whether a resource's spec may yet be applied as it stands.
func IsActive(resource v1beta1.Resource) bool {
	if resource.GetDeletionTimestamp() != nil || resource.GetTarget().Suspend {
		return false
	}
	ready := conditions.ReadyOf(resource)
	refused := ready.Reason == v1beta1.ReasonRejected || ready.Reason == v1beta1.ReasonNotAllowed
	return !refused || ready.ObservedGeneration != resource.GetGeneration()
}

// checkConflict reports a Conflict if a resource with precedence wants the object otherwise.
func (r *Reconciliation[R]) checkConflict(ctx context.Context, wanted brokerclient.Object) error {
	key := wanted.Key()
	others, err := r.OtherClaims(ctx, key)
	if err != nil || len(others) == 0 {
		return err
	}
	own := r.ClaimOf(r.Resource, key)
	for _, other := range others {
		if tenants.Precedence(own, other) < 0 {
			break
		}
		if r.kind.Exclusive && other.Resource.GetNamespace() != r.Resource.GetNamespace() {
			return conditions.NotReady(v1beta1.ReasonConflict, "%s belongs to %s, in another namespace: choose another name", key, operator.Describe(other.Resource))
		}
		if len(topology.Compare(others[0].Object, other.Object)) > 0 {
			continue // it has lost too
		}
		if differences := topology.Compare(other.Object, wanted); len(differences) > 0 {
			return conditions.NotReady(v1beta1.ReasonConflict, "%s came first and claims %s with another spec, in which %s: make the two agree, or delete one",
				operator.Describe(other.Resource), key, differences)
		}
	}
	return nil
}
