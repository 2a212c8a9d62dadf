// Package cluster finds a Broker in Kubernetes, and makes a way to it from outside.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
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
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cli/manifests"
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

func connect(options Options) (*client, error) {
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

// list gives Warren's resources of one kind. The empty namespace is all of them.
func (c *client) list(ctx context.Context, plural, namespace string) ([]unstructured.Unstructured, error) {
	found, err := c.api.Resource(v1beta1.GroupVersion.WithResource(plural)).Namespace(namespace).List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the cluster at %s does not have Warren installed", c.config.Host)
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

// Resources gives the topology resources of the namespace in the options or, without one, of all.
func Resources(ctx context.Context, options Options) ([]*manifests.Document, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	c, err := connect(options)
	if err != nil {
		return nil, err
	}
	var documents []*manifests.Document
	for _, plural := range []string{"vhosts", "users", "permissions", "policies", "exchanges", "queues", "bindings"} {
		items, err := c.list(ctx, plural, options.Namespace)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			documents = append(documents, &manifests.Document{Unstructured: item, File: "namespace " + item.GetNamespace()})
		}
	}
	return documents, nil
}

// findBroker looks in the namespace first and then, unless the name has a namespace, in all the others.
func (c *client) findBroker(ctx context.Context, named string) (*v1beta1.Broker, error) {
	namespaces, name := []string{c.namespace, metav1.NamespaceAll}, named
	if namespace, bare, qualified := strings.Cut(named, "/"); qualified {
		namespaces, name = []string{namespace}, bare
	}
	for _, namespace := range namespaces {
		found, err := c.list(ctx, "brokers", namespace)
		if apierrors.IsForbidden(err) && namespace == metav1.NamespaceAll {
			return nil, fmt.Errorf("no Broker was found in namespace %q, and you may not look in all: name one with --broker NAMESPACE/NAME", c.namespace)
		} else if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(found, func(b unstructured.Unstructured) bool { return name != "" && b.GetName() != name })
		if len(found) == 1 {
			broker := &v1beta1.Broker{}
			return broker, runtime.DefaultUnstructuredConverter.FromUnstructured(found[0].Object, broker)
		}
		var choices []string
		for _, b := range found {
			choices = append(choices, b.GetNamespace()+"/"+b.GetName())
		}
		if len(choices) > 0 {
			return nil, fmt.Errorf("choose a Broker with --broker: %s", strings.Join(choices, ", "))
		}
	}
	return nil, errors.New(strings.TrimSpace("the cluster has no Broker " + named))
}

// Access is a broker's address and login, and the way to it.
type Access struct {
	Endpoint admin.Endpoint
	// Dial is nil if the address can be reached as it is.
	Dial admin.DialFunc
	// Elsewhere is the Broker, as NAMESPACE/NAME, if it was found in another namespace than was asked for.
	Elsewhere string

	stop func()
}

// Close ends the forwarding, if there is any.
func (a *Access) Close() {
	if a.stop != nil {
		a.stop()
	}
}

// Reach finds the Broker and its administrator's login, and forwards a port if its address is a Service.
func Reach(ctx context.Context, options Options) (*Access, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	c, err := connect(options)
	if err != nil {
		return nil, err
	}
	broker, err := c.findBroker(ctx, options.Broker)
	if err != nil {
		return nil, err
	}
	access, err := c.reach(ctx, broker)
	if err != nil {
		return nil, fmt.Errorf("reaching Broker %s/%s: %w", broker.Namespace, broker.Name, err)
	}
	if options.Namespace != "" && options.Broker == "" && broker.Namespace != options.Namespace {
		access.Elsewhere = broker.Namespace + "/" + broker.Name
	}
	return access, nil
}

func (c *client) reach(ctx context.Context, broker *v1beta1.Broker) (*Access, error) {
	var secretName string
	switch {
	case broker.Spec.External != nil:
		secretName = broker.Spec.External.SecretName
	case broker.Status.Binding != nil:
		secretName = broker.Status.Binding.Name
	default:
		return nil, errors.New("it has no credentials yet; kubectl describe says why")
	}
	var secret corev1.Secret
	if err := c.getCore(ctx, "secrets", broker.Namespace, secretName, &secret); err != nil {
		return nil, err
	}
	value := func(key string) string { return string(secret.Data[key]) }
	access := &Access{Endpoint: admin.Endpoint{
		URI: value("uri"), ManagementURI: value("managementUri"),
		CA: value("ca.crt"), Certificate: value(corev1.TLSCertKey), Key: value(corev1.TLSPrivateKeyKey),
	}}
	location, err := access.Endpoint.Parse()
	if err != nil {
		return nil, fmt.Errorf("in Secret %q, %w", secretName, err)
	}
	management := location.Management
	if labels := strings.Split(management.Hostname(), "."); len(labels) >= 3 && labels[2] == "svc" {
		port := cmp.Or(management.Port(), map[string]string{"http": "80", "https": "443"}[management.Scheme])
		access.Dial, access.stop, err = c.forward(ctx, labels[1], labels[0], port)
	}
	return access, err
}
