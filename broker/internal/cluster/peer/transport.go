// Package peer is the links between the nodes of a cluster: who they are, how they prove it, and what
// they say on the wire. It carries Raft's messages, and keeps asking each peer for its Status. It takes
// no decision.
package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"
)

// Config is what a Transport is made with.
type Config struct {
	Self    Peer
	Network Network
	Logger  *slog.Logger
	// Status gives this node's answer to a peer's probe. It must not block.
	Status func() Status
}

// Transport has a link to each known peer, and takes the connections that they make.
type Transport struct {
	config Config
	inbox  chan Message
	// running has all of the transport's goroutines, which end with ctx.
	ctx     context.Context
	running sync.WaitGroup

	mu    sync.Mutex // guards links
	links map[string]*Link
}

// NewTransport gives one that works until ctx ends.
func NewTransport(ctx context.Context, config Config) *Transport {
	return &Transport{config: config, inbox: make(chan Message, inboxLength), ctx: ctx}
}

// Handler serves a connection whose purpose is not the transport's own. The connection is closed
// afterwards, unless the handler has kept it.
type Handler func(conn net.Conn, hello Hello) (kept bool, err error)

// Serve starts to accept connections.
func (t *Transport) Serve(handle Handler) {
	t.running.Go(func() {
		for {
			conn, err := t.config.Network.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				t.config.Logger.Warn("cannot accept a peer", "error", err)
				Sleep(t.ctx, RedialPause)
				continue
			}
			t.running.Go(func() {
				if err := t.serveConn(conn, handle); err != nil {
					t.config.Logger.Debug("a peer's connection ended", "from", conn.RemoteAddr(), "error", err)
				}
			})
		}
	})
}

func (t *Transport) serveConn(conn net.Conn, handle Handler) (err error) {
	kept := false
	release := context.AfterFunc(t.ctx, func() { conn.Close() })
	defer func() {
		if release(); !kept {
			conn.Close()
		}
	}()
	var h Hello
	err = conn.SetDeadline(time.Now().Add(HelloTimeout))
	if err = errors.Join(err, readJSON(conn, &h), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	switch {
	case h.Version != wireVersion:
		return fmt.Errorf("%s speaks version %d between peers, and this node %d", h.From.Name, h.Version, wireVersion)
	case h.Purpose == PurposeRaft:
		return t.receiveMessages(conn, h.From)
	case h.Purpose == PurposeStatus:
		return t.answerProbes(conn)
	}
	kept, err = handle(conn, h)
	return err
}

// Call connects to a peer, says hello, and passes the connection to use. It closes the connection
// when use returns or ctx ends.
func (t *Transport) Call(ctx context.Context, to Peer, h Hello, use func(net.Conn) error) error {
	dialing, cancel := context.WithTimeout(ctx, HelloTimeout)
	conn, err := t.config.Network.Dial(dialing, to.Address)
	if cancel(); err != nil {
		return err
	}
	defer conn.Close()
	h.Version, h.From = wireVersion, t.config.Self
	if err := errors.Join(writeJSON(WithTimeout(conn, HelloTimeout), h), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return use(conn)
}

// Close follows the end of the context. It closes the network and waits for the goroutines.
func (t *Transport) Close() error {
	defer t.running.Wait()
	return t.config.Network.Close()
}

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
