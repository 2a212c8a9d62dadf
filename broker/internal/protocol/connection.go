// Package protocol has what AMQP 0-9-1, AMQP 1.0, MQTT and STOMP all do in the same way: a connection's
// life cycle, batching for the engine, assembling large bodies, pending confirms, addresses and SASL.
//
// Each protocol has a folder below this one for its wire format and its state, with the same file names for
// the same jobs: connection.go reads frames, publisher.go takes messages in, confirms.go tells the publisher
// that they are stored, consumer.go subscribes, and delivery.go sends messages out and settles them.
package protocol

import (
	"errors"
	"io"
	"log/slog"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// ErrClientClosed is the reason for a connection's end when the client has closed it as its protocol asks.
var ErrClientClosed = errors.New("the client closed the connection")

// Server is the broker as every protocol sees it.
type Server struct {
	Engine  *engine.Engine
	Logger  *slog.Logger
	Version string
	// Node is the broker's name, which also stands in for the cluster's name until that is set.
	Node string
	// Leader is the name of this node, which serves every client, and Members gives those of the whole cluster.
	Leader  string
	Members func() []string
}

// Connection joins a client's socket to the engine. Each protocol embeds one in its own connection, and
// only one goroutine at a time may use it. Extra is what that protocol adds to a Batch.
type Connection[Extra any] struct {
	Server
	Socket *transport.Conn
	Peer   engine.Peer
	// EngineConn is nil until the client has entered a vhost.
	EngineConn *engine.Connection

	// Batch is nil while the connection waits, so that an idle one holds none.
	Batch       *Batch[Extra]
	batches     *sync.Pool
	handleBatch func(*Batch[Extra]) error

	// unfinishedBytes is the size of the bodies that are still arriving. roomNeeded is the capacity of
	// the large ones among them, and roomReserved is what the broker's budget has granted so far.
	unfinishedBytes, roomNeeded, roomReserved int
	// lastBodyBytes is a little more than the last Body had.
	lastBodyBytes int
}

// Init comes before any other method. All connections of one protocol share the pool of batches.
// handleBatch hands a batch to the engine, queues its confirms and empties its Extra.
func (c *Connection[Extra]) Init(s Server, socket *transport.Conn, batches *sync.Pool, handleBatch func(*Batch[Extra]) error) {
	c.Server, c.Socket, c.batches, c.handleBatch = s, socket, batches, handleBatch
}

// Run calls a protocol's read loop, and gives the reason why the connection ends.
func (c *Connection[Extra]) Run(loop func() error) error {
	err := c.Socket.CatchPanic(loop)
	if errors.Is(err, ErrClientClosed) {
		return err
	}
	return c.Socket.Reason(err)
}

// Connect enters a vhost, which ends the handshake and its time limit.
func (c *Connection[Extra]) Connect(identity engine.Identity, vhost string) (err error) {
	if c.EngineConn, err = c.Engine.Connect(identity, vhost, c.Peer, c.Socket); err == nil {
		c.Socket.Established()
		c.Socket.Out.OnRoom(c.EngineConn.Resume)
	}
	return err
}

// WaitForClient sends what is buffered, and blocks while the client leaves too many replies unread.
func (c *Connection[Extra]) WaitForClient() { c.Socket.Out.WaitForClient(c.Engine.MaxMessageBytes()) }

// Fill waits for more bytes from the client. It finishes the batch first, since that points into the read buffer.
func (c *Connection[Extra]) Fill() error { return c.FillFrame(0) }

// FillFrame is Fill for a protocol that knows the size of the frame that has begun to arrive.
func (c *Connection[Extra]) FillFrame(size int) error {
	if err := c.FinishBatch(); err != nil {
		return err
	}
	c.WaitForClient()
	// TLS and WebSocket buffer bytes of their own, which a client that has been disconnected must not get to use.
	if err := c.Socket.Reason(nil); err != nil {
		return err
	}
	return c.Socket.In.FillFrame(size)
}

// WaitForAlarm blocks a publisher until the alarm is cleared, and frees the connection's buffers meanwhile.
func (c *Connection[Extra]) WaitForAlarm(alarm *engine.Alarm) error {
	if err := c.FinishBatch(); err != nil {
		return err
	}
	c.Socket.In.Shrink()
	return c.Socket.WaitUntilCleared(alarm)
}

// LeaveVhost requeues the unacknowledged deliveries and deletes the exclusive queues. If graceful, it then
// waits until all that the connection did is stored, so that its pending confirms can still be sent.
func (c *Connection[Extra]) LeaveVhost(graceful bool) error {
	if c.EngineConn == nil {
		return nil
	}
	if c.EngineConn.Close(); !graceful {
		return nil
	}
	return c.EngineConn.Sync()
}

// LogEnd logs why the connection ends, unless the client has left or the broker is stopping.
func (c *Connection[Extra]) LogEnd(text string, reason error, details ...any) {
	if !errors.Is(reason, ErrClientClosed) && !errors.Is(reason, io.EOF) && !errors.Is(reason, engine.ErrShutdown) {
		c.Logger.With("connection", c.Peer.Name()).With(details...).Warn(text, "reason", reason)
	}
}
