package cluster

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
)

// A leader blames a relayed client for the end of its connection only if the relaying node closes
// the stream in good order. If that node stops, crashes, is cut off or is removed, the client is evicted.

// receiveClient takes a relayed client, once this node serves. It never relays one further.
func (n *Node) receiveClient(conn net.Conn, via Peer, head clientHead) error {
	client := &relayedConn{Conn: conn, node: n, via: via.Name, head: head, release: func() bool { return false }}
	client.state = tls.ConnectionState{HandshakeComplete: head.TLSVersion != 0, Version: head.TLSVersion, CipherSuite: head.TLSCipher}
	if head.Certificate != nil {
		certificate, err := x509.ParseCertificate(head.Certificate)
		if err != nil {
			return err
		}
		client.state.PeerCertificates = []*x509.Certificate{certificate}
		client.state.VerifiedChains = [][]*x509.Certificate{{certificate}}
	}
	d := n.router.get()
	for patience := time.After(leaderWait); !d.admits(); d = n.router.get() {
		if d.Name != n.self.Name {
			return ErrNoLeader
		}
		select {
		case <-d.changed:
		case <-time.After(leaseRetry):
		case <-d.valid.Done():
			return ErrNoLeader
		case <-patience:
			return ErrNoLeader
		}
	}
	if err := writeAnswer(conn, true); err != nil {
		return err
	}
	// What a client behind a lost node holds must go to other consumers.
	if l := n.links.get(via.Name); l != nil {
		contact, _ := l.currentContact()
		client.release = context.AfterFunc(contact, client.evict)
	}
	n.relayed.Store(client, nil)
	d.service.Accept(head.Listener, client)
	return nil
}

// evictClients ends the clients of a node that is stopping.
func (n *Node) evictClients(via Peer) {
	for key := range n.relayed.Range {
		if client := key.(*relayedConn); client.via == via.Name {
			client.evict()
		}
	}
}

// relayedConn shows a client's own addresses and TLS, never those of the relay.
type relayedConn struct {
	net.Conn
	node    *Node
	via     string
	head    clientHead
	state   tls.ConnectionState
	release func() bool

	mu         sync.Mutex // guards the fields below
	evicted    bool
	onEviction func()
}

func (c *relayedConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.head.Remote) }

func (c *relayedConn) LocalAddr() net.Addr {
	return RelayAddr{net.TCPAddrFromAddrPort(c.head.Local), c}
}

func (c *relayedConn) ConnectionState() tls.ConnectionState { return c.state }

func (c *relayedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.evictIfBroken(err)
	return n, err
}

func (c *relayedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.evictIfBroken(err)
	return n, err
}

func (c *relayedConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *relayedConn) Close() error {
	c.release()
	c.node.relayed.Delete(c)
	return c.Conn.Close()
}

func (c *relayedConn) evictIfBroken(err error) {
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.evict()
	}
}

func (c *relayedConn) evict() {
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
	client *relayedConn
}

// OnEviction sets what is called, perhaps more than once, when that node stops or is lost. If that
// has happened already, the call comes at once. Nil sets nothing to be called.
func (a RelayAddr) OnEviction(notify func()) {
	c := a.client
	c.mu.Lock()
	evicted := c.evicted
	c.onEviction = notify
	c.mu.Unlock()
	if evicted && notify != nil {
		notify()
	}
}

// IsSilent reports whether that node has failed to answer lately.
func (a RelayAddr) IsSilent() bool {
	r, err := a.client.node.links.lastPoll(a.client.via)
	return err != nil || time.Since(r.asked) > 2*pollInterval
}
