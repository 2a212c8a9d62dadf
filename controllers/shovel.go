package controllers

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/credentials"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=shovels,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=shovels/status,verbs=patch

// maxShovelReason is how many characters of a broker's reason a status keeps.
const maxShovelReason = 1000

type shovelReconciliation = managed.Reconciliation[*v1beta1.Shovel]

func init() {
	register(&managed.Kind[*v1beta1.Shovel]{
		Object:   brokerclient.KindShovel,
		List:     &v1beta1.ShovelList{},
		FromSpec: func(s *v1beta1.Shovel, vhost string) (brokerclient.Object, error) { return topology.Shovel(s, vhost) },
		Resolve:  resolveShovel,
		References: func(s *v1beta1.Shovel) []string {
			if s.Spec.URISecret == nil {
				return nil
			}
			return []string{index.Reference("Secret", s.Namespace, s.Spec.URISecret.Name)}
		},
		Observes:  observedEnds,
		Completed: hasCompleted,
		Conclude:  concludeShovel,
	})
}

func resolveShovel(ctx context.Context, r *shovelReconciliation) (brokerclient.Object, error) {
	shovel, _ := topology.Shovel(r.Resource, r.Vhost) // FromSpec has given the error
	var version string
	if ref := r.Resource.Spec.URISecret; ref != nil {
		secret, err := r.GetSecret(ctx, r.Resource.Namespace, ref.Name)
		if err != nil {
			return nil, err
		}
		if shovel, err = topology.ConnectShovel(shovel, func(key string) string { return credentials.Value(secret, key) }); err != nil {
			return nil, conditions.Rejected(err)
		}
		version = secret.ResourceVersion
	}
	r.InputChanged = version != r.Resource.Status.URISecretVersion
	r.AfterApply = func(context.Context) error {
		r.Resource.Status.URISecretVersion = version
		return nil
	}
	// The loop reports a refusal. A namespace must not learn first what another's vhost has.
	if err := r.CheckObject(ctx, shovel); err != nil {
		return shovel, conditions.Ignore(err, v1beta1.ReasonNotAllowed)
	}
	return shovel, awaitEnds(ctx, r, shovel)
}

// observedEnds cannot read a Secret, so it has the ends on record, and those of the spec as if they were in the Shovel's vhost.
func observedEnds(resource *v1beta1.Shovel) []brokerclient.Key {
	local := *resource
	local.Spec.URISecret = nil
	wanted, _ := topology.Shovel(&local, resource.Status.Vhost)
	applied, _ := topology.AppliedShovel(resource)
	return append(topology.LocalEnds(wanted), topology.LocalEnds(applied)...)
}

// awaitEnds waits for what a shovel cannot make, and for a queue that has a Queue, which it would declare with other settings.
func awaitEnds(ctx context.Context, r *shovelReconciliation, shovel brokerclient.Shovel) error {
	for _, end := range topology.LocalEnds(shovel) {
		awaited := []brokerclient.Key{brokerclient.VhostKey(end.Vhost), end}
		if end.Kind == brokerclient.KindQueue {
			queues, err := r.Resources(ctx, end.Kind, end)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(queues, func(q v1beta1.Resource) bool {
				vhost := q.GetObjectStatus().Vhost
				return managed.IsActive(q) && (vhost == end.Vhost || vhost == "")
			}) {
				awaited = awaited[:1]
			}
		}
		for _, key := range awaited {
			if found, err := r.View.Find(ctx, key); found == nil {
				return cmp.Or(err, error(conditions.NotReady(v1beta1.ReasonWaitingForDependency, "waiting for %s: create it, or correct the name", key).WithRetry()))
			}
		}
	}
	return nil
}

// hasCompleted cannot tell a shovel that has removed itself from one that somebody has removed: no broker keeps a trace of either.
func hasCompleted(r *shovelReconciliation) bool {
	applied, recorded := r.Applied().(brokerclient.Shovel)
	wanted, err := topology.Shovel(r.Resource, r.Vhost)
	// A revocation drops the record.
	return r.Resource.Status.CompletedGeneration == r.Resource.Generation || recorded && err == nil && topology.Completes(applied) && topology.SameJob(applied, wanted)
}

