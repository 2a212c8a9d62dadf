package controllers

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/workload"
)

// shape creates or corrects a Kubernetes object that a resource owns. It reads the object into
// the one given, lets change edit that, and writes only if there is a difference.
func (o *operator) shape(ctx context.Context, owner, object client.Object, name string, change func()) error {
	return o.shapeUnowned(ctx, owner.GetNamespace(), object, name, func() error {
		change()
		return controllerutil.SetControllerReference(owner, object, o.live.Scheme(), controllerutil.WithBlockOwnerDeletion(false))
	})
}

// shapeUnowned is shape for an object that is not to be deleted with any resource.
func (o *operator) shapeUnowned(ctx context.Context, namespace string, object client.Object, name string, change func() error) error {
	object.SetNamespace(namespace)
	object.SetName(name)
	_, err := controllerutil.CreateOrUpdate(ctx, o.live, object, func() error {
		if err := checkOurs(object); err != nil {
			return err
		}
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{workload.ManagedByLabel: workload.ManagedBy}))
		return change()
	})
	switch {
	case errors.As(err, new(*controllerutil.AlreadyOwnedError)):
		return nameTaken(object)
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err):
		return notReady(v1beta1.ReasonRejected, "the API server refused: %s", err).retried()
	}
	return err
}

// checkOurs passes an object that does not exist, or has the operator's label or owner reference.
func checkOurs(object client.Object) error {
	owner := metav1.GetControllerOfNoCopy(object)
	if object.GetUID() == "" || object.GetLabels()[workload.ManagedByLabel] == workload.ManagedBy ||
		owner != nil && owner.APIVersion == v1beta1.GroupVersion.String() {
		return nil
	}
	return nameTaken(object)
}

func nameTaken(object client.Object) error {
	return notReady(v1beta1.ReasonConflict, "a %s named %q exists and belongs to something else: remove it, or give this resource another name",
		reflect.TypeOf(object).Elem().Name(), object.GetName()).retried()
}

// ownSecret reads a Secret that the operator writes. It is empty if it does not exist yet.
func (o *operator) ownSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := o.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	return secret, checkOurs(secret)
}

// readSecret reads a Secret that a spec names.
func (o *operator) readSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := o.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret)
	if apierrors.IsNotFound(err) {
		return nil, waitFor(fmt.Sprintf("Secret %q", name))
	}
	return secret, err
}

// secretLine drops what echo or an editor puts around a value: a final line break, or a byte-order mark.
func secretLine(secret *corev1.Secret, key string) string {
	return strings.TrimRight(strings.TrimPrefix(string(secret.Data[key]), "\ufeff"), "\r\n")
}
