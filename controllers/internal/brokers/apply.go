package brokers

import (
	"bytes"
	"cmp"
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/operator"
)

// reserved are the fields in which the operator also undoes what others add, since that could cut clients off, start
// pods on other volumes or block the next apply. Anywhere else, a field that the operator does not set is left alone.
var reserved = fieldpath.NewSet(
	fieldpath.MakePathOrDie("spec", "ports"),
	fieldpath.MakePathOrDie("spec", "template", "spec"),
	fieldpath.MakePathOrDie("spec", "ordinals"),
	fieldpath.MakePathOrDie("spec", "updateStrategy"),
	fieldpath.MakePathOrDie("spec", "minAvailable"),
)

// apply makes one of a Broker's objects as build gives it, by server-side apply. build is also given the object as
// it is now. extract is client-go's function that gives the fields of a manager, by which an apply that would change nothing is spared.
func apply[T any, O interface {
	*T
	client.Object
}, Fields any](ctx context.Context, r *reconciler, broker *v1beta1.Broker, name string, build func(*v1beta1.Broker, O) O, extract func(O, string) (Fields, error)) error {
	current := O(new(T))
	if err := r.GetOwned(ctx, broker.Namespace, name, current); err != nil {
		return err
	}
	wanted := build(broker, current)
	wanted.SetNamespace(broker.Namespace)
	wanted.SetName(name)
	kind, err := apiutil.GVKForObject(wanted, r.Live.Scheme())
	wanted.GetObjectKind().SetGroupVersionKind(kind)
	// On a copy of the current object, Own only checks that no other resource owns it.
	if err := cmp.Or(err, r.Own(broker, current.DeepCopyObject().(O)), r.Own(broker, wanted)); err != nil {
		return err
	}
	if err := r.takeOverFields(ctx, current); err != nil {
		return operator.RejectedWrite(err)
	}
	want, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return err
	}
	delete(want, "status")
	// Extracting fails on an object that was edited to have an entry twice, which the apply mends.
	if applied, err := extract(current, operator.Name); err == nil {
		if have, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(applied); reflect.DeepEqual(have, want) {
			return nil
		}
	}
	configuration := client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: want})
	return operator.RejectedWrite(r.Live.Apply(ctx, configuration, client.FieldOwner(operator.Name), client.ForceOwnership))
}

// takeOverFields makes the operator the only manager of the reserved fields and of all that it has written, by apply
// or by a plain update. The next apply then removes those of them that it no longer sets.
func (r *reconciler) takeOverFields(ctx context.Context, object client.Object) error {
	before, own, changed := object.DeepCopyObject().(client.Object), fieldpath.NewSet(), false
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range before.GetManagedFields() {
		if entry.Manager == operator.Name {
			own, changed = own.Union(decodeFields(entry)), changed || entry.Operation != metav1.ManagedFieldsOperationApply
		} else {
			entries = append(entries, entry)
		}
	}
	for i, entry := range entries {
		theirs := decodeFields(entry)
		kept := theirs.RecursiveDifference(reserved).Difference(own)
		own, changed = own.Union(theirs.Difference(kept)), changed || !kept.Equals(theirs)
		entries[i].FieldsV1 = encodeFields(kept)
	}
	if !changed {
		return nil
	}
	object.SetManagedFields(append(entries, metav1.ManagedFieldsEntry{
		Manager: operator.Name, Operation: metav1.ManagedFieldsOperationApply, APIVersion: before.GetManagedFields()[0].APIVersion, FieldsType: "FieldsV1", FieldsV1: encodeFields(own),
	}))
	return r.Live.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func decodeFields(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	_ = fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // the API server stores only what it can read
	return fields
}

func encodeFields(fields *fieldpath.Set) *metav1.FieldsV1 {
	text, _ := fields.ToJSON() // it was read from JSON
	return metav1.NewFieldsV1(string(text))
}
