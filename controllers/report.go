package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/topology"
)

// dependencyGrace spares a write when what a resource needs was applied together with it.
const dependencyGrace = 300 * time.Millisecond

// report puts the outcome of a pass in the resource's status, and writes that if it has changed.
// A write that must wait for its turn in a budget is not made, and the wait is returned.
func (p *pass[R]) report(ctx context.Context, outcome error) (time.Duration, error) {
	if errors.Is(outcome, errFinalized) {
		return 0, nil
	}
	before := readyCondition(&p.status.Status)
	var warnings []string
	if trouble, isProblem := errors.AsType[*problem](outcome); isProblem {
		setConditions(&p.status.Status, p.resource.GetGeneration(), trouble.reason, trouble.message)
	} else if outcome == nil {
		wanted, _ := p.kind.fromSpec(p.resource, p.vhost) // it has just been applied
		warnings = topology.Warnings(wanted)
		message := strings.Join(slices.Concat([]string{"the broker has it as specified"}, warnings, p.warnings), "; warning: ")
		setConditions(&p.status.Status, p.resource.GetGeneration(), v1beta1.ReasonReady, message)
	}
	if reflect.DeepEqual(statusOf(p.resource), statusOf(p.saved)) {
		return 0, nil
	}
	after := readyCondition(&p.status.Status)
	if wait := p.delay(before, after); wait > 0 {
		return wait, nil
	}
	if err := p.saveStatus(ctx); err != nil {
		return 0, err
	}
	for _, n := range p.notices {
		p.events.normal(p.resource, n.reason, "%s", n.note)
	}
	news := before.Reason != after.Reason || before.ObservedGeneration != after.ObservedGeneration
	if news && (stalled(after.Reason) || after.Reason == v1beta1.ReasonDeletionBlocked) {
		p.events.warning(p.resource, after.Reason, "%s", after.Message)
	}
	if news && len(warnings) > 0 {
		p.events.warning(p.resource, eventMisspelt, "%s", strings.Join(warnings, "; "))
	}
	return 0, nil
}

// delay gives how long a status write has to wait. One that changes a record never does.
func (p *pass[R]) delay(before, after metav1.Condition) time.Duration {
	saved := p.saved.GetObjectStatus()
	if !reflect.DeepEqual(saved.Applied, p.status.Applied) || !reflect.DeepEqual(saved.Pending, p.status.Pending) {
		return 0
	}
	waiting := after.Reason == v1beta1.ReasonWaitingForDependency
	switch {
	case waiting && before.Reason != after.Reason && before.Reason != v1beta1.ReasonReady:
		return p.pacing.dependencies.left(dependencyGrace)
	case before.ObservedGeneration != after.ObservedGeneration:
		return 0
	case before.Reason != after.Reason:
		if after.Reason == v1beta1.ReasonBrokerUnreachable || after.Reason == v1beta1.ReasonWaitingForBroker {
			return p.pacing.write.take(cmp.Or(p.connection.outage, p.absenceBudget))
		}
	case waiting, after.Reason == v1beta1.ReasonDeletionBlocked, p.kind.observe != nil && before.Message == after.Message:
		return p.pacing.write.take(p.countBudget)
	}
	return 0
}

func (p *pass[R]) saveStatus(ctx context.Context) error {
	if err := p.replaceStatus(ctx, p.resource); err != nil {
		return err
	}
	p.saved, p.pacing.dependencies = p.resource.DeepCopyObject().(R), grace{}
	return nil
}

// statusOf gives a resource's whole status, with the fields of its own kind.
func statusOf(resource client.Object) any {
	return reflect.ValueOf(resource).Elem().FieldByName("Status").Interface()
}

// replaceStatus writes a status whatever edits the spec has had meanwhile, since it may record
// something that was just done to the broker. It leaves the resource in memory as it is.
func (o *operator) replaceStatus(ctx context.Context, resource client.Object) error {
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": resource.GetUID()},
		{"op": "add", "path": "/status", "value": statusOf(resource)},
	})
	if err != nil {
		return err
	}
	return o.cached.Status().Patch(ctx, resource.DeepCopyObject().(client.Object), client.RawPatch(types.JSONPatchType, patch))
}
