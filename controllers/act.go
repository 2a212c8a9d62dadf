package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// act makes the writes that the broker needs, if any, and gives the object as read back.
func (p *pass[R]) act(ctx context.Context, found, wanted brokerclient.Object) (brokerclient.Object, error) {
	key, fault := wanted.Key(), faultIn(found, wanted)
	holds, old := p.holds(key), p.applied()
	if fault == "" {
		if holds {
			return found, nil
		}
		return found, p.adopt(ctx, found)
	}

	if err := p.pacing.setback.recall(p.attempt()); err != nil {
		return nil, err
	}
	drifted := holds && !p.edited && p.status.Applied.Generation == p.resource.GetGeneration()
	if drifted {
		if err := p.paceRepair(found, wanted); err != nil {
			return nil, err
		}
	}
	p.wrote = true
	written, err := p.write(ctx, found, wanted)
	switch {
	case err != nil:
		return nil, err
	case drifted && found == nil && topology.RemovesItself(wanted):
		p.events.warning(p.resource, eventRepaired, "made %s again: it removes itself when unused, because of autoDelete or x-expires", key)
	case drifted:
		p.events.warning(p.resource, eventRepaired, "repaired %s: %s", key, fault)
	case found != nil:
		p.events.normal(p.resource, eventUpdated, "changed %s in place: %s", key, fault)
	case old != nil && !holds:
		p.events.normal(p.resource, eventUpdated, "made %s in the place of %s", key, old.Key())
	default:
		p.events.normal(p.resource, eventCreated, "made %s", key)
	}
	return written, nil
}

// adopt notes its claim before it lets an old object go, or two resources that trade objects would each wait for the other.
func (p *pass[R]) adopt(ctx context.Context, found brokerclient.Object) (err error) {
	if p.status.Pending, err = p.newRecord(found); err != nil {
		return err
	}
	if err := p.leaveOld(ctx, found.Key()); err != nil {
		return err
	}
	p.events.normal(p.resource, eventAdopted, "adopted %s, which was already as specified", found.Key())
	return nil
}

// vhostTeardown is the time that RabbitMQ is given to finish deleting a vhost. One made again sooner can be left broken.
const vhostTeardown = 2 * time.Second

func (p *pass[R]) awaitTeardown(vhost brokerclient.Key) error {
	if wait := p.pacing.teardown.left(vhostTeardown); wait > 0 && !p.view.Info.IsWarren() {
		return notReady(v1beta1.ReasonRepairDelayed, "%s is made again once the broker has finished deleting it", vhost).recheckedAfter(wait)
	}
	return nil
}

func (p *pass[R]) paceRepair(found, wanted brokerclient.Object) error {
	if key := wanted.Key(); found == nil && key.Kind == brokerclient.KindVhost {
		if err := p.awaitTeardown(key); err != nil {
			return err
		}
	}
	removesItself := topology.RemovesItself(wanted)
	if budget := newRepairBudget(removesItself); p.pacing.repairs == nil || p.pacing.repairs.Limit() != budget.Limit() {
		p.pacing.repairs = budget
	}
	wait := p.pacing.repair.take(p.pacing.repairs)
	if wait == 0 {
		p.pacing.teardown = grace{}
		return nil
	}
	cause := "something else keeps removing or changing it"
	if removesItself {
		cause = "it keeps removing itself; remove autoDelete or x-expires, or attach a consumer"
	}
	return notReady(v1beta1.ReasonRepairDelayed, "%s is repaired after a pause, because %s", wanted.Key(), cause).recheckedAfter(wait)
}

// write creates or updates an object, and reads it back.
func (p *pass[R]) write(ctx context.Context, found, wanted brokerclient.Object) (brokerclient.Object, error) {
	key := wanted.Key()
	if key.Vhost != "" {
		// RabbitMQ deletes a vhost piece by piece, and fails if a piece is repaired meanwhile.
		p.locks.awaitFree(objectTopic(p.brokerName, brokerclient.VhostKey(key.Vhost)))
	}
	var err error
	if found == nil {
		err = p.create(ctx, wanted)
	} else {
		err = p.view.Update(ctx, wanted)
	}
	if errors.Is(err, brokerclient.ErrNotFound) {
		for _, need := range key.Dependencies() {
			p.view.Changed(need)
		}
	}
	if err != nil {
		p.view.Invalidate(key)
		return nil, err
	}
	p.view.Changed(key)
	written, err := p.view.Find(ctx, key)
	switch {
	case err != nil:
		return nil, err
	case written == nil && topology.RemovesItself(wanted):
		// It was made, and is gone already. On record as applied, its next making is paced.
		return nil, errors.Join(p.recordApplied(wanted), notReady(v1beta1.ReasonRepairDelayed, "%s removed itself as soon as it was made", key).retried())
	case faultIn(written, wanted) != "":
		return nil, notReady(v1beta1.ReasonProgressing, "%s was written, but does not read back as specified: %s", key, faultIn(written, wanted)).retried()
	}
	return written, p.leaveOld(ctx, key)
}

// create makes an object, and keeps it pending until it is known to be there.
func (p *pass[R]) create(ctx context.Context, wanted brokerclient.Object) (err error) {
	if p.holds(wanted.Key()) {
		return p.view.Create(ctx, wanted)
	}
	if p.status.Pending, err = p.newRecord(wanted); err != nil {
		return err
	}
	// Should the operator die now, a first object is found again through the spec. Where that is not enough, the record goes first.
	if p.kind.private || p.applied() != nil {
		if err := p.saveStatus(ctx); err != nil {
			p.status.Pending = nil
			return err
		}
	}
	err = p.createOrRebind(ctx, wanted)
	if errors.As(err, new(*brokerclient.RefusedError)) {
		p.status.Pending = nil
	}
	return err
}

// createOrRebind swaps an edited binding in one step, unless the old one has to stay.
func (p *pass[R]) createOrRebind(ctx context.Context, wanted brokerclient.Object) error {
	old, isBinding := p.applied().(brokerclient.Binding)
	if !isBinding {
		return p.view.Create(ctx, wanted)
	}
	rivals, err := p.rivals(ctx, old.Key())
	if err != nil {
		return fmt.Errorf("looking for other users of %s: %w", old.Key(), err)
	}
	if len(rivals) > 0 {
		return p.view.Create(ctx, wanted)
	}
	defer p.view.Invalidate(old.Key())
	return p.view.Rebind(ctx, old, wanted.(brokerclient.Binding))
}

// leaveOld removes what the resource held before an edit gave its object another key.
func (p *pass[R]) leaveOld(ctx context.Context, current brokerclient.Key) error {
	if old := p.applied(); old != nil && old.Key() != current {
		_, err := p.release(ctx, old)
		return err
	}
	return nil
}
