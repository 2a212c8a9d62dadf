package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/workload"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// brokerController runs Brokers, and keeps a session with each. A Broker has no finalizer: what it
// owns goes with it, and its volumes stay.
type brokerController struct {
	*operator
	retries backoff
	quiet   quiet
}

func addBrokerController(ctx context.Context, mgr manager.Manager, o *operator) error {
	o.brokers = &waker{cache: o.cache, newList: func() client.ObjectList { return &v1beta1.BrokerList{} }}
	if err := o.cache.IndexField(ctx, &v1beta1.Broker{}, topicIndex, brokerTopics); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1beta1.Broker{}).
		Owns(&appsv1.StatefulSet{}, builder.OnlyMetadata).
		Owns(&corev1.Service{}, builder.OnlyMetadata).
		Owns(&policyv1.PodDisruptionBudget{}, builder.OnlyMetadata).
		WatchesRawSource(o.brokers).
		WatchesMetadata(&corev1.Secret{}, onChange(func(secret metav1.Object) {
			o.brokers.wake(urgent, secretTopic(secret.GetNamespace(), secret.GetName()))
		})).
		WatchesMetadata(&corev1.Namespace{}, onChange(func(namespace metav1.Object) {
			o.brokers.wake(urgent, namespaceTopic(namespace.GetName()))
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: gateSlots, RateLimiter: newBackoff()}).
		Complete(&brokerController{operator: o, retries: newBackoff()})
}

func brokerTopics(object client.Object) []string {
	broker := object.(*v1beta1.Broker)
	secrets := []string{workload.BrokerSecretName(broker), workload.PeerSecretName(broker)}
	if external := broker.Spec.External; external != nil {
		secrets = append(secrets, external.SecretName)
	}
	if tls := broker.Spec.TLS; tls != nil {
		secrets = append(secrets, workload.CertificateSecretName(broker), workload.AuthoritySecretName(broker), tls.CASecretName)
	}
	topics := []string{brokerTopic(client.ObjectKeyFromObject(broker)), namespaceTopic(broker.Namespace)}
	for _, name := range secrets {
		topics = append(topics, secretTopic(broker.Namespace, name))
	}
	return topics
}

// Reconcile brings a Broker's workload, session and status up to date, and then wakes its resources.
func (c *brokerController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	broker := &v1beta1.Broker{}
	err := c.cached.Get(ctx, request.NamespacedName, broker)
	if apierrors.IsNotFound(err) || broker.DeletionTimestamp != nil {
		c.connections.set(request.NamespacedName, nil)
		c.quiet.forget(request.NamespacedName)
		c.wakeAll(routine, brokerTopic(request.NamespacedName))
		return nextTry(c.retries, request, nil)
	}
	if err != nil {
		return reconcile.Result{}, err
	}

	unmigrated := c.migrate(ctx, broker)
	saved := broker.Status.DeepCopy()
	run := c.runBundled
	if broker.Spec.External != nil {
		run = c.reachExternal
	}
	message, outcome := run(ctx, broker)
	outcome = cmp.Or(unmigrated, outcome, c.checkTenancy(broker))
	result, err := nextTry(c.retries, request, cmp.Or(c.report(ctx, broker, saved, message, outcome), outcome))
	c.wakeResources(ctx, broker)
	if err == nil && len(broker.Status.Members) > 0 {
		result.RequeueAfter = min(cmp.Or(result.RequeueAfter, settledPoll), settledPoll)
	}
	if err == nil && workload.IsIssued(broker) {
		result.RequeueAfter = cmp.Or(result.RequeueAfter, certificatePoll)
	}
	return result, err
}

// checkTenancy rejects what the spec says of namespaces, where that cannot be followed.
func (c *brokerController) checkTenancy(broker *v1beta1.Broker) error {
	spec := broker.Spec
	err := cmp.Or(checkSelector("allowedNamespaces", spec.AllowedNamespaces), checkSelector("sharedVhostNamespaces", spec.SharedVhostNamespaces))
	if conn, _ := c.connections.get(client.ObjectKeyFromObject(broker)); err == nil && conn.session != nil {
		if view := conn.session.Health().View; view != nil {
			return noByteLimit("namespaceLimits", spec.NamespaceLimits, view.Info)
		}
	}
	return err
}

