// Package managed is the one loop that reconciles a resource with its object on a broker: observe, decide, act and
// report. It names no kind. Each kind's file in package controllers describes it with a Kind.
package managed

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// Kind is what the loop needs to know of one kind of resource. The first three fields are required.
type Kind[R v1beta1.Resource] struct {
	// Object is the kind of object on the broker.
	Object brokerclient.Kind
	// List is an empty list of the kind.
	List client.ObjectList
	// FromSpec gives the object that the spec asks for in a vhost, as far as the spec alone says. An error rejects
	// the spec, but the object's key must be good even then. Its Name is empty if that comes from elsewhere.
	FromSpec func(resource R, vhost string) (brokerclient.Object, error)

	// EnsureVhost runs once the namespace's access has been checked, unless the reconciliation is read-only.
	EnsureVhost func(context.Context, *Reconciliation[R]) error
	// Resolve takes the place of FromSpec where the object also depends on other Kubernetes objects.
	// It also runs for other claimants of the same object, so it must change nothing.
	Resolve func(context.Context, *Reconciliation[R]) (brokerclient.Object, error)
	// References gives the index keys of what Resolve reads.
	References func(R) []string
	// Dependents gives the index keys of what must be reconciled when the resource changes.
	Dependents func(broker types.NamespacedName, resource R) []string
	// Observe copies into the status what the broker shows of the object.
	Observe func(context.Context, *Reconciliation[R], brokerclient.Object) error
	// Observes gives the other objects that Observe has looked at, from what it has put into the status.
	Observes func(R) []brokerclient.Key
	// ObservedBy gives, for a changed object of another kind, this kind's object whose Observe looks at it, if any.
	ObservedBy func(changed brokerclient.Key) (brokerclient.Key, bool)
	// Completed reports whether the resource's object, if it is missing, has removed itself because its job is done.
	Completed func(*Reconciliation[R]) bool
	// Conclude has the last word on a reconciliation that ends with a condition. The outcome is nil for Ready.
	// It gets the resource's own object as the broker has it, or nil if that was not seen.
	Conclude func(ctx context.Context, r *Reconciliation[R], found brokerclient.Object, outcome error) error
	// MayUpdate reports whether the resource may change an object that it has neither made nor adopted.
	MayUpdate func(context.Context, *Reconciliation[R], brokerclient.Key) (bool, error)
	// BeforeRepair runs before an object that has drifted is written again.
	BeforeRepair func(context.Context, *Reconciliation[R]) error
	// Replace swaps the old object for one with another key, in the place of a create and a delete.
	Replace func(ctx context.Context, r *Reconciliation[R], old, wanted brokerclient.Object) error
	// Delete takes the place of a plain delete. It may return Orphaned.
	Delete func(context.Context, *Reconciliation[R], brokerclient.Object) error
	// Retained runs when the resource is deleted and its deletionPolicy keeps the object.
	Retained func(context.Context, *Reconciliation[R], brokerclient.Object) error

	// Exclusive objects belong to one namespace. Their claim is recorded before they are made, so that there is no moment without an owner.
	Exclusive bool
	// Credential objects hold no data, only access, so they are deleted even for a namespace that has lost its own.
	Credential bool
	// Replaceable says that an edit may give the resource an object with another key, and delete the one that it had.
	Replaceable bool
	// ShownAsManaged says that a broker's web page shows the objects as managed.
	ShownAsManaged bool
}

func (k *Kind[R]) newResource() R { return reflect.New(reflect.TypeFor[R]().Elem()).Interface().(R) }

// objectKeys gives the objects that a resource asks for or has on record.
func (k *Kind[R]) objectKeys(broker types.NamespacedName, resource R) (keys []brokerclient.Key) {
	vhosts := []string{tenancy.FixedVhost(resource)}
	if vhosts[0] == "" {
		// Which is the default depends on the Broker, and an index may look only at the resource.
		vhosts = []string{v1beta1.DefaultVhost, tenancy.NamespaceVhost(resource.GetNamespace())}
	}
	for _, vhost := range vhosts {
		wanted, _ := k.FromSpec(resource, vhost)
		keys = append(keys, wanted.Key())
	}
	for _, key := range k.recordedKeys(broker, resource) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// recordedKeys gives the objects that a resource has applied or pending.
func (k *Kind[R]) recordedKeys(broker types.NamespacedName, resource R) (keys []brokerclient.Key) {
	status := resource.GetObjectStatus()
	for _, record := range []*v1beta1.Record{status.Applied, status.Pending} {
		if object := operator.Recorded(k.Object, broker, record); object != nil {
			keys = append(keys, object.Key())
		}
	}
	return keys
}

// indexKeys gives everything whose change should have a resource reconciled.
func (k *Kind[R]) indexKeys(broker types.NamespacedName, resource R) []string {
	keys := []string{index.OnBroker(broker), index.Namespace(resource.GetNamespace())}
	if k.References != nil {
		keys = append(keys, k.References(resource)...)
	}
	if k.Observes != nil {
		for _, key := range k.Observes(resource) {
			keys = append(keys, index.Observed(broker, key))
		}
	}
	for _, key := range k.objectKeys(broker, resource) {
		keys = append(keys, index.ObjectAndDependencies(broker, key)...)
		if k.Credential && key.Name == "" && conditions.IsStalled(conditions.ReadyOf(resource).Reason) {
			keys = append(keys, k.anyObject(broker)) // which object is in its way cannot be told from here
		}
	}
	return keys
}

// anyObject is the index key for a change of any object of the kind.
func (k *Kind[R]) anyObject(broker types.NamespacedName) string {
	return index.Object(broker, brokerclient.Key{Kind: k.Object})
}
