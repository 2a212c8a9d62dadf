package mqtt

import (
	"bytes"
	"encoding/binary"
	"math"
	"net/url"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/internal/arguments"
)

// A message of MQTT 5 has its properties twice: as those of AMQP 0-9-1, which the engine and the other protocols read,
// and as they came, since headers keep neither the order of user properties nor two of one name.

const (
	// encodedContentType tells a subscriber that the payload is AMQP 1.0 sections.
	encodedContentType = "message/vnd.rabbitmq.amqp"
	// topicAddress starts the AMQP 1.0 address of a topic.
	topicAddress = "/exchanges/" + protocol.TopicExchange + "/"
	// deliveryCountHeader is the engine's, for a queue that counts deliveries.
	deliveryCountHeader = "x-delivery-count"
)

var errDelayedRetained = failf(implementationSpecific, "a retained message cannot have %s or %s",
	arguments.DeliveryDelayHeader, arguments.DeliveryTimeHeader)

type header struct{ name, value []byte }

// convertProperties follows convertPublish. It appends the message's new parts to memory, and gives that.
func convertProperties(memory []byte, to *engine.Publication, from properties) ([]byte, error) {
	if from.present&messageProperties == 0 {
		return memory, nil
	}
	m := &to.Message
	p, headers := m.Decoded(), make([]header, 0, 16)
	for next := range from.all() {
		switch start := len(memory); next.id {
		case propertyMessageExpiry:
			memory = strconv.AppendInt(memory, min(int64(next.number)*1000, arguments.MaxMilliseconds), 10)
			p.Present, p.Expiration, p.Timestamp = p.Present|message.Expiration|message.Timestamp, memory[start:], uint64(time.Now().Unix())
		case propertyContentType:
			if len(next.data) <= message.MaxShortString && !bytes.ContainsFunc(next.data, func(r rune) bool { return r >= utf8.RuneSelf }) {
				p.Present, p.ContentType = p.Present|message.ContentType, next.data
			}
		case propertyResponseTopic:
			if hasWildcard(next.data) {
				return memory, failf(protocolError, "the response topic %.300q has a wildcard", next.data)
			}
			memory = append(memory, next.data...)
			replace(memory[start:], '/', '.')
			headers = slices.Insert(headers, 0, header{[]byte(message.ReplyTopicHeader), memory[start:]})
		case propertyCorrelationData:
			if len(next.data) <= message.MaxShortString && isText(next.data) {
				p.Present, p.CorrelationID = p.Present|message.CorrelationID, next.data
			} else {
				headers = slices.Insert(headers, 0, header{[]byte(message.CorrelationHeader), next.data})
			}
		case propertyUser:
			if to.Retain && (string(next.name) == arguments.DeliveryDelayHeader || string(next.name) == arguments.DeliveryTimeHeader) {
				return memory, errDelayedRetained // a new subscriber would get it before its time
			}
			// The engine would route by CC and BCC.
			if len(next.name) <= message.MaxShortString && string(next.name) != "CC" && string(next.name) != "BCC" {
				headers = append(headers, header{next.name, next.data})
			}
		}
	}
	if start := len(memory); len(headers) > 0 {
		memory = appendHeaders(memory, headers)
		p.SetHeaders(memory[start:])
	}
	start := len(memory)
	memory = p.Append(memory)
	middle := len(memory)
	memory = appendForwarded(append(memory, m.Annotations...), from)
	m.Properties, m.Annotations = slices.Clip(memory[start:middle]), slices.Clip(memory[middle:])
	return memory, nil
}

// appendHeaders appends a table with the first header of each name, sorted as RabbitMQ has them.
func appendHeaders(out []byte, headers []header) []byte {
	slices.SortStableFunc(headers, func(a, b header) int { return bytes.Compare(a.name, b.name) })
	for _, h := range slices.CompactFunc(headers, func(a, b header) bool { return bytes.Equal(a.name, b.name) }) {
		out = append(append(append(out, byte(len(h.name))), h.name...), byte(message.KindText))
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(h.value))), h.value...)
	}
	return out
}

