package operator

import (
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	admission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warrenmq/warren/api/v1beta1"
)

// RemovalGuard names the admission policy, and its binding, that keeps `kubectl delete -k config/default` from destroying
// data. The operator makes them, because that command would delete them if they were in the folder.
const RemovalGuard = "warren-removal-guard"

const guardRetry = 10 * time.Second

// GuardRemoval tries until the guard is in place or ctx ends. It does not put back one that is deleted afterwards, since
// that is how a user asks to remove everything.
func (o *Operator) GuardRemoval(ctx context.Context, deployment types.NamespacedName) {
	labels := map[string]string{ManagedByLabel: Name}
	policy := admission.ValidatingAdmissionPolicy(RemovalGuard).WithLabels(labels).WithSpec(guardSpec(deployment))
	binding := admission.ValidatingAdmissionPolicyBinding(RemovalGuard).WithLabels(labels).
		WithSpec(admission.ValidatingAdmissionPolicyBindingSpec().WithPolicyName(RemovalGuard).WithValidationActions(admissionv1.Deny))
	_ = wait.PollUntilContextCancel(ctx, guardRetry, true, func(ctx context.Context) (bool, error) { // it fails only when ctx ends
		err := o.Live.Apply(ctx, policy, client.FieldOwner(Name), client.ForceOwnership)
		if err == nil {
			err = o.Live.Apply(ctx, binding, client.FieldOwner(Name), client.ForceOwnership)
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "cannot apply the removal guard, so deleting the installation would destroy its messages", "name", RemovalGuard)
		}
		return err == nil, nil
	})
}

// guardSpec keeps the namespace for its volumes and Secrets, the CRDs for the resources, and the rights with which a
// deleted operator removes its finalizers. It does not ask whether there are volumes: the data may be in another namespace,
// or on an external broker.
func guardSpec(deployment types.NamespacedName) *admission.ValidatingAdmissionPolicySpecApplyConfiguration {
	deleting := func(group string, resources ...string) *admission.NamedRuleWithOperationsApplyConfiguration {
		return admission.NamedRuleWithOperations().WithOperations(admissionv1.Delete).
			WithAPIGroups(group).WithAPIVersions("*").WithResources(resources...)
	}
	const rbac = "rbac.authorization.k8s.io"
	// The rules have no names, since a request to delete a collection has none.
	guarded := fmt.Sprintf(`request.resource.resource == 'namespaces' ? oldObject.metadata.name == %[1]q :
request.resource.resource == 'customresourcedefinitions' ? oldObject.metadata.name.endsWith(%[3]q) :
oldObject.metadata.name in [%[2]q, '%[2]s-leader-election'] && (!has(oldObject.metadata.namespace) || oldObject.metadata.namespace == %[1]q)`,
		deployment.Namespace, deployment.Name, "."+v1beta1.GroupVersion.Group)
	return admission.ValidatingAdmissionPolicySpec().
		WithMatchConstraints(admission.MatchResources().WithResourceRules(
			deleting("", "namespaces", "serviceaccounts"),
			deleting("apiextensions.k8s.io", "customresourcedefinitions"),
			deleting(rbac, "clusterroles", "clusterrolebindings", "roles", "rolebindings"),
		)).
		WithValidations(admission.Validation().WithExpression("!(" + guarded + ")").WithReason(metav1.StatusReasonForbidden).
			WithMessage(`kept, so that no message is lost; to destroy them all, see "Remove everything" in Warren's manual`))
}
