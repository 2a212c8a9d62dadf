package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

const (
	// maxRetainedQueues is how many names a Vhost's annotation holds. The newest are kept.
	maxRetainedQueues = 500
	// maxNamedObstacles is how many queues a message names.
	maxNamedObstacles = 20
)

var vhosts = &kind[*v1beta1.Vhost]{
	object:      brokerclient.KindVhost,
	newResource: func() *v1beta1.Vhost { return &v1beta1.Vhost{} },
	newList:     func() client.ObjectList { return &v1beta1.VhostList{} },
	fromSpec:    func(v *v1beta1.Vhost, _ string) (brokerclient.Object, error) { return topology.Vhost(v), nil },
	resolve:     resolveVhost,
	tunes:       tunesVhost,
	retains:     func(v *v1beta1.Vhost) bool { return v.Spec.DeletionPolicy == v1beta1.DeletionPolicyRetain },
	remove:      removeVhost,
	private:     true,
}

// resolveVhost holds the limits to the Broker's.
func resolveVhost(_ context.Context, s *scope, resource *v1beta1.Vhost) (brokerclient.Object, error) {
	if err := cmp.Or(checkSelector("allowedNamespaces", resource.Spec.AllowedNamespaces), noByteLimit("limits", resource.Spec.Limits, s.view.Info)); err != nil {
		return nil, err
	}
	vhost := topology.Vhost(resource)
	asked := vhost.Limits
	vhost.Limits = s.limits(asked)
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		if most := vhost.Limits[name]; most < asked[name] {
			s.warnings = append(s.warnings, fmt.Sprintf("the Broker's namespaceLimits hold %s to %d", name, most))
		}
	}
	if applied := recorded(brokerclient.KindVhost, s.brokerName, resource.Status.Applied); applied != nil {
		s.edited = !maps.Equal(applied.(brokerclient.Vhost).Limits, vhost.Limits)
	}
	return vhost, nil
}

// tunesVhost is true of one that is the namespace's already: "/", its own, or one that it has retained.
func tunesVhost(ctx context.Context, s *scope, key brokerclient.Key) (bool, error) {
	facts, err := s.vhostFacts(ctx, key.Name)
	return facts.Owner == nil && s.tenant.OwnerOf(key.Name, facts) == s.namespace, err
}

// queuesIn gives, in a fixed order, the Queues that hold a queue in a vhost.
func (s *scope) queuesIn(ctx context.Context, vhost brokerclient.Key) ([]*v1beta1.Queue, error) {
	children, err := concerned[*v1beta1.Queue](ctx, s, &v1beta1.QueueList{}, vhost)
	children = slices.DeleteFunc(children, func(q *v1beta1.Queue) bool { return q.Status.Applied == nil })
	slices.SortFunc(children, func(a, b *v1beta1.Queue) int { return strings.Compare(string(a.UID), string(b.UID)) })
	return children, err
}

func removeVhost(ctx context.Context, s *scope, resource *v1beta1.Vhost, found brokerclient.Object) error {
	inside, err := s.view.Queues(ctx, found.Key().Name)
	if err != nil {
		return err
	}
	obstacles, passing, err := s.obstacles(ctx, resource, inside)
	if err != nil {
		return err
	}
	if len(obstacles) == 0 {
		err := s.view.DeleteVhost(ctx, found.(brokerclient.Vhost))
		if occupied, ok := errors.AsType[*brokerclient.InUseError](err); ok {
			return blockedVhost(occupied.Error(), inside)
		}
		return err
	}
	if more := len(obstacles) - maxNamedObstacles; more > 0 {
		obstacles = append(obstacles[:maxNamedObstacles], fmt.Sprintf("and %d more", more))
	}
	if !passing {
		if err := s.spareIfTerminating(ctx, strings.Join(obstacles, ", ")); err != nil {
			return err
		}
	}
	return blockedVhost(strings.Join(obstacles, ", "), inside)
}

