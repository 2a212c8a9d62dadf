package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// Purpose is what a command needs a broker for.
type Purpose struct {
	// Vhost is empty for the namespace's.
	Vhost string
	// WholeBroker is for work that only its administrator can do.
	WholeBroker bool
	// ReadOnly forbids making a login, as completing a word must not.
	ReadOnly bool
	// Notify says something to the user.
	Notify func(format string, args ...any)
}

// Access is a broker's address and login, and the way to it.
type Access struct {
	Location brokerclient.Location
	// Dial is nil if the address can be reached as it is.
	Dial brokerclient.DialFunc
	// Vhost is the one that was asked for, or else that of Namespace.
	Vhost, Namespace string

	tunnel *tunnel
}

// Close ends the forwarding, if there is any.
func (a *Access) Close() {
	if a.tunnel != nil {
		a.tunnel.close()
	}
}

// Connect logs in to the Broker as its administrator or, for who may not do that, as a User of the namespace.
func Connect(ctx context.Context, options Options, purpose Purpose) (*Access, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	c, err := newClient(options)
	if err != nil {
		return nil, err
	}
	var access *Access
	named := options.Broker
	broker, err := c.findBroker(ctx, named)
	if err == nil {
		named = broker.Namespace + "/" + broker.Name
		if options.Namespace != "" && options.Broker == "" && broker.Namespace != options.Namespace {
			purpose.Notify("Using Broker %s, the only one in the cluster.", named)
		}
		if access, err = c.asAdministrator(ctx, broker, purpose); err != nil {
			err = fmt.Errorf("reaching Broker %s: %w%s", named, err, whyNotReady(broker))
		}
	}
	switch {
	case !apierrors.IsForbidden(err):
		return access, err
	case purpose.WholeBroker:
		return nil, fmt.Errorf("this takes the Broker's administrator, and --broker NAMESPACE/NAME if you may not look in all namespaces: %w", err)
	default:
		return c.asTeam(ctx, named, purpose)
	}
}

// whyNotReady gives the operator's word, to follow an error. It is empty for a Broker that is ready.
func whyNotReady(broker *v1beta1.Broker) string {
	ready := meta.FindStatusCondition(broker.Status.Conditions, v1beta1.ConditionReady)
	if ready == nil || ready.Status == metav1.ConditionTrue {
		return ""
	}
	return fmt.Sprintf("; its status is %s: %s", ready.Reason, ready.Message)
}

// findBroker looks in the namespace first and then, unless the name has a namespace, in all the others.
func (c *client) findBroker(ctx context.Context, named string) (*v1beta1.Broker, error) {
	namespaces, name := []string{c.namespace, metav1.NamespaceAll}, named
	if namespace, bare, qualified := strings.Cut(named, "/"); qualified {
		namespaces, name = []string{namespace}, bare
	}
	for _, namespace := range namespaces {
		found, err := c.list(ctx, "brokers", namespace, metav1.ListOptions{})
		if err != nil {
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
			return nil, chooseAmong(choices)
		}
	}
	return nil, errors.New(strings.TrimSpace("the cluster has no Broker " + named))
}

func chooseAmong(brokers []string) error {
	return fmt.Errorf("choose a Broker with --broker: %s", strings.Join(brokers, ", "))
}

// asAdministrator takes the login in the Broker's Secret, and forwards a port if its address is a Service.
func (c *client) asAdministrator(ctx context.Context, broker *v1beta1.Broker, purpose Purpose) (*Access, error) {
	var secretName string
	switch {
	case broker.Spec.External != nil:
		secretName = broker.Spec.External.SecretName
	case broker.Status.Binding != nil:
		secretName = broker.Status.Binding.Name
	default:
		return nil, errors.New("it has no credentials yet; kubectl describe says why")
	}
	access, err := c.accessIn(ctx, broker.Namespace, secretName)
	if err != nil {
		return nil, err
	}
	if access.Vhost = purpose.Vhost; access.Vhost == "" && !purpose.WholeBroker {
		if access.Vhost, err = c.namespaceVhost(ctx, broker); err != nil {
			return nil, err
		}
	}
	target, isService := serviceAt(access.Location.Management)
	if !isService {
		return access, nil
	}
	t := &tunnel{client: c, service: target}
	if _, err := t.open(ctx); err != nil {
		return nil, err
	}
	access.Dial, access.tunnel = t.dial, t
	return access, nil
}

// accessIn reads the Secret of a Broker or of a User.
func (c *client) accessIn(ctx context.Context, namespace, name string) (*Access, error) {
	var secret corev1.Secret
	if err := c.getCore(ctx, "secrets", namespace, name, &secret); err != nil {
		return nil, err
	}
	value := func(key string) string { return string(secret.Data[key]) }
	location, err := brokerclient.Endpoint{
		URI: value("uri"), ManagementURI: value("managementUri"),
		CA: value("ca.crt"), Certificate: value(corev1.TLSCertKey), Key: value(corev1.TLSPrivateKeyKey),
	}.Parse()
	if err != nil {
		return nil, fmt.Errorf("in Secret %q, %w", name, err)
	}
	return &Access{Location: location, Vhost: value("vhost"), Namespace: c.namespace}, nil
}
