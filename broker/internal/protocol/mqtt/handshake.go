package mqtt

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// The flags of a CONNECT.
const (
	connectReserved   = 1 << 0
	connectCleanStart = 1 << 1
	connectWill       = 1 << 2
	connectWillQoS    = 3 << 3
	connectWillQoS2   = 2 << 3
	connectWillRetain = 1 << 5
	connectPassword   = 1 << 6
	connectUsername   = 1 << 7
)

// The protocol's versions, as the connection list shows them.
const (
	protocol31  = "MQTT 3-1"
	protocol311 = "MQTT 3-1-1"
	protocol5   = "MQTT 5-0"
)

// maxClientID leaves room for the rest of the names of its queues.
const maxClientID = message.MaxShortString - len(queuePrefix) - len("qos0")

// maxListedBytes limits the user properties that are kept for as long as the connection lasts.
const maxListedBytes = 4 << 10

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
	case name == "MQTT" && level == 5:
		if err := c.Engine.CheckMQTT5(); err != nil {
			return c.refuseConnection(unsupportedVersion, err) // as the nodes that are not upgraded yet do
		}
		c.Peer.Protocol, c.v5 = protocol5, &version5{maxPacketSize: maxPacketSize}
	case name == "MQTT" || name == "MQIsdp":
		return c.refuseConnection(unsupportedVersion, fmt.Errorf("protocol level %d is not supported; use MQTT 5 or 3.1.1", level))
	default:
		return errors.New("the client does not speak MQTT")
	}
	credentials, assigned, err := c.readConnect(&p)
	if err != nil && c.v5 != nil {
		return c.refuseConnection(reasonCodeOf(err), err)
	} else if err != nil {
		return err
	}
	if len(c.Peer.ClientID) > maxClientID || assigned && !c.cleanStart && c.v5 == nil {
		c.Peer.ClientID = ""
		return c.refuseConnection(clientIDNotValid, fmt.Errorf("a client id has at most %d bytes, and a persistent session of MQTT 3 needs one", maxClientID))
	}
	c.Peer.Properties = c.Peer.Properties.Append("client_id", message.Text(c.Peer.ClientID))
	connAck := c.connAck(assigned)
	if c.v5 != nil && len(connAck) > c.v5.maxPacketSize {
		return c.refuseConnection(implementationSpecific, fmt.Errorf("the CONNACK needs a Maximum Packet Size of %d", len(connAck)))
	}
	return c.establish(credentials, connAck)
}

// readConnect reads all that follows the protocol's level. It reports whether it has had to assign a client id.
func (c *connection) readConnect(p *packet) (credentials engine.Credentials, assigned bool, err error) {
	flags := p.byte()
	c.Peer.Heartbeat = time.Duration(p.uint16()) * time.Second
	c.cleanStart = flags&connectCleanStart != 0
	if c.resumable = !c.cleanStart; c.v5 != nil {
		c.readConnectProperties(p)
	}
	if c.Peer.ClientID = string(p.text()); c.Peer.ClientID == "" {
		c.Peer.ClientID, assigned = "mqtt-"+rand.Text(), true
	}
	hasWill := flags&connectWill != 0
	if flags&connectReserved != 0 || flags&connectWillQoS == connectWillQoS || !hasWill && flags&(connectWillQoS|connectWillRetain) != 0 {
		return credentials, assigned, failf(malformedPacket, "the CONNECT has the invalid flags %#x", flags)
	}
	if hasWill {
		err = c.readWill(p, flags)
	}
	if flags&connectUsername != 0 {
		credentials.Username = string(p.text())
	}
	if flags&connectPassword != 0 {
		credentials.Password = string(p.bytes())
	}
	return credentials, assigned, cmp.Or(p.finish(), err)
}

func (c *connection) readConnectProperties(p *packet) {
	given := p.properties(connectProperties)
	c.v5.expiry = sessionExpiryIn(given)
	c.resumable = c.v5.expiry > 0
	c.v5.maxPacketSize = int(min(given.number(propertyMaximumPacketSize, maxPacketSize), maxPacketSize))
	c.v5.wantsReasons = given.number(propertyRequestProblem, 1) == 1
	c.v5.serverAliases.limit = int(min(given.number(propertyTopicAliasMaximum, 0), maxTopicAliases))
	c.inFlight.receiveMaximum = int(min(given.number(propertyReceiveMaximum, math.MaxUint16), maxInFlight))
	if listed := listedProperties(given); len(listed) > 0 {
		c.Peer.Properties = message.Table{}.Append("user_property", message.Nested(listed))
	}
	if given.present.has(propertyAuthMethod) {
		p.fail(failf(badAuthMethod, "enhanced authentication is not supported; give a password or a certificate"))
	} else if given.present.has(propertyAuthData) {
		p.fail(failf(protocolError, "the CONNECT has authentication data, and no method"))
	}
}

