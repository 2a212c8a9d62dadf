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
		Resolve: func(ctx context.Context, r *managed.Reconciliation[*v1beta1.Permission]) (brokerclient.Object, error) {
			username, err := resolveUserReference(ctx, r, r.Resource.Spec.UserReference)
			return topology.Permission(r.Resource, r.Vhost, username), err
		},
		References:  func(p *v1beta1.Permission) []string { return referencedUser(p.Namespace, p.Spec.UserReference) },
		Credential:  true,
		Replaceable: true,
	})
}

func referencedUser(namespace string, ref *v1beta1.LocalReference) []string {
	if ref == nil {
		return nil
	}
	return []string{index.Reference("User", namespace, ref.Name)}
}

// resolveUserReference gives the username that the User has applied on this Broker, or nothing if there is no reference.
func resolveUserReference[R v1beta1.Resource](ctx context.Context, r *managed.Reconciliation[R], ref *v1beta1.LocalReference) (string, error) {
	if ref == nil {
		return "", nil
	}
	user := &v1beta1.User{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.Resource.GetNamespace(), Name: ref.Name}, user); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	if applied := operator.Recorded(brokerclient.KindUser, r.BrokerName, user.Status.Applied); applied != nil {
		return applied.Key().Name, nil
	}
	missingUser, vhost := fmt.Sprintf("User %q on Broker %s", ref.Name, r.BrokerName), brokerclient.VhostKey(r.Vhost)
	if found, err := r.View.Find(ctx, vhost); found == nil {
		return "", cmp.Or(err, conditions.WaitingFor(vhost.String(), missingUser))
	}
	return "", conditions.WaitingFor(missingUser)
}
