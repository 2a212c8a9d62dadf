// Package mqtt speaks MQTT 3.1, 3.1.1 and 5, with topics on amq.topic and a session's messages in
// queues, as RabbitMQ has them.
package mqtt

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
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
	// spareIDs has what disconnected sessions left in flight with a spare packet identifier, which is rare.
	spareIDs map[clientKey][]inFlightMessage
}

// connection belongs to the goroutine that reads its socket, and is the engine.Sink of its session.
type connection struct {
	protocol.Connection[published]
	server *Server
	key    clientKey
	user   string
	// v5 is nil unless the client speaks MQTT 5.
	v5 *version5
	// cleanStart says that the connection ends the client's last session, and resumable that its own outlives it.
	cleanStart, resumable bool
	will                  *engine.Publication
	// accepted says that the client has been sent a CONNACK that lets it in.
	accepted bool
	// released is closed once the connection has given up its client id and its queues.
	released chan struct{}

	session *engine.Session
	pubAcks *protocol.PendingConfirms
	// consuming says, for each QoS, whether the session has that queue.
	consuming     [2]bool
	subscriptions subscriptions
	retained      *retainedBacklog
	inFlight      inFlight
}

// version5 is what only a connection of MQTT 5 has.
type version5 struct {
	// maxPacketSize is the most that the client takes, and wantsReasons says that it takes reason strings in any packet.
	maxPacketSize     int
	wantsReasons      bool
	expiry, willDelay time.Duration

	session       *engine.MQTTSession
	willIsStored  bool
	clientAliases clientAliases
	// notTo names the session's queue for each QoS, and then both.
	notTo  [bothQueues + 1][]string
	warned atomic.Bool
	// rejecting has the goroutines of rejectSoon.
	rejecting sync.WaitGroup

	// Guarded by the vhost's lock.
	serverAliases serverAliases
	scratch       []byte
}

const bothQueues = 2

// batch has publishes and PUBACKs together, since neither depends on the order of the other.
type batch = protocol.Batch[published]

var batches sync.Pool

// Serve speaks with one client until either side ends the connection.
func (s *Server) Serve(socket *transport.Conn) {
	c := &connection{server: s, released: make(chan struct{})}
	c.Init(protocol.Server{Engine: s.Engine, Logger: s.Logger}, socket, &batches, c.handleBatch)
	c.pubAcks = c.NewPendingConfirms()
	c.end(c.Run(c.readLoop))
}

func (c *connection) readLoop() error {
	err := c.handshake()
	for err == nil {
		var p packet
		if err = c.read(&p); err == nil {
			err = c.handle(&p)
		}
		if err == nil && c.MustReserve() {
			err = c.Reserve()
		}
	}
	// The packets before a bad one still take effect.
	return cmp.Or(c.FinishBatch(), err)
}

// read gives a packet that is valid until the next Fill.
func (c *connection) read(p *packet) error {
	for in := &c.Socket.In; ; {
		data := in.Bytes()
		length, size, err := parseFixedHeader(data)
		if err != nil {
			return err
		}
		if size > 0 {
			p.kind, p.flags = data[0]>>4, data[0]&0x0F
			if c.v5 != nil && p.kind == typePublish && size+length > c.maxPublishSize() {
				return failf(packetTooLarge, "a packet of %d bytes is over the limit of %d (--max-message-size)", size+length, c.maxPublishSize())
			}
			if alarm := c.Socket.Alarm(); alarm != nil && p.kind == typePublish && c.EngineConn != nil {
				if err := c.WaitForAlarm(alarm); err != nil {
					return err
				}
				continue
			}
			if message.IsLarge(length) {
				in.Skip(size)
				return c.readLargePacket(p, length)
			}
			if len(data) >= size+length {
				p.rest = data[size : size+length]
				in.Skip(size + length)
				return nil
			}
		}
		if err := c.FillFrame(size + length); err != nil {
			return err
		}
	}
}