func blockedVhost(obstacles string, inside []brokerclient.Queue) error {
	advice := "drain the queues that hold messages and delete those that are retained or declared, or set spec.deletionPolicy to retain to keep the vhost"
	// Nobody declared this queue, and no consumer will drain it.
	if i := slices.IndexFunc(inside, topology.IsParkedQueue); i >= 0 && inside[i].Messages > 0 {
		advice += fmt.Sprintf("; %s has messages that would have been dropped: read them with warren peek %[1]s, then move or purge them", inside[i].Name)
	}
	return blocked("%s: %s", obstacles, advice)
}

// obstacles names the queues that are retained or that a Queue declares and, if there are any, those that hold
// messages too. They are passing if one holds messages, or its Queue goes with the vhost's own namespace.
func (s *scope) obstacles(ctx context.Context, resource *v1beta1.Vhost, inside []brokerclient.Queue) (names []string, passing bool, err error) {
	children, err := s.queuesIn(ctx, topology.Vhost(resource).Key())
	if err != nil {
		return nil, false, err
	}
	// A retained Queue leaves its note before it goes, so only a Vhost that is read after the Queues is sure to have it.
	latest := &v1beta1.Vhost{}
	if err := s.cached.Get(ctx, client.ObjectKeyFromObject(resource), latest); err != nil {
		return nil, false, err
	}
	declared := map[string]*v1beta1.Queue{}
	for _, child := range children {
		queue, _ := topology.Queue(child, resource.GetVhost()) // the name is good even if the rest is not
		declared[queue.Name] = child
	}
	retained, kept := retainedQueues(latest), false
	slices.SortFunc(inside, func(a, b brokerclient.Queue) int { return strings.Compare(a.Name, b.Name) })
	for _, queue := range inside {
		var reasons []string
		if queue.Messages > 0 {
			reasons, passing = append(reasons, fmt.Sprintf("holds %d message(s)", queue.Messages)), true
		}
		if child := declared[queue.Name]; child != nil {
			reasons, kept = append(reasons, "is declared by "+describe(child)), true
			passing = passing || child.Namespace == s.namespace
		} else if slices.Contains(retained, queue.Name) {
			reasons, kept = append(reasons, "is retained"), true
		}
		if len(reasons) > 0 {
			names = append(names, fmt.Sprintf("queue %q %s", queue.Name, strings.Join(reasons, " and ")))
		}
	}
	if !kept {
		return nil, false, nil // the delete itself counts messages, and more exactly
	}
	return names, passing, nil
}

func retainedQueues(resource *v1beta1.Vhost) []string {
	var names []string
	// A spoilt annotation names no queue, like one that was removed.
	_ = json.Unmarshal([]byte(resource.Annotations[v1beta1.RetainedQueuesAnnotation]), &names)
	return names
}

// noteRetainedQueue tells the owners of a queue's vhost that the queue was left on purpose. Nothing on the broker would show it.
func noteRetainedQueue(ctx context.Context, s *scope, queue brokerclient.Object) error {
	key, vhost := queue.Key(), brokerclient.VhostKey(queue.Key().Vhost)
	if topology.BuiltIn(vhost) {
		return nil
	}
	// Each gets the note, since whichever is deleted last decides the vhost's fate.
	holders, err := s.holdersOf(ctx, vhost)
	for _, holder := range holders {
		if owner := holder.(*v1beta1.Vhost); err == nil && !slices.Contains(retainedQueues(owner), key.Name) {
			err = s.addRetainedQueue(ctx, owner, key.Name)
		}
	}
	return err
}

func (s *scope) addRetainedQueue(ctx context.Context, owner *v1beta1.Vhost, name string) error {
	names := append(retainedQueues(owner), name)
	text, err := json.Marshal(names[max(0, len(names)-maxRetainedQueues):])
	if err != nil {
		return err
	}
	noted := owner.DeepCopy()
	metav1.SetMetaDataAnnotation(&noted.ObjectMeta, v1beta1.RetainedQueuesAnnotation, string(text))
	return s.cached.Patch(ctx, noted, client.MergeFromWithOptions(owner, client.MergeFromWithOptimisticLock{}))
}
