package convert

import (
	"bytes"
	"math"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
)

// Piece is a part of an encoded message.
type Piece struct {
	Data []byte
	// InBody says that Data lies in the message's Body, so that a large one need not be copied.
	InBody bool
}

// Outbound converts messages on their way out, one at a time.
type Outbound struct {
	head, items codec.Encoder
	pieces      []Piece
}

// maxReusedBytes is the most memory that an Outbound keeps from one message to the next.
const maxReusedBytes = 4 << 10

// Release lets go of the last message.
func (o *Outbound) Release() {
	if clear(o.pieces); cap(o.head)+cap(o.items)+cap(o.pieces)*32 > maxReusedBytes {
		*o = Outbound{}
	}
}

// Convert gives a delivery's payload and its size. The pieces point into the message and into o.
func (o *Outbound) Convert(d *engine.Delivery) (pieces []Piece, size int) {
	m := d.Message
	p := m.Decoded()
	var sent original
	native, fromMQTT := sent.read(m), takeMQTTProperties(m, &p)
	died, failures := engine.DeadLetterHistory(m)
	if d.DeliveryCount > 0 {
		failures = d.FailureCount
	}
	o.head = o.head[:0]
	o.addHeader(&p, !d.Redelivered && !died, failures)

	o.items = appendText(o.items[:0].Symbol(annotationExchange), []byte(m.Exchange))
	o.items = appendText(o.items.Symbol(annotationKey), m.RoutingKey)
	if died {
		o.items = appendDeaths(o.items, p.Headers)
	}
	if native {
		o.items = appendSentAnnotations(o.items, sent.annotations, died, d, p.Headers)
	} else {
		o.items = appendHeaderAnnotations(o.items, &p, died)
	}
	o.head = o.head.Describe(codec.MessageAnnotations).Map(o.items)

	if !native {
		o.head = append(o.head, fromMQTT...)
		o.addProperties(&p)
		o.addApplicationProperties(p.Headers)
		if string(p.Type) != message.EncodedBodyType || !isEncodedBody(m.Body) {
			o.head = o.head.Describe(codec.Data).BinaryHead(len(m.Body))
		}
	}
	o.pieces = append(o.pieces[:0], Piece{Data: append(o.head, sent.bare...)})
	o.head = o.pieces[0].Data
	body := m.Body
	for framing := sent.framing; len(framing) > 0; {
		head, rest := cutPart(framing)
		length, rest := cutSize(rest)
		length = min(length, len(body))
		o.pieces = append(o.pieces, Piece{Data: head}, Piece{body[:length], true})
		framing, body = rest, body[length:]
	}
	o.pieces = append(o.pieces, Piece{body, true}, Piece{Data: sent.footer})
	for _, piece := range o.pieces {
		size += len(piece.Data)
	}
	return o.pieces, size
}

func isEncodedBody(body []byte) bool {
	var s sections
	return s.split(body) == nil && len(s.body)+len(s.footer) == len(body)
}

func (o *Outbound) addHeader(p *message.Properties, firstAcquirer bool, failures uint32) {
	fields := o.items[:0]
	if p.Has(message.DeliveryMode) {
		fields = fields.Bool(p.DeliveryMode == message.Persistent)
	} else {
		fields = fields.Null() // false would mark it transient, for a client that sends it on
	}
	if p.Has(message.Priority) {
		fields = fields.Ubyte(p.Priority)
	} else {
		fields = fields.Null()
	}
	if p.Has(message.Expiration) {
		fields = appendTTL(fields, p.Expiration)
	} else {
		fields = fields.Null()
	}
	o.items = fields.Bool(firstAcquirer).Uint(failures)
	o.head = o.head.Composite(codec.Header, o.items)
}

// appendTTL takes an expiration that the engine has checked.
func appendTTL(e codec.Encoder, expiration []byte) codec.Encoder {
	ttl, _ := strconv.ParseInt(string(expiration), 10, 64)
	return e.Uint(uint32(min(ttl, math.MaxUint32)))
}

func (o *Outbound) addProperties(p *message.Properties) {
	const converted = message.MessageID | message.UserID | message.ReplyTo | message.CorrelationID |
		message.ContentType | message.ContentEncoding | message.Timestamp | message.AppID
	if !p.Has(converted) {
		return
	}
	fields := o.items[:0]
	add := func(property message.Property, encode func(codec.Encoder, []byte) codec.Encoder) {
		if p.Has(property) {
			fields = encode(fields, *p.Text(property))
		} else {
			fields = fields.Null()
		}
	}
	add(message.MessageID, appendID)
	add(message.UserID, codec.Encoder.Binary)
	fields = fields.Nulls(2) // to, subject
	add(message.ReplyTo, func(e codec.Encoder, queue []byte) codec.Encoder { return e.String(QueueAddress(string(queue))) })
	add(message.CorrelationID, appendID)
	add(message.ContentType, appendSymbol)
	add(message.ContentEncoding, appendSymbol)
	if fields = fields.Null(); p.Has(message.Timestamp) { // after absolute-expiry-time
		fields = fields.Timestamp(int64(p.Timestamp) * 1000)
	} else {
		fields = fields.Null()
	}
	add(message.AppID, appendString)
	o.items, o.head = fields, o.head.Composite(codec.Properties, fields)
}

// QueueAddress gives the address of the queue with that name.
func QueueAddress(name string) string { return QueuePrefix + Escape(name) }

// Escape percent-encodes all but the characters that no part of a URI reserves.
func Escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// appendString gives a null for what cannot be a string.
func appendString(e codec.Encoder, text []byte) codec.Encoder {
	if !utf8.Valid(text) {
		return e.Null()
	}
	return e.StringBytes(text)
}

// appendSymbol gives a null for what is not ASCII.
func appendSymbol(e codec.Encoder, text []byte) codec.Encoder {
	if bytes.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return e.Null()
	}
	return e.SymbolBytes(text)
}

// addApplicationProperties leaves out arrays and tables, which the specification does not allow there.
func (o *Outbound) addApplicationProperties(headers message.Table) {
	o.items = o.items[:0]
	for name, value := range headers.All() {
		if kind := value.Kind(); kind != message.KindArray && kind != message.KindTable && !bytes.HasPrefix(name, []byte("x-")) && utf8.Valid(name) {
			o.items = appendValue(o.items.StringBytes(name), value)
		}
	}
	if len(o.items) > 0 {
		o.head = o.head.Describe(codec.ApplicationProperties).Map(o.items)
	}
}
