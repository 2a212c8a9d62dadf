package operator

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/controllers/internal/conditions"
)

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
