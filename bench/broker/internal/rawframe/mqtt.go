package rawframe

import (
	"encoding/binary"
	"math"
	"net"
	"slices"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

// The first bytes of MQTT packets.
const (
	mqttConnect   = 0x10
	mqttConnAck   = 0x20
	mqttPublish   = 0x30
	mqttPubAck    = 0x40
	mqttSubscribe = 0x82
	mqttSubAck    = 0x90
	mqttQoS1      = 0x02
)

// MQTT is a connection that has logged in with MQTT 3.1.1.
type MQTT struct{ *conn }

// OpenMQTT logs in over the socket, which it closes on failure. Its keep-alive outlasts any run.
func OpenMQTT(socket net.Conn, user, password, clientID string, persistent bool) (MQTT, error) {
	const level, withLogin, clean = 4, 0xc0, 0x02
	flags := byte(withLogin | clean)
	if persistent {
		flags = withLogin
	}
	c := MQTT{&conn{dialect: dialect{cutMQTT, appendPubAck}, socket: socket}}
	hello := slices.Concat(mqttText("MQTT"), []byte{level, flags, 0xff, 0xff}, mqttText(clientID), mqttText(user), mqttText(password))
	return c, c.call(mqttHead(mqttConnect, hello, 0), reply)
}

// Publisher gives the connection over to publishing, at QoS 1 with confirms and else at QoS 0.
func (c MQTT) Publisher(topic string, size int, confirms bool) flow.Publisher {
	if !confirms {
		return c.publisher(mqttHead(mqttPublish, mqttText(topic), size), size, "", nil)
	}
	return c.publisher(mqttHead(mqttPublish|mqttQoS1, append(mqttText(topic), 0, 0), size), size, "", func(head []byte, sequence uint64) {
		binary.BigEndian.PutUint16(head[len(head)-2:], uint16(sequence%math.MaxUint16+1))
	})
}

// Consumer gives the connection over to one subscription.
func (c MQTT) Consumer(filter string, qos byte) (flow.Consumer, error) {
	return c, c.call(mqttHead(mqttSubscribe, slices.Concat([]byte{0, 1}, mqttText(filter), []byte{qos}), 0), reply)
}

func mqttText(text string) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...)
}

// mqttHead is a packet up to its payload.
func mqttHead(first byte, fields []byte, payloadSize int) []byte {
	return append(binary.AppendUvarint([]byte{first}, uint64(len(fields)+payloadSize)), fields...)
}

func appendPubAck(out, id []byte) []byte { return append(append(out, mqttPubAck, 2), id...) }

func cutMQTT(data []byte) (f frame, size int) {
	length, width := binary.Uvarint(data[min(len(data), 1):])
	if size = 1 + width + int(length); width <= 0 || size > len(data) {
		return f, 0
	}
	switch first, rest := data[0], data[1+width:size]; {
	case len(rest) < 2:
	case first == mqttConnAck && rest[1] == 0, first == mqttSubAck && rest[len(rest)-1] <= 1:
		f.kind = reply
	case first == mqttPubAck:
		f.kind = confirm
	case first == mqttPublish:
		f = frame{kind: delivery, body: rest[2+binary.BigEndian.Uint16(rest):]}
	case first == mqttPublish|mqttQoS1:
		rest = rest[2+binary.BigEndian.Uint16(rest):]
		f = frame{kind: delivery, id: rest[:2], body: rest[2:]}
	}
	return f, size
}
