package controllers

import (
	"time"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/brokers"
	"github.com/warrenmq/warren/controllers/internal/feed"
	"github.com/warrenmq/warren/controllers/internal/operator"
	"github.com/warrenmq/warren/controllers/internal/tenants"
)

// cacheOptions say what the cache holds, and how it is filled.
func cacheOptions(restConfig *rest.Config, scheme *runtime.Scheme) (cache.Options, error) {
	own := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{operator.ManagedByLabel: operator.Name})}
	ledgers, err := labels.Parse(tenants.LedgerLabel)
	if err != nil {
		return cache.Options{}, err
	}
	resources, err := feed.NewClient(restConfig, scheme)
	return cache.Options{
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.StatefulSet{}: own, &corev1.Service{}: own, &policyv1.PodDisruptionBudget{}: own, &corev1.ConfigMap{}: {Label: ledgers},
		},
		DefaultTransform: func(item any) (any, error) {
			if object, ok := item.(metav1.Object); ok {
				trim(object)
			}
			return item, nil
		},
		NewInformer: func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			if resource, ours := kind.(v1beta1.Resource); ours {
				source = resources.Of(resource, trim)
			}
			return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
		},
	}, err
}

// trim keeps out of the cache what the operator never reads. On a Secret, an annotation such as
// kubectl's last applied configuration repeats the data.
func trim(object metav1.Object) {
	object.SetManagedFields(nil)
	if _, isVhost := object.(*v1beta1.Vhost); !isVhost {
		object.SetAnnotations(brokers.AnnotationsToCache(object))
	}
	if resource, ours := object.(v1beta1.Resource); ours {
		shareStrings(resource)
	}
}

// shareStrings keeps one copy of the texts that are the same in most resources.
func shareStrings(resource v1beta1.Resource) {
	share := func(texts ...*string) {
		for _, text := range texts {
			*text = unique.Make(*text).Value()
		}
	}
	for i := range resource.GetFinalizers() {
		share(&resource.GetFinalizers()[i])
	}
	status := resource.GetObjectStatus()
	for i := range status.Conditions {
		share(&status.Conditions[i].Type, &status.Conditions[i].Reason, &status.Conditions[i].Message)
	}
	if share(&status.Vhost); status.Applied != nil {
		share(&status.Applied.Broker.Namespace, &status.Applied.Broker.Name)
	}
}
