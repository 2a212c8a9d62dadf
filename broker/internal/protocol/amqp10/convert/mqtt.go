package convert

import (
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// takeMQTTProperties gives the properties section of a message that came by MQTT 5, and takes what is in it out of p.
// It gives nil for any other message.
func takeMQTTProperties(m *message.Message, p *message.Properties) codec.Encoder {
	if m.Annotations.Get(message.MQTTAnnotation) == nil {
		return nil
	}
	topic, hasTopic := p.Headers.Get(message.ReplyTopicHeader).Text()
	correlation, correlated := p.Headers.Get(message.CorrelationHeader).Text()
	if p.Has(message.CorrelationID) {
		correlation, correlated = p.CorrelationID, true
	}
	typed := p.Has(message.ContentType)
	p.Present &^= message.CorrelationID | message.ContentType | message.Timestamp
	if !hasTopic && !correlated && !typed {
		return nil
	}
	p.Headers = p.Headers.Without(message.ReplyTopicHeader, message.CorrelationHeader)

	fields := codec.Encoder{}.Nulls(4) // message-id, user-id, to, subject
	if hasTopic {
		fields = fields.String("/exchanges/" + protocol.TopicExchange + "/" + Escape(string(topic)))
	} else {
		fields = fields.Null()
	}
	switch id := appendID(nil, correlation); {
	case !correlated:
		fields = fields.Null()
	case codec.Value(id).Kind() == codec.UUID:
		fields = fields.Value(id)
	default:
		fields = fields.Binary(correlation)
	}
	if typed {
		fields = appendSymbol(fields, p.ContentType)
	}
	return codec.Encoder{}.Composite(codec.Properties, fields)
}
