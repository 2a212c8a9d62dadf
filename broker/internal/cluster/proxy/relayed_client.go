package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/bulktls"
	"github.com/warrenmq/warren/broker/internal/cluster/peer"
)

// A leader blames a relayed client for the end of its connection only if the relaying node closes
// the stream in good order. If that node stops, crashes, is cut off or is removed, the client is evicted.

// AcceptRelayed takes a client that another node relays, once this node serves. It never relays one further.
func (p *Proxy) AcceptRelayed(conn net.Conn, via peer.Peer, info peer.Client) error {
	client := &relayedClient{Conn: conn, proxy: p, via: via.Name, info: info, release: func() bool { return false }}
	client.state = tls.ConnectionState{HandshakeComplete: info.TLSVersion != 0, Version: info.TLSVersion, CipherSuite: info.TLSCipher}
	if info.Certificate != nil {
		certificate, err := x509.ParseCertificate(info.Certificate)
		if err != nil {
			return err
		}
		client.state.PeerCertificates = []*x509.Certificate{certificate}
		client.state.VerifiedChains = [][]*x509.Certificate{{certificate}}
	}
	d := p.destination()
	for timeout := time.After(leaderWait); !d.admits(); d = p.destination() {
		if d.Name != p.config.Self {
			return ErrNoLeader
		}
		select {
		case <-d.changed:
		case <-time.After(retryInterval):
		case <-d.valid.Done():
			return ErrNoLeader
		case <-timeout:
			return ErrNoLeader
		}
	}
	if err := peer.WriteAck(conn, true); err != nil {
		return err
	}
	// What a client behind a lost node holds must go to other consumers.
	if l := p.config.Transport.Link(via.Name); l != nil {
		contact, _ := l.Contact()
		client.release = context.AfterFunc(contact, client.evict)
	}
	p.relayed.Store(client, nil)
	d.service.Accept(info.Listener, client)
	return nil
}

// Evict ends the clients of a node that is draining.
func (p *Proxy) Evict(via peer.Peer) {
	for key := range p.relayed.Range {
		if client := key.(*relayedClient); client.via == via.Name {
			client.evict()
		}
	}
}

// relayedClient is the leader's side of a relay. It shows the client's own addresses and TLS, never those of the relay.
type relayedClient struct {
	net.Conn
	proxy   *Proxy
	via     string
	info    peer.Client
	state   tls.ConnectionState
	release func() bool

	mu         sync.Mutex // guards the fields below
	evicted    bool
	onEviction func()
}

func (c *relayedClient) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.info.Remote) }

func (c *relayedClient) LocalAddr() net.Addr {
	return RelayAddr{net.TCPAddrFromAddrPort(c.info.Local), c}
}

func (c *relayedClient) ConnectionState() tls.ConnectionState { return c.state }

func (c *relayedClient) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.evictIfBroken(err)
	return n, err
}

func (c *relayedClient) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.evictIfBroken(err)
	return n, err
}

// WriteBuffers is Write for several parts, which the link to a peer sends together.
func (c *relayedClient) WriteBuffers(parts net.Buffers) (int64, error) {
	n, err := bulktls.WriteBuffers(c.Conn, parts)
	c.evictIfBroken(err)
	return n, err
}

func (c *relayedClient) CloseWrite() error { return closeWrite(c.Conn) }

func (c *relayedClient) Close() error {
	c.release()
	c.proxy.relayed.Delete(c)
	return c.Conn.Close()
}

func (c *relayedClient) evictIfBroken(err error) {
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.evict()
	}
}

func (c *relayedClient) evict() {
	c.mu.Lock()
	notify := c.onEviction
	c.evicted = true
	c.mu.Unlock()
	if notify != nil {
		notify()
	}
}

// RelayAddr is the local address of a relayed client, and tells of the node that relays it.
type RelayAddr struct {
	*net.TCPAddr
	client *relayedClient
}

// OnNodeDown sets what is called, perhaps more than once, when that node stops or is lost. If that
// has happened already, the call comes at once. Nil sets nothing to be called.
func (a RelayAddr) OnNodeDown(notify func()) {
	c := a.client
	c.mu.Lock()
	evicted := c.evicted
	c.onEviction = notify
	c.mu.Unlock()
	if evicted && notify != nil {
		notify()
	}
}

// IsUnreachable reports whether that node has failed to answer lately.
func (a RelayAddr) IsUnreachable() bool {
	status, fresh := a.client.proxy.config.Transport.Status(a.client.via)
	return !fresh || time.Since(status.Asked) > 2*peer.ProbeInterval
}
