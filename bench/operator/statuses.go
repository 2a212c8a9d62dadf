package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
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

func (r *rig) watchStatuses() {
	informers, err := cache.New(r.cluster.Config, cache.Options{DefaultTransform: cache.TransformStripManagedFields()})
	r.must(err)
	ctx, stop := context.WithCancel(r.ctx)
	s := &statuses{cache: informers, stop: stop, reasons: map[types.UID]string{}, counts: map[string]int{}}
	for _, kind := range []client.Object{&v1beta1.Broker{}, &v1beta1.Exchange{}, &v1beta1.Queue{}, &v1beta1.Binding{}} {
		informer, err := informers.GetInformer(ctx, kind)
		r.must(err)
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: s.count, UpdateFunc: func(_, now any) { s.count(now) }})
		r.must(err)
	}
	go func() { _ = informers.Start(ctx) }() // it fails only if started twice
	informers.WaitForCacheSync(ctx)
	r.statuses = s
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
func (r *rig) await(reason string, count int) {
	r.until(fmt.Sprintf("%d resources are %s", count, reason), func(context.Context) (bool, error) {
		r.statuses.mu.Lock()
		defer r.statuses.mu.Unlock()
		return r.statuses.counts[reason] >= count, nil
	})
}

// awaitAll waits until the Broker and every resource have a reason.
func (r *rig) awaitAll(reason string) { r.await(reason, r.objects+1) }

func (r *rig) until(what string, holds wait.ConditionWithContextFunc) {
	if err := wait.PollUntilContextTimeout(r.ctx, 5*time.Millisecond, 15*time.Minute, true, holds); err != nil {
		r.must(fmt.Errorf("waiting until %s: %w", what, err))
	}
}
