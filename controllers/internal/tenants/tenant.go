// Package tenants holds each namespace to the rules of package tenancy. It gathers the facts that the rules go by,
// refuses what they forbid, and revokes what a namespace may no longer have.
package tenants

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/sessions"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
)

// Tenant is a namespace at work on a broker, for the length of one reconciliation.
type Tenant struct {
	*operator.Operator
	BrokerName types.NamespacedName
	// Rules has the namespace's name from the start, and the rest once FindBroker has succeeded.
	Rules tenancy.Tenant
	// Vhost is set by FindVhost.
	Vhost string
	// Connection and View are set by Connect.
	Connection sessions.Connection
	View       *brokerclient.View
}

// New gives a Tenant that has found nothing yet.
func New(o *operator.Operator, broker types.NamespacedName, namespace string) *Tenant {
	return &Tenant{Operator: o, BrokerName: broker, Rules: tenancy.Tenant{Namespace: namespace}}
}

// FindBroker reads the Broker and the namespace's labels. The only condition that it reports is WaitingForBroker.
func (t *Tenant) FindBroker(ctx context.Context) error {
	if t.BrokerName.Name == "" {
		return conditions.NotReady(v1beta1.ReasonWaitingForBroker, "the operator has no default Broker: set spec.brokerRef")
	}
	broker := &v1beta1.Broker{}
	switch err := t.Client.Get(ctx, t.BrokerName, broker, client.UnsafeDisableDeepCopy); {
	case apierrors.IsNotFound(err), err == nil && broker.DeletionTimestamp != nil:
		return conditions.NotReady(v1beta1.ReasonWaitingForBroker, "Broker %s does not exist: create it, or correct spec.brokerRef", t.BrokerName)
	case err != nil:
		return err
	case broker.Status.Migration == nil:
		return conditions.ErrConnecting // until then, a namespace that shares "/" would be refused there
	}
	return t.loadRules(ctx, broker, t.Rules.Namespace)
}

func (t *Tenant) loadRules(ctx context.Context, broker *v1beta1.Broker, namespace string) error {
	metadata, err := t.Namespace(ctx, namespace)
	t.Rules = tenancy.Tenant{Broker: broker, Namespace: namespace, Labels: metadata.Labels}
	return err
}

// FindVhost finds the vhost of one of the namespace's resources.
func (t *Tenant) FindVhost(resource v1beta1.Resource) (err error) {
	t.Vhost, err = t.Rules.VhostOf(resource)
	return conditions.NotAllowed(err)
}

// TenantOf gives the Tenant of another resource on the same Broker. It shares this one's connection.
func (t *Tenant) TenantOf(ctx context.Context, resource v1beta1.Resource) (*Tenant, error) {
	other := *t
	if err := other.loadRules(ctx, t.Rules.Broker, resource.GetNamespace()); err != nil {
		return nil, err
	}
	return &other, other.FindVhost(resource)
}

// Connect sets View, and takes one of the Broker's slots until Close.
func (t *Tenant) Connect(ctx context.Context) error {
	var known bool
	t.Connection, known = t.Sessions.Get(t.BrokerName)
	health := t.Connection.Health()
	switch {
	case !known, t.Connection.IsConnecting(health):
		return conditions.ErrConnecting
	case health.View == nil && t.Rules.Broker.Status.Product == "":
		return conditions.NotReady(v1beta1.ReasonWaitingForBroker, "Broker %s is not ready yet; its status says why", t.BrokerName)
	case health.View == nil:
		return conditions.NotReady(v1beta1.ReasonBrokerUnreachable, "Broker %s does not answer; its status says why", t.BrokerName)
	}
	if err := t.Connection.Slots.AcquireUnlessStuck(ctx); err != nil {
		return err
	}
	t.View = health.View
	return nil
}

// Close gives back the slot, if Connect took one.
func (t *Tenant) Close() {
	if t.View != nil {
		t.Connection.Slots.Release(1)
	}
}

// OwnVhost identifies the vhost that belongs to the namespace by its name.
func (t *Tenant) OwnVhost() brokerclient.Key {
	return brokerclient.VhostKey(tenancy.NamespaceVhost(t.Rules.Namespace))
}

// VhostLimits gives those of a vhost of the namespace that asks for these. It leaves out one that the broker lacks,
// which the Broker's status reports.
func (t *Tenant) VhostLimits(asked brokerclient.Limits) brokerclient.Limits {
	limits := t.Rules.Limits(asked)
	if !t.View.Info.LimitsBytes() {
		delete(limits, brokerclient.MaxBytes)
	}
	return limits
}
