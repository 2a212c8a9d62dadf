package controllers_test

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/testenv"
)

// resource is one of Warren's resources, handled as kubectl would.
type resource struct {
	w          *world
	kind, name string
}

func (r *resource) String() string { return r.kind + " " + r.name }

// fields reads the inside of a YAML map in flow style.
func fields(text string) (parsed map[string]any) {
	check(json.Unmarshal(must(yaml.YAMLToJSON([]byte("{"+text+"}"))), &parsed))
	return parsed
}

func (w *world) create(kind, name, spec string, args ...any) *resource {
	w.Helper()
	r, err := w.tryCreate(kind, name, fmt.Sprintf(spec, args...))
	if err != nil {
		w.Fatal(err)
	}
	return r
}

// tryCreate fills in the world's Broker and vhost where the spec has none. A null leaves the field out.
func (w *world) tryCreate(kind, name, text string) (*resource, error) {
	r, spec := &resource{w, kind, name}, fields(text)
	if _, given := spec["brokerRef"]; !given && kind != "Broker" {
		spec["brokerRef"] = map[string]any{"name": w.brokerResource.name, "namespace": w.brokerResource.w.namespace}
	}
	if _, given := spec["vhost"]; !given && !w.byDefault && kind != "Broker" && kind != "Vhost" {
		spec["vhost"] = w.vhost
	}
	object := r.blank()
	object.Object["spec"] = spec
	if kind == "Broker" {
		w.Cleanup(func() { check(client.IgnoreNotFound(kube.Delete(context.Background(), r.blank()))) })
	}
	return r, kube.Create(w.Context(), object, client.FieldValidation("Strict"))
}

func (r *resource) blank() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(v1beta1.GroupVersion.WithKind(r.kind))
	object.SetNamespace(r.w.namespace)
	object.SetName(r.name)
	return object
}

// read is nil once the resource is gone.
func (r *resource) read() *unstructured.Unstructured {
	object := r.blank()
	err := kube.Get(r.w.Context(), client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) {
		return nil
	}
	check(err)
	return object
}

func (r *resource) field(path ...string) any {
	value, _, err := unstructured.NestedFieldNoCopy(r.read().Object, path...)
	check(err)
	return value
}

// edit merges fields into the spec.
func (r *resource) edit(spec string, args ...any) *resource {
	r.w.Helper()
	if err := r.tryEdit(fmt.Sprintf(spec, args...)); err != nil {
		r.w.Fatal(err)
	}
	return r
}

func (r *resource) tryEdit(spec string) error {
	patch := must(json.Marshal(map[string]any{"spec": fields(spec)}))
	return kube.Patch(r.w.Context(), r.blank(), client.RawPatch(types.MergePatchType, patch))
}

func (r *resource) delete() *resource {
	check(kube.Delete(r.w.Context(), r.blank()))
	return r
}

func (r *resource) gone() {
	r.w.Helper()
	testenv.Await(r.w, func() error {
		if object := r.read(); object != nil {
			return fmt.Errorf("%s is still there: %v", r, object.Object["status"])
		}
		return nil
	})
}

func (r *resource) ready() *resource {
	r.w.Helper()
	return r.is(v1beta1.ReasonReady)
}

// is waits until the current generation has this reason, and a message with all these words.
func (r *resource) is(reason string, words ...string) *resource {
	r.w.Helper()
	testenv.Await(r.w, func() error { return r.isNot(reason, words...) })
	return r
}

func (r *resource) isNot(reason string, words ...string) error {
	object := r.read()
	if object == nil {
		return fmt.Errorf("%s is gone, want %s", r, reason)
	}
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		c := item.(map[string]any)
		if c["type"] == "Completed" && reason == v1beta1.ReasonCompleted && c["observedGeneration"] == object.GetGeneration() {
			return nil
		}
		if c["type"] == "Ready" && c["observedGeneration"] == object.GetGeneration() && c["reason"] == reason &&
			(c["status"] == "True") == (reason == v1beta1.ReasonReady) && containsAll(c["message"].(string), words) {
			return nil
		}
	}
	return fmt.Errorf("%s at generation %d has %v, want %s with %q", r, object.GetGeneration(), conditions, reason, words)
}

func (r *resource) events() []corev1.Event {
	var list corev1.EventList
	check(kube.List(r.w.Context(), &list, client.InNamespace(r.w.namespace), client.MatchingFields{"involvedObject.kind": r.kind, "involvedObject.name": r.name}))
	return list.Items
}

// hasEvent waits for an Event such as "Warning Repaired", with all these words.
func (r *resource) hasEvent(typeAndReason string, words ...string) *resource {
	r.w.Helper()
	testenv.Await(r.w, func() error {
		var seen []string
		for _, event := range r.events() {
			if event.Type+" "+event.Reason == typeAndReason && containsAll(event.Message, words) {
				return nil
			}
			seen = append(seen, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("%s has the Events %q, want %s with %q", r, seen, typeAndReason, words)
	})
	return r
}

func containsAll(text string, words []string) bool {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}
