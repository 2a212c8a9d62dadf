package amqp10

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/convert"
)

const (
	// ProtocolHeaderBytes is the size of the protocol header that a client of any version of AMQP starts with.
	ProtocolHeaderBytes = 8
	saslHeader          = "AMQP\x03\x01\x00\x00"
	amqpHeader          = "AMQP\x00\x01\x00\x00"

	// idleTimeout is what the client is told. It is disconnected after twice that.
	idleTimeout = 30 * time.Second
	// shortestIdleTimeout is the least that a client may ask for.
	shortestIdleTimeout = 100 * time.Millisecond

	saslOK, saslAuthFailed = 0, 1
)

// IsProtocolHeader reports whether a protocol header asks for AMQP 1.0, with any layer.
func IsProtocolHeader(header []byte) bool {
	return len(header) >= ProtocolHeaderBytes && string(header[:4]) == "AMQP" && string(header[5:ProtocolHeaderBytes]) == amqpHeader[5:]
}

func (c *connection) handshake() error {
	c.Peer = c.Socket.Peer("AMQP 1-0")
	if err := c.exchangeHeaders(saslHeader); err != nil {
		return err
	}
	identity, err := c.authenticate()
	if err != nil {
		return err
	}
	if err := c.exchangeHeaders(amqpHeader); err != nil {
		return err
	}
	// The broker's open comes first even if a close must follow.
	f, err := c.expect(frameAMQP, codec.Open, maxFrameBytes)
	c.sendOpen()
	if err != nil {
		return err
	}
	return c.open(identity, f)
}

// exchangeHeaders reads a protocol header, and replies with the expected one even if the client sent another.
func (c *connection) exchangeHeaders(wanted string) error {
	c.Socket.Flush()
	header, err := c.Socket.In.Need(ProtocolHeaderBytes)
	if err != nil {
		return err
	}
	c.Socket.Out.Send([]byte(wanted))
	if string(header[:ProtocolHeaderBytes]) != wanted {
		return fmt.Errorf("the client sent the protocol header %q where %q belongs: it must log in with SASL", header[:ProtocolHeaderBytes], wanted)
	}
	c.Socket.In.Skip(ProtocolHeaderBytes)
	return nil
}

// expect sends what is buffered, and waits for the one performative that may come next.
func (c *connection) expect(kind byte, wanted codec.Descriptor, limit uint32) (*codec.Fields, error) {
	c.Socket.Flush()
	for in := &c.Socket.In; ; {
		var f frame
		err := f.parse(in.Bytes(), limit)
		if err == nil && f.raw == nil {
			err = in.Fill()
		}
		if err != nil {
			return nil, err
		}
		if in.Skip(len(f.raw)); f.performative == 0 {
			continue
		}
		if f.kind != kind || f.performative != wanted {
			return nil, connectionError(illegalState, "the performative %#x came where %#x belongs", f.performative, wanted)
		}
		return &f.fields, nil
	}
}

func (c *connection) authenticate() (identity engine.Identity, err error) {
	c.send(0, codec.SASLMechanisms, newFields().Symbols(c.SASLMechanisms(true)...))
	f, err := c.expect(frameSASL, codec.SASLInit, handshakeFrameBytes)
	if err != nil {
		return identity, err
	}
	c.Peer.Mechanism = string(f.Bytes())
	outcome := uint8(saslOK)
	if identity, err = c.LoginSASL(f.Bytes(), true); err != nil {
		outcome = saslAuthFailed
	}
	c.send(0, codec.SASLOutcome, newFields().Ubyte(outcome))
	return identity, err
}

func (c *connection) sendOpen() {
	properties := codec.Encoder{}.Symbol("node").String(c.Leader) // libraries compare it with a queue's leader
	for _, p := range c.Engine.ServerProperties(c.Version, c.Node) {
		properties = properties.Symbol(p[0]).String(p[1])
	}
	c.send(0, codec.Open, newFields().String(cmp.Or(c.Node, "warren")).Null().Uint(maxFrameBytes).Ushort(maxChannel).
		Uint(uint32(idleTimeout.Milliseconds())).Nulls(2).Symbols("LINK_PAIR_V1_0", "ANONYMOUS-RELAY").Null().Map(properties))
	c.opened = true
}

func (c *connection) open(identity engine.Identity, f *codec.Fields) error {
	container, hostname := f.Bytes(), string(f.Bytes())
	frameMax, channelMax := f.Uint(math.MaxUint32), f.Uint(math.MaxUint16)
	idle := time.Duration(f.Uint(0)) * time.Millisecond
	f.Skip(4) // locales and capabilities
	properties := convert.AppendTable(nil, f.Next())
	switch {
	case f.Err() != nil:
		return decodingError(f.Err())
	case frameMax < minFrameBytes:
		return connectionError(invalidField, "max-frame-size is %d, and must be at least %d", frameMax, minFrameBytes)
	case idle > 0 && idle < shortestIdleTimeout:
		return connectionError(notAllowed, "idle-time-out is %v, and must be at least %v", idle, shortestIdleTimeout)
	}
	if properties.Get("connection_name") == nil {
		properties = properties.Append("connection_name", message.Text(container))
	}
	c.Peer.FrameMax, c.Peer.ChannelMax = int(min(frameMax, maxFrameBytes)), int(min(channelMax, maxChannel))
	c.Peer.Properties, c.Peer.Heartbeat = properties, idleTimeout
	vhost, named := strings.CutPrefix(hostname, "vhost:")
	if !named {
		vhost = engine.DefaultVhost
	}
	if err := c.Connect(identity, vhost); err != nil {
		return err
	}
	c.username, c.vhost = identity.User().Name, vhost
	c.Socket.StartHeartbeats(heartbeat, idle/2, 2*idleTimeout)
	return nil
}
