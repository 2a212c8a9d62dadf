// Package proxy gets each client to the leader, whichever node it connected to. A follower relays the
// client's bytes without reading them, and the leader serves it as if it had come directly.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
)

const (
	// leaderWait is how long a new client waits for a leader, which is longer than an election takes.
	leaderWait = 5 * time.Second
	// retryInterval is how often whoever waits for a lease, or for word from the leader, looks again.
	retryInterval = 10 * time.Millisecond
	// drainTime limits a stopping node's wait for its clients. The leader gives them 2 s.
	drainTime = 3 * time.Second
)

// ErrNoLeader says that a client could not be passed on.
var ErrNoLeader = errors.New("the cluster has no leader that this node can reach")

// Service is what a leader runs on its store.
type Service interface {
	// Accept takes over a client that came by the listener of that name, on any node.
	Accept(listener string, client net.Conn)
	// Close ends all clients and all use of the store.
	Close()
}

// Config is what a Proxy is made with.
type Config struct {
	Self      string
	Transport *peer.Transport
	Logger    *slog.Logger
	// LeaderlessTime is how long relayed clients outlast all word from their leader.
	LeaderlessTime time.Duration
	// StaleTime is how long word that a node leads counts as recent.
	StaleTime time.Duration
}

// Proxy is told by Raft's goroutine who leads, and passes that on to the goroutines of clients.
type Proxy struct {
	config     Config
	ctx        context.Context
	draining   context.Context // ends with Drain
	startDrain context.CancelFunc
	// relays counts the clients that this node passes to a leader, and relayed is the set of each
	// *relayedClient that others have passed to it.
	relays  atomic.Int64
	relayed sync.Map

	mu         sync.Mutex // guards the fields below
	current    destination
	invalidate context.CancelFunc
	lastKnown  time.Time
}

// Leader is a leader in one term. The zero value is none.
type Leader struct {
	peer.Peer
	Term uint64
}

// destination is where clients go at one moment.
type destination struct {
	Leader
	// service and leaseHolds are set if this node leads, and serves.
	service    Service
	leaseHolds func(now time.Time) bool
	// valid ends when the leader changes, and changed is closed when anything here does.
	valid   context.Context
	changed chan struct{}
}

// admits keeps a leader that may have been replaced from showing its old queues to a new client.
func (d destination) admits() bool { return d.service != nil && d.leaseHolds(time.Now()) }

// New gives a proxy that knows no leader. All relays end with ctx.
func New(ctx context.Context, config Config) *Proxy {
	p := &Proxy{config: config, ctx: ctx, current: destination{changed: make(chan struct{})}, invalidate: func() {}}
	p.draining, p.startDrain = context.WithCancel(ctx)
	p.ForgetLeader()
	return p
}

func (p *Proxy) destination() destination {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

// SetLeader ends the relays to any other. A short time without a leader, as when a heartbeat is late, ends none.
func (p *Proxy) SetLeader(leader Leader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if leader != (Leader{}) {
		p.lastKnown = time.Now()
	} else if time.Since(p.lastKnown) < p.config.LeaderlessTime {
		return
	}
	if leader != p.current.Leader {
		p.replaceLeader(leader)
	}
}

// ForgetLeader ends all relays at once.
func (p *Proxy) ForgetLeader() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replaceLeader(Leader{})
}

// StartServing sends clients to this node's Service while its lease holds, unless the leadership that opened it is over.
func (p *Proxy) StartServing(as Leader, service Service, leaseHolds func(now time.Time) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.Leader == as {
		p.current.service, p.current.leaseHolds = service, leaseHolds
		p.announce()
	}
}

// StopServing sends no more clients to a Service.
func (p *Proxy) StopServing(service Service) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.service == service {
		p.current.service = nil
		p.announce()
	}
}

// IsServing reports whether clients go to a Service on this node.
func (p *Proxy) IsServing() bool { return p.destination().service != nil }

// replaceLeader and announce need mu.
func (p *Proxy) replaceLeader(leader Leader) {
	p.invalidate()
	p.current.Leader, p.current.service = leader, nil
	p.current.valid, p.invalidate = context.WithCancel(p.ctx)
	p.announce()
}

func (p *Proxy) announce() {
	close(p.current.changed)
	p.current.changed = make(chan struct{})
}

func (p *Proxy) relaysTo(d destination) bool { return d.Term != 0 && d.Name != p.config.Self }

// Route gives a client to this node's Service, or relays it to the leader's and returns when that
// is over. A client with TLS must have finished its handshake. After an error the client is
// untouched, and still the caller's.
func (p *Proxy) Route(listener string, client net.Conn) error {
	timeout := time.NewTimer(leaderWait)
	defer timeout.Stop()
	for {
		d := p.destination()
		var retry <-chan time.Time
		switch {
		case d.admits():
			d.service.Accept(listener, client)
			return nil
		case d.service != nil:
			retry = time.After(retryInterval)
		case p.relaysTo(d):
			if p.relay(d, listener, client) == nil {
				return nil
			}
			retry = time.After(peer.RedialPause)
		}
		select {
		case <-d.changed:
		case <-retry:
		case <-timeout.C:
			return ErrNoLeader
		case <-p.draining.Done():
			return ErrNoLeader
		}
	}
}

// Drain relays no more clients, has the leader tell those of this node that it stops, and waits for
// them to go. It asks again and again, for the sake of those that were just being passed on.
func (p *Proxy) Drain() {
	p.startDrain()
	ctx, cancel := context.WithTimeout(p.ctx, drainTime)
	defer cancel()
	for p.relays.Load() > 0 && ctx.Err() == nil {
		if d := p.destination(); p.relaysTo(d) {
			err := p.config.Transport.Call(ctx, d.Peer, peer.Hello{Purpose: peer.PurposeDrain}, func(conn net.Conn) error { return peer.ReadAck(conn) })
			if err != nil {
				p.config.Logger.Debug("the leader cannot tell this node's clients that it stops", "error", err)
				p.ForgetLeader()
			}
		}
		peer.Sleep(ctx, peer.RedialPause)
	}
}

// IsDraining reports whether Drain has been called.
func (p *Proxy) IsDraining() bool { return p.draining.Err() != nil }
