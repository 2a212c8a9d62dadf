package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// scope is a namespace at work on a broker.
type scope struct {
	*operator
	namespace  string
	brokerName types.NamespacedName
	// tenant is set by findBroker, vhost by place, and connection and view by connect.
	tenant     tenancy.Tenant
	vhost      string
	connection connection
	view       *brokerclient.View
	// held is let go only after the status is written, so that the next to decide sees it.
	held []func()
	// edited is set by a kind's resolve when something other than the spec has changed what is wanted.
	edited bool
	// secretVersion is that of the Secret from which a User took its password.
	secretVersion string
	// warnings are added to the message for Ready.
	warnings []string
	// notices become Events once the status that goes with them is written.
	notices []notice
}

// findBroker's only problem is WaitingForBroker.
func (s *scope) findBroker(ctx context.Context) (err error) {
	if s.brokerName.Name == "" {
		return notReady(v1beta1.ReasonWaitingForBroker, "the operator has no default Broker: set spec.brokerRef")
	}
	broker := &v1beta1.Broker{}
	err = s.cached.Get(ctx, s.brokerName, broker, client.UnsafeDisableDeepCopy)
	switch {
	case apierrors.IsNotFound(err), err == nil && broker.DeletionTimestamp != nil:
		return notReady(v1beta1.ReasonWaitingForBroker, "Broker %s does not exist: create it, or correct spec.brokerRef", s.brokerName)
	case err != nil:
		return err
	case broker.Status.Migration == nil:
		return errUndecided // until then, a namespace that shares "/" would be refused there
	}
	s.tenant, err = s.tenantOf(ctx, broker, s.namespace)
	return err
}

func (o *operator) tenantOf(ctx context.Context, broker *v1beta1.Broker, namespace string) (tenancy.Tenant, error) {
	metadata, err := o.namespaceMetadata(ctx, namespace)
	return tenancy.Tenant{Broker: broker, Namespace: namespace, Labels: metadata.Labels}, err
}

// as gives the scope of another resource on the same Broker.
func (s *scope) as(ctx context.Context, resource v1beta1.Resource) (_ *scope, err error) {
	other := &scope{operator: s.operator, namespace: resource.GetNamespace(), brokerName: s.brokerName, connection: s.connection, view: s.view}
	if other.tenant, err = s.tenantOf(ctx, s.tenant.Broker, other.namespace); err != nil {
		return nil, err
	}
	return other, other.place(resource)
}

// place finds the vhost of the resource at hand.
func (s *scope) place(resource v1beta1.Resource) (err error) {
	s.vhost, err = s.tenant.VhostOf(resource)
	return notAllowed(err)
}

// connect gives the scope its broker's view.
func (s *scope) connect() error {
	var known bool
	if s.connection, known = s.connections.get(s.brokerName); !known {
		return errUndecided
	}
	if s.connection.session != nil {
		health := s.connection.session.Health()
		if s.view = health.View; s.view == nil && health.Err == nil {
			return errUndecided
		}
	}
	switch {
	case s.view == nil && s.tenant.Broker.Status.Product == "":
		return notReady(v1beta1.ReasonWaitingForBroker, "Broker %s is not ready yet; its status says why", s.brokerName)
	case s.view == nil:
		return notReady(v1beta1.ReasonBrokerUnreachable, "Broker %s does not answer; its status says why", s.brokerName)
	case !s.connection.gate.enter():
		s.view = nil
		return errBusy
	}
	s.held = append(s.held, s.connection.gate.leave)
	return nil
}

func (s *scope) letGo() {
	for _, release := range s.held {
		release()
	}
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
func (s *scope) isOwnAccount(key brokerclient.Key) bool {
	return (key.Kind == brokerclient.KindUser || key.Kind == brokerclient.KindPermission) && s.view.IsOwnAccount(key.Name)
}