// concludeShovel fills in the status, and holds Ready back unless the shovel runs.
func concludeShovel(ctx context.Context, r *shovelReconciliation, found brokerclient.Object, outcome error) error {
	status := &r.Resource.Status
	shovel, _ := found.(brokerclient.Shovel)
	now := shovel.Status
	if conditions.Reason(outcome) == v1beta1.ReasonCompleted {
		if status.CompletedGeneration == 0 {
			r.Events[v1beta1.ReasonCompleted] = "the shovel has ended, as srcDeleteAfter asks"
		}
		now.State, status.CompletedGeneration = v1beta1.ShovelCompleted, r.Resource.Generation
	} else if found != nil {
		status.CompletedGeneration = 0
	}
	if outcome == nil {
		if err := checkDestination(ctx, r, shovel); err != nil {
			if outcome = err; conditions.Reason(err) == "" {
				return err
			}
		} else if isRecovering(r, now) {
			if now.State != brokerclient.ShovelRunning {
				return conditions.Postponed(0) // it is only being tried again, and the next change of state enqueues it
			}
			if delay := r.Delay(ratelimit.ShovelRecoveries, r.Resource.UID); delay > 0 {
				return conditions.Postponed(delay)
			}
		}
	}
	status.State, status.Reason, status.Forwarded = now.State, fmt.Sprintf("%.*s", maxShovelReason, now.Reason), now.Forwarded
	if now.State != brokerclient.ShovelRunning {
		status.Rate, status.Forwarded = nil, nil
	} else if now.Rate != nil { // the last one stands while a new session works out its first
		status.Rate = new(int64(math.Ceil(*now.Rate)))
	}
	return cmp.Or(outcome, checkRunning(r, now))
}

// isRecovering reports whether a shovel whose status says that it has failed is starting again, or has, with nothing changed.
func isRecovering(r *shovelReconciliation, now brokerclient.ShovelStatus) bool {
	ready := conditions.ReadyOf(r.Resource)
	return r.Resource.Status.State == brokerclient.ShovelTerminated && now.State != brokerclient.ShovelTerminated && !r.InputChanged &&
		ready.Reason == v1beta1.ReasonNotRunning && ready.ObservedGeneration == r.Resource.Generation
}

// checkDestination finds a queue that was deleted under a running shovel. RabbitMQ's goes on, and drops what it takes.
func checkDestination(ctx context.Context, r *shovelReconciliation, shovel brokerclient.Shovel) error {
	_, end := topology.ShovelEnds(shovel)
	if shovel.Status.State != brokerclient.ShovelRunning || end.Vhost == "" || end.Kind != brokerclient.KindQueue {
		return nil
	}
	if found, err := r.View.Find(ctx, end); found != nil || err != nil {
		return err
	}
	return conditions.NotReady(v1beta1.ReasonWaitingForDependency, "its destination, %s, is gone: create it again, or delete this Shovel", end).WithRetry()
}

func checkRunning(r *shovelReconciliation, now brokerclient.ShovelStatus) error {
	switch now.State {
	case brokerclient.ShovelRunning:
		if now.Flow == brokerclient.ShovelBlocked {
			r.Warnings = append(r.Warnings, "its destination takes nothing for now: "+cmp.Or(r.Resource.Status.Reason, "it is short of memory or disk"))
		}
		return nil
	case brokerclient.ShovelTerminated:
		return conditions.NotReady(v1beta1.ReasonNotRunning, "the shovel has stopped: %s. Check its ends, and the addresses and accounts in its uriSecret if it has one",
			cmp.Or(strings.TrimSuffix(r.Resource.Status.Reason, "."), "the broker gives no reason"))
	case "":
		return conditions.NotReady(v1beta1.ReasonNotRunning, "the broker has the shovel, and does not say whether it runs: enable the plugin rabbitmq_shovel_management")
	default:
		return conditions.NotReady(v1beta1.ReasonProgressing, "the shovel is starting")
	}
}
