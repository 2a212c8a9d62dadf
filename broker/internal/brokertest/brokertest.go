// Package brokertest runs a real broker inside a test, on free loopback ports.
package brokertest

import (
	"log/slog"
	"net/url"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

// Patience is how long a test waits for something that should happen.
const Patience = 30 * time.Second

// AnyPort is the address of a listener that takes a free port.
const AnyPort = "127.0.0.1:0"

// Broker is a broker that is closed when its test ends.
type Broker struct {
	*broker.Broker
	Config broker.Config
	t      testing.TB
}

// Start opens a broker on a new data folder, with AMQP, HTTP and metrics. Options may change its Config.
func Start(t testing.TB, options ...func(*broker.Config)) *Broker {
	t.Helper()
	b := &Broker{t: t, Config: broker.Config{
		DataDir: t.TempDir(), AMQP: AnyPort, HTTP: AnyPort, Metrics: AnyPort,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}}
	for _, option := range options {
		option(&b.Config)
	}
	b.open()
	t.Cleanup(func() { Must(t, b.Close()) })
	return b
}

func (b *Broker) open() {
	b.t.Helper()
	var err error
	b.Broker, err = broker.Open(b.Config)
	Must(b.t, err)
}

// Restart stops the broker cleanly and opens its data folder again, with Config as it now is, on new ports.
func (b *Broker) Restart() {
	b.t.Helper()
	Must(b.t, b.Close())
	b.open()
}

// URL is the AMQP address of a vhost, for a user.
func (b *Broker) URL(user, password, vhost string) string {
	return "amqp://" + url.UserPassword(user, password).String() + "@" + b.Addr("amqp") + "/" + url.PathEscape(vhost)
}

// Dial connects as guest to the default vhost, until the test ends.
func (b *Broker) Dial() *amqp.Connection {
	b.t.Helper()
	return b.DialAs("guest", "guest", "/")
}

// DialAs connects until the test ends.
func (b *Broker) DialAs(user, password, vhost string) *amqp.Connection {
	b.t.Helper()
	conn, err := amqp.Dial(b.URL(user, password, vhost))
	Must(b.t, err)
	b.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	return conn
}

// Channel opens a channel on a new connection of guest's.
func (b *Broker) Channel() *amqp.Channel {
	b.t.Helper()
	ch, err := b.Dial().Channel()
	Must(b.t, err)
	return ch
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until the condition holds, and ends the test if it does not within Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive waits for a value, and ends the test if the channel is closed or none comes within Patience.
func Receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value, open := <-from:
		if !open {
			t.Fatalf("the channel of %T was closed", value)
		}
		return value
	case <-time.After(Patience):
		var zero T
		t.Fatalf("gave up waiting for a %T", zero)
		return zero
	}
}
