// Package brokertest runs a real broker inside a test, on free loopback ports.
package brokertest

import (
	"log/slog"
	"net/url"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/testenv"
)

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
	t.Cleanup(func() { testenv.Must(t, b.Close()) })
	return b
}

func (b *Broker) open() {
	b.t.Helper()
	var err error
	b.Broker, err = broker.Open(b.Config)
	testenv.Must(b.t, err)
}

// Restart stops the broker cleanly and opens its data folder again, with Config as it now is, on new ports.
func (b *Broker) Restart() {
	b.t.Helper()
	testenv.Must(b.t, b.Close())
	b.open()
}

// RestartWithoutHandover is Restart that leaves only what is durable.
func (b *Broker) RestartWithoutHandover() {
	b.t.Helper()
	testenv.Must(b.t, b.Close())
	DropHandover(b.t, b.Config)
	b.open()
}

// DropHandover leaves a stopped broker's data folder as a start would that crashes at once.
func DropHandover(t testing.TB, config broker.Config) {
	t.Helper()
	s, err := store.Open(config.DataDir, store.Options{Logger: config.Logger})
	testenv.Must(t, err)
	tx := s.Begin()
	tx.TakeOver()
	tx.End()
	testenv.Must(t, s.Close())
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
	testenv.Must(b.t, err)
	b.t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	return conn
}

// Channel opens a channel on a new connection of guest's.
func (b *Broker) Channel() *amqp.Channel {
	b.t.Helper()
	ch, err := b.Dial().Channel()
	testenv.Must(b.t, err)
	return ch
}
