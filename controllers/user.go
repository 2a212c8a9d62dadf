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
	source := own
	if ref := r.Resource.Spec.ImportCredentialsSecret; ref != nil {
		if source, err = r.GetSecret(ctx, r.Resource.Namespace, ref.Name); err != nil {
			return nil, err
		}
	}
	username, given := credentials.Value(source, credentials.UsernameKey), credentials.Value(source, credentials.PasswordKey)
	_, hashed := source.Data[credentials.PasswordHashKey]
	if source != own && username == "" && given == "" && !hashed {
		return nil, conditions.NotReady(v1beta1.ReasonRejected, "Secret %q has none of the keys username, password and passwordHash", source.Name)
	}
	user := topology.User(r.Resource, username, cmp.Or(given, credentials.Value(own, credentials.PasswordKey), credentials.NewPassword()))
	if hashed {
		if user, err = user.WithHash(credentials.Value(source, credentials.PasswordHashKey)); err != nil {
			return nil, conditions.NotReady(v1beta1.ReasonRejected, "the passwordHash of Secret %q %s: correct it, or remove it and give the password", source.Name, err)
		}
		if given != "" && user.Password == "" {
			r.Trouble = managed.Trouble{Reason: "PasswordIgnored", Note: fmt.Sprintf("the password of Secret %q is not used, because its passwordHash says otherwise: remove one of them", source.Name)}
		}
	}
	data := r.Connection.Address.UserSecret(user.Name, user.Password, r.Vhost, len(user.Tags) > 0)
	if hashed {
		data[credentials.PasswordHashKey] = []byte(user.PasswordHash)
	}
	differs := func(key string) bool { return !bytes.Equal(own.Data[key], data[key]) }
	r.InputChanged = differs(credentials.URIKey) || differs(credentials.PasswordHashKey)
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
