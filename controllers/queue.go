package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/internal/arguments"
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
		Resolve:        resolveFields,
		Observe:        observeQueue,
		Observes:       deadLetterPath,
		Delete:         deleteQueueUnlessInUse,
		Retained:       noteRetainedQueue,
		ShownAsManaged: true,
	})
}

// resolveFields refuses the fields that this broker would not honour. Some depend on the type that the queue has or will get.
func resolveFields(ctx context.Context, r *queueReconciliation) (brokerclient.Object, error) {
	queue, err := topology.Queue(r.Resource, r.Vhost)
	if err != nil || len(queue.Fields) == 0 {
		return queue, err
	}
	applied, _ := r.Applied().(brokerclient.Queue)
	queueType := cmp.Or(queue.Type, applied.Type)
	if queueType == "" {
		vhost, err := r.View.Find(ctx, brokerclient.VhostKey(r.Vhost))
		if vhost == nil {
			return nil, cmp.Or(err, conditions.WaitingFor(brokerclient.VhostKey(r.Vhost).String()))
		}
		queueType = topology.QueueType(queue, vhost)
	}
	queue, err = topology.QueueOn(r.View.Info, queue, queueType)
	return queue, conditions.Rejected(err)
}

func observeQueue(ctx context.Context, r *queueReconciliation, found brokerclient.Object) error {
	queue, status := found.(brokerclient.Queue), &r.Resource.Status
	status.Messages, status.Delayed, status.Consumers, status.Parked = nil, queue.Delayed, queue.Consumers, queue.Parked
	if queue.Messages != nil {
		status.Messages = new(*queue.Messages - ptr.Deref(queue.Delayed, 0))
	}
	if queue.Policy != status.Policy && queue.Policy != "" {
		r.Events["PolicyChanged"] = fmt.Sprintf("policy %q now governs %s", queue.Policy, queue.Key())
	}
	status.Policy, status.Stream = queue.Policy, streamStatus(queue.Stream)
	return observeDeadLetterTarget(ctx, r, queue)
}

// maxStatusConsumers keeps a stream's status small.
const maxStatusConsumers = 50

func streamStatus(stream *brokerclient.StreamState) *v1beta1.StreamStatus {
	if stream == nil {
		return nil
	}
	status := &v1beta1.StreamStatus{FirstOffset: stream.FirstOffset, NextOffset: stream.NextOffset}
	byLag := slices.SortedStableFunc(slices.Values(stream.Consumers), func(a, b brokerclient.NamedConsumer) int { return cmp.Compare(b.Lag, a.Lag) })
	for _, c := range byLag[:min(len(byLag), maxStatusConsumers)] {
		status.Lag, status.Consumers = new(byLag[0].Lag), append(status.Consumers, v1beta1.StreamConsumerStatus(c))
	}
	slices.SortFunc(status.Consumers, func(a, b v1beta1.StreamConsumerStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

// observeDeadLetterTarget notes where a queue's dead letters go, and warns if that does not exist.
func observeDeadLetterTarget(ctx context.Context, r *queueReconciliation, queue brokerclient.Queue) error {
	var policy brokerclient.Policy
	if queue.Policy != "" {
		found, err := r.View.Find(ctx, brokerclient.PolicyKey(queue.Vhost, queue.Policy))
		if err != nil {
			return err
		}
		policy, _ = found.(brokerclient.Policy)
	}
	status := &r.Resource.Status
	status.DeadLetterExchange, status.DeadLetterQueue, r.Trouble = "", "", managed.Trouble{}
	letters := topology.DeadLettersOf(queue, policy.Definition, r.View.Info)
	target := letters.Target
	switch {
	case target.Name == "":
		return nil
	case target.Kind == brokerclient.KindQueue:
		status.DeadLetterQueue = target.Name
	default:
		status.DeadLetterExchange = target.Name
	}
	if found, err := r.View.Find(ctx, target); found != nil || err != nil {
		return err
	}
	var origin string
	if topology.DeadLettersOf(queue, nil, r.View.Info).Target != target {
		origin = fmt.Sprintf(" (by policy %q)", queue.Policy)
	}
	r.Trouble = managed.Trouble{Reason: "DeadLetterTargetMissing", Note: fmt.Sprintf("its dead letters go to %s %q%s, which does not exist, so %s: create it, or correct the name",
		target.Kind, target.Name, origin, letters.Otherwise)}
	return nil
}

// deadLetterPath gives the objects that decide whether a queue's dead letters have somewhere to go.
func deadLetterPath(resource *v1beta1.Queue) []brokerclient.Key {
	status := resource.Status
	return slices.DeleteFunc([]brokerclient.Key{
		brokerclient.PolicyKey(status.Vhost, status.Policy),
		{Kind: brokerclient.KindExchange, Vhost: status.Vhost, Name: status.DeadLetterExchange},
		{Kind: brokerclient.KindQueue, Vhost: status.Vhost, Name: status.DeadLetterQueue},
	}, func(key brokerclient.Key) bool { return key.Name == "" })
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
	if slices.ContainsFunc(inUse.Queues, func(b brokerclient.Backlog) bool { return b.Unknown != "" }) {
		return conditions.DeletionBlocked("%s: bring it back, or set spec.deleteIfEmpty and spec.deleteIfUnused to false to discard whatever it holds; %s", inUse, callOff)
	}
	if isStream := found.(brokerclient.Queue).Type == arguments.Stream; isStream && only.Empty && slices.ContainsFunc(inUse.Queues, hasMessages) {
		return conditions.DeletionBlocked("%s: a stream keeps them when they are read, so set spec.deleteIfEmpty to false to discard them; %s", inUse, callOff)
	}
	if only.Empty && slices.ContainsFunc(inUse.Queues, func(b brokerclient.Backlog) bool { return b.Delayed > 0 }) {
		return conditions.DeletionBlocked("%s: consume them once they are due, or set spec.deleteIfEmpty to false to discard them; %s", inUse, callOff)
	}
	if only.Empty && slices.ContainsFunc(inUse.Queues, hasMessages) {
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

func hasMessages(b brokerclient.Backlog) bool { return b.Messages() > 0 }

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
