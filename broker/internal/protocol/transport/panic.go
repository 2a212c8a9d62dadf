package transport

import (
	"runtime/debug"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// ErrPanic ends a connection whose work has panicked.
var ErrPanic error = &engine.Error{Kind: engine.Unavailable, Text: "the broker failed while serving this connection; its log has the cause"}

// CatchPanic gives the result of work. If work panics, it logs why, disconnects the client and gives
// ErrPanic. Every goroutine that works for a connection uses it, so that a bug ends only that connection.
func (c *Conn) CatchPanic(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.server.Logger.Error("a connection is closed after a panic", "connection", c.name(), "panic", cause, "stack", string(debug.Stack()))
			if c.server.CountPanic != nil {
				c.server.CountPanic()
			}
			err = ErrPanic
			c.Disconnect(err)
		}
	}()
	return work()
}

func (c *Conn) name() string {
	peer := engine.Peer{Remote: addrPort(c.socket.RemoteAddr()), Local: addrPort(c.socket.LocalAddr())}
	return peer.Name()
}
