package controllers

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/workload"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

var users = &kind[*v1beta1.User]{
	object:      brokerclient.KindUser,
	newResource: func() *v1beta1.User { return &v1beta1.User{} },
	newList:     func() client.ObjectList { return &v1beta1.UserList{} },
	fromSpec:    func(*v1beta1.User, string) (brokerclient.Object, error) { return brokerclient.User{}, nil },
	resolve:     resolveUser,
	references:  userSecrets,
	dependents:  userPermissions,
	observe:     observeRights,
	publish:     publishUser,
	private:     true,
	credential:  true,
	rekeys:      true,
}

func userPermissions(_ types.NamespacedName, resource *v1beta1.User) (brokerclient.Kind, []string) {
	return brokerclient.KindPermission, []string{userTopic(resource.Namespace, resource.Name)}
}

func userSecrets(resource *v1beta1.User) []string {
	topics := []string{secretTopic(resource.Namespace, workload.UserSecretName(resource))}
	if imported := resource.Spec.ImportCredentialsSecret; imported != nil {
		topics = append(topics, secretTopic(resource.Namespace, imported.Name))
	}
	return topics
}

// resolveUser takes the credentials from the imported Secret, or else from the one that the User yielded before.
func resolveUser(ctx context.Context, s *scope, resource *v1beta1.User) (brokerclient.Object, error) {
	own, err := s.ownSecret(ctx, resource.Namespace, workload.UserSecretName(resource))
	if err != nil {
		return nil, err
	}
	s.secretVersion = own.ResourceVersion
	username, password := secretLine(own, workload.UsernameKey), secretLine(own, workload.PasswordKey)
	if ref := resource.Spec.ImportCredentialsSecret; ref != nil {
		imported, err := s.readSecret(ctx, resource.Namespace, ref.Name)
		if err != nil {
			return nil, err
		}
		given := secretLine(imported, workload.PasswordKey)
		if username = secretLine(imported, workload.UsernameKey); username == "" && given == "" {
			return nil, notReady(v1beta1.ReasonRejected, "Secret %q has neither of the keys username and password", ref.Name)
		}
		password = cmp.Or(given, password)
	}
	user := topology.User(resource, username, cmp.Or(password, workload.NewPassword()))
	s.edited = !bytes.Equal(own.Data[workload.URIKey], s.userSecret(user)[workload.URIKey])
	return user, nil
}

func (s *scope) userSecret(user brokerclient.User) map[string][]byte {
	return s.connection.address.UserSecret(user.Name, user.Password, s.vhost, len(user.Tags) > 0)
}

// observeRights warns of a user whose uri will not work.
func observeRights(ctx context.Context, s *scope, _ *v1beta1.User, user brokerclient.Object) error {
	rights, err := s.view.Find(ctx, brokerclient.Permission{Vhost: s.vhost, User: user.Key().Name}.Key())
	if s.warnings = nil; rights == nil {
		s.warnings = []string{fmt.Sprintf("the user has no Permission on its vhost %q, so it cannot connect there: create one with a userReference to this User", s.vhost)}
	}
	return err
}

// publishUser writes the Secret only now, so that an application never finds credentials that do not work yet.
func publishUser(ctx context.Context, s *scope, resource *v1beta1.User, wanted brokerclient.Object) error {
	user, secret := wanted.(brokerclient.User), &corev1.Secret{}
	resource.Status.Username = user.Name
	err := s.shape(ctx, resource, secret, workload.UserSecretName(resource), func() {
		secret.Data = s.userSecret(user)
		if secret.UID != "" {
			secret.ResourceVersion = cmp.Or(s.secretVersion, secret.ResourceVersion) // a password edited meanwhile must not be overwritten
		}
	})
	if err == nil {
		resource.Status.Binding = &v1beta1.LocalReference{Name: secret.Name}
	}
	return err
}
