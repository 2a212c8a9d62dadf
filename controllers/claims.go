package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// claim is one resource's interest in an object.
type claim struct {
	resource v1beta1.Resource
	object   brokerclient.Object
	// holds is set once the resource has made or adopted the object, and pending while it is doing so.
	holds, pending bool
}

// precedence puts those that hold an object before those that only ask for it, and then the older first.
func precedence(a, b claim) int {
	order := cmp.Or(trueFirst(a.holds, b.holds), a.resource.GetCreationTimestamp().Compare(b.resource.GetCreationTimestamp().Time))
	if order != 0 {
		return order
	}
	// Timestamps are whole seconds. What follows tells apart resources from the same one.
	if a.holds {
		order = a.resource.GetObjectStatus().Applied.Since.Compare(b.resource.GetObjectStatus().Applied.Since.Time)
	} else {
		// Versions grow with every write, so one that has lost stays behind whatever is written later.
		x, y := a.resource.GetResourceVersion(), b.resource.GetResourceVersion()
		order = cmp.Or(trueFirst(!a.lost(), !b.lost()), cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	}
	return cmp.Or(order, cmp.Compare(a.resource.GetUID(), b.resource.GetUID()))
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

func (c claim) lost() bool {
	return readyCondition(&c.resource.GetObjectStatus().Status).Reason == v1beta1.ReasonConflict
}

func describe(resource v1beta1.Resource) string {
	return fmt.Sprintf("%s %s", reflect.TypeOf(resource).Elem().Name(), client.ObjectKeyFromObject(resource))
}

// concerned gives the resources of one kind that stand for an object, or need it. They are the cache's own, and must not be changed.
func concerned[R v1beta1.Resource](ctx context.Context, s *scope, list client.ObjectList, key brokerclient.Key) ([]R, error) {
	if err := s.cached.List(ctx, list, client.MatchingFields{topicIndex: objectTopic(s.brokerName, key)}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var resources []R
	err := meta.EachListItem(list, func(item runtime.Object) error {
		if resource := item.(R); !finalized(resource) {
			resources = append(resources, resource)
		}
		return nil
	})
	return resources, err
}

func (s *scope) isAbout(record *v1beta1.Record, key brokerclient.Key) bool {
	object := recorded(key.Kind, s.brokerName, record)
	return object != nil && object.Key() == key
}

// ownerOf gives the resource whose namespace a private object belongs to, or nil.
func ownerOf[R v1beta1.Resource](ctx context.Context, s *scope, key brokerclient.Key) (owner R, err error) {
	holders, err := s.holdersOf(ctx, key)
	var claims []claim
	for _, holder := range holders {
		claims = append(claims, claim{resource: holder, holds: s.isAbout(holder.GetObjectStatus().Applied, key)})
	}
	if len(claims) > 0 {
		owner = slices.MinFunc(claims, precedence).resource.(R)
	}
	return owner, err
}

// holdersOf gives the resources that have an object on record.
func (s *scope) holdersOf(ctx context.Context, key brokerclient.Key) ([]v1beta1.Resource, error) {
	resources, err := concerned[v1beta1.Resource](ctx, s, s.loops[key.Kind].newList(), key)
	return slices.DeleteFunc(resources, func(resource v1beta1.Resource) bool {
		status := resource.GetObjectStatus()
		return !s.isAbout(status.Applied, key) && !s.isAbout(status.Pending, key)
	}), err
}

// rivals gives the other resources' claims to an object, in order of precedence.
func (p *pass[R]) rivals(ctx context.Context, key brokerclient.Key) ([]claim, error) {
	resources, err := concerned[R](ctx, &p.scope, p.kind.newList(), key)
	if err != nil {
		return nil, err
	}
	var claims []claim
	for _, other := range resources {
		if other.GetUID() == p.resource.GetUID() {
			continue
		}
		rival, err := p.claimOf(ctx, other, key)
		if err != nil {
			return nil, err
		}
		if rival.object != nil {
			claims = append(claims, rival)
		}
	}
	slices.SortFunc(claims, precedence)
	return claims, nil
}

// claimOf gives a claim without an object if the resource has none to this one.
func (p *pass[R]) claimOf(ctx context.Context, other R, key brokerclient.Key) (claim, error) {
	status := other.GetObjectStatus()
	rival := claim{resource: other, holds: p.isAbout(status.Applied, key), pending: p.isAbout(status.Pending, key)}
	if !rival.holds && !rival.pending && !contends(other) {
		return rival, nil
	}
	wanted, err := p.wantOf(ctx, other)
	switch {
	case err != nil && !errors.As(err, new(*problem)):
		return rival, err
	case err == nil && wanted.Key() == key && contends(other):
		rival.object = wanted
	case rival.holds:
		rival.object = recorded(key.Kind, p.brokerName, status.Applied)
	case rival.pending:
		rival.object = recorded(key.Kind, p.brokerName, status.Pending)
	}
	return rival, nil
}

// wantOf gives what another resource asks for, if it may. So one that has no access never stands in the way.
func (p *pass[R]) wantOf(ctx context.Context, other R) (brokerclient.Object, error) {
	theirs, err := p.as(ctx, other)
	if err != nil {
		return nil, err
	}
	wanted, err := p.kind.want(ctx, theirs, other)
	if err != nil {
		return nil, err
	}
	return wanted, theirs.allow(ctx, wanted)
}

// contends reports whether a resource's spec may yet be applied as it stands.
func contends(resource v1beta1.Resource) bool {
	if resource.GetDeletionTimestamp() != nil || resource.GetTarget().Suspend {
		return false
	}
	ready := readyCondition(&resource.GetObjectStatus().Status)
	refused := ready.Reason == v1beta1.ReasonRejected || ready.Reason == v1beta1.ReasonNotAllowed
	return !refused || ready.ObservedGeneration != resource.GetGeneration()
}

// contest reports a Conflict if a resource with precedence wants the object otherwise.
func (p *pass[R]) contest(ctx context.Context, wanted brokerclient.Object) error {
	key := wanted.Key()
	rivals, err := p.rivals(ctx, key)
	if err != nil {
		return err
	}
	own := claim{resource: p.resource, holds: p.holds(key)}
	for _, rival := range rivals {
		if precedence(own, rival) < 0 {
			break
		}
		if p.kind.private && rival.resource.GetNamespace() != p.namespace {
			return notReady(v1beta1.ReasonConflict, "%s belongs to %s, in another namespace: choose another name", key, describe(rival.resource))
		}
		if len(topology.Compare(rivals[0].object, rival.object)) > 0 {
			continue // it has lost too
		}
		if differences := topology.Compare(rival.object, wanted); len(differences) > 0 {
			return notReady(v1beta1.ReasonConflict, "%s came first and claims %s with another spec, in which %s: make the two agree, or delete one",
				describe(rival.resource), key, differences)
		}
	}
	return nil
}
