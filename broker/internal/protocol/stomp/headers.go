package stomp

import (
	"bytes"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

// textProperties are the headers that are a text property under another name, or the same.
var textProperties = []struct {
	header   string
	property message.Property
}{
	{"content-type", message.ContentType}, {"content-encoding", message.ContentEncoding},
	{"correlation-id", message.CorrelationID}, {"expiration", message.Expiration}, {"amqp-message-id", message.MessageID},
	{"type", message.Type}, {"user-id", message.UserID}, {"app-id", message.AppID},
}

func textProperty(header []byte) message.Property {
	for _, p := range textProperties {
		if string(header) == p.header {
			return p.property
		}
	}
	return 0
}

// isFrameHeader reports whether a header is about the frame, and so is never a message's own.
func isFrameHeader(header []byte) bool {
	switch string(header) {
	case "destination", "content-length", "receipt", "transaction", "subscription", "message-id", "ack", "redelivered":
		return true
	}
	return false
}

// setProperties fills in the properties from a SEND's headers, except reply-to. It appends to p.Headers.
func setProperties(p *message.Properties, f *frame) error {
	for _, h := range f.headers {
		var err error
		switch name := h.name; {
		case string(name) == "message-id":
			return recoverableError("Invalid header", "'message-id' is not allowed on 'SEND'; use 'amqp-message-id'")
		case isFrameHeader(name), string(name) == "reply-to":
		case string(name) == "persistent":
			if bytes.EqualFold(h.value, []byte("true")) {
				p.Present, p.DeliveryMode = p.Present|message.DeliveryMode, message.Persistent
			} else if bytes.EqualFold(h.value, []byte("false")) {
				p.Present, p.DeliveryMode = p.Present|message.DeliveryMode, message.Transient
			}
		case string(name) == "priority":
			var priority uint64
			priority, err = strconv.ParseUint(string(h.value), 10, 8)
			p.Present, p.Priority = p.Present|message.Priority, uint8(priority)
		case string(name) == "timestamp":
			p.Timestamp, err = strconv.ParseUint(string(h.value), 10, 64)
			p.Present |= message.Timestamp
		case textProperty(name) != 0:
			err = p.SetText(textProperty(name), string(h.value))
		case len(name) > message.MaxShortString:
			return recoverableError("Invalid header", "a header's name is over the limit of %d bytes", message.MaxShortString)
		default:
			p.SetHeaders(p.Headers.Append(string(name), message.Text(h.value)))
		}
		if err != nil {
			return recoverableError("Invalid header", "'%s': %v", h.name, err)
		}
	}
	return nil
}

// appendProperties appends a message's properties, and then those of its headers that text can show.
func appendProperties(out []byte, v version, m *message.Message) []byte {
	p := m.Decoded()
	for _, text := range textProperties {
		if p.Has(text.property) {
			out = appendHeader(out, v, text.header, *p.Text(text.property))
		}
	}
	if p.Has(message.ReplyTo) {
		out = appendHeader(out, v, "reply-to", replyDestination(p.ReplyTo))
	}
	if p.DeliveryMode == message.Persistent {
		out = append(out, "persistent:true\n"...)
	}
	if p.Has(message.Priority) {
		out = appendNumber(out, "priority:", uint64(p.Priority))
	}
	if p.Has(message.Timestamp) {
		out = appendNumber(out, "timestamp:", p.Timestamp)
	}
	for name, value := range p.Headers.All() {
		if text, ok := headerText(value); ok && isForwarded(name, &p) {
			out = appendHeader(out, v, name, text)
		}
	}
	return out
}

// isForwarded is false for a message's header that a client would mistake for one that the broker sets.
func isForwarded(header []byte, p *message.Properties) bool {
	switch string(header) {
	case "", "user-id", "persistent":
		return false
	case "reply-to":
		return !p.Has(message.ReplyTo)
	case "priority":
		return !p.Has(message.Priority)
	case "timestamp":
		return !p.Has(message.Timestamp)
	}
	return !isFrameHeader(header) && p.Present&textProperty(header) == 0
}

// replyDestination treats a reply-to that is not a destination as the name of a queue.
func replyDestination(replyTo []byte) []byte {
	if bytes.HasPrefix(replyTo, []byte{'/'}) {
		return replyTo
	}
	return protocol.AppendName([]byte(replyQueuePrefix), replyTo)
}

func appendNumber(out []byte, nameAndColon string, n uint64) []byte {
	return append(strconv.AppendUint(append(out, nameAndColon...), n, 10), '\n')
}

func headerText(value message.Value) ([]byte, bool) {
	if n, ok := value.Int(); ok {
		return strconv.AppendInt(nil, n, 10), true
	}
	if f, ok := value.Float(); ok {
		return strconv.AppendFloat(nil, f, 'g', -1, 64), true
	}
	if b, ok := value.Bool(); ok {
		return strconv.AppendBool(nil, b), true
	}
	return value.Text()
}
