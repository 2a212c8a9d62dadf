package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
)

const (
	// loginName names the User and the Permission that the command makes, and is the value of their managerLabel.
	loginName    = "warren-cli"
	managerLabel = "app.kubernetes.io/managed-by"

	// operatorTimeout bounds the wait for each of the two.
	operatorTimeout = 20 * time.Second
	pollInterval    = 100 * time.Millisecond
)

// team is a namespace whose members may edit its resources, and nothing outside it.
// The operator decides what its login may reach, as for any User.
type team struct {
	*client
	Purpose
	// broker is NAMESPACE/NAME, or empty for the operator's default.
	broker string
	// made has the resources that this run created.
	made []loginResource
}

// loginResource is the User or the Permission of a login.
type loginResource struct {
	plural string
	*unstructured.Unstructured
}

func (p loginResource) String() string {
	return p.GetKind() + " " + p.GetNamespace() + "/" + p.GetName()
}

func (c *client) asTeam(ctx context.Context, named string, purpose Purpose) (access *Access, err error) {
	t := &team{client: c, Purpose: purpose}
	if access, err = t.logIn(ctx, named); err != nil {
		t.rollBack(ctx)
		if apierrors.IsForbidden(err) {
			err = fmt.Errorf("you need the role edit in namespace %q, or another namespace with -n: %w", c.namespace, err)
		}
		return nil, err
	}
	for _, p := range t.made {
		t.Notify("Created %s, with which this command logs in. It is used again next time, and can be deleted at any time.", p)
	}
	if target, isService := serviceAt(access.Location.Management); isService {
		access.Location.Via, err = c.proxyTo(target)
	}
	return access, err
}

func (t *team) logIn(ctx context.Context, named string) (*Access, error) {
	used, err := t.findUsage(ctx)
	if err != nil {
		return nil, err
	}
	if t.broker, err = used.broker(named); err != nil {
		return nil, err
	}
	user, err := t.ensure(ctx, t.newResource("users", "User", map[string]any{"tags": []any{"management"}}), t.broker, func(found *unstructured.Unstructured) bool {
		return t.broker == brokerOf(found) || t.broker == "" && field(found, "spec", "brokerRef", "name") == ""
	})
	if err != nil {
		return nil, err
	}
	secretName := func() string { return field(user.Unstructured, "status", "binding", "name") }
	if err := t.await(ctx, user, func(*v1beta1.Status) bool { return secretName() != "" }); err != nil {
		return nil, err
	}
	access, err := t.accessIn(ctx, t.namespace, secretName())
	if err != nil {
		return nil, err
	}
	access.Vhost, t.broker = cmp.Or(t.Vhost, used.vhost(t.broker), access.Vhost), brokerOf(user.Unstructured)
	return access, t.grantPermission(ctx, user, access.Vhost)
}

// grantPermission gives the User all rights in a vhost: no more than whoever may edit a Permission can take.
func (t *team) grantPermission(ctx context.Context, user loginResource, vhost string) error {
	wanted := t.newResource("permissions", "Permission", map[string]any{
		"vhost": vhost, "userReference": map[string]any{"name": user.GetName()},
		"permissions": map[string]any{"configure": ".*", "write": ".*", "read": ".*"},
	})
	wanted.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: user.GetAPIVersion(), Kind: user.GetKind(), Name: user.GetName(), UID: user.GetUID()}})
	permission, err := t.ensure(ctx, wanted, user.GetName()+"/"+vhost, func(found *unstructured.Unstructured) bool {
		return field(found, "spec", "vhost") == vhost && field(found, "spec", "userReference", "name") == user.GetName() && brokerOf(found) == t.broker
	})
	if err != nil {
		return err
	}
	return t.await(ctx, permission, func(status *v1beta1.Status) bool {
		return meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionReady)
	})
}

