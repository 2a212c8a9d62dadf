package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

var queues = &kind[*v1beta1.Queue]{
	object:      brokerclient.KindQueue,
	newResource: func() *v1beta1.Queue { return &v1beta1.Queue{} },
	newList:     func() client.ObjectList { return &v1beta1.QueueList{} },
	fromSpec:    func(q *v1beta1.Queue, vhost string) (brokerclient.Object, error) { return topology.Queue(q, vhost) },
	observe:     observeQueue,
	retains:     retainsQueue,
	retain:      noteRetainedQueue,
	remove:      removeQueue,
}

func retainsQueue(resource *v1beta1.Queue) bool {
	return resource.Spec.DeletionPolicy == v1beta1.DeletionPolicyRetain
}

func observeQueue(_ context.Context, s *scope, resource *v1beta1.Queue, found brokerclient.Object) error {
	queue, status := found.(brokerclient.Queue), &resource.Status
	status.Messages, status.Consumers, status.Parked = &queue.Messages, &queue.Consumers, queue.Parked
	if queue.Policy != status.Policy && queue.Policy != "" {
		s.notices = append(s.notices, notice{eventPolicy, fmt.Sprintf("policy %q now governs %s", queue.Policy, queue.Key())})
	}
	status.Policy = queue.Policy
	return nil
}

func removeQueue(ctx context.Context, s *scope, resource *v1beta1.Queue, found brokerclient.Object) error {
	guard := topology.DeleteConditions(resource)
	err := s.view.DeleteQueue(ctx, found.(brokerclient.Queue), guard)
	occupied, isOccupied := errors.AsType[*brokerclient.InUseError](err)
	if !isOccupied {
		return err
	}
	// Kubernetes cannot take a deletion back, so the resource goes without its queue, and a new one adopts that.
	callOff := fmt.Sprintf(`to call the deletion off and keep the queue as it is, set spec.deletionPolicy to retain and then apply the Queue again: `+
		`kubectl patch wq %s -n %s --type merge -p '{"spec":{"deletionPolicy":"retain"}}'`, resource.Name, resource.Namespace)
	if guard.Empty && slices.ContainsFunc(occupied.Queues, func(b brokerclient.Backlog) bool { return b.Messages() > 0 }) {
		return blocked("%s: consume them, or set spec.deleteIfEmpty to false to discard them; %s", occupied, callOff)
	}
	if !slices.ContainsFunc(occupied.Queues, func(b brokerclient.Backlog) bool { return b.Consumers > 0 }) {
		return blocked("%s; %s", occupied, callOff)
	}
	if err := s.spareIfTerminating(ctx, occupied.Error()); err != nil {
		return err
	}
	if guard.Unused {
		return blocked("%s: stop them, or set spec.deleteIfUnused to false; %s", occupied, callOff)
	}
	return blocked("%s: stop them, or set spec.deleteIfEmpty to false; %s", occupied, callOff)
}

// spareIfTerminating gives up a deletion that something other than messages holds back, if a namespace is waiting for it.
func (s *scope) spareIfTerminating(ctx context.Context, obstacle string) error {
	terminating, err := s.terminating(ctx, s.namespace)
	if terminating {
		return sparedError("its namespace is being deleted, and " + obstacle)
	}
	return err
}
