package managed

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/topology"
)

func (r *Reconciliation[R]) conclude(ctx context.Context, outcome error) error {
	outcome = conditions.FromBroker(r.BrokerName, outcome)
	if r.kind.Conclude == nil || outcome != nil && conditions.Reason(outcome) == "" {
		return outcome
	}
	if r.observed == nil || !r.hasApplied(r.observed.Key()) {
		return r.kind.Conclude(ctx, r, nil, outcome)
	}
	return r.kind.Conclude(ctx, r, r.observed, outcome)
}

// report puts an outcome in the resource's status, and writes that if it has changed. It gives the outcome back,
// unless the write failed or has to wait for a rate limit.
func (r *Reconciliation[R]) report(ctx context.Context, outcome error) error {
	outcome = conditions.FromBroker(r.BrokerName, outcome)
	before := conditions.ReadyOf(r.Resource)
	var misspelt []string
	if notReady, ok := errors.AsType[*conditions.Error](outcome); ok {
		conditions.Set(&r.status.Status, r.Resource.GetGeneration(), notReady.Reason, notReady.Message)
	} else if outcome == nil {
		wanted, _ := r.kind.FromSpec(r.Resource, r.Vhost)
		misspelt = topology.Warnings(wanted)
		if r.Trouble.Note != "" {
			r.Warnings = append(r.Warnings, r.Trouble.Note)
		}
		message := strings.Join(slices.Concat([]string{"the broker has it as specified"}, misspelt, r.Warnings), "; warning: ")
		conditions.Set(&r.status.Status, r.Resource.GetGeneration(), v1beta1.ReasonReady, message)
	}
	// Without a condition there is nothing to tell yet. Such a write would wait behind the counts, and the next try with it.
	undecided := outcome != nil && conditions.Reason(outcome) == "" && !r.recordsChanged()
	if undecided || reflect.DeepEqual(operator.StatusOf(r.Resource), operator.StatusOf(r.stored)) {
		return outcome
	}
	after := conditions.ReadyOf(r.Resource)
	if delay := r.statusDelay(before, after); delay > 0 {
		return conditions.Postponed(delay)
	}
	if err := r.writeStatus(ctx); err != nil {
		return err
	}
	for reason, note := range r.Events {
		r.Event(r.Resource, reason, "%s", note)
	}
	news := before.Reason != after.Reason || before.ObservedGeneration != after.ObservedGeneration
	if news && (conditions.IsStalled(after.Reason) || after.Reason == v1beta1.ReasonDeletionBlocked || after.Reason == v1beta1.ReasonNotRunning) {
		r.Warning(r.Resource, after.Reason, "%s", after.Message)
	}
	if strings.Contains(after.Message, r.Trouble.Note) && !strings.Contains(before.Message, r.Trouble.Note) {
		r.Warning(r.Resource, r.Trouble.Reason, "%s", r.Trouble.Note)
	}
	if news && len(misspelt) > 0 {
		r.Warning(r.Resource, "UnknownArgument", "%s", strings.Join(misspelt, "; "))
	}
	return outcome
}

// statusDelay gives how long a status write has to wait. One that changes a record never does.
func (r *Reconciliation[R]) statusDelay(before, after metav1.Condition) time.Duration {
	if r.recordsChanged() {
		return 0
	}
	waiting := after.Reason == v1beta1.ReasonWaitingForDependency
	switch {
	case waiting && before.Reason != after.Reason && before.Reason != v1beta1.ReasonReady:
		return r.Delay(ratelimit.DependencyReports, nil)
	case before.ObservedGeneration != after.ObservedGeneration:
		return 0
	case before.Reason != after.Reason:
		if after.Reason == v1beta1.ReasonBrokerUnreachable || after.Reason == v1beta1.ReasonWaitingForBroker {
			return r.Delay(ratelimit.OutageReports, r.outage())
		}
	case waiting, after.Reason == v1beta1.ReasonDeletionBlocked, after.Reason == v1beta1.ReasonNotRunning,
		(r.kind.Observe != nil || r.kind.Conclude != nil) && (before.Message == after.Message || after.Reason == v1beta1.ReasonReady):
		return r.Delay(ratelimit.StatusRefreshes, nil)
	}
	return 0
}

func (r *Reconciliation[R]) recordsChanged() bool {
	stored := r.stored.GetObjectStatus()
	return !reflect.DeepEqual(stored.Applied, r.status.Applied) || !reflect.DeepEqual(stored.Pending, r.status.Pending)
}

// outage identifies the Broker's present outage, by when it stopped being Ready.
func (r *Reconciliation[R]) outage() any {
	broker := cmp.Or(r.Rules.Broker, &v1beta1.Broker{})
	return [2]any{r.BrokerName, conditions.Ready(&broker.Status.Status).LastTransitionTime.Unix()}
}

func (r *Reconciliation[R]) writeStatus(ctx context.Context) error {
	if err := r.WriteStatus(ctx, r.Resource); err != nil {
		return err
	}
	r.stored = r.Resource.DeepCopyObject().(R)
	return nil
}