func (t *team) newResource(plural, kind string, spec map[string]any) loginResource {
	if namespace, name, named := strings.Cut(t.broker, "/"); named {
		spec["brokerRef"] = map[string]any{"namespace": namespace, "name": name}
	}
	p := loginResource{plural, &unstructured.Unstructured{Object: map[string]any{"spec": spec}}}
	p.SetGroupVersionKind(v1beta1.GroupVersion.WithKind(kind))
	p.SetNamespace(t.namespace)
	p.SetLabels(map[string]string{managerLabel: loginName})
	return p
}

// ensure finds a resource of the command's that fits, or creates the wanted one. It changes none that exists.
// If the plain name is taken, the resource gets one that is made from its identity.
func (t *team) ensure(ctx context.Context, wanted loginResource, identity string, fits func(*unstructured.Unstructured) bool) (loginResource, error) {
	existing, err := t.list(ctx, wanted.plural, t.namespace, metav1.ListOptions{LabelSelector: managerLabel + "=" + loginName})
	if err != nil {
		return wanted, err
	}
	usable := func(found *unstructured.Unstructured) bool {
		return found.GetLabels()[managerLabel] == loginName && found.GetDeletionTimestamp() == nil && fits(found)
	}
	for _, found := range existing {
		if usable(&found) {
			return loginResource{wanted.plural, &found}, nil
		}
	}
	if t.ReadOnly {
		return wanted, errors.New("the namespace has no login for this command yet")
	}
	api, sum := t.resources(wanted.plural, t.namespace), sha256.Sum256([]byte(identity))
	for _, name := range []string{loginName, fmt.Sprintf("%s-%x", loginName, sum[:4])} {
		wanted.SetName(name)
		created, err := api.Create(ctx, wanted.Unstructured, metav1.CreateOptions{})
		if err == nil {
			t.made = append(t.made, loginResource{wanted.plural, created})
			return loginResource{wanted.plural, created}, nil
		}
		if !apierrors.IsAlreadyExists(err) {
			return wanted, err
		}
		// Another run may just have made it.
		if found, err := api.Get(ctx, name, metav1.GetOptions{}); err == nil && usable(found) {
			return loginResource{wanted.plural, found}, nil
		}
	}
	return wanted, fmt.Errorf("%s is in the way of this command's login: delete it, or wait until it has gone", wanted)
}

// await reads a resource again until it is done, the operator has refused it, or the time is up.
func (t *team) await(ctx context.Context, p loginResource, done func(*v1beta1.Status) bool) error {
	ctx, cancel := context.WithTimeout(ctx, operatorTimeout)
	defer cancel()
	for {
		var resource struct {
			Status v1beta1.Status `json:"status"`
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(p.Object, &resource); err != nil {
			return err
		}
		status, why := &resource.Status, "the operator has not looked at it; is it running?"
		if ready := meta.FindStatusCondition(status.Conditions, v1beta1.ConditionReady); ready != nil && status.ObservedGeneration == p.GetGeneration() {
			why = ready.Reason + ": " + ready.Message
			if meta.IsStatusConditionTrue(status.Conditions, v1beta1.ConditionStalled) {
				return fmt.Errorf("the operator refuses %s, which this command needs to log in: %s", p, why)
			} else if done(status) {
				return nil
			}
		}
		time.Sleep(pollInterval)
		current, err := t.resources(p.plural, t.namespace).Get(ctx, p.GetName(), metav1.GetOptions{})
		if ctx.Err() != nil {
			return fmt.Errorf("%s, which this command needs to log in, is not ready after %s: %s", p, operatorTimeout, why)
		} else if err != nil {
			return err
		}
		p.Object = current.Object
	}
}

// rollBack deletes what a failed run made. A refused Permission would otherwise take effect, unnoticed, once it is allowed.
func (t *team) rollBack(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), operatorTimeout)
	defer cancel()
	for _, p := range slices.Backward(t.made) {
		err := t.resources(p.plural, t.namespace).Delete(ctx, p.GetName(), *metav1.NewPreconditionDeleteOptions(string(p.GetUID())))
		if err != nil && !apierrors.IsNotFound(err) {
			t.Notify("warning: %s was created, and could not be deleted again: %v", p, err)
		}
	}
}
