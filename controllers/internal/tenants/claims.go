package tenants

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Claim is one resource's interest in an object on the broker.
type Claim struct {
	Resource v1beta1.Resource
	// Applied is set once the resource has made or adopted the object, and Pending while it is doing so.
	// With either, the resource is a holder of the object.
	Applied, Pending bool
	// Object is the object as the resource wants it, for those who compare claims.
	Object brokerclient.Object
}

// ClaimOf reads from a resource's status how far it has got with an object.
func (t *Tenant) ClaimOf(resource v1beta1.Resource, key brokerclient.Key) Claim {
	isAbout := func(record *v1beta1.Record) bool {
		object := operator.Recorded(key.Kind, t.BrokerName, record)
		return object != nil && object.Key() == key
	}
	status := resource.GetObjectStatus()
	return Claim{Resource: resource, Applied: isAbout(status.Applied), Pending: isAbout(status.Pending)}
}

// Precedence puts those that have applied an object before those that only ask for it, and then the older first.
func Precedence(a, b Claim) int {
	order := cmp.Or(trueFirst(a.Applied, b.Applied), a.Resource.GetCreationTimestamp().Compare(b.Resource.GetCreationTimestamp().Time))
	if order != 0 {
		return order
	}
	// Timestamps are whole seconds. What follows tells apart resources from the same one.
	if a.Applied {
		order = a.Resource.GetObjectStatus().Applied.Since.Compare(b.Resource.GetObjectStatus().Applied.Since.Time)
	} else {
		// Versions grow with every write, so one that has lost stays behind whatever is written later.
		x, y := a.Resource.GetResourceVersion(), b.Resource.GetResourceVersion()
		order = cmp.Or(trueFirst(!a.hasLost(), !b.hasLost()), cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	}
	return cmp.Or(order, cmp.Compare(a.Resource.GetUID(), b.Resource.GetUID()))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func (c Claim) hasLost() bool { return conditions.ReadyOf(c.Resource).Reason == v1beta1.ReasonConflict }

// Resources gives those of one kind that stand for an object, or need it. They are the cache's own, and must not be changed.
func (t *Tenant) Resources(ctx context.Context, kind brokerclient.Kind, key brokerclient.Key) ([]v1beta1.Resource, error) {
	resources, err := index.Current[v1beta1.Resource](ctx, t.Kinds[kind].Index, index.Object(t.BrokerName, key))
	return slices.DeleteFunc(resources, func(r v1beta1.Resource) bool { return operator.IsFinalized(r) }), err
}

// Holders gives the claims of the resources that have an object on record, in order of precedence.
func (t *Tenant) Holders(ctx context.Context, key brokerclient.Key) (holders []Claim, err error) {
	resources, err := t.Resources(ctx, key.Kind, key)
	for _, resource := range resources {
		if claim := t.ClaimOf(resource, key); claim.Applied || claim.Pending {
			holders = append(holders, claim)
		}
	}
	slices.SortFunc(holders, Precedence)
	return holders, err
}

// ownerOf gives the first holder of an object, or nil.
func ownerOf[R v1beta1.Resource](ctx context.Context, t *Tenant, key brokerclient.Key) (owner R, err error) {
	holders, err := t.Holders(ctx, key)
	if len(holders) > 0 {
		owner = holders[0].Resource.(R)
	}
	return owner, err
}

func (t *Tenant) namespacesHolding(ctx context.Context, key brokerclient.Key) ([]string, error) {
	holders, err := t.Holders(ctx, key)
	namespaces := sets.New[string]()
	for _, holder := range holders {
		namespaces.Insert(holder.Resource.GetNamespace())
	}
	return sets.List(namespaces), err
}
