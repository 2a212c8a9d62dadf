package amqp091

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

const protocolHeader = "AMQP\x00\x00\x09\x01"

// What the broker offers in connection.tune. A client may ask for less.
const (
	offeredChannelMax = 2047
	offeredFrameMax   = 128 << 10
	offeredHeartbeat  = 60

	minFrameMax       = 4096
	handshakeFrameMax = 8192
)

var errNotAMQP = errors.New("the client does not speak AMQP 0-9-1")

func (c *connection) handshake() error {
	header, err := c.Socket.In.Need(len(protocolHeader))
	if c.Peer = c.Socket.Peer("AMQP 0-9-1"); err != nil {
		return explainTimeout(err)
	}
	// Clients of AMQP 0-9 send 1-1-0-9, and RabbitMQ serves them in the same way.
	if !bytes.HasPrefix(header, []byte(protocolHeader)) && !bytes.HasPrefix(header, []byte("AMQP\x01\x01\x00\x09")) {
		c.Socket.Out.Send([]byte(protocolHeader))
		return errNotAMQP
	}
	c.Socket.In.Skip(len(protocolHeader))
	identity, err := c.start()
	if err == nil {
		err = c.tune()
	}
	if err == nil {
		err = c.open(identity)
	}
	return explainTimeout(err)
}

func explainTimeout(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("the handshake was not finished in time (--handshake-timeout)")
	}
	return err
}

// expect waits for the one method that may come next.
func (c *connection) expect(wanted method) (*decoder, error) {
	for {
		f, err := c.readFrame(c.frameMax)
		d := &decoder{data: f.payload}
		switch got := method(d.long()); {
		case err != nil:
			return nil, err
		case f.kind == frameHeartbeat:
		case f.kind != frameMethod || f.channel != 0:
			return nil, newException(commandInvalid, "a frame for channel %d came before the connection was open", f.channel)
		case got == connectionClose:
			return nil, protocol.ErrClientClosed
		case got != wanted:
			return nil, newException(commandInvalid, "expected %v, got %v", wanted, got)
		default:
			return d, nil
		}
	}
}

func (c *connection) serverProperties() message.Table {
	var capabilities message.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = capabilities.Append(name, message.Bool(true))
	}
	properties := message.Table{}.Append("capabilities", message.Nested(capabilities))
	for _, p := range c.Engine.ServerProperties(c.Version, c.Node) {
		properties = properties.Append(p[0], message.Text(p[1]))
	}
	return properties
}

func (c *connection) start() (engine.Identity, error) {
	mechanisms := strings.Join(c.SASLMechanisms(false), " ")
	c.send(0, connectionStart, encoder{0, 9}.longBytes(c.serverProperties()).longBytes([]byte(mechanisms)).longBytes([]byte("en_US")))
	d, err := c.expect(connectionStartOK)
	if err != nil {
		return engine.Identity{}, err
	}
	c.Peer.Properties, c.Peer.Mechanism = slices.Clone(d.table()), d.shortString()
	response := d.longBytes()
	d.shortString() // the locale
	if err := d.finish(); err != nil {
		return engine.Identity{}, err
	}
	capabilities, _ := c.Peer.Properties.Get("capabilities").Table()
	c.supportsCancelNotify, _ = capabilities.Get("consumer_cancel_notify").Bool()
	c.supportsBlocked, _ = capabilities.Get("connection.blocked").Bool()
	c.supportsAuthFailureClose, _ = capabilities.Get("authentication_failure_close").Bool()

	identity, err := c.LoginSASL(response, false)
	if errors.Is(err, protocol.ErrMalformedPLAIN) {
		err = newException(syntaxError, "%v", err)
	} else if errors.Is(err, protocol.ErrUnknownMechanism) {
		err = newException(commandInvalid, "%v", err)
	}
	if err != nil && !c.supportsAuthFailureClose {
		err = errors.New(err.Error()) // a plain error closes the socket with no connection.close
	}
	return identity, err
}

func (c *connection) tune() error {
	c.send(0, connectionTune, encoder{}.short(offeredChannelMax).long(offeredFrameMax).short(offeredHeartbeat))
	d, err := c.expect(connectionTuneOK)
	if err != nil {
		return err
	}
	channelMax, frameMax, heartbeat := cmp.Or(d.short(), offeredChannelMax), cmp.Or(d.long(), offeredFrameMax), d.short()
	switch err := d.finish(); {
	case err != nil:
		return err
	case channelMax > offeredChannelMax:
		return newException(notAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", channelMax, offeredChannelMax)
	case frameMax < minFrameMax || frameMax > offeredFrameMax:
		return newException(notAllowed, "negotiated frame_max = %d is outside the allowed range (%d to %d)", frameMax, minFrameMax, offeredFrameMax)
	}
	c.channelMax, c.frameMax = int(channelMax), int(frameMax)
	c.Peer.ChannelMax, c.Peer.FrameMax, c.Peer.Heartbeat = c.channelMax, c.frameMax, time.Duration(heartbeat)*time.Second
	return nil
}

func (c *connection) open(identity engine.Identity) error {
	d, err := c.expect(connectionOpen)
	if err != nil {
		return err
	}
	vhost, _, _ := d.shortString(), d.shortString(), d.bits()
	if err := d.finish(); err != nil {
		return err
	}
	if err := c.Connect(identity, vhost); err != nil {
		e := asException(err, connectionOpen)
		if e.code == notFound {
			e.code = notAllowed
		}
		return e
	}
	c.Socket.StartHeartbeats(heartbeatFrame, c.Peer.Heartbeat, 2*c.Peer.Heartbeat)
	c.send(0, connectionOpenOK, encoder{}.shortString(""))
	return nil
}
