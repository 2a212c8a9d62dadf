// Package broker runs Warren's message broker in the calling process.
package broker

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/transport"
)

const (
	// maxCacheBytes is the most memory that waiting messages take. More would not be faster: the
	// rest is read from the page cache.
	maxCacheBytes       = 32 << 20
	maxTransactionBytes = 256 << 20
	// spareSockets is how many sockets beyond MaxConnections may be in their handshake, or be told of the limit.
	spareSockets = 1024
)

// Broker is a running broker.
type Broker struct {
	config       Config
	store        *store.Store
	engine       *engine.Engine
	sockets      *transport.Server
	listeners    map[string]net.Listener // by flag name
	failed       chan error
	node         *node.Node
	certificates *certificates // nil without TLS

	// running has the goroutines that end with stopped.
	running sync.WaitGroup
	stopped context.Context
	stop    context.CancelFunc
	close   func() error
}

// Open recovers the data folder and serves on the configured addresses until Close.
func Open(config Config) (*Broker, error) { return open(config, nil) }

func open(config Config, fs store.FS) (*Broker, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	b := &Broker{config: config, listeners: map[string]net.Listener{}, failed: make(chan error, 1)}
	b.stopped, b.stop = context.WithCancel(context.Background())
	b.sockets = &transport.Server{
		Logger: config.Logger, HandshakeTime: config.HandshakeTimeout, MaxSockets: config.MaxConnections + spareSockets,
	}
	b.close = sync.OnceValue(b.shutDown)
	// Listening first makes a taken port fail before the data folder is touched.
	err := b.listen()
	if err == nil {
		err = b.openEngine(fs)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.watchResources()
	b.serve()
	return b, nil
}

func (b *Broker) openEngine(fs store.FS) error {
	admin, err := readCredentials(b.config.AdminCredentials)
	if err != nil {
		return err
	}
	options := store.Options{FS: fs, Logger: b.config.Logger, OnFailure: func(err error) { b.failed <- err }}
	if b.store, err = store.Open(b.config.DataDir, options); err != nil {
		return err
	}
	b.engine, err = engine.Open(b.store, engine.Config{
		Logger:              b.config.Logger,
		Admin:               admin,
		MaxMessageBytes:     int(b.config.MaxMessageSize),
		MaxTransactionBytes: int(min(maxTransactionBytes, b.config.MemoryLimit/4)),
		MaxConnections:      b.config.MaxConnections,
		CacheBytes:          min(maxCacheBytes, b.config.MemoryLimit/8),
	})
	return err
}

// Addr gives the HOST:PORT of the listener with that flag name, such as "amqp", or "" if it is off.
func (b *Broker) Addr(listener string) string {
	if l := b.listeners[listener]; l != nil {
		return l.Addr().String()
	}
	return ""
}

// Failed yields an error if the storage fails. Nothing is confirmed after that, and the broker should be closed.
func (b *Broker) Failed() <-chan error { return b.failed }

// Close tells clients that the broker is stopping, stores what is pending, and seals the data folder.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) shutDown() error {
	b.stop()
	for _, l := range b.listeners {
		_ = l.Close() // an HTTP server may have closed its own
	}
	if b.engine != nil {
		b.engine.Stop()
	}
	b.sockets.Close(engine.ErrShutdown)
	b.running.Wait()
	if b.engine != nil {
		b.engine.Close()
	}
	if b.store == nil {
		return nil
	}
	return b.store.Close()
}

// Repair makes a damaged data folder usable again. It keeps what is intact, sets the damaged files
// aside, and writes what is lost to the report.
func Repair(dataDir string, report io.Writer) error { return store.Repair(dataDir, report) }
