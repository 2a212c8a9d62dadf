package controllers

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=permissions,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=permissions/status,verbs=patch

func init() {
	register(&managed.Kind[*v1beta1.Permission]{
		Object: brokerclient.KindPermission,
		List:   &v1beta1.PermissionList{},
		FromSpec: func(p *v1beta1.Permission, vhost string) (brokerclient.Object, error) {
			return topology.Permission(p, vhost, ""), nil
		},
		Resolve:     resolveUserReference,
		References:  referencedUser,
		Credential:  true,
		Replaceable: true,
	})
}

func referencedUser(resource *v1beta1.Permission) []string {
	if ref := resource.Spec.UserReference; ref != nil {
		return []string{index.Reference("User", resource.Namespace, ref.Name)}
	}
	return nil
}

// resolveUserReference takes the username that the User has applied on this Broker.
func resolveUserReference(ctx context.Context, r *managed.Reconciliation[*v1beta1.Permission]) (brokerclient.Object, error) {
	ref := r.Resource.Spec.UserReference
	if ref == nil {
		return topology.Permission(r.Resource, r.Vhost, ""), nil
	}
	user := &v1beta1.User{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.Resource.Namespace, Name: ref.Name}, user); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if applied := operator.Recorded(brokerclient.KindUser, r.BrokerName, user.Status.Applied); applied != nil {
		return topology.Permission(r.Resource, r.Vhost, applied.Key().Name), nil
	}
	missingUser, vhost := fmt.Sprintf("User %q on Broker %s", ref.Name, r.BrokerName), brokerclient.VhostKey(r.Vhost)
	if found, err := r.View.Find(ctx, vhost); found == nil {
		return nil, cmp.Or(err, conditions.WaitingFor(vhost.String(), missingUser))
	}
	return nil, conditions.WaitingFor(missingUser)
}
