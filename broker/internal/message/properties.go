package message

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Property is the flag that says one property is present.
type Property uint16

// The properties, in the order in which they are encoded.
const (
	ContentType Property = 1 << (15 - iota)
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	Timestamp
	Type
	UserID
	AppID
	ClusterID
)

// The delivery modes. A message that names neither has zero.
const (
	Transient  = 1
	Persistent = 2
)

// MaxShortString is the most bytes in a name, a routing key, a table key or a text property.
const MaxShortString = 255

var errPropertiesCutShort = errors.New("the message properties are cut short")

// Properties is a decoded view of Message.Properties. A field counts only if Present has its flag.
type Properties struct {
	Present      Property
	DeliveryMode uint8
	Priority     uint8
	Timestamp    uint64
	Headers      Table

	ContentType, ContentEncoding, CorrelationID, ReplyTo, Expiration []byte
	MessageID, Type, UserID, AppID, ClusterID                        []byte
}

// Has reports whether the property is present.
func (p *Properties) Has(property Property) bool { return p.Present&property != 0 }

// Text gives the field that holds a text property, and nil for any other property.
func (p *Properties) Text(property Property) *[]byte {
	switch property {
	case ContentType:
		return &p.ContentType
	case ContentEncoding:
		return &p.ContentEncoding
	case CorrelationID:
		return &p.CorrelationID
	case ReplyTo:
		return &p.ReplyTo
	case Expiration:
		return &p.Expiration
	case MessageID:
		return &p.MessageID
	case Type:
		return &p.Type
	case UserID:
		return &p.UserID
	case AppID:
		return &p.AppID
	case ClusterID:
		return &p.ClusterID
	default:
		return nil
	}
}

// ParseProperties decodes a property list into p, whose slices then point into encoded.
// It does not look inside the headers: check those from a client with Table.Validate.
func ParseProperties(encoded []byte, p *Properties) error {
	if len(encoded) < 2 {
		return errPropertiesCutShort
	}
	*p = Properties{Present: Property(binary.BigEndian.Uint16(encoded))}
	if p.Has(ClusterID - 1) {
		return fmt.Errorf("the message properties have unknown flags %#04x", uint16(p.Present))
	}
	rest := encoded[2:]
	for property := ContentType; property != 0 && p.Has(property|(property-1)); property >>= 1 {
		if !p.Has(property) {
			continue
		}
		size := propertySize(property, rest)
		if size > len(rest) {
			return errPropertiesCutShort
		}
		p.set(property, rest[:size:size])
		rest = rest[size:]
	}
	if len(rest) > 0 {
		return fmt.Errorf("%d bytes follow the message properties", len(rest))
	}
	return nil
}

// propertySize is how many bytes the property at the start of data needs, which may be more than there are.
func propertySize(property Property, data []byte) int {
	switch {
	case property == Timestamp:
		return 8
	case property == Headers:
		return sizeWithLength(data)
	case property == DeliveryMode, property == Priority, len(data) == 0:
		return 1
	default:
		return 1 + int(data[0])
	}
}

func (p *Properties) set(property Property, data []byte) {
	switch property {
	case Headers:
		p.Headers = data[4:]
	case DeliveryMode:
		p.DeliveryMode = data[0]
	case Priority:
		p.Priority = data[0]
	case Timestamp:
		p.Timestamp = binary.BigEndian.Uint64(data)
	default:
		*p.Text(property) = data[1:]
	}
}

// SetText sets a text property, or fails if the text is too long to be one.
func (p *Properties) SetText(property Property, text string) error {
	if len(text) > MaxShortString {
		return fmt.Errorf("a message property has %d bytes, and the limit is %d", len(text), MaxShortString)
	}
	p.Present |= property
	*p.Text(property) = []byte(text)
	return nil
}

// SetHeaders replaces the headers.
func (p *Properties) SetHeaders(headers Table) {
	p.Present |= Headers
	p.Headers = headers
}

// Encode gives the property list in the form of Message.Properties.
func (p *Properties) Encode() []byte { return p.Append(make([]byte, 0, 64+len(p.Headers))) }

// Append is Encode into a buffer.
func (p *Properties) Append(out []byte) []byte {
	out = binary.BigEndian.AppendUint16(out, uint16(p.Present))
	for property := ContentType; property >= ClusterID; property >>= 1 {
		if !p.Has(property) {
			continue
		}
		switch property {
		case Headers:
			out = appendWithLength(out, p.Headers)
		case DeliveryMode:
			out = append(out, p.DeliveryMode)
		case Priority:
			out = append(out, p.Priority)
		case Timestamp:
			out = binary.BigEndian.AppendUint64(out, p.Timestamp)
		default:
			text := *p.Text(property)
			out = append(append(out, byte(len(text))), text...)
		}
	}
	return out
}

// Decoded gives the properties of a message that the broker has accepted, and so knows to be well formed.
func (m *Message) Decoded() Properties {
	var p Properties
	if ParseProperties(m.Properties, &p) != nil {
		return Properties{}
	}
	return p
}

// TextProperties has those that are text, by the names that RabbitMQ gives them in JSON and in tables.
var TextProperties = map[string]Property{
	"content_type": ContentType, "content_encoding": ContentEncoding, "correlation_id": CorrelationID,
	"reply_to": ReplyTo, "expiration": Expiration, "message_id": MessageID, "type": Type,
	"user_id": UserID, "app_id": AppID, "cluster_id": ClusterID,
}
