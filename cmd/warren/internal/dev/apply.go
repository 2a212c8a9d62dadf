// Package dev keeps a broker's topology the same as some manifests, in the operator's stead. What it does
// to an object, and what it refuses to do, package topology decides for both.
package dev

import (
	"context"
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
	// started has the shovels that the broker has had as they were wanted, so that one that completes is not made again.
	started map[brokerclient.Key]brokerclient.Shovel
}

// Outcome is what one Apply did, and what it could not do yet.
type Outcome struct {
	Created, Changed, Removed int
	// Pending has a sentence for each object that is not as the manifests say.
	Pending []string
}

// Apply makes the broker have a plan's topology. It never discards a message, unless a Queue says deleteIfEmpty: false.
func (a *Applier) Apply(ctx context.Context, p *plan.Plan) (outcome Outcome, err error) {
	objects, err := a.Client.List(ctx)
	if err != nil {
		return outcome, err
	}
	current := map[brokerclient.Key]brokerclient.Object{}
	for _, object := range objects {
		current[object.Key()] = object
	}
	if err := a.ensureVhosts(ctx, p, current); err != nil {
		return outcome, err
	}
	wanted := map[brokerclient.Key]plan.Item{}
	for _, item := range p.Items {
		key := item.Key()
		wanted[key] = item
		ensure := a.ensure
		if key.Kind == brokerclient.KindShovel {
			ensure = a.ensureShovel
		}
		if err := ensure(ctx, current[key], item.Object, &outcome); ctx.Err() != nil {
			return outcome, ctx.Err()
		} else if err != nil {
			outcome.Pending = append(outcome.Pending, err.Error())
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
		} else if err := a.delete(ctx, item); err != nil {
			wanted[item.Key()] = item
			outcome.Pending = append(outcome.Pending, fmt.Sprintf("%s is not removed yet: %v", item.Key(), err))
		} else {
			delete(a.started, item.Key())
			outcome.Removed++
		}
	}
	a.applied = wanted
	return outcome, nil
}

// ensureVhosts makes those that no manifest declares. With no Kubernetes there is nobody else to do that.
func (a *Applier) ensureVhosts(ctx context.Context, p *plan.Plan, current map[brokerclient.Key]brokerclient.Object) error {
	done := map[string]bool{"": true}
	for _, item := range p.Items {
		name := item.Key().Vhost
		if _, declared := p.Find(brokerclient.VhostKey(name)); declared || done[name] {
			continue
		}
		done[name] = true
		vhost := p.Implied(name)
		existing, exists := current[vhost.Key()].(brokerclient.Vhost)
		var err error
		if _, reserved := tenancy.NamespaceOf(name); !exists {
			err = a.Client.Create(ctx, vhost)
		} else if reserved && !maps.Equal(existing.Limits, vhost.Limits) {
			err = a.Client.SetVhostLimits(ctx, name, vhost.Limits)
		}
		if err != nil {
			return fmt.Errorf("making %s: %w", vhost.Key(), err)
		}
	}
	return nil
}

func (a *Applier) ensure(ctx context.Context, found, wanted brokerclient.Object, outcome *Outcome) error {
	if user, isUser := wanted.(brokerclient.User); isUser {
		if a.Client.IsOwnAccount(user.Key()) {
			return fmt.Errorf("%s: it is this broker's administrator, and stays as it is", user.Key())
		}
		if user.LeavesPasswordOpen() {
			user.Password = user.Name
		}
		wanted = user
	}
	write, counter := a.Client.Create, &outcome.Created
	switch decision := topology.Decide(found, wanted, a.Client.Info); decision.Action {
	case topology.Keep:
		return nil
	case topology.Mismatch:
		return fmt.Errorf("%s: %s", v1beta1.ReasonMismatch, decision.Reason)
	case topology.Update:
		write, counter = a.Client.Update, &outcome.Changed
	}
	if err := write(ctx, wanted); err != nil {
		return fmt.Errorf("%s: %w", wanted.Key(), err)
	}
	*counter++
	return nil
}

// ensureShovel starts none that reaches another broker: it would take real messages into one that is thrown away.
func (a *Applier) ensureShovel(ctx context.Context, found, wanted brokerclient.Object, outcome *Outcome) error {
	shovel := wanted.(brokerclient.Shovel)
	switch source, destination := topology.ShovelEnds(shovel); {
	case len(shovel.URIs(brokerclient.ShovelSrcURI)) == 0:
		return fmt.Errorf("%s: add the manifest of its uriSecret with -f", shovel.Key())
	case source.Vhost == "" || destination.Vhost == "":
		return fmt.Errorf("%s: it is not started here, since it would move the messages of another broker; to try it, give both ends as amqp:///VHOST", shovel.Key())
	}
	if before, started := a.started[shovel.Key()]; started && found == nil && topology.Completes(before) && topology.SameJob(before, shovel) {
		return nil
	}
	if err := a.ensure(ctx, found, wanted, outcome); err != nil {
		return err
	}
	if a.started == nil {
		a.started = map[brokerclient.Key]brokerclient.Shovel{}
	}
	a.started[shovel.Key()] = shovel
	return nil
}

// dropped gives what is no longer wanted, each before those that it needs.
func (a *Applier) dropped(wanted map[brokerclient.Key]plan.Item) (items []plan.Item) {
	inUse := map[brokerclient.Key]bool{}
	for key := range wanted {
		inUse[brokerclient.VhostKey(key.Vhost)] = true
	}
	for key, item := range a.applied {
		_, stays := wanted[key]
		if !stays && !inUse[key] && !a.Client.IsOwnAccount(key) && !topology.BuiltIn(key) {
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
	return !p.Revokes(item) && (p.Forbids(key) || topology.Retains(item.Resource))
}

func (a *Applier) delete(ctx context.Context, item plan.Item) error {
	switch o := item.Object.(type) {
	case brokerclient.Queue:
		return a.Client.DeleteQueue(ctx, o, topology.DeleteConditions(item.Resource.(*v1beta1.Queue)))
	case brokerclient.Vhost:
		return a.Client.DeleteVhost(ctx, o)
	default:
		return a.Client.Delete(ctx, o)
	}
}
