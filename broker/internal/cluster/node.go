// Package cluster runs etcd's Raft over the store's log, so that several nodes serve as one broker.
//
// Only the leader runs a service, on its own store. The others append what it writes, and their proxy
// relays clients to it. One goroutine, the loop, takes every decision. Whenever the store's memory may
// be ahead of what the cluster has agreed on, the loop closes the store and starts again from the disk,
// as after a crash. The links between nodes are in the package peer.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/store"
)

// Config is what a Node is started with.
type Config struct {
	Name string
	// Peers is the membership to work towards.
	Peers []peer.Peer
	// JoinOnly keeps an empty node from founding a cluster, because nodes outside Peers may hold the data.
	JoinOnly bool
	Recovery Recovery
	DataDir  string
	Store    store.Options
	Logger   *slog.Logger
	// Listen opens the peer port. It is given the address that the others know this node by.
	Listen func(address string) (peer.Network, error)
	// Serve is called each time this node comes to lead, with a store whose whole log is committed.
	// If leadership ends, nothing more commits in that store, and the service is closed.
	// The service may deliver only while the Lease holds.
	Serve func(*store.Store, *Lease) (proxy.Service, error)
	// DiskFreeLimit is the free disk below which publishers should wait for this node's sake.
	DiskFreeLimit int64
	// Usage, if set, gives what this node tells its peers of its process. It must not block.
	Usage func() *node.Usage
	// OnFailure is called at most once, when the node cannot go on. It must not call Close.
	OnFailure func(error)
}

// Node is one member of a cluster, or a node that waits to become one.
type Node struct {
	config    Config
	self      peer.Peer
	volume    *store.Volume
	transport *peer.Transport
	proxy     *proxy.Proxy

	// snapshots brings the loop those that other nodes send, and staging holds a token while one is coming in.
	snapshots chan *incomingSnapshot
	staging   chan struct{}

	// Only the loop uses these.
	state          state
	bootstrappedAt time.Time
	scrubbed       time.Time
	completeAt     time.Time  // when this node last had all that was confirmed
	superseded     superseded // set if state.Data says so

	mu        sync.Mutex  // guards the fields below
	own       peer.Status // as the loop last published it
	published time.Time

	// Close calls stop, which asks the loop to end.
	stopping context.Context
	stop     context.CancelFunc
	stopped  chan struct{} // the loop has ended
	err      error         // why it did
	// running has the goroutines that end with ctx, which outlasts the loop.
	running sync.WaitGroup
	ctx     context.Context
	cancel  context.CancelFunc
	close   func() error
}

// Start locks the data folder and opens the peer port. It waits for no other node.
func Start(config Config) (*Node, error) {
	n := &Node{config: config, snapshots: make(chan *incomingSnapshot), staging: make(chan struct{}, 1), stopped: make(chan struct{})}
	var network peer.Network
	var err error
	if n.volume, err = store.OpenVolume(config.DataDir, config.Store); err != nil {
		return nil, err
	}
	if err = n.loadState(); err == nil {
		network, err = config.Listen(n.self.Address)
	}
	if err != nil {
		return nil, errors.Join(err, n.volume.Close())
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.stopping, n.stop = context.WithCancel(n.ctx)
	n.close = sync.OnceValue(n.shutDown)
	n.transport = peer.NewTransport(n.ctx, peer.Config{Self: n.self, Network: network, Logger: config.Logger, Status: n.statusForPeer})
	n.proxy = proxy.New(n.ctx, proxy.Config{
		Self: n.self.Name, Transport: n.transport, Logger: config.Logger, LeaderlessTime: electionTicks * tickInterval, StaleTime: staleTime,
	})
	n.transport.Serve(n.servePeer)
	go func() {
		defer close(n.stopped)
		if n.err = n.run(); n.err != nil {
			config.OnFailure(n.err)
		}
	}()
	return n, nil
}

// Route gives a client to the leader, as Proxy.Route does.
func (n *Node) Route(listener string, client net.Conn) error { return n.proxy.Route(listener, client) }

func (n *Node) servePeer(conn net.Conn, h peer.Hello) (kept bool, err error) {
	switch {
	case h.Purpose == peer.PurposeSnapshot && h.Snapshot != nil:
		return false, n.receiveSnapshot(conn, *h.Snapshot)
	case h.Purpose == peer.PurposeRelay && h.Client != nil:
		err := n.proxy.AcceptRelayed(conn, h.From, *h.Client)
		return err == nil, err
	case h.Purpose == peer.PurposeDrain:
		n.proxy.Evict(h.From)
		return false, peer.WriteAck(peer.WithTimeout(conn, peer.HelloTimeout), true)
	}
	return false, fmt.Errorf("%s asks for %q, which this node does not know", h.From.Name, h.Purpose)
}

// Close stops the node. A leader first closes its service and hands over, and a follower has its clients told.
// A follower without which the leader has no majority waits a little, in case that is about to hand over.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.proxy.Drain() // the loop goes on meanwhile, for the confirms that the clients are owed
	n.stop()
	<-n.stopped
	n.cancel()
	err := n.transport.Close()
	n.running.Wait()
	return errors.Join(n.err, err, n.volume.Close())
}

func (n *Node) isStopping() bool { return n.stopping.Err() != nil }

// run is the loop. Each round starts from what is on the disk.
func (n *Node) run() error {
	for !n.isStopping() {
		var err error
		if n.state.Data == peer.DataMember {
			err = n.runAsMember()
		} else {
			err = n.waitToJoin()
		}
		if isDataLoss(err) && n.state.Data == peer.DataMember && !n.state.isOnlyVoter() {
			err = n.abandonIdentity(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
