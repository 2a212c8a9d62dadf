package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"weak"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// apply makes the broker have the object that the resource asks for, or says why it does not.
func (r *Reconciliation[R]) apply(ctx context.Context) error {
	if err := r.authorize(ctx); err != nil {
		return err
	}
	// This comes before resolve, since what a finished job needed may be gone.
	if err := r.checkCompleted(ctx); err != nil {
		return err
	}
	if r.kind.EnsureVhost != nil && !r.isReadOnly() {
		if err := r.kind.EnsureVhost(ctx, r); err != nil {
			return err
		}
	}
	wanted, err := r.resolve(ctx)
	if err != nil {
		return err
	}
	r.lock(wanted.Key())
	dependencies, err := r.checkPreconditions(ctx, wanted)
	if err != nil {
		return err
	}
	// The validation is Warren's. Another broker may take more, so there it only explains a failure.
	invalid := topology.Validate(wanted, dependencies)
	if invalid == nil || !r.View.Info.IsWarren() {
		if err = r.converge(ctx, wanted); r.wrote {
			r.failures.Record(r.attempt(), err)
		}
		failed := conditions.Reason(err) == v1beta1.ReasonMismatch || errors.As(err, new(*brokerclient.RefusedError))
		if invalid == nil || !failed {
			return err
		}
	}
	return conditions.Rejected(invalid)
}

var errCompleted = conditions.NotReady(v1beta1.ReasonCompleted, "it has ended and is gone from the broker, as its spec asks: to run it again, delete the resource and apply it again")

func (r *Reconciliation[R]) isCompleted() bool { return r.kind.Completed != nil && r.kind.Completed(r) }

func (r *Reconciliation[R]) checkCompleted(ctx context.Context) error {
	if !r.isCompleted() {
		return nil
	}
	object, _ := r.kind.FromSpec(r.Resource, r.Vhost)
	if found, err := r.View.Find(ctx, object.Key()); found != nil || err != nil {
		return err
	}
	return errCompleted
}

// attempt identifies one spec on one connection to a broker.
func (r *Reconciliation[R]) attempt() any {
	return [2]any{r.Resource.GetGeneration(), weak.Make(r.View)}
}

// resolve gives the object that the resource asks for.
func (r *Reconciliation[R]) resolve(ctx context.Context) (brokerclient.Object, error) {
	wanted, err := r.kind.FromSpec(r.Resource, r.Vhost)
	if err != nil {
		return nil, conditions.Rejected(err)
	}
	if r.kind.Resolve != nil {
		if wanted, err = r.kind.Resolve(ctx, r); err != nil {
			return nil, err
		}
	}
	return wanted, conditions.Rejected(topology.CheckName(wanted.Key()))
}

// checkPreconditions checks that an object may be made and can be, and gives the objects that it depends on.
func (r *Reconciliation[R]) checkPreconditions(ctx context.Context, wanted brokerclient.Object) (dependencies []brokerclient.Object, err error) {
	var missing []string
	for _, key := range wanted.Key().Dependencies() {
		switch found, err := r.View.Find(ctx, key); {
		case err != nil:
			return nil, err
		case found == nil:
			missing = append(missing, key.String())
		default:
			dependencies = append(dependencies, found)
		}
	}
	// An exclusive object's owner is on record before it exists, so only a check after it was seen is sure to find the owner.
	return dependencies, cmp.Or(r.unlessAccessIsKept(r.CheckObject(ctx, wanted)), conditions.WaitingFor(missing...))
}

// converge observes the object, decides what it needs, and acts.
func (r *Reconciliation[R]) converge(ctx context.Context, wanted brokerclient.Object) error {
	if !r.isReadOnly() {
		if err := r.resolvePending(ctx); err != nil {
			return err
		}
	}
	if err := r.checkIdentity(wanted); err != nil {
		return err
	}
	if err := r.checkConflict(ctx, wanted); err != nil {
		return err
	}
	found, err := r.View.Find(ctx, wanted.Key())
	if err != nil {
		return err
	}
	if found == nil && r.isCompleted() {
		return errCompleted
	}
	if err := r.observe(ctx, found); err != nil {
		return err
	}
	if r.isReadOnly() {
		return r.checkReadOnly(found, wanted)
	}
	decision, err := r.decide(ctx, found, wanted)
	if err != nil {
		return err
	}
	if err := r.addFinalizer(ctx); err != nil {
		return err
	}
	if err := r.AddToLedger(ctx, wanted.Key()); err != nil {
		return err
	}
	if found, err = r.act(ctx, decision, found, wanted); err != nil {
		return err
	}
	if err := r.recordApplied(found); err != nil || r.AfterApply == nil {
		return err
	}
	return r.AfterApply(ctx)
}

// checkIdentity catches an edit of the name or vhost that came while the first object was being made. From then on the API server refuses one.
func (r *Reconciliation[R]) checkIdentity(wanted brokerclient.Object) error {
	applied, named := r.Applied(), r.Resource.GetVhost()
	if applied == nil {
		return nil
	}
	key := applied.Key()
	if key.Vhost != "" && named != "" && named != key.Vhost || !r.kind.Replaceable && key != wanted.Key() {
		return conditions.NotReady(v1beta1.ReasonMismatch, "it had made %s before its spec was edited, and that cannot move: create another resource, and delete this one", key)
	}
	return nil
}

func (r *Reconciliation[R]) observe(ctx context.Context, found brokerclient.Object) error {
	if r.observed = found; found == nil || r.kind.Observe == nil {
		return nil
	}
	return r.kind.Observe(ctx, r, found)
}

// decide reports a Mismatch if an object differs, and either is not the resource's or cannot change in place.
func (r *Reconciliation[R]) decide(ctx context.Context, found, wanted brokerclient.Object) (decision topology.Decision, err error) {
	decision = topology.Decide(found, wanted, r.View.Info)
	if len(decision.Differences) == 0 {
		return decision, nil
	}
	mayUpdate := r.hasApplied(wanted.Key())
	if !mayUpdate && r.kind.MayUpdate != nil {
		mayUpdate, err = r.kind.MayUpdate(ctx, r, wanted.Key())
	}
	switch {
	case err != nil:
	case !mayUpdate:
		err = conditions.NotReady(v1beta1.ReasonMismatch, "%s already exists and is left untouched, because %s: make the spec equal to adopt it, or choose another name", wanted.Key(), decision.Differences)
	case decision.Action == topology.Mismatch:
		err = conditions.NotReady(v1beta1.ReasonMismatch, "%s", decision.Reason)
	}
	return decision, err
}

func (r *Reconciliation[R]) isReadOnly() bool {
	return r.Resource.GetTarget().Suspend || r.invalidSelector != nil
}

// checkReadOnly reports Suspended if there is something to do.
func (r *Reconciliation[R]) checkReadOnly(found, wanted brokerclient.Object) error {
	var shortfall string
	switch decision, old := topology.Decide(found, wanted, r.View.Info), r.Applied(); {
	case len(decision.Differences) > 0:
		shortfall = decision.Differences.String()
	case decision.Action != topology.Keep:
		shortfall = decision.Reason
	case old != nil && old.Key() != wanted.Key():
		shortfall = fmt.Sprintf("it has not replaced %s", old.Key())
	default:
		return nil
	}
	cause := cmp.Or(r.invalidSelector, errors.New("spec.suspend forbids a change"))
	return conditions.NotReady(v1beta1.ReasonSuspended, "%s is not as specified (%s), and %s", wanted.Key(), shortfall, cause)
}
