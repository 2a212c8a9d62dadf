package controllers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/credentials"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=users,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=users/status,verbs=patch

type userReconciliation = managed.Reconciliation[*v1beta1.User]

func init() {
	register(&managed.Kind[*v1beta1.User]{
		Object:     brokerclient.KindUser,
		List:       &v1beta1.UserList{},
		FromSpec:   func(*v1beta1.User, string) (brokerclient.Object, error) { return brokerclient.User{}, nil },
		Resolve:    resolveCredentials,
		References: referencedSecrets,
		Dependents: func(_ types.NamespacedName, u *v1beta1.User) []string {
			return []string{index.Reference("User", u.Namespace, u.Name)}
		},
		Observe: warnWithoutPermission,
		ObservedBy: func(changed brokerclient.Key) (brokerclient.Key, bool) {
			return brokerclient.UserKey(changed.Name), changed.Kind == brokerclient.KindPermission
		},
		Exclusive:   true,
		Credential:  true,
		Replaceable: true,
	})
}

func referencedSecrets(resource *v1beta1.User) []string {
	keys := []string{index.Reference("Secret", resource.Namespace, credentials.UserSecretName(resource))}
	if imported := resource.Spec.ImportCredentialsSecret; imported != nil {
		keys = append(keys, index.Reference("Secret", resource.Namespace, imported.Name))
	}
	return keys
}

// resolveCredentials takes them from the imported Secret, or else from the User's own. That one is written only
// once the broker has the user, so that an application never finds credentials that do not work yet.
func resolveCredentials(ctx context.Context, r *userReconciliation) (brokerclient.Object, error) {
	own, err := r.GetOwnedSecret(ctx, r.Resource.Namespace, credentials.UserSecretName(r.Resource))
	if err != nil {
		return nil, err
	}
	username, password := credentials.Value(own, credentials.UsernameKey), credentials.Value(own, credentials.PasswordKey)
	if ref := r.Resource.Spec.ImportCredentialsSecret; ref != nil {
		imported, err := r.GetSecret(ctx, r.Resource.Namespace, ref.Name)
		if err != nil {
			return nil, err
		}
		given := credentials.Value(imported, credentials.PasswordKey)
		if username = credentials.Value(imported, credentials.UsernameKey); username == "" && given == "" {
			return nil, conditions.NotReady(v1beta1.ReasonRejected, "Secret %q has neither of the keys username and password", ref.Name)
		}
		password = cmp.Or(given, password)
	}
	user := topology.User(r.Resource, username, cmp.Or(password, credentials.NewPassword()))
	data := r.Connection.Address.UserSecret(user.Name, user.Password, r.Vhost, len(user.Tags) > 0)
	r.InputChanged = !bytes.Equal(own.Data[credentials.URIKey], data[credentials.URIKey])
	r.AfterApply = func(ctx context.Context) error {
		r.Resource.Status.Username = user.Name
		err := r.UpdateSecret(ctx, r.Resource, own, func() { own.Data = data })
		if err == nil {
			r.Resource.Status.Binding = &v1beta1.LocalReference{Name: own.Name}
		}
		return err
	}
	return user, nil
}

// warnWithoutPermission tells of a user whose uri will not work.
func warnWithoutPermission(ctx context.Context, r *userReconciliation, user brokerclient.Object) error {
	permission, err := r.View.Find(ctx, brokerclient.Permission{Vhost: r.Vhost, User: user.Key().Name}.Key())
	if r.Warnings = nil; permission == nil {
		r.Warnings = []string{fmt.Sprintf("the user has no Permission on its vhost %q, so it cannot connect there: create one with a userReference to this User", r.Vhost)}
	}
	return err
}