func (c *brokerController) report(ctx context.Context, broker *v1beta1.Broker, saved *v1beta1.BrokerStatus, message string, outcome error) error {
	reason := v1beta1.ReasonReady
	if trouble, isProblem := errors.AsType[*problem](outcome); isProblem {
		reason, message = trouble.reason, trouble.message
	} else if outcome != nil {
		return nil
	}
	setConditions(&broker.Status.Status, broker.Generation, reason, message)
	if !c.quiet.isWorthWriting(broker, saved) {
		return nil
	}
	c.quiet.written.Store(client.ObjectKeyFromObject(broker), time.Now())
	if err := c.replaceStatus(ctx, broker); err != nil || reason == readyCondition(&saved.Status).Reason {
		return err
	}
	if stalled(reason) || reason == v1beta1.ReasonBrokerUnreachable || reason == v1beta1.ReasonDegraded || reason == v1beta1.ReasonNoMajority {
		c.events.warning(broker, reason, "%s", message)
	} else {
		c.events.normal(broker, reason, "%s", message)
	}
	return nil
}

// reachExternal connects to a broker that runs elsewhere, and gives the message for Ready.
func (c *brokerController) reachExternal(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	secret, err := c.readSecret(ctx, broker.Namespace, broker.Spec.External.SecretName)
	if err != nil {
		return "", c.disconnect(broker, err)
	}
	endpoint := endpointIn(secret)
	location, err := endpoint.Parse()
	if err != nil {
		return "", c.disconnect(broker, notReady(v1beta1.ReasonRejected, "in Secret %q, %s", secret.Name, err))
	}
	uri := location.AMQP
	address := workload.Address{Scheme: uri.Scheme, Host: uri.Host, Port: uri.Port, ManagementURI: location.Management.String(), CA: endpoint.CA}
	message, unreachable := c.connect(broker, endpoint, location, address)
	return message, cmp.Or(c.writeAdminSecret(ctx, broker, address, uri.Username, uri.Password), unreachable)
}

func endpointIn(secret *corev1.Secret) brokerclient.Endpoint {
	return brokerclient.Endpoint{
		URI:           secretLine(secret, workload.URIKey),
		ManagementURI: secretLine(secret, workload.ManagementURIKey),
		CA:            string(secret.Data[workload.CAKey]),
		Certificate:   string(secret.Data[corev1.TLSCertKey]),
		Key:           string(secret.Data[corev1.TLSPrivateKeyKey]),
	}
}

func (c *brokerController) writeAdminSecret(ctx context.Context, broker *v1beta1.Broker, address workload.Address, username, password string) error {
	secret := &corev1.Secret{}
	err := c.shape(ctx, broker, secret, workload.BrokerSecretName(broker), func() { secret.Data = address.AdminSecret(username, password) })
	if err == nil {
		broker.Status.Binding = &v1beta1.LocalReference{Name: secret.Name}
	}
	return err
}

// connect keeps a session with an endpoint, and gives the message for Ready or why the broker is not.
func (c *brokerController) connect(broker *v1beta1.Broker, endpoint brokerclient.Endpoint, location brokerclient.Location, address workload.Address) (string, error) {
	name := client.ObjectKeyFromObject(broker)
	conn, _ := c.connections.get(name)
	if conn.session == nil || conn.endpoint != endpoint {
		conn.session, conn.gate = brokerclient.StartSession(location, observer{c.operator, name}, c.options.Sessions), newGate()
	}
	health := conn.session.Health()
	if conn.outage == nil || health.View != nil {
		conn.outage = newOutageBudget()
	}
	conn.endpoint, conn.address = endpoint, address
	c.connections.set(name, &conn)

	switch {
	case errors.Is(health.Err, brokerclient.ErrLogin):
		return "", outOfReach(broker, "%s: check the user and password in its Secret", health.Err)
	case health.Err != nil:
		return "", outOfReach(broker, "cannot reach the broker at %s: %s", address.Host, health.Err)
	case health.View == nil:
		return "", errUndecided
	}
	info := health.View.Info
	broker.Status.Product, broker.Status.Version = cmp.Or(info.Product, "RabbitMQ"), info.Version
	message := fmt.Sprintf("%s %s answers", broker.Status.Product, info.Version)
	if health.Polled {
		message += "; it sends no events to " + brokerclient.EventExchange + ", so changes on it are found by polling"
	}
	return message, nil
}

// disconnect ends a Broker's session if the cause is a problem, and returns the cause.
func (c *brokerController) disconnect(broker *v1beta1.Broker, cause error) error {
	if errors.As(cause, new(*problem)) {
		name := client.ObjectKeyFromObject(broker)
		old, _ := c.connections.get(name)
		c.connections.set(name, &connection{outage: cmp.Or(old.outage, newOutageBudget())})
	}
	return cause
}

func outOfReach(broker *v1beta1.Broker, format string, args ...any) error {
	if broker.Status.Product == "" {
		return notReady(v1beta1.ReasonWaitingForBroker, format, args...)
	}
	return notReady(v1beta1.ReasonBrokerUnreachable, format, args...)
}
