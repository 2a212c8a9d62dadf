package controllers_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

// rabbitVariable names a RabbitMQ to test against in Warren's place, as "AMQP_PORT,HTTP_PORT" on
// 127.0.0.1. It needs guest/guest and the plugins rabbitmq_management, rabbitmq_event_exchange and rabbitmq_shovel_management.
const rabbitVariable = "WARREN_TEST_RABBITMQ"

// testBroker is a broker as its clients see it. It shares no code with the operator's own client.
type testBroker struct {
	amqp, http string
	// warren is nil for a RabbitMQ.
	warren *broker.Broker
	config broker.Config
}

func sharedBroker(dir string) *testBroker {
	if amqpPort, httpPort, named := strings.Cut(os.Getenv(rabbitVariable), ","); named {
		return &testBroker{amqp: "127.0.0.1:" + amqpPort, http: "127.0.0.1:" + httpPort}
	}
	return openWarren(broker.Config{DataDir: dir})
}

func openWarren(config broker.Config) *testBroker {
	config.AMQP, config.HTTP, config.Logger = "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	b := &testBroker{config: config}
	b.start()
	return b
}

func (b *testBroker) start() {
	b.warren = must(broker.Open(b.config))
	b.amqp, b.http = b.warren.Addr("amqp"), b.warren.Addr("http")
}

func (b *testBroker) stop() {
	if b.warren != nil {
		check(b.warren.Close())
	}
}

func onWarren() bool { return shared.warren != nil }

// call makes a request of the management API. The route's %s are filled with escaped names.
func (b *testBroker) call(method, body, route string, names ...any) (int, []byte) {
	var escaped []any
	for _, name := range names {
		escaped = append(escaped, url.PathEscape(name.(string)))
	}
	request := must(http.NewRequest(method, "http://"+b.http+"/api/"+fmt.Sprintf(route, escaped...), bytes.NewBufferString(body)))
	request.SetBasicAuth("guest", "guest")
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

// get gives an object's fields, or nil if it does not exist.
func (b *testBroker) get(route string, names ...any) (object map[string]any) {
	if status, text := b.call(http.MethodGet, "", route, names...); status == http.StatusOK {
		check(json.Unmarshal(text, &object))
	}
	return object
}

func (b *testBroker) list(route string, names ...any) (objects []map[string]any) {
	if status, text := b.call(http.MethodGet, "", route, names...); status == http.StatusOK {
		check(json.Unmarshal(text, &objects))
	}
	return objects
}

func (b *testBroker) change(t *testing.T, method, body, route string, names ...any) {
	t.Helper()
	status, text := b.call(method, body, route, names...)
	if b.warren == nil && status == http.StatusInternalServerError {
		// RabbitMQ deletes a vhost piece by piece, and fails if the operator repairs a piece meanwhile.
		testenv.Eventually(t, "RabbitMQ takes "+method+" "+route, func() bool {
			status, _ := b.call(method, body, route, names...)
			return status < http.StatusMultipleChoices || method == http.MethodDelete && status == http.StatusNotFound
		})
	} else if status >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %d %s", method, route, status, text)
	}
}

func (b *testBroker) dial(user, password, vhost string) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://"+b.amqp, amqp.Config{Vhost: vhost, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}})
}
