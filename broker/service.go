package broker

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/management"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/mqtt"
	"github.com/warrenmq/warren/broker/internal/protocol/stomp"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
	"github.com/warrenmq/warren/broker/internal/shovel"
	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/web"
)

const (
	// maxCacheBytes is the most memory that waiting messages take. More would not be faster: the
	// rest is read from the page cache.
	maxCacheBytes       = 32 << 20
	maxTransactionBytes = 256 << 20
	// bodiesShare of the memory limit, a seventh, is for large bodies in flight in each direction.
	bodiesShare = 7
	// shovelsShare of the memory limit, an eighth, is for the messages that shovels have in hand.
	shovelsShare = 8
	// historiesShare of the memory limit, a sixteenth, is for the last hour of the queues that change.
	historiesShare = 16
	// unusedShare of the memory limit, a sixteenth, is for buffers that wait to be used again, up to maxUnusedBytes.
	// Each is let go after one to two unusedIntervals.
	unusedShare, maxUnusedBytes, unusedInterval = 16, 64 << 20, time.Second
	// spareSockets is how many sockets beyond MaxConnections may be in their handshake, or be told of the limit.
	spareSockets = 1024
	// clientDrainTime is how long a handover waits for clients to close their sockets.
	clientDrainTime = 250 * time.Millisecond
)

// service is an engine and the protocols over it. A single node runs one for as long as it is open,
// and a member of a cluster one for each time that it leads.
type service struct {
	*Broker
	store   *store.Store
	engine  *engine.Engine
	sockets *transport.Server
	mqtt    *mqtt.Server
	stomp   *stomp.Server
	shovels *shovel.Supervisor
	// management serves the HTTP API and the web page. The ports with and without TLS share it, and so its marks and tickets.
	management http.Handler
	// handoffs has a listener for each protocol's flag, also for those that are off on this node.
	handoffs map[string]*handoffListener

	// running has the goroutines that end with stopped.
	running sync.WaitGroup
	stopped context.Context
	stop    context.CancelFunc
}

// openService leaves the store to the caller, who closes it after the service. Only a member
// of a cluster has a lease.
func (b *Broker) openService(st *store.Store, lease transport.Lease) (*service, error) {
	c := &b.config
	var holdsLease func(time.Time) bool
	if lease != nil {
		holdsLease = lease.Holds
	}
	sockets := &transport.Server{
		Logger: c.Logger, HandshakeTimeout: c.HandshakeTimeout, MaxSockets: c.MaxConnections + spareSockets,
		MaxStuckBytes: c.MemoryLimit / 4, Lease: lease,
	}
	e, err := engine.Open(st, engine.Config{
		Logger:              c.Logger,
		Node:                b.node.Name,
		HoldsLease:          holdsLease,
		Admin:               b.admin,
		AnonymousUser:       c.AnonymousUser,
		MaxMessageBytes:     int(c.MaxMessageSize),
		MaxTransactionBytes: int(min(maxTransactionBytes, c.MemoryLimit/4)),
		MaxConnections:      c.MaxConnections,
		MQTTSessionBytes:    c.MemoryLimit / 16,
		// A retained message is in memory twice, and twice more during a checkpoint.
		RetainedBytes: c.MemoryLimit / 16,
		IDBytes:       c.MemoryLimit / 4,
		TrackedBytes:  c.MemoryLimit / 4,
		CacheBytes:    min(maxCacheBytes, c.MemoryLimit/8),
		Budget:        sockets.SetBodyBudget(int(c.MemoryLimit / bodiesShare)),
	})
	if err != nil {
		return nil, err
	}
	s := &service{Broker: b, store: st, engine: e, handoffs: map[string]*handoffListener{}}
	s.stopped, s.stop = context.WithCancel(context.Background())
	s.sockets, sockets.Alarm, sockets.BlockedVhosts, sockets.LogPanic = sockets, e.Alarm, e.BlockedVhosts, e.LogPanic
	s.running.Go(func() { s.sockets.WatchConnections(s.stopped) })
	s.mqtt = &mqtt.Server{Engine: e, Logger: c.Logger}
	s.stomp = &stomp.Server{Engine: e, Logger: c.Logger, Version: Version}
	s.watchResources()
	age := func() { message.AgeUnusedMemory(int(min(c.MemoryLimit/unusedShare, maxUnusedBytes))) }
	s.running.Go(func() { age(); repeat(s.stopped, unusedInterval, nil, age) })
	sample := func() { e.SampleHistories(c.MemoryLimit / historiesShare) }
	s.running.Go(func() { sample(); repeat(s.stopped, stats.SampleInterval, nil, sample) })
	s.shovels = shovel.Start(e, shovel.Config{Logger: c.Logger, ClusterName: b.node.ClusterName(), MemoryBytes: c.MemoryLimit / shovelsShare})
	s.management = management.Proxied(web.Handler(&management.API{Engine: e, Shovels: s.shovels, Node: b.node, Logger: c.Logger}))
	for _, p := range b.endpoints() {
		if p.protocol != nil {
			listener := &handoffListener{clients: make(chan net.Conn), closed: make(chan struct{})}
			s.handoffs[p.flag] = listener
			s.running.Go(func() { p.protocol(s, listener) })
		}
	}
	b.service.Store(s)
	return s, nil
}

// shovelStatuses gives none while this node runs no engine.
func (b *Broker) shovelStatuses() []shovel.Status {
	if s := b.service.Load(); s != nil {
		return s.shovels.Statuses()
	}
	return nil
}

// Accept takes over a client that came by the listener with that flag.
func (s *service) Accept(flag string, client net.Conn) {
	if listener := s.handoffs[flag]; listener == nil || !listener.handOff(client) {
		_ = client.Close() // nothing was sent
	}
}

// Close tells the clients that the broker is stopping, hands over, and ends all use of the store.
func (s *service) Close() {
	s.service.CompareAndSwap(s, nil)
	s.stop()
	for _, listener := range s.handoffs {
		_ = listener.Close() // never fails
	}
	s.shovels.Close()
	s.engine.Stop()
	closed := make(chan struct{})
	s.Broker.running.Go(func() {
		s.sockets.Close(engine.ErrShutdown)
		close(closed)
	})
	select {
	case <-closed:
	case <-time.After(clientDrainTime):
	}
	s.running.Wait()
	s.engine.AwaitConnections()
	s.engine.Close()
}

// handoffListener is a listener for clients that were accepted elsewhere: on a port of this node, or of another.
type handoffListener struct {
	clients chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (l *handoffListener) handOff(client net.Conn) bool {
	select {
	case l.clients <- client:
		return true
	case <-l.closed:
		return false
	}
}

func (l *handoffListener) Accept() (net.Conn, error) {
	select {
	case client := <-l.clients:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *handoffListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr is no address: each client has the one that it came to.
func (l *handoffListener) Addr() net.Addr { return &net.TCPAddr{} }
