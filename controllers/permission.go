package controllers

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

var permissions = &kind[*v1beta1.Permission]{
	object:      brokerclient.KindPermission,
	newResource: func() *v1beta1.Permission { return &v1beta1.Permission{} },
	newList:     func() client.ObjectList { return &v1beta1.PermissionList{} },
	fromSpec: func(p *v1beta1.Permission, vhost string) (brokerclient.Object, error) {
		return topology.Permission(p, vhost, ""), nil
	},
	resolve:    resolvePermission,
	references: permissionUser,
	credential: true,
	rekeys:     true,
}

func permissionUser(resource *v1beta1.Permission) []string {
	if ref := resource.Spec.UserReference; ref != nil {
		return []string{userTopic(resource.Namespace, ref.Name)}
	}
	return nil
}

// resolvePermission takes the username that the referenced User holds on this Broker.
func resolvePermission(ctx context.Context, s *scope, resource *v1beta1.Permission) (brokerclient.Object, error) {
	ref := resource.Spec.UserReference
	if ref == nil {
		return topology.Permission(resource, s.vhost, ""), nil
	}
	user := &v1beta1.User{}
	if err := s.cached.Get(ctx, client.ObjectKey{Namespace: resource.Namespace, Name: ref.Name}, user); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if applied := recorded(brokerclient.KindUser, s.brokerName, user.Status.Applied); applied != nil {
		return topology.Permission(resource, s.vhost, applied.Key().Name), nil
	}
	_, missing, err := s.findAll(ctx, []brokerclient.Key{brokerclient.VhostKey(s.vhost)})
	if err != nil {
		return nil, err
	}
	return nil, waitFor(append(missing, fmt.Sprintf("User %q on Broker %s", ref.Name, s.brokerName))...)
}
