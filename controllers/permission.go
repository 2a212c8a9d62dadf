package controllers

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/topology"
)

var permissions = &kind[*v1beta1.Permission]{
	object:      admin.KindPermission,
	newResource: func() *v1beta1.Permission { return &v1beta1.Permission{} },
	newList:     func() client.ObjectList { return &v1beta1.PermissionList{} },
	fromSpec:    func(p *v1beta1.Permission) (admin.Object, error) { return topology.Permission(p, ""), nil },
	resolve:     resolvePermission,
	references:  permissionUser,
	allow:       allowPermission,
	credential:  true,
	revoked:     true,
}

func permissionUser(resource *v1beta1.Permission) []string {
	if ref := resource.Spec.UserReference; ref != nil {
		return []string{userTopic(resource.Namespace, ref.Name)}
	}
	return nil
}

// resolvePermission takes the username that the referenced User holds on this Broker.
func resolvePermission(ctx context.Context, s *scope, resource *v1beta1.Permission) (admin.Object, error) {
	ref := resource.Spec.UserReference
	if ref == nil {
		return topology.Permission(resource, ""), nil
	}
	user := &v1beta1.User{}
	if err := s.cached.Get(ctx, client.ObjectKey{Namespace: resource.Namespace, Name: ref.Name}, user); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if applied := recorded(admin.KindUser, s.brokerName, user.Status.Applied); applied != nil {
		return topology.Permission(resource, applied.Key().Name), nil
	}
	_, missing, err := s.findAll(ctx, []admin.Key{admin.VhostKey(string(resource.Spec.Vhost))})
	if err != nil {
		return nil, err
	}
	return nil, waitFor(append(missing, fmt.Sprintf("User %q on Broker %s", ref.Name, s.brokerName))...)
}

func allowPermission(ctx context.Context, s *scope, _ *v1beta1.Permission, wanted admin.Object) error {
	user := admin.UserKey(wanted.Key().Name)
	owner, err := ownerOf[*v1beta1.User](ctx, s, &v1beta1.UserList{}, user)
	if owner == nil || owner.Namespace == s.namespace {
		return err
	}
	return s.reserved(fmt.Sprintf("set the rights of %s, which belongs to %s", user, describe(owner)))
}
