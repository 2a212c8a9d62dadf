package controllers

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// kind is what the loop needs to know of one kind of resource. The first four fields are required.
type kind[R v1beta1.Resource] struct {
	object      brokerclient.Kind
	newResource func() R
	newList     func() client.ObjectList
	// fromSpec gives the object that the spec asks for in a vhost, as far as the spec alone says. An error
	// rejects the spec. If the name comes from elsewhere, the key's Name is empty.
	fromSpec func(R, string) (brokerclient.Object, error)

	// resolve takes the place of fromSpec where the object depends on other Kubernetes objects.
	// references are their topics.
	resolve    func(context.Context, *scope, R) (brokerclient.Object, error)
	references func(R) []string
	// dependents gives the kind and the topics of the resources that depend on this one.
	dependents func(types.NamespacedName, R) (brokerclient.Kind, []string)
	// tunes reports whether the resource may change an object that it has not made.
	tunes func(context.Context, *scope, brokerclient.Key) (bool, error)
	// observe copies into the status what the broker shows of the object.
	observe func(context.Context, *scope, R, brokerclient.Object) error
	// publish runs once the broker has the object as wanted.
	publish func(context.Context, *scope, R, brokerclient.Object) error
	// retains reports whether deleting the resource leaves the object, and retain then runs.
	retains func(R) bool
	retain  func(context.Context, *scope, brokerclient.Object) error
	// remove takes the place of a plain delete.
	remove func(context.Context, *scope, R, brokerclient.Object) error

	// private objects belong to one namespace. Their claim is recorded before they are made, so that there is no moment without an owner.
	private bool
	// credential objects hold no data, only access, so they are removed even for a namespace that has lost its own.
	credential bool
	// rekeys says that an edit may give the resource another object, and remove the one that it had.
	rekeys bool
}

// brokerOf gives the Broker that a resource is for, or nothing if it names none and there is no default.
// A resource stays with the default Broker that it was applied to, whatever the default becomes.
func (o *operator) brokerOf(resource v1beta1.Resource) types.NamespacedName {
	status := resource.GetObjectStatus()
	if ref := resource.GetTarget().BrokerRef; ref != nil {
		return types.NamespacedName{Namespace: cmp.Or(ref.Namespace, resource.GetNamespace()), Name: ref.Name}
	}
	if record := cmp.Or(status.Applied, status.Pending); record != nil {
		return recordedBroker(record)
	}
	return o.options.DefaultBroker
}

func recordedBroker(record *v1beta1.Record) types.NamespacedName {
	return types.NamespacedName{Namespace: record.Broker.Namespace, Name: record.Broker.Name}
}

// recorded gives the object in a record, or nil if the record is absent, unreadable or about another Broker.
func recorded(kind brokerclient.Kind, broker types.NamespacedName, record *v1beta1.Record) brokerclient.Object {
	if record == nil || recordedBroker(record) != broker {
		return nil
	}
	object, err := brokerclient.Unmarshal(kind, record.Object.Raw)
	if err != nil {
		return nil
	}
	return object
}

// keys gives the objects that a resource asks for or has on record.
func (k *kind[R]) keys(broker types.NamespacedName, resource R) []brokerclient.Key {
	vhosts := []string{tenancy.FixedVhost(resource)}
	if vhosts[0] == "" {
		// Which is the default depends on the Broker, and an index may look only at the resource.
		vhosts = []string{v1beta1.DefaultVhost, tenancy.NamespaceVhost(resource.GetNamespace())}
	}
	var keys []brokerclient.Key
	for _, vhost := range vhosts {
		wanted, _ := k.fromSpec(resource, vhost) // the key is good even if the rest is not
		keys = append(keys, wanted.Key())
	}
	status := resource.GetObjectStatus()
	for _, record := range []*v1beta1.Record{status.Applied, status.Pending} {
		if object := recorded(k.object, broker, record); object != nil && !slices.Contains(keys, object.Key()) {
			keys = append(keys, object.Key())
		}
	}
	return keys
}

// topics gives everything whose change should wake a resource.
func (k *kind[R]) topics(broker types.NamespacedName, resource R) []string {
	topics := []string{brokerTopic(broker), namespaceTopic(resource.GetNamespace())}
	if k.references != nil {
		topics = append(topics, k.references(resource)...)
	}
	for _, key := range k.keys(broker, resource) {
		topics = append(topics, keyTopics(broker, key)...)
		if key.Name == "" && stalled(readyCondition(&resource.GetObjectStatus().Status).Reason) {
			// Which object is in its way cannot be told from here.
			topics = append(topics, objectTopic(broker, brokerclient.Key{Kind: key.Kind}))
		}
	}
	return topics
}
