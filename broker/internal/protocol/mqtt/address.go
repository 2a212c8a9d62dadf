package mqtt

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

// The annotations of a message that came by MQTT. The names are stored.
const (
	// topicAnnotation keeps a topic that has dots, which its routing key cannot tell from slashes.
	topicAnnotation = "mqtt-topic"
	// retainAnnotation says that it was published as retained, for subscriptions with Retain As Published.
	retainAnnotation = "mqtt-retain"
	// publisherAnnotation has the client id, if the message can still meet a subscription of that client with No Local.
	publisherAnnotation = "mqtt-client"
)

// deliveryModes has the encoded properties of a message of QoS 0 and of QoS 1.
var deliveryModes = [2][]byte{
	(&message.Properties{Present: message.DeliveryMode, DeliveryMode: message.Transient}).Encode(),
	(&message.Properties{Present: message.DeliveryMode, DeliveryMode: message.Persistent}).Encode(),
}

// convertPublish fills in the message of a publication that says already whether it is retained.
func (c *connection) convertPublish(p *engine.Publication, topic, payload []byte, atLeastOnce bool) error {
	m := &p.Message
	err := convertMessage(m, topic, payload, atLeastOnce)
	if p.Retain {
		m.Annotations = m.Annotations.Append(retainAnnotation, message.Void()).Append(publisherAnnotation, message.Text(c.Peer.ClientID))
	}
	return err
}

func hasWildcard(topic []byte) bool { return bytes.ContainsAny(topic, "+#") }

// convertMessage fills in a message. It turns the topic into a routing key in place.
func convertMessage(m *message.Message, topic, payload []byte, atLeastOnce bool) error {
	if len(topic) == 0 || len(topic) > message.MaxShortString || hasWildcard(topic) {
		return failf(topicNameInvalid, "cannot publish to %.300q: a topic has 1 to %d bytes, and no wildcard", topic, message.MaxShortString)
	}
	*m = message.Message{Exchange: protocol.TopicExchange, RoutingKey: topic, Properties: deliveryModes[0], Body: payload}
	if atLeastOnce {
		m.Properties = deliveryModes[1]
	}
	if bytes.IndexByte(topic, '.') >= 0 {
		m.Annotations = m.Annotations.Append(topicAnnotation, message.Text(topic))
	}
	replace(topic, '/', '.')
	return nil
}

// appendTopic appends a message's topic. A routing key from another protocol may be empty or not UTF-8. It is
// repaired, because a client would have to close its connection, and would then be sent the same message again.
func appendTopic(out []byte, m *message.Message) []byte {
	// Dead-lettering or a move may have given it another key since.
	if topic, found := m.Annotations.Get(topicAnnotation).Text(); found &&
		slices.EqualFunc(topic, m.RoutingKey, func(t, k byte) bool { return t == k || t == '/' && k == '.' }) {
		return append(out, topic...)
	}
	key := m.RoutingKey
	if len(key) == 0 {
		key = []byte{'.'}
	} else if !isText(key) {
		key = bytes.ReplaceAll(bytes.ToValidUTF8(key, []byte{0}), []byte{0}, []byte(string(utf8.RuneError)))
	}
	out = append(out, key...)
	replace(out[len(out)-len(key):], '.', '/')
	return out
}

func replace(text []byte, from, to byte) {
	for i, b := range text {
		if b == from {
			text[i] = to
		}
	}
}

// bindingKeyOf turns a topic filter into a binding key.
func bindingKeyOf(filter string) (string, error) {
	if len(filter) > message.MaxShortString {
		return "", failf(topicFilterInvalid, "a topic filter has %d bytes, and the limit is %d", len(filter), message.MaxShortString)
	}
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		switch {
		case level == "+":
			levels[i] = "*"
		case level == "#" && i == len(levels)-1:
		case filter == "" || strings.ContainsAny(level, "+#"):
			return "", failf(topicFilterInvalid, "%.300q is not a topic filter: + is a whole level, and # the whole last one", filter)
		}
	}
	return strings.Join(levels, "."), nil
}
