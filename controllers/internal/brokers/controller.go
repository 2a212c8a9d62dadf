// Package brokers is the controller of Brokers. It runs the pods of each, or reaches a broker that runs elsewhere,
// and keeps the session through which the Broker's resources are reconciled.
package brokers

import (
	"cmp"
	"context"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers/workload"
	"github.com/warrenmq/warren/controllers/internal/conditions"
	"github.com/warrenmq/warren/controllers/internal/credentials"
	"github.com/warrenmq/warren/controllers/internal/index"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/controllers/internal/tenants"
	"github.com/warrenmq/warren/internal/brokerclient"
	"github.com/warrenmq/warren/internal/tenancy"
	"github.com/warrenmq/warren/internal/topology"
)

// reconciler sets no finalizer on a Broker: what it owns goes with it, and its volumes stay.
type reconciler struct {
	*operator.Operator
	// defaultImage runs the Brokers that name none.
	defaultImage   string
	sessionOptions brokerclient.SessionOptions
	index          *index.Index
	backoff        ratelimit.Backoff
	// announced maps a Broker's name to the brokerState with which its resources were last enqueued.
	announced sync.Map
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, o *operator.Operator, defaultImage string, sessionOptions brokerclient.SessionOptions) error {
	b, indexed, err := o.NewController(mgr, &v1beta1.Broker{}, &v1beta1.BrokerList{}, indexKeys)
	if err != nil {
		return err
	}
	return b.Owns(&appsv1.StatefulSet{}, builder.OnlyMetadata).
		Owns(&corev1.Service{}, builder.OnlyMetadata).
		Owns(&policyv1.PodDisruptionBudget{}, builder.OnlyMetadata).
		Complete(&reconciler{Operator: o, defaultImage: defaultImage, sessionOptions: sessionOptions, index: indexed, backoff: ratelimit.NewBackoff()})
}

// AnnotationsToCache gives those that the controller reads from the cache: the ids that OpenShift allows in a namespace.
func AnnotationsToCache(object metav1.Object) (kept map[string]string) {
	for key, value := range object.GetAnnotations() {
		if object.GetNamespace() == "" && strings.HasPrefix(key, workload.OpenShiftPrefix) {
			kept = labels.Merge(kept, labels.Set{key: value})
		}
	}
	return kept
}

func indexKeys(object client.Object) []string {
	broker := object.(*v1beta1.Broker)
	secrets := []string{credentials.BrokerSecretName(broker), workload.PeerSecretName(broker)}
	if external := broker.Spec.External; external != nil {
		secrets = append(secrets, external.SecretName)
	}
	if tls := broker.Spec.TLS; tls != nil {
		secrets = append(secrets, workload.CertificateSecretName(broker), workload.AuthoritySecretName(broker), tls.CASecretName)
	}
	keys := []string{index.Reference("Broker", broker.Namespace, broker.Name), index.Namespace(broker.Namespace)}
	for _, name := range secrets {
		keys = append(keys, index.Reference("Secret", broker.Namespace, name))
	}
	return keys
}

// Reconcile brings a Broker's workload, session and status up to date, and then enqueues its resources.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	broker := &v1beta1.Broker{}
	err := r.Client.Get(ctx, request.NamespacedName, broker)
	if apierrors.IsNotFound(err) || broker.DeletionTimestamp != nil {
		r.Sessions.Delete(request.NamespacedName)
		r.announced.Delete(request.NamespacedName)
		r.Enqueue(index.LowPriority, index.OnBroker(request.NamespacedName))
		return r.backoff.Result(request, nil)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	migrationErr := tenants.Migrate(ctx, r.Operator, broker)
	stored := broker.Status.DeepCopy()
	run := r.runBundled
	if broker.Spec.External != nil {
		run = r.connectExternal
	}
	message, outcome := run(ctx, broker)
	outcome = cmp.Or(migrationErr, outcome, conditions.Rejected(r.checkTenancy(broker)))
	result, err := r.backoff.Result(request, cmp.Or(r.report(ctx, broker, stored, message, outcome), outcome))
	r.enqueueResources(ctx, broker)
	if err == nil && len(broker.Status.Members) > 0 {
		result.RequeueAfter = min(cmp.Or(result.RequeueAfter, settledPoll), settledPoll)
	}
	if err == nil && workload.IsIssued(broker) {
		result.RequeueAfter = cmp.Or(result.RequeueAfter, certificatePoll)
	}
	return result, err
}

// checkTenancy says why what the spec says of namespaces cannot be followed.
func (r *reconciler) checkTenancy(broker *v1beta1.Broker) error {
	spec := broker.Spec
	err := cmp.Or(tenancy.CheckSelector("allowedNamespaces", spec.AllowedNamespaces), tenancy.CheckSelector("sharedVhostNamespaces", spec.SharedVhostNamespaces))
	connection, _ := r.Sessions.Get(client.ObjectKeyFromObject(broker))
	if view := connection.Health().View; err == nil && view != nil {
		return topology.CheckLimits("namespaceLimits", spec.NamespaceLimits, view.Info)
	}
	return err
}

// brokerState is all that a Broker's resources can see of it.
type brokerState struct {
	uid         types.UID
	generation  int64
	reason      string
	terminating bool
	session     *brokerclient.Session
	view        *brokerclient.View
}

// enqueueResources does so only if the brokerState has changed, so that polling a cluster makes no work for them.
func (r *reconciler) enqueueResources(ctx context.Context, broker *v1beta1.Broker) {
	name := client.ObjectKeyFromObject(broker)
	connection, _ := r.Sessions.Get(name)
	health := connection.Health()
	if !connection.IsConnecting(health) {
		defer r.Start.Heard(name)
	}
	terminating, err := r.IsTerminating(ctx, broker.Namespace)
	now := brokerState{broker.UID, broker.Generation, conditions.Ready(&broker.Status.Status).Reason, terminating, connection.Session, health.View}
	// A session without a view has states that only its resources have seen.
	connecting := now.session != nil && now.view == nil
	if before, _ := r.announced.Swap(name, now); before != now || connecting || err != nil {
		r.Enqueue(index.LowPriority, index.OnBroker(name))
		if last, _ := before.(brokerState); now.view != nil && now.view != last.view {
			for _, kind := range r.Kinds {
				kind.EnqueueDue(name, now.view)
			}
		}
	}
}
