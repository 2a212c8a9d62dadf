package interop

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/brokertest"
	"github.com/warrenmq/warren/internal/testenv"
)

const anyPort = "127.0.0.1:0"

// node is a broker with every listener on.
type node struct {
	*broker.Broker
	t      *testing.T
	config broker.Config
	// trust has the one certificate, "CN=device", that is the authority, the broker's and a client's.
	trust       *tls.Config
	certificate tls.Certificate
}

// start also makes the test a parallel one.
func start(t *testing.T, options ...func(*broker.Config)) *node {
	t.Parallel()
	return newNode(t, options...)
}

func newNode(t *testing.T, options ...func(*broker.Config)) *node {
	n := &node{t: t, config: broker.Config{
		DataDir: t.TempDir(), AMQP: anyPort, AMQPS: anyPort, HTTP: anyPort, Metrics: anyPort,
		MQTT: anyPort, MQTTS: anyPort, MQTTWS: anyPort, MQTTWSS: anyPort,
		STOMP: anyPort, STOMPS: anyPort, STOMPWS: anyPort, STOMPWSS: anyPort,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}}
	n.certify()
	for _, option := range options {
		option(&n.config)
	}
	n.open()
	t.Cleanup(func() { testenv.Must(t, n.Close()) })
	return n
}

func (n *node) certify() {
	certificate := testenv.NewCertificate("device")
	n.config.TLSCert, n.config.TLSKey = writeFile(n.t, certificate.CertPEM), writeFile(n.t, certificate.KeyPEM)
	n.config.TLSClientCA = n.config.TLSCert
	n.certificate, n.trust = certificate.TLS, certificate.ClientConfig()
}

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

func (n *node) open() {
	var err error
	n.Broker, err = broker.Open(n.config)
	testenv.Must(n.t, err)
}

// restart leaves only what is durable.
func (n *node) restart() {
	testenv.Must(n.t, n.Close())
	brokertest.DropHandover(n.t, n.config)
	n.open()
}

func (n *node) request(listener, method, path, body string) (status int, reply string) {
	n.t.Helper()
	request, err := http.NewRequest(method, "http://guest:guest@"+n.Addr(listener)+path, strings.NewReader(body))
	testenv.Must(n.t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(n.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(n.t, err)
	return response.StatusCode, string(text)
}

func (n *node) api(method, path, body string) string {
	n.t.Helper()
	status, reply := n.request("http", method, "/api"+path, body)
	if status >= http.StatusMultipleChoices {
		n.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

func (n *node) list(path string) (items []map[string]any) {
	n.t.Helper()
	testenv.Must(n.t, json.Unmarshal([]byte(n.api("GET", path, "")), &items))
	return items
}

func (n *node) awaitCount(path string, want int) {
	n.t.Helper()
	testenv.Eventually(n.t, fmt.Sprint(path, " lists ", want), func() bool { return len(n.list(path)) == want })
}

// addUser makes one whose password is its name, with permissions in the default vhost.
func (n *node) addUser(name, configure, write, read string) {
	n.api("PUT", "/users/"+name, fmt.Sprintf(`{"password": %q, "tags": ""}`, name))
	n.api("PUT", "/permissions/%2F/"+name, fmt.Sprintf(`{"configure": %q, "write": %q, "read": %q}`, configure, write, read))
}

func (n *node) channel() *amqp.Channel {
	conn, err := amqp.Dial("amqp://guest:guest@" + n.Addr("amqp"))
	testenv.Must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() }) // the broker may have
	ch, err := conn.Channel()
	testenv.Must(n.t, err)
	return ch
}

// bindQueue declares a durable queue on amq.topic.
func (n *node) bindQueue(name, pattern string, arguments amqp.Table) *amqp.Channel {
	ch := n.channel()
	_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
	testenv.Must(n.t, err)
	testenv.Must(n.t, ch.QueueBind(name, pattern, "amq.topic", false, nil))
	return ch
}

// overEach runs a test on a broker of its own for each listener of a protocol.
func overEach(t *testing.T, protocol string, test func(t *testing.T, n *node, listener string)) {
	t.Parallel()
	for _, suffix := range []string{"", "s", "-ws", "-wss"} {
		t.Run(protocol+suffix, func(t *testing.T) { test(t, start(t), protocol+suffix) })
	}
}

// filler is a body of that size with every byte value in it, and no short period.
func filler(size int) string {
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(i + i/251)
	}
	return string(body)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}
