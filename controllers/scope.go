package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/admin"
)

// scope is a namespace at work on a broker. It decides what the namespace may reach.
type scope struct {
	*operator
	namespace  string
	brokerName types.NamespacedName
	// broker is set by findBroker, and connection and view by pass.connect.
	broker     *v1beta1.Broker
	connection connection
	view       *admin.View
	// edited is set by a kind's resolve when something other than the spec has changed what is wanted.
	edited bool
	// secretVersion is that of the Secret from which a User took its password.
	secretVersion string
}

// findBroker's only problem is WaitingForBroker.
func (s *scope) findBroker(ctx context.Context) error {
	if s.brokerName.Name == "" {
		return notReady(v1beta1.ReasonWaitingForBroker, "the operator has no default Broker: set spec.brokerRef")
	}
	s.broker = &v1beta1.Broker{}
	err := s.cached.Get(ctx, s.brokerName, s.broker, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) || err == nil && s.broker.DeletionTimestamp != nil {
		return notReady(v1beta1.ReasonWaitingForBroker, "Broker %s does not exist: create it, or correct spec.brokerRef", s.brokerName)
	}
	return err
}

// inBrokerNamespace reports whether the namespace is the one that is trusted with the whole broker.
func (s *scope) inBrokerNamespace() bool { return s.namespace == s.brokerName.Namespace }

// reserved refuses something to every namespace but the Broker's own.
func (s *scope) reserved(what string) error {
	if s.inBrokerNamespace() {
		return nil
	}
	return notReady(v1beta1.ReasonNotAllowed, "only the Broker's own namespace, %s, may %s", s.brokerName.Namespace, what)
}

func (s *scope) allowBroker(ctx context.Context) error {
	admitted, err := s.admits(ctx, s.broker, s.broker.Spec.AllowedNamespaces, s.namespace)
	if err != nil || admitted {
		return err
	}
	return notReady(v1beta1.ReasonNotAllowed, "Broker %s does not admit namespace %s: its spec.allowedNamespaces must select it", s.brokerName, s.namespace)
}

// allowVhost admits everyone to a vhost that no Vhost owns.
func (s *scope) allowVhost(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	owner, err := ownerOf[*v1beta1.Vhost](ctx, s, &v1beta1.VhostList{}, admin.VhostKey(name))
	if owner == nil {
		return err
	}
	admitted, err := s.admits(ctx, owner, owner.Spec.AllowedNamespaces, s.namespace)
	if err != nil || admitted {
		return err
	}
	return notReady(v1beta1.ReasonNotAllowed, "vhost %q belongs to Vhost %s, which does not admit namespace %s: its spec.allowedNamespaces must select it",
		name, client.ObjectKeyFromObject(owner), s.namespace)
}

func (s *scope) admits(ctx context.Context, owner metav1.Object, allowed *metav1.LabelSelector, namespace string) (bool, error) {
	if namespace == owner.GetNamespace() {
		return true, nil
	}
	selector, invalid := metav1.LabelSelectorAsSelector(allowed)
	if invalid != nil {
		return false, nil // the owner's own status reports it
	}
	metadata, err := s.namespaceMetadata(ctx, namespace)
	// One that the cache lacks seems to have no labels, which NotIn and DoesNotExist would select.
	return selector.Empty() || metadata.Name != "" && selector.Matches(labels.Set(metadata.Labels)), err
}

func checkSelector(allowed *metav1.LabelSelector) error {
	if _, err := metav1.LabelSelectorAsSelector(allowed); err != nil {
		return notReady(v1beta1.ReasonRejected, "allowedNamespaces admits no other namespace until it is corrected: %s", err)
	}
	return nil
}

// namespaceMetadata is empty for a namespace so new that the cache lacks it. Its arrival wakes its resources.
func (o *operator) namespaceMetadata(ctx context.Context, name string) (*metav1.PartialObjectMetadata, error) {
	metadata := &metav1.PartialObjectMetadata{}
	metadata.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	return metadata, client.IgnoreNotFound(o.cache.Get(ctx, client.ObjectKey{Name: name}, metadata))
}

func (o *operator) terminating(ctx context.Context, namespace string) (bool, error) {
	metadata, err := o.namespaceMetadata(ctx, namespace)
	return metadata.DeletionTimestamp != nil, err
}

// isOwnAccount reports whether a key is the operator's user, or one of its permissions.
func (s *scope) isOwnAccount(key admin.Key) bool {
	return (key.Kind == admin.KindUser || key.Kind == admin.KindPermission) && s.view.IsOwnAccount(key.Name)
}
