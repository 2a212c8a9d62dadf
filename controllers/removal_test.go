package controllers_test

import (
	"bytes"
	"context"
	"os"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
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

func TestRemovalGuardRefusesToDeleteTheInstallationAndNothingElse(t *testing.T) {
	w := newSerialWorld(t, shared)
	deployment, guard := w.deployOperator(), metav1.ObjectMeta{Name: "warren-removal-guard"}
	var role rbacv1.ClusterRole
	roleText, _, _ := bytes.Cut(must(os.ReadFile("../config/rbac/removal-guard.yaml")), []byte("---"))
	check(yaml.Unmarshal(roleText, &role))
	account, other := &corev1.ServiceAccount{ObjectMeta: w.meta(deployment.Name)}, &corev1.ServiceAccount{ObjectMeta: w.meta("other")}
	namesake := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: deployment.Name}}
	for _, object := range []client.Object{&role, account, other, namesake, &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "operator"}},
	}} {
		check(kube.Create(w.Context(), object))
		t.Cleanup(func() { _ = kube.Delete(context.Background(), object) }) // the guard may linger
	}
	withOperator(t, func(options *controllers.Options) {
		options.Deployment, options.RemovalGuard = client.ObjectKeyFromObject(deployment), true
	})
	t.Cleanup(func() {
		check(client.IgnoreNotFound(kube.Delete(context.Background(), &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: guard})))
	})
	refuses := func(object client.Object) bool {
		err := kube.Delete(w.Context(), object, client.DryRunAll)
		if err != nil && !strings.Contains(err.Error(), "Remove everything") {
			t.Fatal(err)
		}
		return err != nil
	}

	crd := &metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}, ObjectMeta: metav1.ObjectMeta{Name: "queues.warrenmq.io"},
	}
	w.await("the namespace is kept", true, func() any { return refuses(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}) })
	w.expect("a CRD and the account are kept", "[true true]", []bool{refuses(crd), refuses(account)})
	w.expect("others are kept", "[false false false false]", []bool{refuses(deployment), refuses(other), refuses(namesake), refuses(&role)})
	check(kube.DeleteAllOf(w.Context(), &corev1.ServiceAccount{}, client.InNamespace("default"), client.DryRunAll))
}

func TestOperatorNearItsMemoryLimitSaysSoOnTheBroker(t *testing.T) {
	w := newSerialWorld(t, shared)
	withOperator(t, func(options *controllers.Options) { options.MemoryLimit = 1 << 20 })
	w.brokerResource.hasEvent("Warning OperatorLowOnMemory")
}
