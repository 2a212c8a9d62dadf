package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// apply makes the broker have the object that the resource asks for, or says why it does not.
func (p *pass[R]) apply(ctx context.Context) error {
	if err := p.findBroker(ctx); err != nil {
		return err
	}
	if err := p.place(p.resource); err != nil {
		return err
	}
	p.status.Vhost = p.vhost
	if err := p.enter(ctx); err != nil {
		return err
	}
	if err := p.provideVhost(ctx); err != nil {
		return err
	}
	wanted, err := p.kind.want(ctx, &p.scope, p.resource)
	if err != nil {
		return err
	}
	p.lock(wanted)
	needs, err := p.prepare(ctx, wanted)
	if err != nil {
		return err
	}
	// The rules are Warren's. Another broker may take more, so there they only explain a failure.
	invalid := topology.Validate(wanted, needs)
	if invalid == nil || !p.view.Info.IsWarren() {
		if err = p.converge(ctx, wanted); p.wrote || err == nil {
			p.pacing.setback.note(p.attempt(), err)
		}
		failed := hasReason(err, v1beta1.ReasonMismatch) || errors.As(err, new(*brokerclient.RefusedError))
		if invalid == nil || !failed {
			return err
		}
	}
	return notReady(v1beta1.ReasonRejected, "%s", invalid)
}

// enter connects to the broker, takes away what the namespace may no longer have, and checks its access.
func (p *pass[R]) enter(ctx context.Context) error {
	unentered := p.enterRecords(ctx) // a full ledger must not hold off a revocation
	if err := p.connect(); err != nil {
		if p.hasRevocable() {
			return err // NotAllowed would say that it is gone
		}
		return cmp.Or(p.admitToVhost(ctx), err)
	}
	if err := p.revoke(ctx); err != nil {
		return err
	}
	return cmp.Or(p.admitToVhost(ctx), unentered)
}

// admitToVhost checks that the namespace may use the Broker and the resource's vhost.
func (p *pass[R]) admitToVhost(ctx context.Context) error {
	object, _ := p.kind.fromSpec(p.resource, p.vhost) // the key is good even if the rest is not
	return p.unlessFrozen(p.admit(ctx, object.Key()))
}

// unlessFrozen lets a resource that had access go on watching its object while a selector is invalid.
func (p *pass[R]) unlessFrozen(refusal error) error {
	if staysAdmitted(p.resource, refusal) {
		p.frozen = refusal
		return nil
	}
	return refusal
}

// checkIdentity catches an edit of the name or vhost that came while the first object was being made. From then on the API server refuses one.
func (p *pass[R]) checkIdentity(wanted brokerclient.Object) error {
	applied, named := p.applied(), p.resource.GetVhost()
	if applied == nil {
		return nil
	}
	key := applied.Key()
	if key.Vhost != "" && named != "" && named != key.Vhost || !p.kind.rekeys && key != wanted.Key() {
		return notReady(v1beta1.ReasonMismatch, "it had made %s before its spec was edited, and that cannot move: create another resource, and delete this one", key)
	}
	return nil
}

