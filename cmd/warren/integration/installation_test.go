package integration_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/controllers"
	"github.com/warrenmq/warren/internal/brokerclient"
)

// podIP is never dialled. The API server proxies to no loopback address, so it is told to reach pods through podNetwork.
const podIP = "192.0.2.1"

const egress = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}]`

// pod is what Kubernetes' controllers would make for the Broker. API servers differ in which of the last two they read.
const pod = `---
{apiVersion: v1, kind: Node, metadata: {name: node}, status: {addresses: [{type: InternalIP, address: %[1]s}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: warren-0, labels: %[2]s},
  spec: {nodeName: node, containers: [{name: broker, image: warren, ports: [{name: http, containerPort: 15672}]}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: warren}, subsets: [
  {addresses: [{ip: %[1]s, targetRef: {kind: Pod, namespace: warren-system, name: warren-0}}], ports: [{name: http, port: 15672}]}]}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: warren, labels: {kubernetes.io/service-name: warren}}, addressType: IPv4,
  endpoints: [{addresses: [%[1]s], conditions: {ready: true}, targetRef: {kind: Pod, namespace: warren-system, name: warren-0}}], ports: [{name: http, port: 15672}]}`

// podNetwork leads the ports of the Broker's pod and Service to a broker in this process, and nothing anywhere else.
type podNetwork struct {
	broker  atomic.Pointer[broker.Broker]
	kubelet *httptest.Server
	// forwarding has the connections of port forwards as its keys.
	forwarding sync.Map
}

func (n *podNetwork) dial(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	if port == "10250" {
		return new(net.Dialer).DialContext(ctx, network, n.kubelet.Listener.Addr().String())
	}
	b, listener := n.broker.Load(), map[string]string{"5672": "amqp", "15672": "http"}[port]
	if b == nil || listener == "" {
		return nil, fmt.Errorf("nothing is at %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, b.Addr(listener))
}

// ServeHTTP answers the API server's CONNECT.
func (n *podNetwork) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	far, err := n.dial(r.Context(), "tcp", r.RequestURI)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(near, far); near.Close() }()
	_, _ = io.Copy(far, near)
}

// forwardPort is the kubelet's side of kubectl port-forward.
func (n *podNetwork) forwardPort(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, accepted <-chan struct{}) error {
		go func() {
			<-accepted
			defer stream.Close()
			if stream.Headers().Get("streamType") != "data" {
				return
			}
			if far, err := n.dial(context.Background(), "tcp", ":"+stream.Headers().Get("port")); err == nil {
				go func() { _, _ = io.Copy(far, stream); far.Close() }()
				_, _ = io.Copy(stream, far)
			}
		}()
		return nil
	})
	if connection != nil {
		n.forwarding.Store(connection, true)
		<-connection.CloseChan()
	}
}

func (n *podNetwork) endForwarding() {
	for connection := range n.forwarding.Range {
		connection.(httpstream.Connection).Close()
	}
}

// startInstallation gives a cluster as config/ installs it: with Warren's roles, and a Broker that the operator runs.
func startInstallation(t *testing.T) (*cluster, *podNetwork) {
	// A socket's path must be shorter than a test's folder may be.
	dir, err := os.MkdirTemp("", "pods")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket, network := filepath.Join(dir, "socket"), &podNetwork{}
	network.kubelet = httptest.NewTLSServer(http.HandlerFunc(network.forwardPort))
	t.Cleanup(network.kubelet.Close)
	listener, err := net.Listen("unix", socket)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() { _ = http.Serve(listener, network) }()
	must(t, os.WriteFile(socket+".yaml", fmt.Appendf(nil, egress, socket), 0o600))

	c := startOperator(t, controllers.Options{
		DefaultBroker: types.NamespacedName{Namespace: "warren-system", Name: "warren"}, BrokerImage: "warren",
		Sessions: brokerclient.SessionOptions{Dial: network.dial},
	}, "egress-selector-config-file="+socket+".yaml")
	system := func(args ...string) string { return c.run(append(args, "-n", "warren-system")...) }
	c.run("create", "namespace", "warren-system")
	system("apply", "-k", "../../../config/broker")
	system("wait", "--for=create", "statefulset/warren", "--timeout=1m")
	for _, key := range []string{"username", "password"} {
		c.save(key, c.secret("warren-system", "warren-broker-credentials", key))
	}
	b, err := broker.Open(broker.Config{DataDir: t.TempDir(), AMQP: "127.0.0.1:0", HTTP: "127.0.0.1:0", AdminCredentials: c.dir, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	network.broker.Store(b)
	system("apply", "-f", c.save("pod.yaml", fmt.Sprintf(pod, podIP, system("get", "service/warren", "-o", "jsonpath={.spec.selector}"))))
	system("patch", "pod/warren-0", "--subresource=status", "-p", fmt.Sprintf(`{"status": {"podIP": %q, "podIPs": [{"ip": %[1]q}], "conditions": [{"type": "Ready", "status": "True"}]}}`, podIP))
	system("patch", "statefulset/warren", "--subresource=status", "-p", `{"status": {"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1}}`)
	system("wait", "--for=condition=Ready", "broker/warren", "--timeout=1m")
	return c, network
}
