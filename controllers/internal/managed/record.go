package managed

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// Applied gives the object that the resource made or adopted, or nil.
func (r *Reconciliation[R]) Applied() brokerclient.Object {
	return operator.Recorded(r.kind.Object, r.BrokerName, r.status.Applied)
}

func (r *Reconciliation[R]) hasApplied(key brokerclient.Key) bool {
	applied := r.Applied()
	return applied != nil && applied.Key() == key
}

func (r *Reconciliation[R]) recordedKeys() []brokerclient.Key {
	return r.kind.recordedKeys(r.BrokerName, r.Resource)
}

func (r *Reconciliation[R]) newRecord(object brokerclient.Object) (*v1beta1.Record, error) {
	text, err := brokerclient.Marshal(object)
	return &v1beta1.Record{
		Broker:     v1beta1.BrokerReference{Namespace: r.BrokerName.Namespace, Name: r.BrokerName.Name},
		Object:     runtime.RawExtension{Raw: text},
		Generation: r.Resource.GetGeneration(),
		Since:      metav1.NowMicro(),
	}, err
}

// recordApplied notes that the resource has applied an object, as the broker shows it. A record that says so already is left as it is.
func (r *Reconciliation[R]) recordApplied(found brokerclient.Object) error {
	r.status.Pending, r.status.Revoked = nil, false
	old := r.Applied()
	same := old != nil && old.Key() == found.Key()
	if same && r.status.Applied.Generation == r.Resource.GetGeneration() && len(topology.Compare(found, old)) == 0 {
		return nil
	}
	record, err := r.newRecord(found)
	if err != nil {
		return err
	}
	if same {
		record.Since = r.status.Applied.Since
	}
	r.status.Applied = record
	return nil
}

// resolvePending finds out what became of a write whose outcome was never learnt, and finishes it if it took effect.
func (r *Reconciliation[R]) resolvePending(ctx context.Context) error {
	pending := operator.Recorded(r.kind.Object, r.BrokerName, r.status.Pending)
	if pending == nil {
		return nil
	}
	made, err := r.wasMade(ctx, pending)
	if err != nil {
		return err
	}
	if made {
		if err := r.deleteReplaced(ctx, pending.Key()); err != nil {
			return err
		}
		r.status.Applied = r.status.Pending
	}
	r.status.Pending = nil
	return nil
}

func (r *Reconciliation[R]) wasMade(ctx context.Context, pending brokerclient.Object) (bool, error) {
	found, err := r.View.Refresh(ctx, pending.Key())
	if found == nil {
		return false, err
	}
	if !r.kind.Exclusive {
		return len(topology.Compare(found, pending)) == 0, nil
	}
	// An exclusive object is made in several calls, so it may be half made. It may also be another's by now.
	others, err := r.OtherClaims(ctx, pending.Key())
	return len(others) == 0 || !others[0].Applied, err
}

// recoverPending takes the spec's object as pending when there is a finalizer but no record.
// The finalizer comes just before the first write, and the operator may have died just after that write.
func (r *Reconciliation[R]) recoverPending(ctx context.Context) error {
	if r.kind.Exclusive || len(r.recordedKeys()) > 0 {
		return nil
	}
	wanted, err := r.resolve(ctx)
	if err == nil {
		_, err = r.checkPreconditions(ctx, wanted)
	}
	if err == nil {
		r.status.Pending, err = r.newRecord(wanted)
	}
	if conditions.Reason(err) != "" {
		return nil // such a spec made nothing
	}
	return err
}
