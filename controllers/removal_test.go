package controllers_test

import (
	"os"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warrenmq/warren/controllers"
)

// deployOperator makes a Deployment that stands for the operator's, with the Role that it has in its own namespace.
func (w *world) deployOperator() *appsv1.Deployment {
	var role rbacv1.Role
	check(yaml.Unmarshal(must(os.ReadFile("../config/rbac/leader-election-role.yaml")), &role))
	role.Namespace = w.namespace
	labels := map[string]string{"app": "operator"}
	deployment := &appsv1.Deployment{ObjectMeta: w.meta("operator"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "operator", Image: "warren"}}}},
	}}
	binding := &rbacv1.RoleBinding{ObjectMeta: w.meta(role.Name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "operator"}}}
	for _, object := range []client.Object{&role, binding, deployment} {
		check(kube.Create(w.Context(), object))
	}
	return deployment
}

func TestUninstalledOperatorLeavesNoFinalizerAndEveryMessage(t *testing.T) {
	w := newSerialWorld(t, shared)
	deployment := w.deployOperator()
	queue, blocked := w.create("Queue", "q", "deleteIfEmpty: false").ready(), w.create("Queue", "blocked", "").ready()
	w.fill("q", 1)
	w.fill("blocked", 1)
	blocked.delete().is("DeletionBlocked")
	w.patch(queue.read(), "metadata: {finalizers: [example.com/theirs, warrenmq.io/finalizer]}")
	finalizers := func() any { return queue.read().GetFinalizers() }
	deployed := usualOptions
	deployed.Deployment = client.ObjectKeyFromObject(deployment)
	runUntil := func(name string, end func()) {
		operator := startOperator(deployed)
		defer operator.stop()
		w.create("Exchange", name, "").ready()
		end()
	}

	restartOperator(func() {
		runUntil("restart", func() {})
		w.expect("finalizers after a restart", "[example.com/theirs warrenmq.io/finalizer]", finalizers())
		runUntil("uninstall", func() { check(kube.Delete(t.Context(), deployment)) })
		w.expect("finalizers after an uninstall", "[example.com/theirs]", finalizers())
		blocked.gone()
	})
	w.expect("messages", "[1 1]", []int{w.depth("q"), w.depth("blocked")})
	w.await("finalizers after a new install", "[example.com/theirs warrenmq.io/finalizer]", finalizers)
}

func TestOperatorNearItsMemoryLimitSaysSoOnTheBroker(t *testing.T) {
	w := newSerialWorld(t, shared)
	withOperator(t, func(options *controllers.Options) { options.MemoryLimit = 1 << 20 })
	w.brokerResource.hasEvent("Warning OperatorLowOnMemory")
}
