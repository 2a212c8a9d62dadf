package main

import (
	"context"
	"fmt"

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
func (r *rig) object(i int) (object brokerclient.Object) {
	var err error
	switch resource := resource(i).(type) {
	case *v1beta1.Exchange:
		object, err = topology.Exchange(resource, vhost)
	case *v1beta1.Queue:
		object, err = topology.Queue(resource, vhost)
	case *v1beta1.Binding:
		object, err = topology.Binding(resource, vhost)
	}
	r.must(err)
	return object
}

// createNext makes the next resources of the series.
func (r *rig) createNext(count int) {
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(clients)
	for i := r.objects; i < r.objects+count; i++ {
		group.Go(func() error { return r.kube.Create(ctx, resource(i)) })
	}
	r.must(group.Wait())
	r.objects += count
}

// awaitObject waits until the broker has an object.
func (r *rig) awaitObject(admin *brokerclient.Client, wanted brokerclient.Object) {
	r.until("the broker has "+wanted.Key().String(), func(ctx context.Context) (bool, error) {
		found, err := admin.Read(ctx, wanted.Key())
		return len(found) > 0, err
	})
}
