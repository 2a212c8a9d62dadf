package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=vhosts,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=vhosts/status,verbs=patch

// maxNamedObstacles is how many queues a message names.
const maxNamedObstacles = 20

type vhostReconciliation = managed.Reconciliation[*v1beta1.Vhost]

func init() {
	register(&managed.Kind[*v1beta1.Vhost]{
		Object:       brokerclient.KindVhost,
		List:         &v1beta1.VhostList{},
		FromSpec:     func(v *v1beta1.Vhost, _ string) (brokerclient.Object, error) { return topology.Vhost(v), nil },
		BeforeRepair: awaitVhostDeletion[*v1beta1.Vhost],
		Resolve:      resolveVhost,
		MayUpdate:    namespaceOwnsVhost,
		Delete:       deleteVhostUnlessInUse,
		Exclusive:    true,
	})
}

// resolveVhost holds the limits to the Broker's, and ends a tracing that the spec no longer has.
func resolveVhost(_ context.Context, r *vhostReconciliation) (brokerclient.Object, error) {
	spec := r.Resource.Spec
	if err := cmp.Or(tenancy.CheckSelector("allowedNamespaces", spec.AllowedNamespaces), topology.CheckLimits("limits", spec.Limits, r.View.Info)); err != nil {
		return nil, conditions.Rejected(err)
	}
	vhost := topology.Vhost(r.Resource)
	asked := vhost.Limits
	vhost.Limits = r.VhostLimits(asked)
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		if most := vhost.Limits[name]; most < asked[name] {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the Broker's namespaceLimits hold %s to %d", name, most))
		}
	}
	if applied := r.Applied(); applied != nil {
		before := applied.(brokerclient.Vhost)
		r.InputChanged = !maps.Equal(before.Limits, vhost.Limits)
		if vhost.Tracing == nil && before.IsTraced() {
			vhost.Tracing = new(false)
		}
	}
	return vhost, nil
}

// namespaceOwnsVhost is true of "/" in the Broker's namespace, of a namespace's own vhost, and of one that it has retained.
func namespaceOwnsVhost(ctx context.Context, r *vhostReconciliation, key brokerclient.Key) (bool, error) {
	facts, err := r.VhostFacts(ctx, key.Name)
	return facts.Owner == nil && r.Rules.OwnerOf(key.Name, facts) == r.Resource.Namespace, err
}

// deleteVhostUnlessInUse reports DeletionBlocked while a queue in the vhost has messages, is retained, or is declared by a Queue.
func deleteVhostUnlessInUse(ctx context.Context, r *vhostReconciliation, found brokerclient.Object) error {
	if found.Key() == r.OwnVhost() {
		return managed.Orphaned("it is the namespace's own")
	}
	queues, err := r.View.Queues(ctx, found.Key().Name)
	if err != nil {
		return err
	}
	obstacles, temporary, err := vhostObstacles(ctx, r, queues)
	if err != nil {
		return err
	}
	if len(obstacles) == 0 {
		err := r.View.DeleteVhost(ctx, found.(brokerclient.Vhost))
		if inUse, ok := errors.AsType[*brokerclient.InUseError](err); ok {
			return vhostDeletionBlocked(inUse.Error(), queues)
		}
		return err
	}
	if more := len(obstacles) - maxNamedObstacles; more > 0 {
		obstacles = append(obstacles[:maxNamedObstacles], fmt.Sprintf("and %d more", more))
	}
	if !temporary {
		if err := r.OrphanIfTerminating(ctx, strings.Join(obstacles, ", ")); err != nil {
			return err
		}
	}
	return vhostDeletionBlocked(strings.Join(obstacles, ", "), queues)
}

func vhostDeletionBlocked(obstacles string, queues []brokerclient.Queue) error {
	advice := "drain the queues that hold messages and delete those that are retained or declared, or set spec.deletionPolicy to retain to keep the vhost"
	// Nobody declared this queue, and no consumer will drain it.
	if i := slices.IndexFunc(queues, topology.IsParkedQueue); i >= 0 && ptr.Deref(queues[i].Messages, 0) > 0 {
		advice += fmt.Sprintf("; %s has messages that would have been dropped: read them with warren peek %[1]s, then move or purge them", queues[i].Name)
	}
	return conditions.DeletionBlocked("%s: %s", obstacles, advice)
}

// vhostObstacles names the queues that are retained or that a Queue declares and, if there are any, those that hold
// messages too. They are temporary if one may hold messages, or its Queue goes with the vhost's own namespace.
func vhostObstacles(ctx context.Context, r *vhostReconciliation, queues []brokerclient.Queue) (obstacles []string, temporary bool, err error) {
	children, err := r.Resources(ctx, brokerclient.KindQueue, brokerclient.VhostKey(r.Vhost))
	if err != nil {
		return nil, false, err
	}
	// A retained Queue leaves its note before it goes, so only a Vhost that is read after the Queues is sure to have it.
	latest := &v1beta1.Vhost{}
	if err := r.Client.Get(ctx, client.ObjectKeyFromObject(r.Resource), latest); err != nil {
		return nil, false, err
	}
	// In a fixed order, so that the message does not change by itself.
	slices.SortFunc(children, func(a, b v1beta1.Resource) int { return cmp.Compare(a.GetUID(), b.GetUID()) })
	slices.SortFunc(queues, func(a, b brokerclient.Queue) int { return cmp.Compare(a.Name, b.Name) })
	declared := map[string]v1beta1.Resource{}
	for _, child := range children {
		if applied := operator.Recorded(brokerclient.KindQueue, r.BrokerName, child.GetObjectStatus().Applied); applied != nil {
			declared[applied.Key().Name] = child
		}
	}
	retained, kept := retainedQueues(latest), false
	for _, queue := range queues {
		var reasons []string
		switch delayed := ptr.Deref(queue.Delayed, 0); {
		case queue.Messages == nil:
			reasons, temporary = append(reasons, "cannot be counted"), true
		case delayed > 0:
			reasons, temporary = append(reasons, fmt.Sprintf("holds %d message(s), %d of them delayed", *queue.Messages, delayed)), true
		case *queue.Messages > 0:
			reasons, temporary = append(reasons, fmt.Sprintf("holds %d message(s)", *queue.Messages)), true
		}
		if child := declared[queue.Name]; child != nil {
			reasons, kept = append(reasons, "is declared by "+operator.Describe(child)), true
			temporary = temporary || child.GetNamespace() == r.Resource.Namespace
		} else if slices.Contains(retained, queue.Name) {
			reasons, kept = append(reasons, "is retained"), true
		}
		if len(reasons) > 0 {
			obstacles = append(obstacles, fmt.Sprintf("queue %q %s", queue.Name, strings.Join(reasons, " and ")))
		}
	}
	if !kept {
		return nil, false, nil // the delete itself counts messages, and more exactly
	}
	return obstacles, temporary, nil
}
