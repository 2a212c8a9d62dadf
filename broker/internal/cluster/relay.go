package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// leaderWait is how long a new client waits for a leader, which is longer than an election takes.
	leaderWait = 5 * time.Second
	// lingerTime is how long one side of a relay has to finish once the other has.
	lingerTime = 2 * time.Second
	// dismissalTime limits a stopping node's wait for its clients. The leader gives them 2 s.
	dismissalTime = 3 * time.Second
)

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
		switch {
		case d.admits():
			d.service.Accept(listener, client)
			return nil
		case d.service != nil:
			retry = time.After(leaseRetry)
		case n.relaysTo(d):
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
		case <-n.dismissing:
			return ErrNoLeader
		}
	}
}

func (n *Node) relaysTo(d destination) bool { return d.term != 0 && d.Name != n.self.Name }

// dismissClients has the leader tell this node's clients that it stops, and waits for them to go.
// It asks again and again, for the sake of those that were just being passed on.
func (n *Node) dismissClients() {
	close(n.dismissing)
	ctx, cancel := context.WithTimeout(n.ctx, dismissalTime)
	defer cancel()
	for n.relays.Load() > 0 && ctx.Err() == nil {
		if d := n.router.get(); n.relaysTo(d) {
			if err := n.announceStop(ctx, d.Peer); err != nil {
				n.config.Logger.Debug("the leader cannot tell this node's clients that it stops", "error", err)
				n.router.drop()
			}
		}
		pause(ctx, redialPause)
	}
}

func (n *Node) announceStop(ctx context.Context, leader Peer) error {
	conn, err := n.dial(ctx, leader, hello{Purpose: purposeStop})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return readAnswer(conn)
}

// relay carries one client's bytes to the leader and back.
type relay struct {
	client, leader net.Conn
	link           *link
	term           uint64
	// ctx ends with the route, or soon after contact does.
	ctx, contact context.Context
	// led is the last time at which the leader is known to have led.
	led time.Time
}

func (n *Node) relay(d destination, head *clientHead, client net.Conn) (err error) {
	n.relays.Add(1)
	defer n.relays.Add(-1)
	r := &relay{client: client, link: n.links.get(d.Name), term: d.term, led: time.Now()}
	if r.link == nil || isClosed(n.dismissing) {
		return ErrNoLeader
	}
	var end context.CancelFunc
	r.ctx, end = context.WithCancel(d.valid)
	defer end()
	r.contact, _ = r.link.currentContact()
	defer context.AfterFunc(r.contact, end)()

	if r.leader, err = n.dial(r.ctx, d.Peer, hello{Purpose: purposeRelay, Client: head}); err != nil {
		return err
	}
	defer r.leader.Close()
	defer context.AfterFunc(r.ctx, func() { r.leader.Close() })()
	if err := readAnswer(patientConn{r.leader, leaderWait}); err != nil {
		return err
	}
	if err := r.leader.SetDeadline(time.Time{}); err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(r.ctx, func() { _ = client.SetWriteDeadline(time.Now()) })()
	defer context.AfterFunc(n.ctx, func() { r.leader.Close(); client.Close() })()
	r.run()
	return nil
}

// run reads each side to its end. Closing a socket with bytes unread would reset it, and the other
// side might never see the last words.
func (r *relay) run() {
	var upward sync.WaitGroup
	upward.Go(func() {
		// However the client ends, that is its own doing. It may still be owed answers.
		_ = pump(&forgivingWriter{to: r.leader, from: r.client}, r.client)
		if closeWrite(r.leader) != nil {
			r.leader.Close()
		}
	})
	if err := pump(&forgivingWriter{to: r.client, from: r.leader}, readerFunc(r.readLeader)); !errors.Is(err, io.EOF) {
		r.leader.Close()
	}
	linger(r.leader)
	if linger(r.client); closeWrite(r.client) != nil {
		r.client.Close()
	}
	upward.Wait()
}

// readLeader holds bytes back while there is no recent word that their sender leads. They may have
// waited in the network, or while this process stood still, and another leader may have delivered them.
func (r *relay) readLeader(into []byte) (int, error) {
	n, err := r.leader.Read(into)
	for n > 0 && time.Since(r.led) > staleTime {
		if led := r.link.lastLed(r.term); led.After(r.led) {
			r.led = led
		} else if !pause(r.ctx, leaseRetry) {
			break
		}
	}
	if r.ctx.Err() != nil || r.contact.Err() != nil {
		return 0, ErrNoLeader
	}
	return n, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

// forgivingWriter drops what it is given once a write has failed, and limits how long more can come.
type forgivingWriter struct {
	to, from net.Conn
	failed   bool
}

func (w *forgivingWriter) Write(data []byte) (int, error) {
	if !w.failed {
		if _, err := w.to.Write(data); err != nil {
			w.failed = true
			linger(w.from)
		}
	}
	return len(data), nil
}

func linger(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(lingerTime)) // fails only on a closed socket
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
