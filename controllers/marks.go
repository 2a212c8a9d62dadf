package controllers

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// markedKinds are those that a broker's web page shows as managed.
var markedKinds = []brokerclient.Kind{brokerclient.KindExchange, brokerclient.KindQueue, brokerclient.KindBinding}

// enforced gives the record of the object that the operator would restore for a resource, or nil.
func enforced(object client.Object) *v1beta1.Record {
	resource := object.(v1beta1.Resource)
	if resource.GetTarget().Suspend || resource.GetDeletionTimestamp() != nil {
		return nil
	}
	return resource.GetObjectStatus().Applied
}

// Marks reads them from the cache, and sorts them so that the same resources give the same list.
func (o observer) Marks(ctx context.Context) (set string, marks []brokerclient.Mark, err error) {
	for _, kind := range markedKinds {
		list := o.operator.loops[kind].newList()
		if err := o.operator.cache.List(ctx, list, client.MatchingFields{topicIndex: brokerTopic(o.broker)}, client.UnsafeDisableDeepCopy); err != nil {
			return "", nil, err
		}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			resource := item.(v1beta1.Resource)
			if object := recorded(kind, o.broker, enforced(resource)); object != nil {
				marks = append(marks, brokerclient.Mark{Object: object, ManagedBy: describe(resource)})
			}
			return nil
		})
		if err != nil {
			return "", nil, err
		}
	}
	slices.SortFunc(marks, func(a, b brokerclient.Mark) int { return strings.Compare(a.ManagedBy, b.ManagedBy) })
	return o.broker.String(), marks, nil
}

// onMarkChange tells a Broker's session when a resource starts or stops enforcing an object there.
func (o *operator) onMarkChange() handler.Funcs {
	changed := func(records ...*v1beta1.Record) {
		for _, record := range records {
			if record == nil {
				continue
			}
			if conn, _ := o.connections.get(recordedBroker(record)); conn.session != nil {
				conn.session.MarksChanged()
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ requestQueue) { changed(enforced(e.Object)) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ requestQueue) {
			if before, now := enforced(e.ObjectOld), enforced(e.ObjectNew); !reflect.DeepEqual(before, now) {
				changed(before, now)
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ requestQueue) { changed(enforced(e.Object)) },
	}
}
