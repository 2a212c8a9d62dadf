package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
)

// statuses counts the resources by the reason of their Ready condition.
type statuses struct {
	cache cache.Cache
	stop  context.CancelFunc

	mu      sync.Mutex // guards reasons and counts
	reasons map[types.UID]string
	counts  map[string]int
}

func watchStatuses(ctx context.Context, config *rest.Config) (*statuses, error) {
	informers, err := cache.New(config, cache.Options{DefaultTransform: cache.TransformStripManagedFields()})
	if err != nil {
		return nil, err
	}
	s := &statuses{cache: informers, reasons: map[types.UID]string{}, counts: map[string]int{}}
	for _, kind := range []client.Object{&v1beta1.Broker{}, &v1beta1.Exchange{}, &v1beta1.Queue{}, &v1beta1.Binding{}} {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: s.count, UpdateFunc: func(_, now any) { s.count(now) }}); err != nil {
			return nil, err
		}
	}
	ctx, s.stop = context.WithCancel(ctx)
	go func() { _ = informers.Start(ctx) }() // it fails only if started twice
	informers.WaitForCacheSync(ctx)
	return s, nil
}

func (s *statuses) count(item any) {
	var status v1beta1.Status
	switch resource := item.(type) {
	case *v1beta1.Broker:
		status = resource.Status.Status
	case v1beta1.Resource:
		status = resource.GetObjectStatus().Status
	}
	ready := meta.FindStatusCondition(status.Conditions, v1beta1.ConditionReady)
	if ready == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	uid := item.(client.Object).GetUID()
	s.counts[s.reasons[uid]]--
	s.reasons[uid] = ready.Reason
	s.counts[ready.Reason]++
}

// await waits until at least so many resources, the Broker among them, have a reason.
func (s *statuses) await(ctx context.Context, reason string, count int) error {
	return until(ctx, fmt.Sprintf("%d resources are %s", count, reason), func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.counts[reason] >= count, nil
	})
}

func until(ctx context.Context, what string, holds wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 15*time.Minute, true, holds); err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}

// timed gives the seconds that the steps take.
func timed(steps ...func() error) (float64, error) {
	began := time.Now()
	for _, step := range steps {
		if err := step(); err != nil {
			return 0, err
		}
	}
	return time.Since(began).Seconds(), nil
}
