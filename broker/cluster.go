package broker

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/cluster/peer"
	"github.com/warrenmq/warren/broker/internal/cluster/proxy"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/broker/internal/web"
)

// shortSecretBytes is the length below which a peer secret may be guessed.
const shortSecretBytes = 16

const usageInterval = 2 * time.Second

// member is a broker's part in a cluster.
type member struct {
	*Broker
	node    *cluster.Node
	stopped context.Context
	// routing counts the clients that wait for a leader, or are relayed to one.
	routing atomic.Int64
}

func (b *Broker) runInCluster(options store.Options) error {
	c := &b.config
	peers, err := peer.Parse(c.Peers)
	if err != nil {
		return fmt.Errorf("--peers: %w", err)
	}
	recovery, err := cluster.ParseRecovery(c.RecoverFrom)
	if err != nil {
		return fmt.Errorf("--recover-from: %w", err)
	}
	secret, err := c.readPeerSecret()
	if err != nil {
		return err
	}
	var usage atomic.Pointer[node.Usage]
	started := make(chan struct{}) // a service asks this node of the cluster
	defer close(started)
	n, err := cluster.Start(cluster.Config{
		Name: c.Node, Peers: peers, JoinOnly: c.JoinOnly, Recovery: recovery, DataDir: c.DataDir, Store: options, Logger: c.Logger, OnFailure: b.fail,
		Listen: func(address string) (peer.Network, error) {
			network, err := peer.Listen(cmp.Or(c.PeerListen, address), secret)
			if err != nil {
				return nil, fmt.Errorf("opening the peer port (--peers, --peer-listen): %w", err)
			}
			c.Logger.Info("listening", "listener", "peers", "address", network.Addr().String())
			return network, nil
		},
		Serve: func(st *store.Store, lease *cluster.Lease) (proxy.Service, error) {
			<-started
			return b.openService(st, lease)
		},
		DiskFreeLimit: c.DiskFreeLimit, Usage: usage.Load,
	})
	if err != nil {
		return err
	}
	stopped, stop := context.WithCancel(context.Background())
	b.clusterNode.Store(n)
	// Peers are told the last sample, so that no answer to a peer waits for the system.
	sample := func() { usage.Store(b.node.Usage()) }
	sample()
	b.running.Go(func() { repeat(stopped, usageInterval, nil, sample) })
	b.closeData = func() error {
		stop()
		return n.Close()
	}
	b.serve((&member{Broker: b, node: n, stopped: stopped}).admit)
	return nil
}

func (c *Config) readPeerSecret() (string, error) {
	data, err := os.ReadFile(c.PeerSecret)
	if err != nil {
		return "", fmt.Errorf("reading --peer-secret: %w", err)
	}
	// The same secret may have been saved by another editor on each node.
	secret := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if secret == "" {
		return "", fmt.Errorf("--peer-secret: %s is empty", c.PeerSecret)
	} else if len(secret) < shortSecretBytes {
		c.Logger.Warn("the peer secret is short enough to guess; use 32 random characters or more", "file", c.PeerSecret)
	}
	return secret, nil
}

func (m *member) admit(flag string, client net.Conn) {
	if m.routing.Load() >= int64(m.config.MaxConnections+spareSockets) {
		_ = client.Close() // nothing was sent
		return
	}
	m.routing.Add(1)
	m.running.Go(func() {
		defer m.routing.Add(-1)
		err := m.finishTLS(client)
		if err == nil {
			err = m.node.Route(flag, client)
		}
		if err == nil {
			return
		}
		m.config.Logger.Info("turned a client away", "listener", flag, "client", client.RemoteAddr().String(), "reason", err)
		if errors.Is(err, proxy.ErrNoLeader) && (flag == "http" || flag == "https") {
			refuseRequest(client, fmt.Sprintf("%v: %s", err, m.node.Status().Problem))
		}
		_ = client.Close() // it is told no more
	})
}

// finishTLS ends TLS on this node, which has the certificate that the client expects.
func (m *member) finishTLS(client net.Conn) error {
	secured, ok := client.(interface{ HandshakeContext(context.Context) error })
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(m.stopped, m.config.HandshakeTimeout)
	defer cancel()
	return secured.HandshakeContext(ctx)
}

// refuseRequest answers one request with 503, as far as the client lets it.
func refuseRequest(client net.Conn, reason string) {
	_ = client.SetDeadline(time.Now().Add(time.Second))
	request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(client, httpHeaderBytes)))
	if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, request.Body)
	body, _ := json.Marshal(map[string]string{"error": "unavailable", "reason": reason})
	contentType := "application/json"
	if request.URL.Path == "/" {
		body, contentType = web.WaitingPage(reason), "text/html; charset=utf-8"
	}
	_, _ = fmt.Fprintf(client, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: %s\r\n"+
		"Connection: close\r\nContent-Length: %d\r\n\r\n%s", contentType, len(body), body)
}

var _ transport.ProxyAddr = proxy.RelayAddr{}

// closeEvictedWhenIdle lets the HTTP client of a stopping follower finish its request, as that of a stopping leader may.
func closeEvictedWhenIdle(client net.Conn, state http.ConnState) {
	relay, relayed := client.LocalAddr().(transport.ProxyAddr)
	switch {
	case relayed && state == http.StateIdle:
		relay.OnNodeDown(func() { _ = client.Close() }) // it is owed nothing
	case relayed && state == http.StateActive:
		relay.OnNodeDown(nil)
	}
}

// describeCluster waits for nothing, so it answers without a majority too.
func (b *Broker) describeCluster() node.Cluster {
	if n := b.clusterNode.Load(); n != nil {
		return n.Status()
	}
	name := b.config.nodeName()
	self := node.Member{Name: name, Role: node.RoleLeader, Reachable: true, Ready: true, LatestFormat: store.LatestFormat}
	return node.Cluster{Node: name, Leader: name, Format: store.LatestFormat, Peers: []string{name}, Members: []node.Member{self}}
}

// Recover turns the data folder of a cluster's last survivor into a single node's, which can then
// found a new cluster. It writes what it did to the report.
func Recover(dataDir string, report io.Writer) error {
	return cluster.Recover(dataDir, store.Options{}, report)
}
