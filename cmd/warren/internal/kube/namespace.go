package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/tenancy"
)

// maxListed is how many Queues, and how many Exchanges, are read to learn what a namespace uses.
const maxListed = 500

// usage has the Brokers that a namespace uses and, for each, the vhosts of its resources and of those that name none.
type usage map[string]struct{ all, byDefault []string }

func (c *client) findUsage(ctx context.Context) (usage, error) {
	used := usage{}
	for _, plural := range []string{"queues", "exchanges"} {
		resources, err := c.list(ctx, plural, c.namespace, metav1.ListOptions{Limit: maxListed})
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			broker := brokerOf(&resource)
			vhosts := used[broker]
			if vhost := field(&resource, "status", "applied", "object", "vhost"); vhost != "" {
				vhosts.all = append(vhosts.all, vhost)
				if field(&resource, "spec", "vhost") == "" {
					vhosts.byDefault = append(vhosts.byDefault, vhost)
				}
			}
			used[broker] = vhosts
		}
	}
	delete(used, "")
	return used, nil
}

// brokerOf gives a resource's Broker as NAMESPACE/NAME, or "" if only the operator knows it.
func brokerOf(resource *unstructured.Unstructured) string {
	for _, ref := range [][]string{{"status", "applied", "broker"}, {"spec", "brokerRef"}} {
		if name := field(resource, append(ref, "name")...); name != "" {
			return cmp.Or(field(resource, append(ref, "namespace")...), resource.GetNamespace()) + "/" + name
		}
	}
	return ""
}

// broker completes a Broker's name, which may be empty. It stays so if the operator's default is meant.
func (u usage) broker(named string) (string, error) {
	brokers := slices.DeleteFunc(slices.Sorted(maps.Keys(u)), func(broker string) bool { return named != "" && !strings.HasSuffix(broker, "/"+named) })
	switch {
	case strings.Contains(named, "/"):
		return named, nil
	case len(brokers) > 1:
		return "", chooseAmong(brokers)
	case len(brokers) == 0 && named != "":
		return "", fmt.Errorf("the namespace uses no Broker %s, and you may not look for it in others: give --broker NAMESPACE/%[1]s", named)
	default:
		return cmp.Or(brokers...), nil
	}
}

// vhost gives the one that the namespace's resources are in on a Broker, or else those of them that name none, or "".
// They keep it also when the namespace's default changes.
func (u usage) vhost(broker string) string {
	for _, vhosts := range [][]string{u[broker].all, u[broker].byDefault} {
		if len(vhosts) > 0 && slices.Min(vhosts) == slices.Max(vhosts) {
			return vhosts[0]
		}
	}
	return ""
}

// namespaceVhost gives the vhost that the namespace's resources are in, or that a new one would get.
func (c *client) namespaceVhost(ctx context.Context, broker *v1beta1.Broker) (string, error) {
	tenant := tenancy.Tenant{Broker: broker, Namespace: c.namespace}
	if tenant.IsBrokersOwn() {
		return tenant.DefaultVhost()
	}
	used, err := c.findUsage(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	if vhost := used.vhost(broker.Namespace + "/" + broker.Name); vhost != "" {
		return vhost, nil
	}
	if broker.Spec.SharedVhostNamespaces != nil {
		var namespace corev1.Namespace
		if err := c.getCore(ctx, "namespaces", "", c.namespace, &namespace); err != nil {
			return "", fmt.Errorf("the labels of namespace %q decide its vhost, so name one with --vhost: %v", c.namespace, err)
		}
		tenant.Labels = namespace.Labels
	}
	return tenant.DefaultVhost()
}
