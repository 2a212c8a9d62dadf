package transport

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"
)

// acceptPause is the wait after a failed accept, which mostly means that file descriptors have run out.
const acceptPause = 50 * time.Millisecond

// Handler serves one client, and returns when it is done with it.
type Handler func(*Conn)

// Server runs a goroutine for each client socket, and ends them all on Close.
type Server struct {
	Logger *slog.Logger
	// HandshakeTime limits the time until a handler calls Conn.Established.
	HandshakeTime time.Duration
	// MaxSockets is where sockets are closed unanswered. It lies above the engine's limit on
	// connections, which clients are told of.
	MaxSockets int
	// Lease is nil outside a cluster.
	Lease Lease

	running sync.WaitGroup

	mu     sync.Mutex // guards the fields below
	conns  map[*Conn]struct{}
	closed bool
}

// Serve hands each socket from the listener to the handler, until the listener is closed.
func (s *Server) Serve(listener net.Listener, handle Handler) {
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.Logger.Warn("cannot accept a connection", "listener", listener.Addr(), "error", err)
			time.Sleep(acceptPause)
			continue
		}
		go s.Handle(socket, handle)
	}
}

// Handle serves one socket, and closes it.
func (s *Server) Handle(socket net.Conn, handle Handler) {
	c := newConn(socket, s.HandshakeTime)
	c.joinCluster(s.Lease)
	if !s.admit(c) {
		c.close()
		return
	}
	defer s.running.Done()
	handle(c)
	c.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

func (s *Server) admit(c *Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.conns) >= s.MaxSockets {
		return false
	}
	if s.conns == nil {
		s.conns = map[*Conn]struct{}{}
	}
	s.conns[c] = struct{}{}
	s.running.Add(1)
	return true
}

// Close disconnects every client for that reason, and waits for their handlers.
func (s *Server) Close(reason error) {
	s.mu.Lock()
	s.closed = true
	for c := range s.conns {
		c.Disconnect(reason)
	}
	s.mu.Unlock()
	s.running.Wait()
}
