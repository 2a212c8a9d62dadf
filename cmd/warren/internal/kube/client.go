// Package kube finds a Broker in Kubernetes, and makes a way to it from outside.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/cmd/warren/internal/manifests"
)

// lookupTimeout bounds all the calls to the API server that one command makes.
const lookupTimeout = time.Minute

// ErrNoCluster says that no cluster is configured, or that it does not answer.
var ErrNoCluster = errors.New("no Kubernetes cluster can be reached")

// Options are kubectl's flags of the same names, and the Broker as NAME or NAMESPACE/NAME. Each may be empty.
type Options struct {
	Kubeconfig, Context, Namespace, Broker string
}

type client struct {
	config    *rest.Config
	api       *dynamic.DynamicClient
	namespace string
}

func newClient(options Options) (*client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = options.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: options.Context}
	overrides.Context.Namespace = options.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("%w: there is no kubeconfig", ErrNoCluster)
	} else if err != nil {
		return nil, err
	}
	config.QPS = -1 // the few calls need no pacing
	c := &client{config: config}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return nil, err
	}
	c.api, err = dynamic.NewForConfig(config)
	return c, err
}

// resources stands for Warren's resources of one kind. The empty namespace is all of them.
func (c *client) resources(plural, namespace string) dynamic.ResourceInterface {
	return c.api.Resource(v1beta1.GroupVersion.WithResource(plural)).Namespace(namespace)
}

var errNotInstalled = errors.New("does not have Warren installed")

func (c *client) list(ctx context.Context, plural, namespace string, options metav1.ListOptions) ([]unstructured.Unstructured, error) {
	found, err := c.resources(plural, namespace).List(ctx, options)
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the cluster at %s %w", c.config.Host, errNotInstalled)
	case errors.As(err, new(*url.Error)):
		return nil, fmt.Errorf("%w: %v", ErrNoCluster, err)
	case err != nil:
		return nil, err
	}
	return found.Items, nil
}

// getCore reads a resource of Kubernetes' own.
func (c *client) getCore(ctx context.Context, plural, namespace, name string, into any) error {
	found, err := c.api.Resource(corev1.SchemeGroupVersion.WithResource(plural)).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, into)
}

func field(resource *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(resource.Object, path...)
	return value
}

// Resources gives the topology resources of the namespace in the options. Without one it gives those of all
// namespaces or, to who may not list them, those of the context's.
func Resources(ctx context.Context, options Options, notify func(format string, args ...any)) ([]*manifests.Document, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	documents, err := c.topology(ctx, options.Namespace)
	if apierrors.IsForbidden(err) && options.Namespace == "" {
		notify("You may not look in all namespaces, so this is about %s alone.", c.namespace)
		return c.topology(ctx, c.namespace)
	}
	return documents, err
}

func (c *client) topology(ctx context.Context, namespace string) (documents []*manifests.Document, err error) {
	for _, plural := range []string{"vhosts", "users", "permissions", "topicpermissions", "policies", "operatorpolicies", "exchanges", "queues", "bindings", "shovels"} {
		items, err := c.list(ctx, plural, namespace, metav1.ListOptions{})
		if errors.Is(err, errNotInstalled) && plural != "vhosts" {
			continue // an older release lacks the kind
		}
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			documents = append(documents, &manifests.Document{Unstructured: item, File: "namespace " + item.GetNamespace()})
		}
	}
	return documents, nil
}
