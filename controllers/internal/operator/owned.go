package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
)

// GetOwned reads an object that the operator writes. One that does not exist yet has only its namespace and name.
// One that something else has made is a Conflict.
func (o *Operator) GetOwned(ctx context.Context, namespace, name string, into client.Object) error {
	into.SetNamespace(namespace)
	into.SetName(name)
	if err := o.Live.Get(ctx, client.ObjectKeyFromObject(into), into); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !IsOwned(into) {
		return nameTaken(into)
	}
	return nil
}

// IsOwned reports whether an object has the operator's label or an owner of one of its kinds.
func IsOwned(object client.Object) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return object.GetLabels()[ManagedByLabel] == Name || owner != nil && owner.APIVersion == v1beta1.GroupVersion.String()
}

// Own labels an object as the operator's, and has it deleted with its owner. With a nil owner it outlives every resource.
func (o *Operator) Own(owner, object client.Object) error {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{ManagedByLabel: Name}))
	if owner == nil {
		return nil
	}
	err := controllerutil.SetControllerReference(owner, object, o.Live.Scheme(), controllerutil.WithBlockOwnerDeletion(false))
	if errors.As(err, new(*controllerutil.AlreadyOwnedError)) {
		return nameTaken(object)
	}
	return err
}

func nameTaken(object client.Object) error {
	return conditions.NotReady(v1beta1.ReasonConflict, "a %s named %q exists and belongs to something else: remove it, or give this resource another name",
		kindOf(object), object.GetName()).WithRetry()
}

// RejectedWrite turns the API server's refusal of a write into a condition, and gives any other error as it is.
func RejectedWrite(err error) error {
	// Server-side apply answers a list that has an entry twice with status 500.
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsInternalError(err) && strings.Contains(err.Error(), "duplicate entries") {
		return conditions.NotReady(v1beta1.ReasonRejected, "the API server refused: %s", err).WithRetry()
	}
	return err
}

// GetSecret reads a Secret that a spec names.
func (o *Operator) GetSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := o.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret)
	if apierrors.IsNotFound(err) {
		return nil, conditions.WaitingFor(fmt.Sprintf("Secret %q", name))
	}
	return secret, err
}

// GetOwnedSecret is GetOwned for a Secret.
func (o *Operator) GetOwnedSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	return secret, o.GetOwned(ctx, namespace, name, secret)
}

// UpdateSecret mutates a Secret from GetOwnedSecret, and writes it if that makes a difference. The write fails if the
// Secret was edited or deleted since it was read, so that an old password never comes back. The owner may be nil.
func (o *Operator) UpdateSecret(ctx context.Context, owner client.Object, secret *corev1.Secret, mutate func()) error {
	before := secret.DeepCopy()
	mutate()
	if err := o.Own(owner, secret); err != nil || equality.Semantic.DeepEqual(before, secret) {
		return err
	}
	if secret.UID == "" {
		return RejectedWrite(o.Live.Create(ctx, secret))
	}
	return RejectedWrite(o.Live.Update(ctx, secret))
}
