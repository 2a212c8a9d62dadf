package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=queues,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=queues/status,verbs=patch

type queueReconciliation = managed.Reconciliation[*v1beta1.Queue]

func init() {
	register(&managed.Kind[*v1beta1.Queue]{
		Object:         brokerclient.KindQueue,
		List:           &v1beta1.QueueList{},
		FromSpec:       func(q *v1beta1.Queue, vhost string) (brokerclient.Object, error) { return topology.Queue(q, vhost) },
		Observe:        observeQueue,
		Delete:         deleteQueueUnlessInUse,
		Retained:       noteRetainedQueue,
		ShownAsManaged: true,
	})
}

func observeQueue(_ context.Context, r *queueReconciliation, found brokerclient.Object) error {
	queue, status := found.(brokerclient.Queue), &r.Resource.Status
	status.Messages, status.Consumers, status.Parked = &queue.Messages, &queue.Consumers, queue.Parked
	if queue.Policy != status.Policy && queue.Policy != "" {
		r.Events["PolicyChanged"] = fmt.Sprintf("policy %q now governs %s", queue.Policy, queue.Key())
	}
	status.Policy = queue.Policy
	return nil
}

// deleteQueueUnlessInUse reports DeletionBlocked while the queue has messages or consumers that the spec protects.
func deleteQueueUnlessInUse(ctx context.Context, r *queueReconciliation, found brokerclient.Object) error {
	only := topology.DeleteConditions(r.Resource)
	err := r.View.DeleteQueue(ctx, found.(brokerclient.Queue), only)
	inUse, blocked := errors.AsType[*brokerclient.InUseError](err)
	if !blocked {
		return err
	}
	// Kubernetes cannot take a deletion back, so the resource goes without its queue, and a new one adopts that.
	callOff := fmt.Sprintf(`to call the deletion off and keep the queue as it is, set spec.deletionPolicy to retain and then apply the Queue again: `+
		`kubectl patch wq %s -n %s --type merge -p '{"spec":{"deletionPolicy":"retain"}}'`, r.Resource.Name, r.Resource.Namespace)
	if only.Empty && slices.ContainsFunc(inUse.Queues, func(b brokerclient.Backlog) bool { return b.Messages() > 0 }) {
		return conditions.DeletionBlocked("%s: consume them, or set spec.deleteIfEmpty to false to discard them; %s", inUse, callOff)
	}
	if !slices.ContainsFunc(inUse.Queues, func(b brokerclient.Backlog) bool { return b.Consumers > 0 }) {
		return conditions.DeletionBlocked("%s; %s", inUse, callOff)
	}
	if err := r.OrphanIfTerminating(ctx, inUse.Error()); err != nil {
		return err
	}
	if only.Unused {
		return conditions.DeletionBlocked("%s: stop them, or set spec.deleteIfUnused to false; %s", inUse, callOff)
	}
	return conditions.DeletionBlocked("%s: stop them, or set spec.deleteIfEmpty to false; %s", inUse, callOff)
}

// maxRetainedQueues is how many names a Vhost's annotation holds. The newest are kept.
const maxRetainedQueues = 500

// noteRetainedQueue tells the Vhosts of a queue's vhost that the queue was left on purpose. Nothing on the broker would show it.
// Each gets the note, since whichever is deleted last decides whether the vhost goes.
func noteRetainedQueue(ctx context.Context, r *queueReconciliation, queue brokerclient.Object) error {
	name, vhost := queue.Key().Name, brokerclient.VhostKey(queue.Key().Vhost)
	if topology.BuiltIn(vhost) {
		return nil
	}
	holders, err := r.Holders(ctx, vhost)
	for _, holder := range holders {
		owner := holder.Resource.(*v1beta1.Vhost)
		if names := retainedQueues(owner); err == nil && !slices.Contains(names, name) {
			names = append(names, name)
			text, _ := json.Marshal(names[max(0, len(names)-maxRetainedQueues):]) // strings always have a JSON form
			noted := owner.DeepCopy()
			metav1.SetMetaDataAnnotation(&noted.ObjectMeta, v1beta1.RetainedQueuesAnnotation, string(text))
			err = r.Client.Patch(ctx, noted, client.MergeFromWithOptions(owner, client.MergeFromWithOptimisticLock{}))
		}
	}
	return err
}

func retainedQueues(resource *v1beta1.Vhost) (names []string) {
	// A spoilt annotation names no queue, like one that was removed.
	_ = json.Unmarshal([]byte(resource.Annotations[v1beta1.RetainedQueuesAnnotation]), &names)
	return names
}
