package mqtt

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// The return codes of a CONNACK.
const (
	connectionAccepted  = 0
	unacceptableVersion = 1
	identifierRejected  = 2
	serverUnavailable   = 3
	badCredentials      = 4
	notAuthorized       = 5
)

// The flags of a CONNECT.
const (
	connectReserved     = 1 << 0
	connectCleanSession = 1 << 1
	connectWill         = 1 << 2
	connectWillQoS      = 3 << 3
	connectWillRetain   = 1 << 5
	connectPassword     = 1 << 6
	connectUsername     = 1 << 7
)

// The protocol's versions, as the connection list shows them.
const (
	protocol31  = "MQTT 3-1"
	protocol311 = "MQTT 3-1-1"
)

// maxClientID leaves room for the rest of the names of its queues.
const maxClientID = message.MaxShortString - len(queuePrefix) - len("qos0")

func (c *connection) handshake() error {
	var p packet
	err := c.read(&p)
	if c.Peer = c.Socket.Peer("MQTT"); err != nil {
		return err
	}
	if p.kind != typeConnect || p.flags != 0 {
		return errors.New("the first packet is not a CONNECT")
	}
	switch name, level := string(p.text()), p.byte(); {
	case name == "MQTT" && level == 4:
		c.Peer.Protocol = protocol311
	case name == "MQIsdp" && level == 3:
		c.Peer.Protocol = protocol31
	case name == "MQTT" || name == "MQIsdp":
		return c.refuseConnection(unacceptableVersion, fmt.Errorf("protocol level %d is not supported; use MQTT 3.1.1", level))
	default:
		return errors.New("the client does not speak MQTT")
	}
	credentials, err := c.readConnectOptions(&p)
	if err != nil {
		return err
	}
	if id := c.Peer.ClientID; len(id) > maxClientID || id == "" && !c.cleanSession {
		c.Peer.ClientID = ""
		return c.refuseConnection(identifierRejected, fmt.Errorf("a client id has at most %d bytes, and a persistent session needs one", maxClientID))
	}
	c.Peer.ClientID = cmp.Or(c.Peer.ClientID, "mqtt-"+rand.Text())
	c.Peer.Properties = message.Table{}.Append("client_id", message.Text(c.Peer.ClientID))
	return c.establish(credentials)
}

func (c *connection) readConnectOptions(p *packet) (credentials engine.Credentials, err error) {
	flags := p.byte()
	c.Peer.Heartbeat = time.Duration(p.uint16()) * time.Second
	c.Peer.ClientID, c.cleanSession = string(p.text()), flags&connectCleanSession != 0
	hasWill := flags&connectWill != 0
	if flags&connectReserved != 0 || flags&connectWillQoS == connectWillQoS || !hasWill && flags&(connectWillQoS|connectWillRetain) != 0 {
		return credentials, fmt.Errorf("the CONNECT has the invalid flags %#x", flags)
	}
	if hasWill {
		c.will = &engine.Publication{Retain: flags&connectWillRetain != 0}
		err = convertPublish(&c.will.Message, p.text(), p.bytes(), flags&connectWillQoS != 0)
		c.will.Message = *c.will.Message.Clone()
	}
	if flags&connectUsername != 0 {
		credentials.Username = string(p.text())
	}
	if flags&connectPassword != 0 {
		credentials.Password = string(p.bytes())
	}
	return credentials, cmp.Or(p.finish(), err)
}

func (c *connection) establish(credentials engine.Credentials) error {
	identity, vhost, err := c.login(credentials)
	if err != nil {
		return c.refuseConnection(badCredentials, err)
	}
	// The CONNACK must come before the first delivery, but only after the right to read the session is checked.
	connAckSent := false
	accept := func() {
		if !connAckSent {
			connAckSent = true
			c.sendConnAck(c.consuming != [2]bool{} && c.Peer.Protocol != protocol31, connectionAccepted)
		}
	}
	if err = c.claimClientID(identity, vhost); err == nil {
		err = c.openSession(accept)
	}
	switch {
	case err == nil:
		accept()
		c.Socket.StartHeartbeats(nil, 0, c.Peer.Heartbeat*3/2)
		return nil
	case connAckSent:
		return err
	case isUnavailable(err):
		return c.refuseConnection(serverUnavailable, err)
	case engine.KindOf(err) == engine.NotFound:
		return c.refuseConnection(badCredentials, err) // the vhost is a part of the user name
	default:
		return c.refuseConnection(notAuthorized, err)
	}
}

// isUnavailable tells a failure of the broker, which may pass, from a refusal of what the client asked for.
func isUnavailable(err error) bool {
	return err != nil && (engine.KindOf(err) == engine.Unavailable || engine.KindOf(err) == engine.Forced)
}

// claimClientID takes over the client id before it connects, so that a client's own stale connection cannot
// keep it out at a connection limit. Taking the id from another user needs the right to delete that session.
func (c *connection) claimClientID(identity engine.Identity, vhost string) error {
	request, err := c.Engine.ConnectForRequest(identity, vhost)
	if err != nil {
		return err
	}
	c.key, c.user = clientKey{vhost, c.Peer.ClientID}, identity.User().Name
	if err := c.server.takeOver(c, cmp.Or(request.MayDeleteQueue(c.queueName(0)), request.MayDeleteQueue(c.queueName(1)))); err != nil {
		return err
	}
	return c.Connect(identity, vhost)
}

// login reads a user name as USER or VHOST:USER.
func (c *connection) login(credentials engine.Credentials) (identity engine.Identity, vhost string, err error) {
	vhost = engine.DefaultVhost
	if at := strings.LastIndexByte(credentials.Username, ':'); at >= 0 {
		vhost, credentials.Username = credentials.Username[:at], credentials.Username[at+1:]
	}
	identity, err = c.Engine.LoginAsGiven(credentials, &c.Peer)
	return identity, vhost, err
}

func (c *connection) sendConnAck(sessionPresent bool, code byte) {
	packet := []byte{typeConnAck << 4, 2, 0, code}
	if sessionPresent {
		packet[2] = 1
	}
	c.Socket.Out.Send(packet)
}

func (c *connection) refuseConnection(code byte, reason error) error {
	c.will = nil
	c.sendConnAck(false, code)
	return reason
}
