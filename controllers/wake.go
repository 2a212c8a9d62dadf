package controllers

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/internal/brokerclient"
)

// topicIndex is the cache's index of resources by topic: something whose change matters to them.
const topicIndex = "topic"

func brokerTopic(broker types.NamespacedName) string { return "Broker " + broker.String() }

func namespaceTopic(namespace string) string { return "Namespace " + namespace }

func secretTopic(namespace, name string) string { return "Secret " + namespace + "/" + name }

func userTopic(namespace, name string) string { return "User " + namespace + "/" + name }

// objectTopic is for an object on a broker. With only a kind in the key, it is for any of that kind.
func objectTopic(broker types.NamespacedName, key brokerclient.Key) string {
	return broker.String() + " " + key.Group().String()
}

func exchangeTopic(namespace, name string) string { return "Exchange " + namespace + "/" + name }

// exportTopic is for who may import an exchange.
func exportTopic(broker types.NamespacedName, exchange brokerclient.Key) string {
	return "Export " + objectTopic(broker, exchange)
}

// keyTopics gives those of an object, and of all that it depends on.
func keyTopics(broker types.NamespacedName, key brokerclient.Key) (topics []string) {
	for _, need := range key.Dependencies() {
		topics = append(topics, objectTopic(broker, need))
	}
	if key.Name != "" {
		topics = append(topics, objectTopic(broker, key))
	}
	if key.IsImport() {
		topics = append(topics, exportTopic(broker, key.Source()))
	}
	return topics
}

// What is woken in bulk yields to what a user or an event has just changed.
const (
	urgent  = 0
	routine = handler.LowPriority
)

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// waker puts resources of one kind in their controller's queue. It is a source of that controller.
type waker struct {
	cache   client.Reader
	newList func() client.ObjectList
	running atomic.Pointer[runningController]
}

type runningController struct {
	ctx   context.Context
	queue priorityqueue.PriorityQueue[reconcile.Request]
}

// Start implements source.Source. Until then waking is needless: a controller begins with every resource.
func (w *waker) Start(ctx context.Context, queue requestQueue) error {
	w.running.Store(&runningController{ctx, queue.(priorityqueue.PriorityQueue[reconcile.Request])})
	return nil
}

func (w *waker) wake(priority int, topics ...string) {
	running := w.running.Load()
	if running == nil {
		return
	}
	var requests []reconcile.Request
	for _, topic := range topics {
		list := w.newList()
		err := w.cache.List(running.ctx, list, client.MatchingFields{topicIndex: topic}, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
				return nil
			})
		}
		if err != nil && running.ctx.Err() == nil {
			log.FromContext(running.ctx).Error(err, "cannot find the resources to wake", "topic", topic)
		}
	}
	if len(requests) > 0 {
		running.queue.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, requests...)
	}
}

// wakeAll wakes the ledgers, and the resources of every kind but Broker.
func (o *operator) wakeAll(priority int, topics ...string) {
	o.ledgers.wake(priority, topics...)
	for _, loop := range o.loops {
		loop.wake(priority, topics...)
	}
}

// onChange calls changed for each object that comes, changes or goes once the watch has begun.
func onChange(changed func(metav1.Object)) handler.Funcs {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ requestQueue) {
			if !e.IsInInitialList {
				changed(e.Object)
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ requestQueue) {
			changed(e.ObjectOld)
			changed(e.ObjectNew)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ requestQueue) { changed(e.Object) },
	}
}

// observer passes on what a Broker's session learns.
type observer struct {
	operator *operator
	broker   types.NamespacedName
}

// HealthChanged wakes only the Broker, which wakes its resources once its own status is written.
func (o observer) HealthChanged() { o.operator.brokers.wake(urgent, brokerTopic(o.broker)) }

func (o observer) Changed(key brokerclient.Key) { o.operator.objectChanged(urgent, o.broker, key) }

func (o observer) Differs(key brokerclient.Key) { o.operator.objectChanged(routine, o.broker, key) }

// objectChanged wakes the resources that stand for an object, or need it.
func (o *operator) objectChanged(priority int, broker types.NamespacedName, key brokerclient.Key) {
	topic := objectTopic(broker, key)
	switch key.Kind {
	case brokerclient.KindVhost:
		o.wakeAll(priority, topic)
	case brokerclient.KindUser:
		o.loops[brokerclient.KindUser].wake(priority, topic, objectTopic(broker, brokerclient.Key{Kind: key.Kind}))
		o.loops[brokerclient.KindPermission].wake(priority, topic)
	case brokerclient.KindPermission:
		o.loops[key.Kind].wake(priority, topic, objectTopic(broker, brokerclient.Key{Kind: key.Kind}))
		o.loops[brokerclient.KindUser].wake(routine, objectTopic(broker, brokerclient.UserKey(key.Name)))
	case brokerclient.KindExchange, brokerclient.KindQueue:
		o.loops[key.Kind].wake(priority, topic)
		o.loops[brokerclient.KindBinding].wake(priority, topic)
	default:
		o.loops[key.Kind].wake(priority, topic)
	}
	if key.IsImport() {
		o.loops[brokerclient.KindExchange].wake(routine, objectTopic(broker, key.Source()))
	}
	if belongsInLedger(key) {
		o.ledgers.wake(routine, topic)
	}
}
