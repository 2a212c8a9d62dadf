// Package stomp speaks STOMP 1.0, 1.1 and 1.2, with destinations mapped onto exchanges and queues as RabbitMQ maps them.
package stomp

import (
	"cmp"
	"errors"
	"io"
	"log/slog"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// WebSocket is how STOMP travels in one.
var WebSocket = transport.WebSocketProtocol{Names: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, Text: true, FrameSize: sentFrameSize}

// Server serves STOMP clients.
type Server struct {
	Engine  *engine.Engine
	Logger  *slog.Logger
	Version string
}

// connection belongs to the goroutine that reads its socket.
type connection struct {
	*Server
	socket    *transport.Conn
	peer      engine.Peer
	version   version
	sessionID string
	vhost     string
	frame     frame
	receipts  *transport.Promises
	// disconnectReceipt answers the DISCONNECT.
	disconnectReceipt []byte

	link      *engine.Connection // nil until the client has logged in
	publisher *engine.Session
	batch     *batch // nil while nothing is pending
	// reserved is the room for the large body that is being read or handled.
	reserved int
	// declared has the queues that a SEND need not declare again.
	declared map[string]engine.Queue

	subscriptions map[string]*subscription // by tag
	lastSession   int
	// replyQueues has the real name for each /temp-queue/ destination.
	replyQueues map[string][]byte

	transactions map[string]*transaction
	// transactionBytes is the size of all open transactions, and pendingBytes that of their messages that the engine does not have.
	transactionBytes, pendingBytes int
}

var errGoodbye = errors.New("the client disconnected")

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{
		Server: s, socket: socket, receipts: socket.NewPromises(s.Engine),
		declared: map[string]engine.Queue{}, subscriptions: map[string]*subscription{},
		replyQueues: map[string][]byte{}, transactions: map[string]*transaction{},
	}
	err := socket.CatchPanic(c.run)
	if !errors.Is(err, errGoodbye) {
		err = socket.Reason(err)
	}
	c.end(err)
}

func (c *connection) run() error {
	err := c.handshake()
	for err == nil {
		var f *frame
		if f, err = c.nextFrame(); err == nil {
			if err = c.handle(f); err != nil {
				err = c.sendIfRecoverable(f, withReceipt(err, f.receipt()))
			}
		}
		if c.reserved > 0 && err == nil {
			err = c.reserve(0)
		}
	}
	// What came before a bad frame still counts.
	err = cmp.Or(c.flush(), err)
	c.releaseBatch()
	return err
}

// sendIfRecoverable sends an error that the connection outlives, in its turn among the receipts. It gives back any other.
func (c *connection) sendIfRecoverable(f *frame, err error) error {
	refusal := asErrorFrame(err)
	if refusal == nil || refusal.fatal {
		return err
	}
	if t := c.transactions[f.text("transaction")]; t != nil && string(f.command) != "BEGIN" {
		t.failed = true
	}
	err = c.flush()
	c.receipts.Add(0, refusal.encode(c.version))
	return err
}

var handlers = map[string]func(*connection, *frame) error{
	"UNSUBSCRIBE": (*connection).unsubscribe,
	"BEGIN":       (*connection).begin,
	"COMMIT":      (*connection).commit,
	"ABORT":       (*connection).abort,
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
	if err := c.flush(); err != nil {
		return err
	}
	if err := handle(c, f); err != nil {
		return err
	}
	return c.sendReceipt(f)
}

func (c *connection) disconnect(f *frame) error {
	c.disconnectReceipt = c.appendReceipt(nil, f.receipt())
	return errGoodbye
}

// sendReceipt answers a frame that asks for it, once all that the connection has done is stored.
func (c *connection) sendReceipt(f *frame) error {
	if receipt := c.appendReceipt(nil, f.receipt()); receipt != nil {
		if err := c.flush(); err != nil {
			return err
		}
		c.receipts.Add(c.link.LastWrite(), receipt)
	}
	return nil
}

func (c *connection) appendReceipt(out, id []byte) []byte {
	if id == nil {
		return out
	}
	out = appendHeader(append(out, "RECEIPT\n"...), c.version, "receipt-id", id)
	return append(out, "\n"+frameEnd...)
}

// end releases what the connection holds, and then takes leave of the client as the reason calls for.
func (c *connection) end(reason error) {
	if c.link != nil {
		c.link.Close()
		if errors.Is(reason, errGoodbye) || asErrorFrame(reason) != nil {
			reason = cmp.Or(c.link.Sync(), reason)
		}
	}
	c.receipts.Close()
	if errors.Is(reason, errGoodbye) {
		c.socket.Out.Send(c.disconnectReceipt)
		return
	}
	if !errors.Is(reason, io.EOF) && !errors.Is(reason, engine.ErrShutdown) {
		c.Logger.Warn("closing a STOMP connection", "connection", c.peer.Name(), "reason", reason)
	}
	if f := asErrorFrame(reason); f != nil {
		c.socket.BeginCloseHandshake()
		c.socket.Out.Send(f.encode(c.version))
	}
}
