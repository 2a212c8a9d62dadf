package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster/peer"
)

// lingerTime is how long one side of a relay has to finish once the other has.
const lingerTime = 2 * time.Second

// relay is a follower's side: it carries one client's bytes to the leader and back.
type relay struct {
	client, leader net.Conn
	link           *peer.Link
	term           uint64
	// ctx ends when the leader changes, or soon after contact does.
	ctx, contact context.Context
	// led is the last time at which the leader is known to have led.
	led       time.Time
	staleTime time.Duration
}

func (p *Proxy) relay(d destination, listener string, client net.Conn) error {
	p.relays.Add(1)
	defer p.relays.Add(-1)
	r := &relay{client: client, link: p.config.Transport.Link(d.Name), term: d.Term, led: time.Now(), staleTime: p.config.StaleTime}
	if r.link == nil || p.IsDraining() {
		return ErrNoLeader
	}
	var end context.CancelFunc
	r.ctx, end = context.WithCancel(d.valid)
	defer end()
	r.contact, _ = r.link.Contact()
	defer context.AfterFunc(r.contact, end)()
	hello := peer.Hello{Purpose: peer.PurposeRelay, Client: describeClient(listener, client)}
	return p.config.Transport.Call(r.ctx, d.Peer, hello, func(leader net.Conn) error {
		if err := peer.ReadAck(peer.WithTimeout(leader, leaderWait)); err != nil {
			return err
		}
		if err := leader.SetDeadline(time.Time{}); err != nil {
			return err
		}
		defer client.Close()
		defer context.AfterFunc(r.ctx, func() { _ = client.SetWriteDeadline(time.Now()) })()
		defer context.AfterFunc(p.ctx, func() { leader.Close(); client.Close() })()
		r.leader = leader
		r.run()
		return nil
	})
}

func describeClient(listener string, conn net.Conn) *peer.Client {
	client := &peer.Client{Listener: listener}
	// The zero value, for any other kind of address, is not loopback.
	client.Remote, _ = netip.ParseAddrPort(conn.RemoteAddr().String())
	client.Local, _ = netip.ParseAddrPort(conn.LocalAddr().String())
	if secured, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		state := secured.ConnectionState()
		client.TLSVersion, client.TLSCipher = state.Version, state.CipherSuite
		if len(state.VerifiedChains) > 0 {
			client.Certificate = state.VerifiedChains[0][0].Raw
		}
	}
	return client
}

// run reads each side to its end. Closing a socket with bytes unread would reset it, and the other
// side might never see the last bytes that it was sent.
func (r *relay) run() {
	var toLeader sync.WaitGroup
	toLeader.Go(func() {
		// However the client ends, that is its own doing. It may still be owed answers.
		_ = forward(r.leader, r.client, r.client.Read)
		if closeWrite(r.leader) != nil {
			r.leader.Close()
		}
	})
	if err := forward(r.client, r.leader, r.readLeader); !errors.Is(err, io.EOF) {
		r.leader.Close()
	}
	linger(r.leader)
	if linger(r.client); closeWrite(r.client) != nil {
		r.client.Close()
	}
	toLeader.Wait()
}

// readLeader holds bytes back while there is no recent word that their sender leads. They may have
// waited in the network, or while this process stood still, and another leader may have delivered them.
func (r *relay) readLeader(into []byte) (int, error) {
	n, err := r.leader.Read(into)
	for n > 0 && time.Since(r.led) > r.staleTime {
		if led := r.link.LastLed(r.term); led.After(r.led) {
			r.led = led
		} else if !peer.Sleep(r.ctx, retryInterval) {
			break
		}
	}
	if r.ctx.Err() != nil || r.contact.Err() != nil {
		return 0, ErrNoLeader
	}
	return n, err
}

const largeBufferBytes = 256 << 10

var largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}

// forward copies what read gives of one connection to another, and returns read's error. Once a write
// has failed it drops the rest, for at most lingerTime. It waits in a small buffer, so that an idle
// client costs little, and borrows a large one while much comes.
func forward(to, from net.Conn, read func([]byte) (int, error)) (err error) {
	small, failed := make([]byte, 2<<10), false
	copyOnce := func(buffer []byte) (busy bool) {
		var n int
		if n, err = read(buffer); n > 0 && !failed {
			if _, err := to.Write(buffer[:n]); err != nil {
				failed = true
				linger(from)
			}
		}
		return err == nil && n >= len(small)
	}
	for err == nil {
		if copyOnce(small) {
			large := largeBuffers.Get().(*[largeBufferBytes]byte)
			for busy := true; busy; {
				busy = copyOnce(large[:])
			}
			largeBuffers.Put(large)
		}
	}
	return err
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