// want gives the object that a resource asks for.
func (k *kind[R]) want(ctx context.Context, s *scope, resource R) (brokerclient.Object, error) {
	wanted, invalid := k.fromSpec(resource, s.vhost)
	if invalid == nil && k.resolve != nil {
		var err error
		if wanted, err = k.resolve(ctx, s, resource); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(invalid, topology.CheckName(wanted.Key())); err != nil {
		return nil, notReady(v1beta1.ReasonRejected, "%s", err)
	}
	return wanted, nil
}

// prepare checks that an object may be made and can be, and gives those that it needs.
func (p *pass[R]) prepare(ctx context.Context, wanted brokerclient.Object) ([]brokerclient.Object, error) {
	needs, missing, err := p.findAll(ctx, wanted.Key().Dependencies())
	if err != nil {
		return nil, err
	}
	// An owner is on record before its vhost or user exists, so only a check after they were seen is sure to find it.
	if err := p.unlessFrozen(p.allow(ctx, wanted)); err != nil {
		return nil, err
	}
	return needs, waitFor(missing...)
}

func (s *scope) findAll(ctx context.Context, keys []brokerclient.Key) (found []brokerclient.Object, missing []string, err error) {
	for _, key := range keys {
		object, err := s.view.Find(ctx, key)
		switch {
		case err != nil:
			return nil, nil, err
		case object == nil:
			missing = append(missing, key.String())
		default:
			found = append(found, object)
		}
	}
	return found, missing, nil
}

// waitFor is nil if nothing is missing.
func waitFor(missing ...string) error {
	if len(missing) == 0 {
		return nil
	}
	return notReady(v1beta1.ReasonWaitingForDependency, "waiting for %s: create what is missing, or correct the name", strings.Join(missing, " and "))
}

func (p *pass[R]) converge(ctx context.Context, wanted brokerclient.Object) error {
	if !p.onlyWatches() {
		if err := p.settle(ctx); err != nil {
			return err
		}
	}
	if err := p.checkIdentity(wanted); err != nil {
		return err
	}
	if err := p.contest(ctx, wanted); err != nil {
		return err
	}
	found, err := p.view.Find(ctx, wanted.Key())
	if err != nil {
		return err
	}
	if err := p.observe(ctx, found); err != nil {
		return err
	}
	if p.onlyWatches() {
		return p.watchOnly(found, wanted)
	}
	if err := p.checkChangeable(ctx, found, wanted); err != nil {
		return err
	}
	if err := p.addFinalizer(ctx); err != nil {
		return err
	}
	if err := p.enterInLedger(ctx, wanted.Key()); err != nil {
		return err
	}
	if found, err = p.act(ctx, found, wanted); err != nil {
		return err
	}
	if err := p.observe(ctx, found); err != nil {
		return err
	}
	if err := p.recordApplied(found); err != nil || p.kind.publish == nil {
		return err
	}
	return p.kind.publish(ctx, &p.scope, p.resource, wanted)
}

func (p *pass[R]) observe(ctx context.Context, found brokerclient.Object) error {
	if found == nil || p.kind.observe == nil {
		return nil
	}
	return p.kind.observe(ctx, &p.scope, p.resource, found)
}

func (p *pass[R]) onlyWatches() bool { return p.resource.GetTarget().Suspend || p.frozen != nil }

func (p *pass[R]) watchOnly(found, wanted brokerclient.Object) error {
	fault := faultIn(found, wanted)
	if old := p.applied(); fault == "" && old != nil && old.Key() != wanted.Key() {
		fault = fmt.Sprintf("it has not replaced %s", old.Key())
	}
	if fault == "" {
		return nil
	}
	if p.frozen != nil {
		return notReady(v1beta1.ReasonSuspended, "%s is not as specified (%s), and %s", wanted.Key(), fault, errors.Unwrap(p.frozen))
	}
	return notReady(v1beta1.ReasonSuspended, "%s is not as specified (%s), and spec.suspend forbids a change", wanted.Key(), fault)
}

// faultIn says how what was found falls short, or nothing if it is as wanted.
func faultIn(found, wanted brokerclient.Object) string {
	if found == nil {
		return "it is missing"
	}
	return topology.Compare(found, wanted).String()
}

// checkChangeable reports a Mismatch if an existing object differs, and either is not the resource's or cannot change in place.
func (p *pass[R]) checkChangeable(ctx context.Context, found, wanted brokerclient.Object) error {
	if found == nil {
		return nil
	}
	key, differences := wanted.Key(), topology.Compare(found, wanted)
	own := len(differences) == 0 || p.holds(key)
	if !own && p.kind.tunes != nil {
		var err error
		if own, err = p.kind.tunes(ctx, &p.scope, key); err != nil {
			return err
		}
	}
	if !own {
		return notReady(v1beta1.ReasonMismatch, "%s already exists and is left untouched, because %s: make the spec equal to adopt it, or choose another name",
			key, differences)
	}
	if fixed := differences.Immutable(p.view.Info); len(fixed) > 0 {
		return notReady(v1beta1.ReasonMismatch, "%s is left untouched, because %s and %s cannot change that in place: restore the spec, or move to another name",
			key, fixed, p.view.Info.Product)
	}
	return nil
}
