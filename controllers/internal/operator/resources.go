package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// BrokerOf gives the Broker that a resource is for, or nothing if it names none and there is no default.
// A resource stays with the default Broker that it was applied to, whatever the default becomes.
func (o *Operator) BrokerOf(resource v1beta1.Resource) types.NamespacedName {
	status := resource.GetObjectStatus()
	if ref := resource.GetTarget().BrokerRef; ref != nil {
		return types.NamespacedName{Namespace: cmp.Or(ref.Namespace, resource.GetNamespace()), Name: ref.Name}
	}
	if record := cmp.Or(status.Applied, status.Pending); record != nil {
		return RecordedBroker(record)
	}
	return o.DefaultBroker
}

// RecordedBroker gives the Broker that a record is about.
func RecordedBroker(record *v1beta1.Record) types.NamespacedName {
	return types.NamespacedName{Namespace: record.Broker.Namespace, Name: record.Broker.Name}
}

// Recorded gives the object in a record, or nil if the record is absent, unreadable or about another Broker.
// It is shared, and must not be changed.
func Recorded(kind brokerclient.Kind, broker types.NamespacedName, record *v1beta1.Record) brokerclient.Object {
	if record == nil || RecordedBroker(record) != broker {
		return nil
	}
	id := recordText{kind, string(record.Object.Raw)}
	if known, ok := decodedRecords.Get(id); ok {
		return known.(brokerclient.Object)
	}
	object, err := brokerclient.Unmarshal(kind, record.Object.Raw)
	if err != nil {
		return nil
	}
	decodedRecords.Add(id, object)
	return object
}

type recordText struct {
	kind brokerclient.Kind
	text string
}

// decodedRecords has room for the resources that are being reconciled, each of which asks for its record many times.
var decodedRecords = lru.New(1024)

// Enforced gives the record of the object that the operator would restore for a resource, or nil.
func Enforced(resource v1beta1.Resource) *v1beta1.Record {
	if resource.GetTarget().Suspend || resource.GetDeletionTimestamp() != nil {
		return nil
	}
	return resource.GetObjectStatus().Applied
}

// IsFinalized reports whether the operator is done with a resource that another finalizer still keeps.
func IsFinalized(resource client.Object) bool {
	return resource.GetDeletionTimestamp() != nil && !controllerutil.ContainsFinalizer(resource, v1beta1.Finalizer)
}

// Describe names a resource for people.
func Describe(resource client.Object) string {
	return fmt.Sprintf("%s %s", kindOf(resource), client.ObjectKeyFromObject(resource))
}

// ExportedTo gives the namespaces that a resource lets import from its object.
func ExportedTo(resource client.Object) (namespaces []string) {
	if exchange, exports := resource.(*v1beta1.Exchange); exports {
		for _, name := range exchange.Spec.ExportTo {
			namespaces = append(namespaces, string(name))
		}
	}
	return namespaces
}

func kindOf(object client.Object) string { return reflect.TypeOf(object).Elem().Name() }

// StatusOf gives a resource's whole status, with the fields of its own kind.
func StatusOf(resource client.Object) any {
	return reflect.ValueOf(resource).Elem().FieldByName("Status").Interface()
}

// WriteStatus writes a status whatever edits the spec has had meanwhile, since it may record
// something that was just done to the broker. It leaves the resource in memory as it is.
func (o *Operator) WriteStatus(ctx context.Context, resource client.Object) error {
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": resource.GetUID()},
		{"op": "add", "path": "/status", "value": StatusOf(resource)},
	})
	if err != nil {
		return err
	}
	return o.Client.Status().Patch(ctx, resource.DeepCopyObject().(client.Object), client.RawPatch(types.JSONPatchType, patch))
}
