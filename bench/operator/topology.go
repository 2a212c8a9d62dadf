package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

const clients = 8

func name(i int) string { return fmt.Sprintf("bench-%06d", i) }

// resource gives the i-th of a series in which each exchange is followed by a queue and a binding between the two.
func resource(i int) client.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name(i)}
	switch i % 3 {
	case 0:
		return &v1beta1.Exchange{ObjectMeta: meta, Spec: v1beta1.ExchangeSpec{Type: "topic"}}
	case 1:
		return &v1beta1.Queue{ObjectMeta: meta, Spec: v1beta1.QueueSpec{Arguments: &runtime.RawExtension{Raw: []byte(`{"x-message-ttl":3600000}`)}}}
	default:
		return &v1beta1.Binding{ObjectMeta: meta, Spec: v1beta1.BindingSpec{Source: name(i - 2), Destination: v1beta1.Name(name(i - 1)), RoutingKey: "orders.*"}}
	}
}

// object is what the i-th resource stands for.
func object(i int) (brokerclient.Object, error) {
	switch r := resource(i).(type) {
	case *v1beta1.Exchange:
		return topology.Exchange(r, vhost)
	case *v1beta1.Queue:
		return topology.Queue(r, vhost)
	default:
		return topology.Binding(r.(*v1beta1.Binding), vhost)
	}
}

// create makes the next resources of the series.
func (r *rig) create(ctx context.Context, count int) error {
	var next atomic.Int64
	next.Store(int64(r.objects))
	r.objects += count
	var group errgroup.Group
	for range clients {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < r.objects; i = int(next.Add(1) - 1) {
				if err := r.kube.Create(ctx, resource(i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// awaitAll waits until the Broker and every resource have a reason.
func (r *rig) awaitAll(ctx context.Context, reason string) func() error {
	return func() error { return r.statuses.await(ctx, reason, r.objects+1) }
}

// awaitObject waits until the broker has an object.
func awaitObject(ctx context.Context, hand *brokerclient.Client, wanted brokerclient.Object) error {
	return until(ctx, "the broker has "+wanted.Key().String(), func(ctx context.Context) (bool, error) {
		found, err := hand.Read(ctx, wanted.Key())
		return len(found) > 0, err
	})
}
