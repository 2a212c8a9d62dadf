package managed

import (
	"cmp"
	"context"
	"errors"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// act carries out a decision, and gives the object as the broker then has it.
func (r *Reconciliation[R]) act(ctx context.Context, decision topology.Decision, found, wanted brokerclient.Object) (brokerclient.Object, error) {
	key, old := wanted.Key(), r.Applied()
	applied := old != nil && old.Key() == key
	if decision.Action == topology.Keep {
		if applied {
			return found, nil
		}
		return found, r.adopt(ctx, found)
	}
	if err := r.failures.Recent(r.attempt()); err != nil {
		return nil, err
	}
	drifted := applied && !r.InputChanged && r.status.Applied.Generation == r.Resource.GetGeneration()
	if drifted {
		if err := r.limitRepairs(ctx, wanted); err != nil {
			return nil, err
		}
	}
	r.wrote = true
	written, err := r.write(ctx, decision.Action, wanted)
	switch {
	case err != nil:
		return nil, err
	case drifted && found == nil && topology.RemovesItself(wanted):
		r.Warning(r.Resource, "Repaired", "made %s again: it removes itself when unused, because of autoDelete or x-expires", key)
	case drifted:
		r.Warning(r.Resource, "Repaired", "repaired %s: %s", key, decision.Reason)
	case found != nil:
		r.Event(r.Resource, "Updated", "changed %s in place, on finding that %s", key, decision.Reason)
	case old != nil && !applied:
		r.Event(r.Resource, "Updated", "made %s in the place of %s", key, old.Key())
	default:
		r.Event(r.Resource, "Created", "made %s", key)
	}
	return written, r.observe(ctx, written)
}

// adopt notes its claim before it deletes an old object, or two resources that trade objects would each wait for the other.
func (r *Reconciliation[R]) adopt(ctx context.Context, found brokerclient.Object) (err error) {
	if r.status.Pending, err = r.newRecord(found); err != nil {
		return err
	}
	if err := r.deleteReplaced(ctx, found.Key()); err != nil {
		return err
	}
	r.Event(r.Resource, "Adopted", "adopted %s, which was already as specified", found.Key())
	return nil
}

func (r *Reconciliation[R]) limitRepairs(ctx context.Context, wanted brokerclient.Object) error {
	if r.kind.BeforeRepair != nil {
		if err := r.kind.BeforeRepair(ctx, r); err != nil {
			return err
		}
	}
	limit, cause := ratelimit.Repairs, "something else keeps removing or changing it"
	if topology.RemovesItself(wanted) {
		limit, cause = ratelimit.AutoDeleteRepairs, "it keeps removing itself; remove autoDelete or x-expires, or attach a consumer"
	}
	if delay := r.Delay(limit, r.Resource.GetUID()); delay > 0 {
		return conditions.NotReady(v1beta1.ReasonRepairDelayed, "%s is repaired after a pause, because %s", wanted.Key(), cause).WithRequeueAfter(delay)
	}
	return nil
}

// write creates or updates an object, and reads it back.
func (r *Reconciliation[R]) write(ctx context.Context, action topology.Action, wanted brokerclient.Object) (brokerclient.Object, error) {
	key, write := wanted.Key(), r.View.Update
	if key.Vhost != "" {
		// Wait out a deletion of the vhost. RabbitMQ does that piece by piece, and fails if a piece is repaired meanwhile.
		r.Lock(r.BrokerName, brokerclient.VhostKey(key.Vhost))()
	}
	if action == topology.Create {
		write = r.create
	}
	if err := write(ctx, wanted); err != nil {
		if errors.Is(err, brokerclient.ErrNotFound) {
			for _, dependency := range key.Dependencies() {
				r.View.Changed(dependency)
			}
		}
		r.View.Invalidate(key)
		return nil, err
	}
	r.View.Changed(key)
	written, err := r.View.Find(ctx, key)
	switch remaining := topology.Decide(written, wanted, r.View.Info); {
	case err != nil:
		return nil, err
	case written == nil && topology.Completes(wanted):
		return nil, cmp.Or(r.recordApplied(wanted), error(errCompleted))
	case written == nil && topology.RemovesItself(wanted):
		// It was made, and is gone already. Once it is on record, making it again is a repair, and has a rate limit.
		return nil, errors.Join(r.recordApplied(wanted), conditions.NotReady(v1beta1.ReasonRepairDelayed, "%s removed itself as soon as it was made", key).WithRetry())
	case remaining.Action != topology.Keep:
		return nil, conditions.NotReady(v1beta1.ReasonProgressing, "%s was written, but does not read back as specified: %s", key, remaining.Reason).WithRetry()
	}
	return written, r.deleteReplaced(ctx, key)
}

// create makes an object, and keeps it pending until it is known to be there.
func (r *Reconciliation[R]) create(ctx context.Context, wanted brokerclient.Object) (err error) {
	old := r.Applied()
	if old != nil && old.Key() == wanted.Key() {
		return r.View.Create(ctx, wanted)
	}
	if r.status.Pending, err = r.newRecord(wanted); err != nil {
		return err
	}
	// Should the operator die now, a first object is found again through the spec. Where that is not enough, the record goes first.
	if r.kind.Exclusive || old != nil {
		if err := r.writeStatus(ctx); err != nil {
			r.status.Pending = nil
			return err
		}
	}
	if old != nil && r.kind.Replace != nil {
		err = r.kind.Replace(ctx, r, old, wanted)
	} else {
		err = r.View.Create(ctx, wanted)
	}
	if errors.As(err, new(*brokerclient.RefusedError)) {
		r.status.Pending = nil
	}
	return err
}

// deleteReplaced deletes what the resource had applied before an edit gave its object another key.
func (r *Reconciliation[R]) deleteReplaced(ctx context.Context, current brokerclient.Key) error {
	if old := r.Applied(); old != nil && old.Key() != current {
		if err := r.delete(ctx, old); !errors.As(err, new(Orphaned)) {
			return err
		}
	}
	return nil
}
