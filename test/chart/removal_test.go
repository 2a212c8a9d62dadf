package chart

import (
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestUninstallLeavesOnlyTheRightsToRemoveFinalizersAndBlocksNoInstall(t *testing.T) {
	r := install(t, "")
	_, err := helm(t, "", "uninstall", r.name, "--namespace", r.name, "--kubeconfig", r.server.Kubeconfig)
	testenv.Must(t, err)
	operator := r.name + "-operator"
	testenv.Must(t, r.Get(t.Context(), client.ObjectKey{Namespace: r.name, Name: operator}, &corev1.ServiceAccount{}))
	for action, want := range map[authorizationv1.ResourceAttributes]bool{
		{Verb: "get", Group: "apps", Resource: "deployments", Namespace: r.name, Name: operator}: true,
		{Verb: "list", Group: "warrenmq.io", Resource: "queues"}:                                 true,
		{Verb: "patch", Group: "warrenmq.io", Resource: "vhosts"}:                                true,
		{Verb: "patch", Group: "warrenmq.io", Resource: "brokers"}:                               false,
		{Verb: "get", Resource: "secrets"}:                                                       false,
	} {
		testenv.Eventually(t, action.Verb+" "+action.Resource+" is allowed only if it is needed", func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + r.name + ":" + operator, ResourceAttributes: &action,
			}}
			testenv.Must(t, r.Create(t.Context(), review))
			return review.Status.Allowed == want
		})
	}
	_, err = r.run("install", "", "--skip-crds")
	testenv.Must(t, err)
}