// maxPublishSize is the Maximum Packet Size that an MQTT 5 client is told.
func (c *connection) maxPublishSize() int { return min(c.Engine.MaxMessageBytes(), maxPacketSize) }

// readLargePacket copies a PUBLISH that is too large for the read buffer into memory of its own.
func (c *connection) readLargePacket(p *packet, length int) error {
	if p.kind != typePublish || c.EngineConn == nil {
		return failf(packetTooLarge, "a packet of %d bytes is over the limit of %d", length, message.MaxBorrowedBody)
	}
	if err := c.Engine.CheckMessageSize(uint64(length - maxTopicAndID)); err != nil {
		return err
	}
	var body protocol.Body
	defer func() { _, p.memory = c.TakeBody(&body) }()
	c.DeclareBody(&body, length)
	if err := c.Reserve(); err != nil {
		return err
	}
	for in := &c.Socket.In; ; {
		part := in.Bytes()[:min(len(in.Bytes()), length-len(p.rest))]
		p.rest = c.AppendBody(&body, part)
		if in.Skip(len(part)); len(p.rest) == length {
			return nil
		}
		if err := c.Fill(); err != nil {
			return err
		}
	}
}

func (c *connection) handle(p *packet) error {
	// MQTT 3.1 also marks a repeated SUBSCRIBE or UNSUBSCRIBE.
	plain, atLeastOnce := p.flags == 0, p.flags&^flagDuplicate == 1<<flagQoSShift && (c.v5 == nil || p.flags&flagDuplicate == 0)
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
		c.Socket.Out.Send([]byte{typePingResp << 4, 0})
		return p.finish()
	case p.kind == typeDisconnect && plain:
		return c.disconnect(p)
	case p.kind == typePubRel && atLeastOnce, p.kind != 0 && plain && p.kind != typeSubscribe && p.kind != typeUnsubscribe:
		return failf(protocolError, "a packet of type %d is not one that a connected client may send", p.kind)
	default:
		return failf(malformedPacket, "a packet of type %d with flags %#x is not one that a connected client may send", p.kind, p.flags)
	}
}

// disconnect takes the client's DISCONNECT. In MQTT 5 that may keep the will, and change the session's expiry.
func (c *connection) disconnect(p *packet) error {
	var code byte
	var given properties
	if c.v5 != nil {
		code, given = p.ending(disconnectProperties)
	}
	if err := cmp.Or(p.finish(), c.Submit()); err != nil {
		return err
	}
	if given.present.has(propertySessionExpiry) {
		expiry := sessionExpiryIn(given)
		if expiry > 0 && c.v5.expiry == 0 {
			return failf(protocolError, "a DISCONNECT cannot give an expiry to a session whose CONNECT gave none")
		}
		c.v5.expiry = expiry
	}
	if code == success {
		c.will = nil
	}
	return protocol.ErrClientClosed
}

// end publishes the will if the client has not taken it back, and leaves the vhost. Only MQTT 5 can tell a client why.
func (c *connection) end(reason error) {
	if err := c.Socket.CatchPanic(c.publishWill); err != nil {
		c.Logger.Warn("an MQTT client's will is not published", "connection", c.Peer.Name(), "reason", err)
	}
	if c.closeSession(); c.EngineConn != nil {
		_ = c.EngineConn.Sync() // only so that the pending PUBACKs go out; on an error they do not
	}
	c.pubAcks.Close()
	c.LogEnd("closing an MQTT connection", reason, "client", c.Peer.ClientID)
	if c.v5 != nil && c.accepted && !errors.Is(reason, protocol.ErrClientClosed) && !errors.Is(reason, io.EOF) {
		disconnect, _ := c.appendReply(nil, typeDisconnect, []byte{reasonCodeOf(reason)}, reason) // the CONNACK was larger
		c.Socket.BeginCloseHandshake()
		c.Socket.Out.Send(disconnect)
	}
}
