package replica

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

// leaderWait is how long a new client waits for a leader, which is longer than an election takes.
const leaderWait = 5 * time.Second

// ErrNoLeader says that a client could not be passed on.
var ErrNoLeader = errors.New("the cluster has no leader that this node can reach")

// clientHead is what the leader would have seen of a client that had come to it directly.
type clientHead struct {
	Listener string         `json:"listener"`
	Remote   netip.AddrPort `json:"remote"`
	Local    netip.AddrPort `json:"local"`
	// TLSVersion is zero without TLS. Certificate is set only if it was verified.
	TLSVersion  uint16 `json:"tls_version,omitempty"`
	TLSCipher   uint16 `json:"tls_cipher,omitempty"`
	Certificate []byte `json:"certificate,omitempty"`
}

func describeClient(listener string, client net.Conn) *clientHead {
	head := &clientHead{Listener: listener}
	// The zero value, for any other kind of address, is not loopback.
	head.Remote, _ = netip.ParseAddrPort(client.RemoteAddr().String())
	head.Local, _ = netip.ParseAddrPort(client.LocalAddr().String())
	if secured, ok := client.(*tls.Conn); ok {
		state := secured.ConnectionState()
		head.TLSVersion, head.TLSCipher = state.Version, state.CipherSuite
		if len(state.VerifiedChains) > 0 {
			head.Certificate = state.VerifiedChains[0][0].Raw
		}
	}
	return head
}

// Route gives a client to this node's Service, or relays it to the leader's and returns when that
// is over. A client with TLS must have finished its handshake. After an error the client is
// untouched, and still the caller's.
func (n *Node) Route(listener string, client net.Conn) error {
	patience := time.NewTimer(leaderWait)
	defer patience.Stop()
	for {
		d := n.router.get()
		var retry <-chan time.Time
		if d.service != nil {
			d.service.Accept(listener, client)
			return nil
		} else if d.term != 0 && d.Name != n.self.Name {
			if n.relay(d, describeClient(listener, client), client) == nil {
				return nil
			}
			retry = time.After(redialPause)
		}
		select {
		case <-d.changed:
		case <-retry:
		case <-patience.C:
			return ErrNoLeader
		case <-n.stopping:
			return ErrNoLeader
		}
	}
}

func (n *Node) relay(d destination, head *clientHead, client net.Conn) error {
	leader, err := n.dial(d.valid, d.Peer, hello{Purpose: purposeRelay, Client: head})
	if err != nil {
		return err
	}
	defer leader.Close()
	defer context.AfterFunc(d.valid, func() { leader.Close() })()
	if err := readAnswer(patientConn{leader, leaderWait}); err != nil {
		return err
	}
	if err := leader.SetDeadline(time.Time{}); err != nil {
		return err
	}
	defer context.AfterFunc(d.valid, func() { client.Close() })()
	var upward sync.WaitGroup
	upward.Go(func() {
		// A client that has finished sending may still be owed answers.
		half, ok := leader.(interface{ CloseWrite() error })
		if err := pump(leader, client); !errors.Is(err, io.EOF) || !ok || half.CloseWrite() != nil {
			leader.Close()
		}
	})
	_ = pump(client, leader) // whatever ended it, both sides go
	client.Close()
	leader.Close()
	upward.Wait()
	return nil
}

var pumpBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pump copies until an error. It waits in a small buffer, so that an idle client costs little.
func pump(to io.Writer, from io.Reader) error {
	small := make([]byte, 2<<10)
	for {
		err := copyWhile(to, from, small, func(n int) bool { return n < len(small) })
		if err != nil {
			return err
		}
		large := pumpBuffers.Get().(*[64 << 10]byte)
		err = copyWhile(to, from, large[:], func(n int) bool { return n >= len(small) })
		if pumpBuffers.Put(large); err != nil {
			return err
		}
	}
}

func copyWhile(to io.Writer, from io.Reader, buffer []byte, goOn func(read int) bool) error {
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil || !goOn(n) {
			return err
		}
	}
}

// receiveClient takes a relayed client, once this node serves. It never relays one further.
func (n *Node) receiveClient(conn net.Conn, via Peer, head clientHead) error {
	client := &relayedConn{Conn: conn, head: head, release: func() bool { return false }}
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
	for patience := time.After(leaderWait); d.service == nil; d = n.router.get() {
		if d.Name != n.self.Name {
			return ErrNoLeader
		}
		select {
		case <-d.changed:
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
		client.release = context.AfterFunc(contact, func() { conn.Close() })
	}
	d.service.Accept(head.Listener, client)
	return nil
}

// relayedConn shows a client's own addresses and TLS, never those of the relay.
type relayedConn struct {
	net.Conn
	head    clientHead
	state   tls.ConnectionState
	release func() bool
}

func (c *relayedConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.head.Remote) }

func (c *relayedConn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.head.Local) }

func (c *relayedConn) ConnectionState() tls.ConnectionState { return c.state }

func (c *relayedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
