package raw

import (
	"encoding/binary"
	"math"
	"net"
	"slices"
	"strings"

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

// MQTT is an MQTT 3.1.1 connection. It logs in once it is put to use, since its client ID and its
// session depend on that.
type MQTT struct {
	*conn
	user, password string
}

// OpenMQTT takes over the socket.
func OpenMQTT(socket net.Conn, user, password string) (MQTT, error) {
	return MQTT{&conn{dialect: dialect{cutMQTT, appendPubAck, quote}, socket: socket}, user, password}, nil
}

// logIn asks for a keep-alive that outlasts any run.
func (c MQTT) logIn(clientID string, persistent bool) error {
	const level, withLogin, clean = 4, 0xc0, 0x02
	flags := byte(withLogin | clean)
	if persistent {
		flags = withLogin
	}
	hello := slices.Concat(mqttText("MQTT"), []byte{level, flags, 0xff, 0xff}, mqttText(clientID), mqttText(c.user), mqttText(c.password))
	return c.call(mqttHead(mqttConnect, hello, 0), 1, reply)
}

// Publisher gives the connection over to publishing, at QoS 1 with confirms and else at QoS 0.
func (c MQTT) Publisher(m Message, confirms bool) (flow.Publisher, error) {
	err := c.logIn(m.Key+".out", false)
	if !confirms {
		return c.publisher(mqttHead(mqttPublish, mqttTopic(m.Key), m.Size), make([]byte, m.Size), nil), err
	}
	return c.publisher(mqttHead(mqttPublish|mqttQoS1, append(mqttTopic(m.Key), 0, 0), m.Size), make([]byte, m.Size), func(head []byte, sequence uint64) {
		binary.BigEndian.PutUint16(head[len(head)-2:], uint16(sequence%math.MaxUint16+1))
	}), err
}

// Consumer gives the connection over to the first key. Any prefetch means QoS 1 and a persistent
// session, with the broker's own prefetch, which is 10 on both.
func (c MQTT) Consumer(keys []string, prefetch int) (flow.Consumer, error) {
	if err := c.logIn(keys[0]+".in", prefetch > 0); err != nil {
		return nil, err
	}
	return c, c.call(mqttHead(mqttSubscribe, slices.Concat([]byte{0, 1}, mqttTopic(keys[0]), []byte{byte(min(prefetch, 1))}), 0), 1, reply)
}

func mqttTopic(key string) []byte { return mqttText(strings.ReplaceAll(key, ".", "/")) }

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
