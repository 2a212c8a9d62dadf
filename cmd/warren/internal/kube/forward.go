package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

const loopback = "127.0.0.1"

// The forwarder would log each connection that a stopping pod refuses. The command says that in its own words.
func init() { utilruntime.ErrorHandlers = nil }

// service is a port of a Service, and the scheme that is spoken there.
type service struct{ scheme, namespace, name, port string }

// serviceAt gives the Service that a URL names, if it names one.
func serviceAt(address *url.URL) (service, bool) {
	labels := strings.Split(address.Hostname(), ".")
	if len(labels) < 3 || labels[2] != "svc" {
		return service{}, false
	}
	return service{address.Scheme, labels[1], labels[0], cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])}, true
}

// tunnel does what `kubectl port-forward service/NAME` does, and goes on to another pod when one has gone.
type tunnel struct {
	client  *client
	service service

	mu      sync.Mutex // guards the rest
	address string
	stop    func()
	ended   chan struct{}
}

// open gives the local address of a port that is being forwarded.
func (t *tunnel) open(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended != nil {
		select {
		case <-t.ended:
		default:
			return t.address, nil
		}
	}
	pod, podPort, err := t.client.podBehind(ctx, t.service.namespace, t.service.name, t.service.port)
	if err != nil {
		return "", err
	}
	if err := t.start(ctx, pod, podPort); err != nil {
		return "", fmt.Errorf("forwarding a port of pod %s: %w", pod.Name, err)
	}
	return t.address, nil
}

func (t *tunnel) start(ctx context.Context, pod *corev1.Pod, port int32) error {
	stopped, ready, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
	forwarder, err := t.client.forwarder(pod, port, stopped, ready)
	if err != nil {
		return err
	}
	var failure error
	go func() {
		defer close(ended)
		failure = forwarder.ForwardPorts()
	}()
	select {
	case <-ready:
	case <-ended:
		// The forwarder keeps only the text of the API server's refusal.
		if err = failure; err != nil && strings.Contains(err.Error(), " is forbidden: ") {
			err = &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonForbidden, Message: err.Error()}}
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	var ports []portforward.ForwardedPort
	if err == nil {
		ports, err = forwarder.GetPorts()
	}
	if err != nil {
		close(stopped)
		return err
	}
	t.address, t.ended = net.JoinHostPort(loopback, strconv.Itoa(int(ports[0].Local))), ended
	t.stop = func() { close(stopped); <-ended }
	return nil
}

// dial redirects only the dialling, so that TLS still checks the Service's name.
func (t *tunnel) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	address, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (t *tunnel) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stop()
}

// forwarder tries a WebSocket, which proxies let through, and then the older SPDY.
func (c *client) forwarder(pod *corev1.Pod, port int32, stopped, ready chan struct{}) (*portforward.PortForwarder, error) {
	server, _, err := rest.DefaultServerUrlFor(c.config)
	if err != nil {
		return nil, err
	}
	target := server.JoinPath("api", "v1", "namespaces", pod.Namespace, "pods", pod.Name, "portforward")
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialer(target, c.config)
	if err != nil {
		return nil, err
	}
	older := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	dialer := portforward.NewFallbackDialer(websocket, older, func(error) bool { return true })
	return portforward.NewOnAddresses(dialer, []string{loopback}, []string{fmt.Sprintf("0:%d", port)}, stopped, ready, io.Discard, io.Discard)
}

// podBehind gives a ready pod of a Service, and the pod's port for one of the Service's.
func (c *client) podBehind(ctx context.Context, namespace, name, port string) (*corev1.Pod, int32, error) {
	var service corev1.Service
	if err := c.getCore(ctx, "services", namespace, name, &service); err != nil {
		return nil, 0, err
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return strconv.Itoa(int(p.Port)) == port })
	if i < 0 || len(service.Spec.Selector) == 0 {
		return nil, 0, fmt.Errorf("the Service %s leads to no pod on port %s", name, port)
	}
	found, err := c.api.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: labels.Set(service.Spec.Selector).String()})
	if err != nil {
		return nil, 0, err
	}
	for _, item := range found.Items {
		pod := &corev1.Pod{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, pod); err != nil {
			return nil, 0, err
		}
		if podPort := portOf(pod, service.Spec.Ports[i]); podPort != 0 && isReady(pod) {
			return pod, podPort, nil
		}
	}
	return nil, 0, fmt.Errorf("no pod of the Service %s is ready", name)
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func portOf(pod *corev1.Pod, port corev1.ServicePort) int32 {
	for _, container := range pod.Spec.Containers {
		for _, p := range container.Ports {
			if p.Name != "" && p.Name == port.TargetPort.StrVal {
				return p.ContainerPort
			}
		}
	}
	return port.TargetPort.IntVal
}
