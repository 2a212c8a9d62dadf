package controllers

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/topology"
)

var queues = &kind[*v1beta1.Queue]{
	object:      admin.KindQueue,
	newResource: func() *v1beta1.Queue { return &v1beta1.Queue{} },
	newList:     func() client.ObjectList { return &v1beta1.QueueList{} },
	fromSpec:    func(q *v1beta1.Queue) (admin.Object, error) { return topology.Queue(q) },
	observe:     observeQueue,
	retains:     retainsQueue,
	retain:      noteRetainedQueue,
	remove:      removeQueue,
}

func retainsQueue(resource *v1beta1.Queue) bool {
	return resource.Spec.DeletionPolicy == v1beta1.DeletionPolicyRetain
}

func observeQueue(resource *v1beta1.Queue, found admin.Object) {
	queue := found.(admin.Queue)
	resource.Status.Messages, resource.Status.Consumers, resource.Status.Parked = &queue.Messages, &queue.Consumers, queue.Parked
}

func removeQueue(ctx context.Context, s *scope, resource *v1beta1.Queue, found admin.Object) error {
	spec := resource.Spec
	guard := admin.Guard{Empty: spec.DeleteIfEmpty == nil || *spec.DeleteIfEmpty, Unused: spec.DeleteIfUnused}
	err := s.view.DeleteQueue(ctx, found.(admin.Queue), guard)
	occupied, isOccupied := errors.AsType[*admin.Occupied](err)
	if !isOccupied {
		return err
	}
	const orRetain = "or spec.deletionPolicy to retain to keep the queue"
	if guard.Empty && slices.ContainsFunc(occupied.Queues, func(b admin.Backlog) bool { return b.Messages() > 0 }) {
		return blocked("%s: consume them, or set spec.deleteIfEmpty to false to discard them, %s", occupied, orRetain)
	}
	if !slices.ContainsFunc(occupied.Queues, func(b admin.Backlog) bool { return b.Consumers > 0 }) {
		return blocked("%s", occupied)
	}
	if err := s.spareIfTerminating(ctx, occupied.Error()); err != nil {
		return err
	}
	if guard.Unused {
		return blocked("%s: stop them, or set spec.deleteIfUnused to false, %s", occupied, orRetain)
	}
	return blocked("%s: stop them, or set spec.deleteIfEmpty to false, %s", occupied, orRetain)
}

// spareIfTerminating gives up a deletion that something other than messages holds back, if a namespace is waiting for it.
func (s *scope) spareIfTerminating(ctx context.Context, obstacle string) error {
	terminating, err := s.terminating(ctx, s.namespace)
	if terminating {
		return sparedError("its namespace is being deleted, and " + obstacle)
	}
	return err
}
