// Package broker runs Warren's message broker in the calling process.
package broker

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Broker is a running broker.
type Broker struct {
	config       Config
	admin        engine.Credentials
	listeners    map[string]net.Listener // by flag name
	failed       chan error
	node         *node.Node
	certificates *certificates // nil without TLS
	// service is nil while this node runs no engine.
	service atomic.Pointer[service]
	// clusterNode is nil unless this node is in a cluster.
	clusterNode atomic.Pointer[cluster.Node]

	// running has the goroutines that end with the listeners and closeData.
	running   sync.WaitGroup
	closeData func() error
	close     func() error
}

// Open recovers the data folder and serves on the configured addresses until Close. In a cluster it
// waits for no other node.
func Open(config Config) (*Broker, error) { return open(config, nil) }

func open(config Config, fs store.FS) (*Broker, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	admin, err := readCredentials(config.AdminCredentials)
	if err != nil {
		return nil, err
	}
	if config.AnonymousUser != "" && config.AnonymousUser == admin.Username {
		return nil, errors.New("--anonymous-user cannot be the account from --admin-credentials: name a user with few permissions")
	}
	b := &Broker{config: config, admin: admin, listeners: map[string]net.Listener{}, failed: make(chan error, 1)}
	b.closeData, b.close = func() error { return nil }, sync.OnceValue(b.shutDown)
	run := b.runAlone
	if config.Peers != "" {
		run = b.runInCluster
	}
	// Listening first makes a taken port fail before the data folder is touched.
	if err = b.listen(); err == nil {
		err = run(store.Options{FS: fs, Logger: config.Logger})
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Broker) runAlone(options store.Options) error {
	if err := cluster.PrepareAlone(b.config.DataDir, options); err != nil {
		return err
	}
	options.OnFailure = b.fail
	st, err := store.Open(b.config.DataDir, options)
	if err != nil {
		return err
	}
	s, err := b.openService(st, nil)
	if err != nil {
		return errors.Join(err, st.Close())
	}
	b.closeData = func() error {
		s.Close()
		return st.Close()
	}
	b.serve(s.Accept)
	return nil
}

func (b *Broker) fail(err error) { b.failed <- err }

// currentEngine gives nil while this node runs none.
func (b *Broker) currentEngine() *engine.Engine {
	if s := b.service.Load(); s != nil {
		return s.engine
	}
	return nil
}

// ready says why clients should not be sent to this node.
func (b *Broker) ready() error {
	if problem := b.describeCluster().Problem; problem != "" {
		return errors.New(problem)
	} else if b.clusterNode.Load() != nil {
		return nil
	}
	if e := b.currentEngine(); e != nil {
		return e.Probe()
	}
	return engine.ErrShutdown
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

// Close tells clients that the broker is stopping, stores what is pending, and marks the data folder as cleanly shut
// down. A leader hands over first.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) shutDown() error {
	for _, l := range b.listeners {
		_ = l.Close() // an HTTP server may have closed its own
	}
	err := b.closeData()
	b.running.Wait()
	return err
}

// Repair makes a damaged data folder usable again. It keeps what is intact, sets the damaged files
// aside, and writes what is lost to the report.
func Repair(dataDir string, report io.Writer) error { return cluster.Repair(dataDir, report) }
