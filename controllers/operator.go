// Package controllers is the operator. One controller runs Brokers and keeps a session with each.
// Every other kind goes through one loop (loop.go, apply.go, release.go), to which the kind's own
// file supplies a few functions.
package controllers

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/workload"
	"github.com/warrenmq/warren/internal/brokerclient"
)

//go:generate go tool controller-gen rbac:roleName=warren-operator paths=. output:rbac:dir=../config/rbac

// +kubebuilder:rbac:groups=warrenmq.io,resources=brokers,verbs=get;list;watch
// +kubebuilder:rbac:groups=warrenmq.io,resources=exchanges;queues;bindings;vhosts;users;permissions;policies,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=warrenmq.io,resources=brokers/status;exchanges/status;queues/status;bindings/status;vhosts/status;users/status;permissions/status;policies/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=secrets;services,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;patch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update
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
	// MetricsAddress and ProbeAddress are HOST:PORT, or "0" for none.
	MetricsAddress, ProbeAddress string
	// Sessions adjusts how brokers are reached and how often they are listed.
	Sessions brokerclient.SessionOptions
}

// operator is what the controllers share.
type operator struct {
	options Options
	// cached reads Warren's resources, and sees its own writes. cache does not wait for them.
	cached client.Client
	cache  cache.Cache
	// live is for Secrets and the workload, of which only metadata is cached.
	live client.Client

	connections connections
	locks       locks
	events      *recorder
	countBudget *rate.Limiter
	// absenceBudget stands in for the outage budget of every Broker that has been deleted.
	absenceBudget *rate.Limiter
	// loops has each kind's waker. It is filled before anything runs.
	loops            map[brokerclient.Kind]*waker
	brokers, ledgers *waker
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
	o := &operator{
		options:       options,
		cached:        mgr.GetClient(),
		cache:         mgr.GetCache(),
		live:          live,
		absenceBudget: newOutageBudget(),
		countBudget:   newCountBudget(),
		loops:         map[brokerclient.Kind]*waker{},
	}
	o.events = newRecorder(o, mgr.GetEventRecorder(workload.ManagedBy))
	defer o.connections.closeAll()
	err = errors.Join(
		addBrokerController(ctx, mgr, o),
		addTenantController(ctx, mgr, o),
		addLoop(ctx, mgr, o, vhosts),
		addLoop(ctx, mgr, o, users),
		addLoop(ctx, mgr, o, permissions),
		addLoop(ctx, mgr, o, policies),
		addLoop(ctx, mgr, o, exchanges),
		addLoop(ctx, mgr, o, queues),
		addLoop(ctx, mgr, o, bindings),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(restConfig *rest.Config, options Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), policyv1.AddToScheme(scheme), v1beta1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	own := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{workload.ManagedByLabel: workload.ManagedBy})}
	ledgers, err := labels.Parse(ledgerLabel)
	if err != nil {
		return nil, err
	}
	return manager.New(restConfig, manager.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultTransform: trim,
			ByObject: map[client.Object]cache.ByObject{
				&appsv1.StatefulSet{}: own, &corev1.Service{}: own, &policyv1.PodDisruptionBudget{}: own, &corev1.ConfigMap{}: {Label: ledgers},
			},
		},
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

// trim keeps out of the cache what the operator never reads. On a Secret, an annotation such as
// kubectl's last applied configuration repeats the data.
func trim(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
		if _, isVhost := item.(*v1beta1.Vhost); !isVhost {
			object.SetAnnotations(nil)
		}
	}
	return item, nil
}
