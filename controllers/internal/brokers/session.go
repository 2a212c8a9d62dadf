package brokers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/credentials"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/sessions"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/topology"
)

// connectExternal connects to a broker that runs elsewhere, and gives the message for Ready.
func (r *reconciler) connectExternal(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	secret, err := r.GetSecret(ctx, broker.Namespace, broker.Spec.External.SecretName)
	if err != nil {
		return "", r.disconnect(broker, err)
	}
	endpoint := endpointIn(secret)
	location, err := endpoint.Parse()
	if err != nil {
		return "", r.disconnect(broker, conditions.NotReady(v1beta1.ReasonRejected, "in Secret %q, %s", secret.Name, err))
	}
	uri := location.AMQP
	address := credentials.Address{Scheme: uri.Scheme, Host: uri.Host, Port: uri.Port, ManagementURI: location.Management.String(), CA: endpoint.CA}
	message, connectErr := r.connect(broker, endpoint, location, address)
	_, err = r.applyAdminSecret(ctx, broker, func(*corev1.Secret) map[string][]byte { return address.AdminSecret(uri.Username, uri.Password) })
	return message, cmp.Or(err, connectErr)
}

// connectService connects to a bundled broker's Service while a pod is behind it, and gives the message for Ready.
func (r *reconciler) connectService(ctx context.Context, broker *v1beta1.Broker, set *appsv1.StatefulSet) (string, error) {
	if set.Status.ReadyReplicas == 0 || !operator.IsOwned(set) {
		return "", r.disconnect(broker, unreachable(broker, "no pod is ready; if that lasts, see kubectl describe -n %s statefulset/%s pod/%[2]s-0", broker.Namespace, broker.Name))
	}
	secret, err := r.GetOwnedSecret(ctx, broker.Namespace, credentials.BrokerSecretName(broker))
	if err != nil {
		return "", r.disconnect(broker, err)
	}
	endpoint := endpointIn(secret)
	location, err := endpoint.Parse()
	if err != nil {
		return "", r.disconnect(broker, unreachable(broker, "Secret %q is not written yet", secret.Name))
	}
	return r.connect(broker, endpoint, location, workload.AddressOf(broker, endpoint.CA))
}

func endpointIn(secret *corev1.Secret) brokerclient.Endpoint {
	return brokerclient.Endpoint{
		URI:           credentials.Value(secret, credentials.URIKey),
		ManagementURI: credentials.Value(secret, credentials.ManagementURIKey),
		CA:            string(secret.Data[credentials.CAKey]),
		Certificate:   string(secret.Data[corev1.TLSCertKey]),
		Key:           string(secret.Data[corev1.TLSPrivateKeyKey]),
	}
}

// connect keeps a session with an endpoint, and gives the message for Ready or why the broker is not.
func (r *reconciler) connect(broker *v1beta1.Broker, endpoint brokerclient.Endpoint, location brokerclient.Location, address credentials.Address) (string, error) {
	name := client.ObjectKeyFromObject(broker)
	connection, _ := r.Sessions.Get(name)
	if connection.Session == nil || connection.Endpoint != endpoint {
		connection.Slots, connection.Census = sessions.NewSlots(), &topology.Census{}
		connection.Session = brokerclient.StartSession(location, observer{r, name, connection.Census}, r.sessionOptions)
	}
	connection.Endpoint, connection.Address = endpoint, address
	r.Sessions.Set(name, connection)
	health := connection.Health()
	switch {
	case errors.Is(health.Err, brokerclient.ErrLogin):
		return "", unreachable(broker, "%s: check the user and password in its Secret", health.Err)
	case health.Err != nil:
		return "", unreachable(broker, "cannot reach the broker at %s: %s", address.Host, health.Err)
	case health.View == nil:
		return "", conditions.ErrConnecting
	}
	info := health.View.Info
	broker.Status.Product, broker.Status.Version = cmp.Or(info.Product, "RabbitMQ"), info.Version
	message := fmt.Sprintf("%s %s answers", broker.Status.Product, info.Version)
	if health.Polled {
		message += "; it sends no events to " + brokerclient.EventExchange + ", so changes on it are found by polling"
	}
	return message, nil
}

// disconnect ends a Broker's session, unless the cause is only a failed call to the API server. It returns the cause.
func (r *reconciler) disconnect(broker *v1beta1.Broker, cause error) error {
	if conditions.Reason(cause) != "" {
		r.Sessions.Set(client.ObjectKeyFromObject(broker), sessions.Connection{})
	}
	return cause
}

// observer passes on what a Broker's session learns.
type observer struct {
	*reconciler
	broker types.NamespacedName
	census *topology.Census
}

// HealthChanged enqueues only the Broker, which enqueues its resources once its own status is written.
func (o observer) HealthChanged() {
	o.index.Enqueue(index.NormalPriority, index.Reference("Broker", o.broker.Namespace, o.broker.Name))
}

func (o observer) Changed(key brokerclient.Key) { o.changed(index.NormalPriority, key) }

func (o observer) changed(priority int, key brokerclient.Key) {
	o.ObjectChanged(priority, o.broker, key)
	o.Enqueue(index.LowPriority, index.Observed(o.broker, key))
}

func (o observer) Listed(listing brokerclient.Listing) {
	for _, key := range append(o.census.Update(listing.Objects), listing.Recounted...) {
		o.Recounted(o.broker, key)
	}
	for _, key := range listing.Differing {
		o.changed(index.LowPriority, key)
	}
}

// Marks reads them from the cache, in an order by which the same resources give the same list.
func (o observer) Marks() (set string, marks iter.Seq[brokerclient.Mark]) {
	return o.broker.String(), func(yield func(brokerclient.Mark) bool) {
		for _, objectKind := range slices.Sorted(maps.Keys(o.Kinds)) {
			if !o.Kinds[objectKind].ShownAsManaged {
				continue
			}
			resources := index.Cached[v1beta1.Resource](o.Kinds[objectKind].Index, index.OnBroker(o.broker))
			slices.SortFunc(resources, func(a, b v1beta1.Resource) int { return cmp.Compare(a.GetUID(), b.GetUID()) })
			for _, resource := range resources {
				object := operator.Recorded(objectKind, o.broker, operator.Enforced(resource))
				if object != nil && !yield(brokerclient.Mark{Object: object, ManagedBy: operator.Describe(resource), ExportTo: operator.ExportedTo(resource)}) {
					return
				}
			}
		}
	}
}
