package transport

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// Lease is a leader's right to deliver messages. It may expire while a delivery is buffered, for
// example if the process is paused, so it is checked again before each write.
type Lease interface {
	// Holds must not block.
	Holds(now time.Time) bool
	// Await waits for an expired lease to be renewed, and reports false if the leadership is lost.
	Await() bool
}

// ProxyAddr is the local address of a client that is proxied by another node. It is an address because
// WebSocket and HTTP wrap the socket, and pass on little else.
type ProxyAddr interface {
	// OnNodeDown sets what is called when that node stops or is lost, before any read or write
	// fails for that reason. If that has happened already, the call comes at once.
	OnNodeDown(func())
	// IsUnreachable reports whether that node has not been heard from lately.
	IsUnreachable() bool
}

// MarkDelivery says, inside Append, that a message is being added, which needs the lease. AppendBody implies it.
func (o *WriteBuffer) MarkDelivery() { o.pending.hasDelivery = true }

func (o *WriteBuffer) mayWrite(b *output) bool {
	return o.lease == nil || !b.hasDelivery || o.lease.Holds(time.Now())
}

// writeUnderLease fails if the output has messages that another leader may have delivered by now.
func (o *WriteBuffer) writeUnderLease(b *output) error {
	if !o.mayWrite(b) && !o.lease.Await() {
		return engine.ErrShutdown
	}
	return o.write(b)
}

// joinCluster must come before the connection is used.
func (c *Conn) joinCluster(lease Lease) {
	c.Out.lease = lease
	if relay, ok := c.socket.LocalAddr().(ProxyAddr); ok {
		relay.OnNodeDown(func() { c.Disconnect(engine.ErrShutdown) })
	}
}

// missedHeartbeatsError does not blame a client for the silence of the node that relays it.
func (c *Conn) missedHeartbeatsError() error {
	if relay, ok := c.socket.LocalAddr().(ProxyAddr); ok && relay.IsUnreachable() {
		return engine.ErrShutdown
	}
	return ErrMissedHeartbeats
}
