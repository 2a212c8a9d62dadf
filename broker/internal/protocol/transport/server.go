package transport

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// acceptPause is the wait after a failed accept, which mostly means that file descriptors have run out.
const acceptPause = 50 * time.Millisecond

// Handler serves one client, and returns when it is done with it.
type Handler func(*Conn)

// Server runs a goroutine for each client socket, and ends them all on Close.
type Server struct {
	Logger *slog.Logger
	// HandshakeTimeout limits the time until a handler calls Conn.Established.
	HandshakeTimeout time.Duration
	// MaxSockets is the number above which a socket is closed with no reply. It is higher than the
	// engine's limit on connections, so that clients can be told of that limit.
	MaxSockets int
	// Lease is nil outside a cluster.
	Lease Lease
	// Alarm gives the alarm of the whole broker, or nil. BlockedVhosts, if set, counts the vhosts that have their own.
	Alarm         func() *engine.Alarm
	BlockedVhosts func() engine.BlockedVhosts
	// LogPanic is the engine's, for the panics that Conn.CatchPanic catches.
	LogPanic func(what string, cause any, where ...any)
	// MaxStuckBytes is what connections that do not move may hold during a memory alarm. See WatchConnections.
	MaxStuckBytes int64

	// receiving and sending are set up by SetBodyBudget.
	receiving receiveBudget
	sending   sendBudget

	running sync.WaitGroup
	charged atomic.Int64 // the sum of Conn.ChargeMemory

	mu     sync.Mutex                   // guards the fields below
	conns  map[*Conn]context.CancelFunc // the function shortens the connection's linger time
	closed bool
}

// SetBodyBudget must come before the first socket. It sets how many bytes of large bodies may be in flight
// in each direction, and gives the budget in which the engine reserves room before it delivers one.
func (s *Server) SetBodyBudget(bytes int) engine.Budget {
	s.receiving.limit, s.sending.limit = max(bytes, 1), max(bytes, 1)
	s.sending.pins, s.sending.requests = map[bodyID]int{}, map[any]*waiter{}
	return &s.sending
}

// BudgetWaiters counts the connections that wait to send a large body, and the queues and gets that wait to deliver one.
func (s *Server) BudgetWaiters() (incoming, outgoing int) {
	return s.receiving.waiterCount(), s.sending.waiterCount()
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
	stopping, shortenLinger := context.WithCancel(context.Background())
	defer shortenLinger()
	c := s.newConn(socket)
	c.joinCluster(s.Lease)
	if !s.register(c, shortenLinger) {
		_ = socket.Close() // at once, since to linger would keep one more socket open
		return
	}
	defer s.running.Done()
	_ = c.CatchPanic(func() error {
		handle(c)
		return nil
	})
	c.ChargeMemory(-int(c.charged.Load()))
	s.receiving.resize(c, 0)
	c.closeGracefully(stopping)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

func (s *Server) register(c *Conn, shortenLinger context.CancelFunc) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.conns) >= s.MaxSockets {
		return false
	}
	if s.conns == nil {
		s.conns = map[*Conn]context.CancelFunc{}
	}
	s.conns[c] = shortenLinger
	s.running.Add(1)
	return true
}

func (s *Server) all() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// Close disconnects every client for that reason, and waits for their handlers.
func (s *Server) Close(reason error) {
	s.mu.Lock()
	s.closed = true
	for c, shortenLinger := range s.conns {
		c.Disconnect(reason)
		shortenLinger()
	}
	s.mu.Unlock()
	s.running.Wait()
}
