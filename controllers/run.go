// Package controllers is the operator. Run starts it, and each other file describes one kind of resource to the loop
// in internal/managed. Running a Broker is in internal/brokers, and who may use it in internal/tenants.
package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers"
	"github.com/warrenmq/warren/controllers/internal/managed"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/ratelimit"
	"github.com/warrenmq/warren/controllers/internal/tenants"
	"github.com/warrenmq/warren/internal/brokerclient"
)

//go:generate go tool controller-gen rbac:roleName=warren-operator paths=. output:rbac:dir=../config/rbac

// During an upgrade the last release's operator runs with these rights, so none that it uses may go. It uses update.
//
// +kubebuilder:rbac:groups=warrenmq.io,resources=brokers,verbs=get;list;watch
// +kubebuilder:rbac:groups=warrenmq.io,resources=brokers/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;update
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;update
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Options configure the operator.
type Options struct {
	// DefaultBroker serves the resources that have no brokerRef.
	DefaultBroker types.NamespacedName
	// BrokerImage runs the Brokers that name no image.
	BrokerImage string
	// LeaderElect makes the operator wait for a lease in LeaderElectionNamespace, by default that of its pod.
	LeaderElect             bool
	LeaderElectionNamespace string
	// Deployment, if it has a name, is the one that runs the operator. An operator that stops because that is deleted removes its finalizers.
	Deployment types.NamespacedName
	// RemovalGuard has the API server refuse to delete the namespace and the rights of Deployment, and the CRDs.
	RemovalGuard bool
	// MemoryLimit, if set, is the memory that the process may use, in bytes.
	MemoryLimit int64
	// MetricsAddress and ProbeAddress are HOST:PORT, or "0" for none.
	MetricsAddress, ProbeAddress string
	// Sessions adjusts how brokers are reached and how often they are listed.
	Sessions brokerclient.SessionOptions
}

// kinds has the set-up of each kind's controller.
var kinds []func(manager.Manager, *operator.Operator) error

func register[R v1beta1.Resource](kind *managed.Kind[R]) {
	if kind.Object != brokerclient.KindVhost {
		kind.EnsureVhost = ensureNamespaceVhost[R]
	}
	kinds = append(kinds, kind.Setup)
}

// Run runs the operator until ctx ends.
func Run(ctx context.Context, restConfig *rest.Config, options Options) error {
	mgr, err := newManager(restConfig, options)
	if err != nil {
		return err
	}
	live, err := client.New(restConfig, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	o := &operator.Operator{
		DefaultBroker: options.DefaultBroker,
		Client:        mgr.GetClient(),
		Cache:         mgr.GetCache(),
		Live:          live,
		Recorder:      mgr.GetEventRecorder(operator.Name),
		Limiter:       ratelimit.New(),
		Kinds:         map[brokerclient.Kind]operator.KindInfo{},
	}
	defer o.Sessions.Close()
	err = errors.Join(
		brokers.Setup(mgr, o, options.BrokerImage, options.Sessions),
		tenants.Setup(mgr, o),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	)
	for _, setup := range kinds {
		err = errors.Join(err, setup(mgr, o))
	}
	if err != nil {
		return err
	}
	if options.MemoryLimit > 0 {
		// It starts before the manager, since filling the cache may already take too much.
		ctx, stop := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() { o.WatchMemory(ctx, options.MemoryLimit) })
		defer func() { stop(); watching.Wait() }()
	}
	if options.RemovalGuard {
		// It waits for no lease and no cache, so that the guard is there before any data.
		ctx, stop := context.WithCancel(ctx)
		var guarding sync.WaitGroup
		guarding.Go(func() { o.GuardRemoval(ctx, options.Deployment) })
		defer func() { stop(); guarding.Wait() }()
	}
	if options.Deployment.Name == "" {
		return mgr.Start(ctx)
	}
	return runUntilRemoved(ctx, mgr, o, options.Deployment)
}

// runUntilRemoved runs the manager, and then removes the finalizers if no operator will follow this one.
func runUntilRemoved(ctx context.Context, mgr manager.Manager, o *operator.Operator, deployment types.NamespacedName) error {
	// With a wrong name, each restart would look like a removal.
	if deleted, err := o.IsDeleted(ctx, deployment); deleted || err != nil {
		mgr.GetLogger().Error(err, "cannot find the operator's own Deployment (--deployment), so uninstalling will leave the finalizers", "deployment", deployment)
		return mgr.Start(ctx)
	}
	runErr := mgr.Start(ctx)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), operator.ReconcileTimeout)
	defer cancel()
	deleted, err := o.IsDeleted(ctx, deployment)
	if deleted {
		err = o.RemoveFinalizers(ctx)
	}
	return errors.Join(runErr, err)
}

func newManager(restConfig *rest.Config, options Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, policyv1.AddToScheme, admissionv1.AddToScheme, v1beta1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	cached, err := cacheOptions(restConfig, scheme)
	if err != nil {
		return nil, err
	}
	return manager.New(restConfig, manager.Options{
		Scheme: scheme,
		Cache:  cached,
		// Who may delete a shared object is decided from other resources' status, which must not be stale.
		Client:                        client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}},
		Controller:                    config.Controller{SkipNameValidation: new(true)},
		Metrics:                       metrics.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress:        options.ProbeAddress,
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              "warren-operator.warrenmq.io",
		LeaderElectionNamespace:       options.LeaderElectionNamespace,
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(20 * time.Second),
	})
}