// listedProperties gives those of a CONNECT's user properties that the connection list shows.
func listedProperties(given properties) message.Table {
	var headers []header
	room := maxListedBytes
	for next := range given.all() {
		if next.id == propertyUser && len(next.name) <= message.MaxShortString && len(next.encoded) <= room {
			headers, room = append(headers, header{next.name, next.data}), room-len(next.encoded)
		}
	}
	return appendHeaders(nil, headers)
}

func sessionExpiryIn(given properties) time.Duration {
	return min(time.Duration(given.number(propertySessionExpiry, 0))*time.Second, maxSessionExpiry)
}

func (c *connection) readWill(p *packet, flags byte) error {
	var given properties
	if c.v5 != nil {
		given = p.properties(willProperties)
		if c.v5.willDelay = time.Duration(given.number(propertyWillDelay, 0)) * time.Second; flags&connectWillQoS == connectWillQoS2 {
			p.fail(errQoS2)
		}
	}
	will := &engine.Publication{Retain: flags&connectWillRetain != 0}
	if err := c.convertPublish(will, p.text(), p.bytes(), flags&connectWillQoS != 0); err != nil {
		return err
	}
	_, err := convertProperties(nil, will, given)
	will.Message, c.will = will.Message.Copy(), will
	return err
}

// connAck gives the CONNACK that accepts the client, and says that no session is present.
func (c *connection) connAck(assigned bool) []byte {
	if c.v5 == nil {
		return []byte{typeConnAck << 4, 2, 0, success}
	}
	encoded := []byte{propertyMaximumQoS, 1, propertySharedAvailable, 1, propertyTopicAliasMaximum, 0, maxTopicAliases}
	encoded = binary.BigEndian.AppendUint32(append(encoded, propertyMaximumPacketSize), uint32(c.maxPublishSize()))
	encoded = binary.BigEndian.AppendUint32(append(encoded, propertySessionExpiry), uint32(c.v5.expiry/time.Second))
	if assigned {
		encoded = appendText(append(encoded, propertyAssignedClientID), c.Peer.ClientID)
	}
	return appendProperties(append(appendFixedHeader(nil, typeConnAck, 0, 2+sizeWithLength(len(encoded))), 0, success), encoded)
}

func (c *connection) establish(credentials engine.Credentials, connAck []byte) error {
	identity, vhost, err := c.login(credentials)
	if err != nil {
		return c.refuseConnection(badCredentials, err)
	}
	request, err := c.Engine.ConnectForRequest(identity, vhost)
	if engine.KindOf(err) == engine.NotAllowed {
		return c.refuseConnection(notAuthorized, err)
	} else if err == nil {
		err = c.claimClientID(request, identity, vhost)
	}
	if err == nil {
		err = c.openSession(func(sessionPresent bool) {
			if sessionPresent && c.Peer.Protocol != protocol31 {
				connAck[2] = 1 // the length before it is below 128
			}
			c.Socket.Out.Send(connAck)
			c.accepted = true
		})
	}
	switch kind := engine.KindOf(err); {
	case err == nil:
		c.Socket.StartHeartbeats(nil, 0, c.Peer.Heartbeat*3/2)
		return nil
	case c.accepted:
		return err
	case isUnavailable(err):
		return c.refuseConnection(serverUnavailable, err)
	case kind == engine.NotFound:
		return c.refuseConnection(badCredentials, err) // the vhost is a part of the user name
	case kind == engine.NotAllowed:
		return c.refuseConnection(quotaExceeded, err)
	default:
		return c.refuseConnection(notAuthorized, err)
	}
}

// claimClientID takes over the client id before it connects, so that a client's own stale connection cannot
// keep it out at a connection limit. Taking the id from another user needs the right to delete that session.
func (c *connection) claimClientID(request *engine.Connection, identity engine.Identity, vhost string) error {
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

func (c *connection) refuseConnection(code byte, reason error) error {
	connAck := []byte{typeConnAck << 4, 2, 0, returnCodes[code]}
	if c.will = nil; c.v5 != nil {
		connAck, _ = c.appendReply(nil, typeConnAck, []byte{0, code}, reason) // a client that takes none gets none
	}
	c.Socket.Out.Send(connAck)
	return reason
}
