// Package transport is a client's socket, whatever the protocol: listeners, read and write buffers, heartbeats,
// WebSocket, and back-pressure from alarms and memory budgets. An idle connection has one goroutine and no buffer.
package transport

import (
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// closeHandshakeTime is how long a client has to read the broker's close frame and to reply.
const closeHandshakeTime = 2 * time.Second

// Conn is a client's socket, and the engine.Client for it. Only the goroutine that serves it may read.
type Conn struct {
	server *Server
	socket net.Conn
	raw    syscall.RawConn // nil unless the socket is plain TCP
	In     ReadBuffer
	Out    WriteBuffer

	// engineConn is nil until the client has logged in.
	engineConn atomic.Pointer[engine.Connection]
	blocked    atomic.Bool
	charged    atomic.Int64
	ended      chan struct{}

	mu        sync.Mutex // guards changes to the fields below and to the socket's deadlines
	reason    error
	heartbeat *time.Timer
}

func (s *Server) newConn(socket net.Conn) *Conn {
	c := &Conn{server: s, socket: socket, ended: make(chan struct{})}
	if plain, ok := socket.(*net.TCPConn); ok {
		c.raw, _ = plain.SyscallConn() // without it, reads and writes take the general path
	}
	c.In.conn, c.In.tryRead = c, c.In.readReady
	c.Out.conn, c.Out.tryWrite, c.Out.changed.L = c, c.Out.writeReady, &c.Out.mu
	_ = socket.SetDeadline(time.Now().Add(s.HandshakeTimeout)) // fails only on a closed socket, as the next read will
	return c
}

// Established lifts the time limit on the handshake.
func (c *Conn) Established() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason == nil {
		_ = c.socket.SetDeadline(time.Time{})
	}
}

// Admitted is called when the client enters a vhost, whose alarms and memory limit apply from then on.
func (c *Conn) Admitted(engineConn *engine.Connection) {
	engineConn.ChargeMemory(c.charged.Load())
	c.engineConn.Store(engineConn)
}

// Disconnect makes reading fail from now on. The first reason is kept for Reason.
func (c *Conn) Disconnect(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason == nil {
		c.reason = reason
		close(c.ended)
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		_ = c.socket.SetWriteDeadline(time.Now().Add(closeHandshakeTime))
	}
}

// Reason gives why the connection was disconnected, or else the error that its reader met.
func (c *Conn) Reason(readErr error) error {
	select {
	case <-c.ended:
		return c.reason
	default:
		return readErr
	}
}

// BeginCloseHandshake allows a short time more to read and write, whatever has happened before.
func (c *Conn) BeginCloseHandshake() {
	c.Disconnect(net.ErrClosed)
	_ = c.socket.SetDeadline(time.Now().Add(closeHandshakeTime))
}

// Flush starts sending what is buffered.
func (c *Conn) Flush() { c.Out.Flush() }

// FlushSoon has another goroutine send what is buffered.
func (c *Conn) FlushSoon() { c.Out.flush(false) }

// Stats gives the connection's byte counts and state.
func (c *Conn) Stats() engine.ClientStats {
	return engine.ClientStats{BytesReceived: c.In.received.Load(), BytesSent: c.Out.sent.Load(), Blocked: c.blocked.Load()}
}

// tlsSocket is a socket with TLS, or one that relays a client's.
type tlsSocket interface{ ConnectionState() tls.ConnectionState }

// Peer describes the client, as far as the socket can. It is complete after the first read.
func (c *Conn) Peer(protocol string) engine.Peer {
	peer := engine.Peer{Protocol: protocol, Remote: addrPort(c.socket.RemoteAddr()), Local: addrPort(c.socket.LocalAddr())}
	if socket, ok := c.socket.(tlsSocket); ok {
		if state := socket.ConnectionState(); state.HandshakeComplete {
			peer.TLSVersion, peer.TLSCipher = tls.VersionName(state.Version), tls.CipherSuiteName(state.CipherSuite)
			if len(state.VerifiedChains) > 0 {
				peer.CertificateSubject = state.VerifiedChains[0][0].Subject.String()
			}
		}
	}
	return peer
}

func addrPort(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String()) // the zero value, for any other kind, is not loopback
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// ErrPanic ends a connection whose work has panicked.
var ErrPanic error = &engine.Error{Kind: engine.Unavailable, Text: "the broker failed while serving this connection; its log has the cause"}

// CatchPanic gives the result of work. If work panics, it logs why, disconnects the client and gives
// ErrPanic. Every goroutine that works for a connection uses it, so that a bug ends only that connection.
func (c *Conn) CatchPanic(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			peer := engine.Peer{Remote: addrPort(c.socket.RemoteAddr()), Local: addrPort(c.socket.LocalAddr())}
			c.server.LogPanic("a connection is closed after a panic", cause, "connection", peer.Name())
			err = ErrPanic
			c.Disconnect(err)
		}
	}()
	return work()
}
