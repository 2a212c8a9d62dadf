// Package stomp speaks STOMP 1.0, 1.1 and 1.2, with destinations mapped onto exchanges and queues as RabbitMQ maps them.
package stomp

import (
	"cmp"
	"errors"
	"sync"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// WebSocket is how STOMP travels in one.
var WebSocket = transport.WebSocketProtocol{Names: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, Text: true, FrameSize: sentFrameSize}

// Server serves STOMP clients.
type Server protocol.Server

// connection belongs to the goroutine that reads its socket.
type connection struct {
	protocol.Connection[[]send]
	version   version
	sessionID string
	vhost     string
	frame     frame
	receipts  *protocol.PendingConfirms
	// disconnectReceipt is sent last, after the connection's work is stored.
	disconnectReceipt []byte

	publisher *engine.Session
	// declared has the queues that a SEND need not declare again.
	declared map[string]catalog.Queue

	subscriptions map[string]*subscription // by tag
	lastSession   int
	// replyQueues has the real name for each /temp-queue/ destination.
	replyQueues map[string][]byte

	transactions map[string]*transaction
	// The sums of those of all open transactions.
	deferredBytes, heldBytes int
}

// batch is a run of SENDs, or of ACKs and NACKs for one subscription. Their sessions tell them apart.
type batch = protocol.Batch[[]send]

var batches sync.Pool

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{
		declared: map[string]catalog.Queue{}, subscriptions: map[string]*subscription{},
		replyQueues: map[string][]byte{}, transactions: map[string]*transaction{},
	}
	c.Init(protocol.Server(*s), socket, &batches, c.handleBatch)
	c.receipts = c.NewPendingConfirms()
	c.end(c.Run(c.readLoop))
}

func (c *connection) readLoop() error {
	err := c.handshake()
	for err == nil {
		var f *frame
		if f, err = c.nextFrame(); err == nil {
			if err = c.handle(f); err != nil {
				err = c.sendIfRecoverable(f, withReceipt(err, f.receipt()))
			}
		}
		if err == nil && c.MustReserve() {
			err = c.Reserve()
		}
	}
	// The frames before a bad one still take effect.
	return cmp.Or(c.FinishBatch(), err)
}

// sendIfRecoverable sends a recoverable ERROR in its turn among the receipts. It gives back any other error.
func (c *connection) sendIfRecoverable(f *frame, err error) error {
	refusal := asErrorFrame(err)
	if refusal == nil || refusal.fatal {
		return err
	}
	if t := c.transactions[f.text("transaction")]; t != nil && string(f.command) != "BEGIN" {
		t.failed = true
	}
	err = c.Submit()
	c.receipts.Add(0, refusal.encode(c.version))
	return err
}

var handlers = map[string]func(*connection, *frame) error{
	"UNSUBSCRIBE": (*connection).unsubscribe,
	"BEGIN":       (*connection).begin,
	"COMMIT":      (*connection).endTransaction,
	"ABORT":       (*connection).endTransaction,
	"DISCONNECT":  (*connection).disconnect,
}

func (c *connection) handle(f *frame) error {
	switch string(f.command) {
	case "SEND":
		return c.send(f)
	case "ACK", "NACK":
		return c.settle(f)
	case "SUBSCRIBE":
		return c.subscribe(f)
	}
	handle := handlers[string(f.command)]
	if handle == nil {
		return recoverableError("Bad command", "Could not interpret command %.40q", f.command)
	}
	if err := c.Submit(); err != nil {
		return err
	}
	if err := handle(c, f); err != nil {
		return err
	}
	return c.sendReceipt(f)
}

func (c *connection) disconnect(f *frame) error {
	c.disconnectReceipt = c.appendReceipt(nil, f.receipt())
	return protocol.ErrClientClosed
}

// end leaves the vhost, and then sends the RECEIPT or the ERROR that the reason calls for.
func (c *connection) end(reason error) {
	graceful := errors.Is(reason, protocol.ErrClientClosed) || asErrorFrame(reason) != nil
	reason = cmp.Or(c.LeaveVhost(graceful), reason)
	c.receipts.Close()
	c.LogEnd("closing a STOMP connection", reason)
	if errors.Is(reason, protocol.ErrClientClosed) {
		c.Socket.Out.Send(c.disconnectReceipt)
	} else if f := asErrorFrame(reason); f != nil {
		c.Socket.BeginCloseHandshake()
		c.Socket.Out.Send(f.encode(c.version))
	}
}
