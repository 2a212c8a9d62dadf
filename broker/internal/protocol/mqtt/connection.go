// Package mqtt speaks MQTT 3.1 and 3.1.1, with topics on amq.topic and a session's messages in
// queues, as RabbitMQ has them.
package mqtt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// maxTopicAndID is the most that comes before the payload in a PUBLISH that can be taken.
const maxTopicAndID = 2 + message.MaxShortString + 2

// WebSocket is how MQTT travels in one.
var WebSocket = transport.WebSocketProtocol{Names: []string{"mqtt", "mqttv3.1"}}

// Server serves MQTT clients. All listeners of an engine share one, so that a client id is in use only once.
type Server struct {
	Engine *engine.Engine
	Logger *slog.Logger

	mu      sync.Mutex // guards the fields below
	clients map[clientKey]*connection
	// spareIDs has what absent sessions left in flight with a spare packet identifier, which is rare.
	spareIDs map[clientKey][]inFlightMessage
}

// connection belongs to the goroutine that reads its socket, and is the engine.Sink of its session.
type connection struct {
	server       *Server
	socket       *transport.Conn
	peer         engine.Peer
	key          clientKey
	user         string
	cleanSession bool
	will         *engine.Publication
	// released is closed once the connection has let go of its client id and queues.
	released chan struct{}

	link    *engine.Connection // nil until the client has logged in
	session *engine.Session
	pubAcks *transport.Promises
	batch   *batch // nil while nothing is pending
	// reserved is the size of the large packet that is being read or handled.
	reserved int
	// consuming says, for each QoS, whether the session has that queue.
	consuming [2]bool
	inFlight  inFlight
}

var errGoodbye = errors.New("the client disconnected")

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{server: s, socket: socket, pubAcks: socket.NewPromises(s.Engine), released: make(chan struct{})}
	err := socket.CatchPanic(c.run)
	if !errors.Is(err, errGoodbye) {
		err = socket.Reason(err)
	}
	c.end(err)
}

func (c *connection) run() error {
	err := c.handshake()
	for err == nil {
		var p packet
		if err = c.read(&p); err == nil {
			err = c.handle(&p)
		}
		if c.reserved > 0 && err == nil {
			err = c.reserve(0)
		}
	}
	// What came before a bad packet still counts.
	return cmp.Or(c.flush(), err)
}

// read gives a packet that is valid until the next fill.
func (c *connection) read(p *packet) error {
	for in := &c.socket.In; ; {
		data := in.Bytes()
		length, size, err := parseFixedHeader(data)
		if err != nil {
			return err
		}
		if size > 0 {
			p.kind, p.flags = data[0]>>4, data[0]&0x0F
			if alarm := c.socket.Alarm(); alarm != nil && p.kind == typePublish && c.link != nil {
				if err := c.waitOut(alarm); err != nil {
					return err
				}
				continue
			}
			if length > message.MaxBorrowedBody {
				in.Skip(size)
				return c.readLargePacket(p, length)
			}
			if len(data) >= size+length {
				p.rest = data[size : size+length]
				in.Skip(size + length)
				return nil
			}
		}
		if err := c.fill(); err != nil {
			return err
		}
	}
}

func (c *connection) waitOut(alarm *engine.Alarm) error {
	if err := c.flush(); err != nil {
		return err
	}
	c.socket.In.Shrink()
	return c.socket.WaitUntilCleared(alarm)
}

// readLargePacket reads a packet that is too large to stay in the inbox into memory of its own, as it arrives.
func (c *connection) readLargePacket(p *packet, length int) error {
	if p.kind != typePublish || c.link == nil {
		return fmt.Errorf("a packet of %d bytes is over the limit of %d", length, message.MaxBorrowedBody)
	}
	if err := c.server.Engine.CheckMessageSize(uint64(length - maxTopicAndID)); err != nil {
		return err
	}
	if err := c.reserve(length); err != nil {
		return err
	}
	defer func() { c.socket.ChargeMemory(-cap(p.rest)) }()
	for in := &c.socket.In; ; {
		part := in.Bytes()[:min(len(in.Bytes()), length-len(p.rest))]
		p.rest = c.socket.Gather(p.rest, part, length)
		if in.Skip(len(part)); len(p.rest) == length {
			return nil
		}
		if err := c.fill(); err != nil {
			return err
		}
	}
}

// reserve finishes all pending work, and then waits for room for a large packet or gives that back.
func (c *connection) reserve(size int) error {
	if err := c.flush(); err != nil {
		return err
	}
	c.reserved = size
	return c.socket.Reserve(size)
}

// fill finishes all work that points into the inbox, and waits for more bytes.
func (c *connection) fill() error {
	if err := c.flush(); err != nil {
		return err
	}
	c.socket.Out.WaitForClient(c.server.Engine.MaxMessageBytes())
	if err := c.socket.Reason(nil); err != nil {
		return err
	}
	return c.socket.In.Fill()
}

func (c *connection) handle(p *packet) error {
	// MQTT 3.1 also marks a repeated SUBSCRIBE or UNSUBSCRIBE.
	plain, atLeastOnce := p.flags == 0, p.flags&^flagDuplicate == 1<<flagQoSShift
	switch {
	case p.kind == typePublish:
		return c.publish(p)
	case p.kind == typePubAck && plain:
		return c.settle(p)
	case p.kind == typeSubscribe && atLeastOnce:
		return c.subscribe(p)
	case p.kind == typeUnsubscribe && atLeastOnce:
		return c.unsubscribe(p)
	case p.kind == typePingReq && plain:
		c.socket.Out.Send([]byte{typePingResp << 4, 0})
		return p.finish()
	case p.kind == typeDisconnect && plain:
		return cmp.Or(p.finish(), errGoodbye)
	default:
		return fmt.Errorf("a packet of type %d with flags %#x is not one that a connected client may send", p.kind, p.flags)
	}
}

// end publishes the will unless the client took leave, and releases what the connection holds.
// MQTT 3 has no way to tell a client why.
func (c *connection) end(reason error) {
	if c.session != nil && c.will != nil && !errors.Is(reason, errGoodbye) {
		if err := c.socket.CatchPanic(c.publishWill); err != nil {
			c.server.Logger.Warn("an MQTT client's will is not published", "connection", c.peer.Name(), "reason", err)
		}
	}
	if c.closeSession(); c.link != nil {
		_ = c.link.Sync() // only so that the acks that are owed go out; on an error they do not
	}
	c.pubAcks.Close()
	if !errors.Is(reason, errGoodbye) && !errors.Is(reason, io.EOF) && !errors.Is(reason, engine.ErrShutdown) {
		c.server.Logger.Warn("closing an MQTT connection", "connection", c.peer.Name(), "client", c.peer.ClientID, "reason", reason)
	}
}

func (c *connection) publishWill() error {
	_, _, err := c.session.Publish([]engine.Publication{*c.will})
	return err
}

// closeSession lets go of the client id whatever happens, since the client's next connection waits for it.
func (c *connection) closeSession() {
	defer c.server.release(c)
	if c.link != nil {
		c.link.Close()
	}
}
