package controllers

import (
	"context"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// +kubebuilder:rbac:groups=warrenmq.io,resources=topicpermissions,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=topicpermissions/status,verbs=patch

func init() {
	register(&managed.Kind[*v1beta1.TopicPermission]{
		Object: brokerclient.KindTopicPermission,
		List:   &v1beta1.TopicPermissionList{},
		FromSpec: func(p *v1beta1.TopicPermission, vhost string) (brokerclient.Object, error) {
			return topology.TopicPermission(p, vhost, ""), nil
		},
		Resolve: func(ctx context.Context, r *managed.Reconciliation[*v1beta1.TopicPermission]) (brokerclient.Object, error) {
			username, err := resolveUserReference(ctx, r, r.Resource.Spec.UserReference)
			return topology.TopicPermission(r.Resource, r.Vhost, username), err
		},
		References:  func(p *v1beta1.TopicPermission) []string { return referencedUser(p.Namespace, p.Spec.UserReference) },
		Credential:  true,
		Replaceable: true,
	})
}
