// Package cluster runs etcd's Raft over the store's log, so that several nodes serve as one broker.
//
// Only the leader runs a Service, on its own store; the others append what it writes, and relay
// their clients to it. One goroutine, the loop, takes every decision. Whenever the store's memory
// may be ahead of what the cluster has agreed on, the loop closes the store and starts again from
// the disk, as after a crash. docs/replication.md has the rules and their reasons.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Service is what a leader runs on its store.
type Service interface {
	// Accept takes over a client that came by the listener of that name, on any node.
	Accept(listener string, client net.Conn)
	// Close ends all clients and all use of the store.
	Close()
}

// Config is what a Node is started with.
type Config struct {
	Name string
	// Peers is the membership to work towards.
	Peers   []Peer
	DataDir string
	Store   store.Options
	Logger  *slog.Logger
	// Listen opens the peer port. It is given the address that the others know this node by.
	Listen func(address string) (Network, error)
	// Serve is called each time this node comes to lead, with a store whose whole log is committed.
	// If leadership ends, nothing more commits in that store, and the Service is closed.
	// The Service may deliver only while the Lease holds.
	Serve func(*store.Store, *Lease) (Service, error)
	// DiskFreeLimit is the free disk below which publishers should wait for this node's sake.
	DiskFreeLimit int64
	// Usage, if set, gives what this node tells its peers of its process. It must not block.
	Usage func() *node.Usage
	// OnFailure is called at most once, when the node cannot go on. It must not call Close.
	OnFailure func(error)
}

// Node is one member of a cluster, or a node that waits to become one.
type Node struct {
	config  Config
	self    Peer
	volume  *store.Volume
	network Network
	links   links
	router  router
	// relays counts the clients that this node passes to a leader, and relayed is the set of each
	// *relayedConn that others have passed to it.
	relays  atomic.Int64
	relayed sync.Map

	// What other goroutines bring to the loop.
	inbox   chan envelope
	offers  chan *offer
	staging chan struct{} // holds a token while a snapshot is coming in

	// The loop's own.
	state     state
	foundedAt time.Time
	scrubbed  time.Time

	mu        sync.Mutex // guards the fields below
	own       report
	published time.Time

	// A node that stops first dismisses its clients. Meanwhile the loop goes on, for their confirms.
	dismissing chan struct{}
	stopping   chan struct{}
	stopped    chan struct{} // the loop has ended
	err        error         // why it did
	// running has the goroutines that end with ctx, which outlasts the loop.
	running sync.WaitGroup
	ctx     context.Context
	cancel  context.CancelFunc
	close   func() error
}

// Start locks the data folder and opens the peer port. It waits for no other node.
func Start(config Config) (*Node, error) {
	n := &Node{
		config:     config,
		inbox:      make(chan envelope, inboxLength),
		offers:     make(chan *offer),
		staging:    make(chan struct{}, 1),
		dismissing: make(chan struct{}),
		stopping:   make(chan struct{}),
		stopped:    make(chan struct{}),
	}
	var err error
	if n.volume, err = store.OpenVolume(config.DataDir, config.Store); err != nil {
		return nil, err
	}
	if err = n.loadState(); err == nil {
		n.network, err = config.Listen(n.self.Address)
	}
	if err != nil {
		return nil, errors.Join(err, n.volume.Close())
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.links.node, n.close = n, sync.OnceValue(n.shutDown)
	n.router.init(n.ctx)
	n.running.Go(n.acceptPeers)
	go func() {
		defer close(n.stopped)
		if n.err = n.run(); n.err != nil {
			config.OnFailure(n.err)
		}
	}()
	return n, nil
}

// Close stops the node. A leader first closes its Service and hands over, and a follower has its clients told.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.dismissClients()
	close(n.stopping)
	<-n.stopped
	n.cancel()
	err := n.network.Close()
	n.running.Wait()
	return errors.Join(n.err, err, n.volume.Close())
}

func (n *Node) isStopping() bool { return isClosed(n.stopping) }

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// run is the loop. Each round starts from what is on the disk.
func (n *Node) run() error {
	for !n.isStopping() {
		var err error
		if n.state.Standing == standingMember {
			err = n.takePart()
		} else {
			err = n.waitToJoin()
		}
		if isLoss(err) && n.state.Standing == standingMember && !n.state.isAlone() {
			err = n.forget(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
