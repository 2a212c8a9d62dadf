// Package dev keeps a broker's topology the same as some manifests, in the operator's stead.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/plan"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// Applier changes one broker. It removes only what it was once given to apply.
type Applier struct {
	Client  *brokerclient.Client
	applied map[brokerclient.Key]plan.Item
}

// Outcome is what one Apply did, and what it could not do yet.
type Outcome struct {
	Created, Changed, Removed int
	// Pending has a sentence for each object that is not as the manifests say.
	Pending []string
}

// Apply makes the broker have a plan's topology. It never discards a message, unless a Queue says deleteIfEmpty: false.
func (a *Applier) Apply(ctx context.Context, p *plan.Plan) (outcome Outcome, err error) {
	current, err := a.list(ctx)
	if err != nil {
		return outcome, err
	}
	if err := a.ensureVhosts(ctx, p, current); err != nil {
		return outcome, err
	}
	wanted := map[brokerclient.Key]plan.Item{}
	for _, item := range p.Items {
		key := item.Key()
		wanted[key] = item
		if err := a.ensure(ctx, item, current, &outcome); ctx.Err() != nil {
			return outcome, ctx.Err()
		} else if err != nil {
			outcome.Pending = append(outcome.Pending, fmt.Sprintf("%s: %v", key, err))
		}
	}
	for _, item := range p.Unresolved {
		ref, _ := item.SourceRef()
		outcome.Pending = append(outcome.Pending, fmt.Sprintf("Binding %s/%s: add the manifest of Exchange %s/%s with -f",
			item.Resource.GetNamespace(), item.Resource.GetName(), ref.Namespace, ref.Name))
	}
	for _, item := range a.dropped(wanted) {
		if isKept(p, item) {
			wanted[item.Key()] = item
		} else if err := a.delete(ctx, item.Object, item.Resource); err != nil {
			wanted[item.Key()] = item
			outcome.Pending = append(outcome.Pending, fmt.Sprintf("%s is not removed yet: %v", item.Key(), err))
		} else {
			outcome.Removed++
		}
	}
	a.applied = wanted
	return outcome, nil
}

// inventory is what the broker has.
type inventory struct {
	objects map[brokerclient.Key]brokerclient.Object
	// remade has the queues and exchanges that were made again, and so lost their bindings.
	remade map[brokerclient.Key]bool
}

func (a *Applier) list(ctx context.Context) (*inventory, error) {
	objects, err := a.Client.List(ctx)
	current := &inventory{objects: map[brokerclient.Key]brokerclient.Object{}, remade: map[brokerclient.Key]bool{}}
	for _, object := range objects {
		current.objects[object.Key()] = object
	}
	return current, err
}

// ensureVhosts makes those that no manifest declares. With no Kubernetes there is nobody else to do that.
func (a *Applier) ensureVhosts(ctx context.Context, p *plan.Plan, current *inventory) error {
	done := map[string]bool{"": true}
	for _, item := range p.Items {
		name := item.Key().Vhost
		if _, declared := p.Find(brokerclient.VhostKey(name)); declared || done[name] {
			continue
		}
		done[name] = true
		vhost := p.Implied(name)
		existing, exists := current.objects[vhost.Key()].(brokerclient.Vhost)
		var err error
		if _, reserved := tenancy.NamespaceOf(name); !exists {
			err = a.create(ctx, vhost, current)
		} else if reserved && !maps.Equal(existing.Limits, vhost.Limits) {
			err = a.Client.SetVhostLimits(ctx, name, vhost.Limits)
		}
		if err != nil {
			return fmt.Errorf("making %s: %w", vhost.Key(), err)
		}
	}
	return nil
}

func (a *Applier) ensure(ctx context.Context, item plan.Item, current *inventory, outcome *Outcome) error {
	key, object := item.Key(), item.Object
	if user, isUser := object.(brokerclient.User); isUser {
		if a.Client.IsOwnAccount(user.Name) {
			return errors.New("it is this broker's administrator, and stays as it is")
		}
		user.Password = cmp.Or(user.Password, user.Name)
		object = user
	}
	existing := current.objects[key]
	if existing == nil || slices.ContainsFunc(key.Dependencies(), func(need brokerclient.Key) bool { return current.remade[need] }) {
		return count(&outcome.Created, a.create(ctx, object, current))
	}
	switch differences := topology.Compare(existing, object); {
	case len(differences) == 0:
		return nil
	case len(differences.Immutable(a.Client.Info)) == 0:
		return count(&outcome.Changed, a.Client.Update(ctx, object))
	default:
		if err := a.delete(ctx, existing, item.Resource); err != nil {
			return fmt.Errorf("it must be made again (%s), but %w", differences, err)
		}
		current.remade[key] = true
		return count(&outcome.Changed, a.create(ctx, object, current))
	}
}

func (a *Applier) create(ctx context.Context, object brokerclient.Object, current *inventory) error {
	err := a.Client.Create(ctx, object)
	if err == nil {
		current.objects[object.Key()] = object
	}
	return err
}

func count(counter *int, err error) error {
	if err == nil {
		*counter++
	}
	return err
}

// dropped gives what is no longer wanted, each before those that it needs.
func (a *Applier) dropped(wanted map[brokerclient.Key]plan.Item) (items []plan.Item) {
	inUse := map[brokerclient.Key]bool{}
	for key := range wanted {
		inUse[brokerclient.VhostKey(key.Vhost)] = true
	}
	for key, item := range a.applied {
		_, stays := wanted[key]
		ownAccount := (key.Kind == brokerclient.KindUser || key.Kind == brokerclient.KindPermission) && a.Client.IsOwnAccount(key.Name)
		if !stays && !inUse[key] && !ownAccount && !topology.BuiltIn(key) {
			items = append(items, item)
		}
	}
	slices.SortFunc(items, func(x, y plan.Item) int { return plan.Rank(y.Key().Kind) - plan.Rank(x.Key().Kind) })
	return items
}

// isKept reports whether the operator would leave an object that is no longer wanted, or no longer allowed.
func isKept(p *plan.Plan, item plan.Item) bool {
	key := item.Key()
	if _, reserved := tenancy.NamespaceOf(key.Name); reserved && key.Kind == brokerclient.KindVhost {
		return true
	}
	return !p.Revokes(item) && (p.Forbids(key) || deletionPolicy(item.Resource) == v1beta1.DeletionPolicyRetain)
}

func deletionPolicy(resource v1beta1.Resource) v1beta1.DeletionPolicy {
	switch r := resource.(type) {
	case *v1beta1.Queue:
		return r.Spec.DeletionPolicy
	case *v1beta1.Exchange:
		return r.Spec.DeletionPolicy
	case *v1beta1.Binding:
		return r.Spec.DeletionPolicy
	case *v1beta1.Vhost:
		return r.Spec.DeletionPolicy
	default:
		return v1beta1.DeletionPolicyDelete
	}
}

func (a *Applier) delete(ctx context.Context, object brokerclient.Object, resource v1beta1.Resource) error {
	switch o := object.(type) {
	case brokerclient.Queue:
		return a.Client.DeleteQueue(ctx, o, topology.DeleteConditions(resource.(*v1beta1.Queue)))
	case brokerclient.Vhost:
		return a.Client.DeleteVhost(ctx, o)
	default:
		return a.Client.Delete(ctx, object)
	}
}
