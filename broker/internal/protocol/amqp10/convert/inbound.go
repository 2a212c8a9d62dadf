package convert

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/url"
	"strconv"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

const (
	// QueuePrefix starts the address of a queue.
	QueuePrefix = "/queues/"

	annotationExchange = "x-exchange"
	annotationKey      = "x-routing-key"
	annotationType     = "x-basic-type"
	annotationCC       = "x-cc"
	headerCC           = "CC"
	headerBCC          = "BCC"
)

var errLongUserID = errors.New("the user-id is longer than any user's name")

// Inbound converts messages on their way in. What it gives points into their payloads and into its
// own memory, and is valid until Reset.
type Inbound struct {
	encoded []byte
	// The rest is for one message at a time.
	properties         message.Properties
	headers            message.Table
	framing, formatted []byte
}

// Addressed is a message that has yet to be given an exchange and a key, with the properties that may name them.
type Addressed struct {
	Message     message.Message
	To, Subject []byte
	// IsRequest says that it has a reply-to.
	IsRequest bool
}

// Reset lets the memory of all earlier messages be used again.
func (in *Inbound) Reset() { in.encoded, in.properties = in.encoded[:0], message.Properties{} }

// Size is the memory that Reset would free.
func (in *Inbound) Size() int { return len(in.encoded) }

// Convert takes the payload of a whole delivery.
func (in *Inbound) Convert(payload []byte) (a Addressed, err error) {
	var s sections
	if err := s.split(payload); err != nil {
		return a, err
	}
	p := &in.properties
	*p, in.headers, in.formatted = message.Properties{}, in.headers[:0], in.formatted[:0]
	if s.header.Kind() == codec.List {
		err = in.readHeader(s.header.Fields())
	}
	if err == nil && s.properties.Kind() == codec.List {
		err = in.readProperties(s.properties.Fields(), &a)
	}
	if err != nil {
		return a, err
	}
	for key, value := range s.application.Pairs() {
		// The engine would route by these two.
		if name := key.Text(); name != nil && string(name) != headerCC && string(name) != headerBCC {
			in.headers = appendField(in.headers, name, value)
		}
	}
	in.readAnnotations(s.annotations)
	if len(in.headers) > MaxEnvelopeBytes {
		return a, ErrEnvelopeTooLarge
	} else if len(in.headers) > 0 {
		p.SetHeaders(in.headers)
	}
	o := original{annotations: s.annotations, bare: s.bare}
	a.Message.Body = in.readBody(&s, &o)

	start := len(in.encoded)
	in.encoded = p.Append(in.encoded)
	middle := len(in.encoded)
	in.encoded = o.appendAnnotation(in.encoded)
	a.Message.Properties, a.Message.Annotations = in.encoded[start:middle:middle], in.encoded[middle:len(in.encoded):len(in.encoded)]
	return a, nil
}

// set leaves out a text that is absent or too long for a property.
func (in *Inbound) set(property message.Property, text []byte) bool {
	if text == nil || len(text) > message.MaxShortString {
		return false
	}
	in.properties.Present |= property
	*in.properties.Text(property) = text
	return true
}

func (in *Inbound) setNumber(property message.Property, n uint64) {
	start := len(in.formatted)
	in.formatted = strconv.AppendUint(in.formatted, n, 10)
	in.set(property, in.formatted[start:])
}

func (in *Inbound) readHeader(f codec.Fields) error {
	p := &in.properties
	if durable := f.Next(); durable != nil {
		if p.Present, p.DeliveryMode = p.Present|message.DeliveryMode, message.Transient; durable.True() {
			p.DeliveryMode = message.Persistent
		}
	}
	if priority, present := f.Optional(); present {
		p.Present, p.Priority = p.Present|message.Priority, uint8(priority)
	}
	if ttl, present := f.Optional(); present {
		in.setNumber(message.Expiration, uint64(ttl))
	}
	return f.Err()
}

func (in *Inbound) readProperties(f codec.Fields, a *Addressed) error {
	in.setID(message.MessageID, "x-message-id", f.Next())
	if user := f.Bytes(); len(user) > 0 && !in.set(message.UserID, user) {
		return errLongUserID
	}
	a.To, a.Subject = f.Next().Text(), f.Bytes()
	a.IsRequest = in.set(message.ReplyTo, replyQueue(f.Next().Text()))
	in.setID(message.CorrelationID, message.CorrelationHeader, f.Next())
	in.set(message.ContentType, f.Bytes())
	in.set(message.ContentEncoding, f.Bytes())
	f.Skip(1) // absolute-expiry-time
	if created, present := f.Next().Int(); present && created >= 0 {
		in.properties.Present |= message.Timestamp
		in.properties.Timestamp = uint64(created / 1000)
	}
	in.set(message.AppID, f.Bytes())
	return f.Err()
}

// replyQueue gives the name in a queue's address, and any other address as it is.
func replyQueue(address []byte) []byte {
	escaped, isQueue := bytes.CutPrefix(address, []byte(QueuePrefix))
	if !isQueue {
		return address
	}
	name, err := url.PathUnescape(string(escaped))
	if err != nil {
		return address
	}
	return []byte(name)
}

// setID puts an id that cannot be a property in a header.
func (in *Inbound) setID(property message.Property, header string, id codec.Value) {
	switch n, isNumber := id.Uint(); {
	case id == nil:
	case isNumber:
		in.setNumber(property, n)
	case id.Kind() == codec.UUID:
		start := len(in.formatted)
		in.formatted = appendURN(in.formatted, id.Bytes())
		in.set(property, in.formatted[start:])
	case id.Kind() == codec.Binary:
		in.headers = in.headers.Append(header, message.Bytes(id.Bytes()))
	case !utf8.Valid(id.Text()) || !in.set(property, id.Text()):
		in.headers = appendField(in.headers, []byte(header), id)
	}
}

func (in *Inbound) readAnnotations(annotations codec.Value) {
	for key, value := range annotations.Pairs() {
		switch name := key.Text(); string(name) {
		case annotationType:
			in.set(message.Type, value.Text())
		case annotationCC:
			in.headers = appendField(in.headers, []byte(headerCC), value)
		default:
			if isHeaderAnnotation(name) {
				in.headers = appendField(in.headers, name, value)
			}
		}
	}
}

// isHeaderAnnotation reports whether an annotation and a header of that name stand for each other.
func isHeaderAnnotation(name []byte) bool {
	switch string(name) {
	case annotationExchange, annotationKey, annotationType, annotationCC:
		return false
	}
	return bytes.HasPrefix(name, []byte("x-"))
}

// readBody gives the content of data sections, or else the sections as they are.
func (in *Inbound) readBody(s *sections, o *original) (body []byte) {
	if s.bodyKind != codec.Data {
		in.set(message.Type, []byte(message.EncodedBodyType))
		return s.body[:len(s.body)+len(s.footer)]
	}
	in.framing = in.framing[:0]
	for section, rest := codec.Split(s.body); section != nil; section, rest = codec.Split(rest) {
		_, content := section.Described()
		data := content.Bytes()
		in.framing = binary.AppendUvarint(appendPart(in.framing, section[:len(section)-len(data)]), uint64(len(data)))
		switch {
		case len(data) == s.bodyBytes:
			body = data
		case body == nil && len(data) > 0:
			body = append(make([]byte, 0, s.bodyBytes), data...)
		default:
			body = append(body, data...)
		}
	}
	o.framing, o.footer = in.framing, s.footer
	return body
}