// appendForwarded appends the annotation with the properties that subscribers get unchanged.
func appendForwarded(out message.Table, from properties) []byte {
	out = out.Append(message.MQTTAnnotation, message.Value{byte(message.KindBytes), 0, 0, 0, 0})
	start := len(out)
	for next := range from.all() {
		if forwardedProperties.has(next.id) {
			out = append(out, next.encoded...)
		}
	}
	binary.BigEndian.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}

// appendMessageProperties appends what a subscriber is told of a message. expires is in Unix milliseconds, or zero.
func appendMessageProperties(out []byte, m *message.Message, expires int64, deliveryCount uint32) []byte {
	forwarded, native := m.Annotations.Get(message.MQTTAnnotation).Text()
	if !native {
		return appendConverted(out, m)
	}
	if out = append(out, forwarded...); deliveryCount > 0 {
		out = appendUserProperty(out, []byte(deliveryCountHeader), strconv.AppendUint(nil, uint64(deliveryCount), 10))
	}
	// A queue's own TTL gives no interval to a message that had none.
	if expires != 0 && m.Decoded().Present&message.Expiration != 0 {
		left := max(0, expires-time.Now().UnixMilli()+999) / 1000
		out = binary.BigEndian.AppendUint32(append(out, propertyMessageExpiry), uint32(left))
	}
	return out
}

// appendConverted appends the properties of a message from another protocol, as far as MQTT can carry them.
func appendConverted(out []byte, m *message.Message) []byte {
	p := m.Decoded()
	if string(p.Type) == message.EncodedBodyType {
		out = appendText(append(out, propertyContentType), encodedContentType)
	} else if p.Has(message.ContentType) && isText(p.ContentType) {
		out = appendText(append(out, propertyContentType), p.ContentType)
	}
	if key := responseKey(&p); len(key) > 0 && fitsText(key) && !hasWildcard(key) {
		out = appendText(append(out, propertyResponseTopic), key)
		replace(out[len(out)-len(key):], '.', '/')
	}
	if p.Has(message.CorrelationID) {
		out = appendText(append(out, propertyCorrelationData), p.CorrelationID)
	} else if data, found := p.Headers.Get(message.CorrelationHeader).Text(); found && len(data) <= math.MaxUint16 {
		out = appendText(append(out, propertyCorrelationData), data)
	}
	for name, value := range p.Headers.All() {
		taken := string(name) == message.ReplyTopicHeader || string(name) == message.CorrelationHeader && !p.Has(message.CorrelationID)
		if text, ok := headerText(value); ok && !taken && isText(name) {
			out = appendUserProperty(out, name, text)
		}
	}
	return out
}

func appendUserProperty(out, name, value []byte) []byte {
	return appendText(appendText(append(out, propertyUser), name), value)
}

// responseKey gives the routing key on the topic exchange to which a message asks for replies, or nil.
func responseKey(p *message.Properties) []byte {
	if key, found := p.Headers.Get(message.ReplyTopicHeader).Text(); found {
		return key
	}
	if escaped, found := bytes.CutPrefix(p.ReplyTo, []byte(topicAddress)); found {
		key, _ := url.PathUnescape(string(escaped)) // empty if it is no address
		return []byte(key)
	}
	return nil
}

// headerText writes a value as RabbitMQ does. Bytes, arrays and tables have no text.
func headerText(value message.Value) (text []byte, ok bool) {
	if value.Kind() == message.KindText {
		text, _ = value.Text()
		return text, fitsText(text)
	} else if value.Kind() == message.KindArray || value.Kind() == message.KindTable {
		return nil, false
	}
	switch v := value.Any().(type) {
	case nil:
		return nil, true
	case int64:
		return strconv.AppendInt(nil, v, 10), true
	case time.Time:
		return strconv.AppendInt(nil, v.Unix(), 10), true
	case float64:
		return strconv.AppendFloat(nil, v, 'e', 20, 64), true
	case bool:
		return strconv.AppendBool(nil, v), true
	default:
		return nil, false
	}
}
