package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"github.com/warrenmq/warren/internal/admin"
)

const loopback = "127.0.0.1"

// forward does what `kubectl port-forward service/NAME` does, until stop.
func (c *client) forward(ctx context.Context, namespace, service, port string) (dial admin.DialFunc, stop func(), err error) {
	pod, podPort, err := c.podBehind(ctx, namespace, service, port)
	if err != nil {
		return nil, nil, err
	}
	stopped, ready, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	forwarder, err := c.forwarder(pod, podPort, stopped, ready)
	if err != nil {
		return nil, nil, err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	var ports []portforward.ForwardedPort
	if err == nil {
		ports, err = forwarder.GetPorts()
	}
	if err != nil {
		close(stopped)
		return nil, nil, fmt.Errorf("forwarding a port of pod %s: %w", pod.Name, err)
	}
	// TLS still checks the Service's name, since only the dialling is redirected.
	dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(loopback, strconv.Itoa(int(ports[0].Local))))
	}
	return dial, func() { close(stopped); <-ended }, nil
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
	tunnel, err := portforward.NewSPDYOverWebsocketDialer(target, c.config)
	if err != nil {
		return nil, err
	}
	older := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	dialer := portforward.NewFallbackDialer(tunnel, older, func(error) bool { return true })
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
