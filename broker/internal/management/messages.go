package management

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// A get ends early once it has this many messages, or bytes.
	maxGetMessages = 10_000
	maxGetBytes    = 32 << 20

	asString = "string"
	asBase64 = "base64"
)

// encodeProperties passes over names that are not properties, as RabbitMQ does.
func encodeProperties(given message.Table) ([]byte, error) {
	var p message.Properties
	for key, value := range given.All() {
		name := string(key)
		number, isNumber := value.Int()
		isByte := isNumber && number >= 0 && number <= math.MaxUint8
		valid := true
		switch {
		case value.Kind() == message.KindVoid:
		case message.TextProperties[name] != 0:
			text, isText := value.Text()
			valid = isText && p.SetText(message.TextProperties[name], string(text)) == nil
		case name == "headers":
			var headers message.Table
			headers, valid = value.Table()
			p.SetHeaders(headers)
		case name == "delivery_mode":
			p.Present, p.DeliveryMode, valid = p.Present|message.DeliveryMode, uint8(number), isByte
		case name == "priority":
			p.Present, p.Priority, valid = p.Present|message.Priority, uint8(number), isByte
		case name == "timestamp":
			p.Present, p.Timestamp, valid = p.Present|message.Timestamp, uint64(number), isNumber && number >= 0
		}
		if !valid {
			return nil, badRequest("the property %s has the wrong type, or is too large", name)
		}
	}
	return p.Encode(), nil
}

func viewProperties(m *message.Message) map[string]any {
	p, view := m.Decoded(), map[string]any{}
	for name, property := range message.TextProperties {
		if p.Has(property) {
			view[name] = string(*p.Text(property))
		}
	}
	if p.Has(message.Headers) {
		view["headers"] = p.Headers.JSONMap()
	}
	if p.Has(message.DeliveryMode) {
		view["delivery_mode"] = p.DeliveryMode
	}
	if p.Has(message.Priority) {
		view["priority"] = p.Priority
	}
	if p.Has(message.Timestamp) {
		view["timestamp"] = p.Timestamp
	}
	return view
}

func (r *request) readPublication() (m message.Message, err error) {
	var body struct {
		RoutingKey string `json:"routing_key"`
		Payload    string `json:"payload"`
		Encoding   string `json:"payload_encoding"`
		Properties table  `json:"properties"`
	}
	// Base64 and JSON's escapes make a payload longer than the message.
	text, err := r.read(2*int64(r.Engine.MaxMessageBytes()) + maxBodyBytes)
	if err := cmp.Or(err, decodeObject(text, &body, "routing_key", "payload", "payload_encoding")); err != nil {
		return m, err
	}
	m = message.Message{Exchange: r.exchange(), RoutingKey: []byte(body.RoutingKey)}
	switch body.Encoding {
	case asString:
		m.Body = []byte(body.Payload)
	case asBase64:
		if m.Body, err = base64.StdEncoding.DecodeString(body.Payload); err != nil {
			return m, badRequest("payload: %v", err)
		}
	default:
		return m, badRequest("payload_encoding is %q, and must be %s or %s", body.Encoding, asString, asBase64)
	}
	m.Properties, err = encodeProperties(message.Table(body.Properties))
	return m, err
}

// publish answers once the message is stored, as a confirm would.
func (r *request) publish() (any, error) {
	if alarm := r.connection.Alarm(); alarm != nil {
		return nil, refuse(http.StatusServiceUnavailable, "blocked", "publishers are blocked: %s", alarm.Cause())
	}
	m, err := r.readPublication()
	if err != nil {
		return nil, err
	}
	session, err := r.connection.OpenSession(1, nil)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	if err := session.UseConfirms(); err != nil {
		return nil, err
	}
	batch := []engine.Publication{{Message: m, Mandatory: true, Receipt: &engine.Receipt{TakenBy: []string{}, RefusedBy: []string{}}}}
	_, commit, err := session.Publish(batch)
	if err := cmp.Or(err, r.Engine.Wait(commit)); err != nil {
		return nil, err
	}
	if batch[0].Outcome == engine.Refused {
		return nil, refusedPublish(batch[0].Receipt)
	}
	return map[string]bool{"routed": batch[0].Outcome == engine.Queued}, nil
}

// refusedPublish says who has the message all the same, so that nobody sends them a second copy.
func refusedPublish(receipt *engine.Receipt) error {
	const mostNamed = 10
	names := func(queues []string) string {
		listed := "'" + strings.Join(queues[:min(len(queues), mostNamed)], "', '") + "'"
		if len(queues) > mostNamed {
			listed += fmt.Sprintf(" and %d more", len(queues)-mostNamed)
		}
		return listed
	}
	refusal := badRequest("an exchange on its way can remember no more ids, and refused the message")
	if len(receipt.RefusedBy) > 0 {
		refusal = badRequest("a queue is full, and refused the message: %s", names(receipt.RefusedBy))
	}
	if refusal.Receipt = receipt; len(receipt.TakenBy) > 0 {
		refusal.Reason += "; it is in " + names(receipt.TakenBy) + ", which would get it twice if it were sent again"
	} else if receipt.Imports == 0 {
		refusal.Reason += "; no queue has it"
	}
	if receipt.Imports > 0 {
		refusal.Reason += "; it has gone on to queues that import it"
	}
	return refusal
}

type messageView struct {
	Exchange     string         `json:"exchange"`
	RoutingKey   string         `json:"routing_key"`
	Redelivered  bool           `json:"redelivered"`
	Properties   map[string]any `json:"properties"`
	Payload      string         `json:"payload"`
	PayloadBytes int            `json:"payload_bytes"`
	Encoding     string         `json:"payload_encoding"`
}

// viewMessage shows the start of a message's body as its payload.
func viewMessage(m *message.Message, redelivered bool, start []byte, isText bool) messageView {
	v := messageView{Exchange: m.Exchange, RoutingKey: string(m.RoutingKey), Redelivered: redelivered, Properties: viewProperties(m), PayloadBytes: len(m.Body)}
	if isText {
		v.Encoding, v.Payload = asString, string(start)
	} else {
		v.Encoding, v.Payload = asBase64, base64.StdEncoding.EncodeToString(start)
	}
	return v
}

type gotView struct {
	messageView
	MessageCount int64 `json:"message_count"`
}

type getOptions struct {
	Count    integer  `json:"count"`
	AckMode  string   `json:"ackmode"`
	Encoding string   `json:"encoding"`
	Truncate *integer `json:"truncate"`
}

var ackModes = map[string]engine.Disposition{
	"ack_requeue_true": engine.Requeue, "reject_requeue_true": engine.Requeue,
	"ack_requeue_false": engine.Accept, "reject_requeue_false": engine.Reject,
}

func (o *getOptions) validate() error {
	_, known := ackModes[o.AckMode]
	switch {
	case !known:
		return badRequest("ackmode is %q, and must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false", o.AckMode)
	case o.Encoding != "auto" && o.Encoding != asBase64:
		return badRequest("encoding is %q, and must be auto or %s", o.Encoding, asBase64)
	case o.Count < 0 || o.Truncate != nil && *o.Truncate < 0:
		return badRequest("count and truncate cannot be negative")
	}
	return nil
}

func (o *getOptions) view(d *engine.Delivery, ready int64) gotView {
	payload := d.Message.Body
	if o.Truncate != nil {
		payload = payload[:min(len(payload), int(*o.Truncate))]
	}
	return gotView{viewMessage(d.Message, d.Redelivered, payload, o.Encoding != asBase64 && utf8.Valid(payload)), ready}
}

// getMessages holds the messages until it has them all, so that an error on the way loses none.
func (r *request) getMessages() (any, error) {
	var options getOptions
	if err := cmp.Or(r.decode(&options, "count", "ackmode", "encoding"), options.validate()); err != nil {
		return nil, err
	}
	session, err := r.connection.OpenSession(1, nil)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	var messages []gotView
	for size, more := 0, true; more && len(messages) < min(int(options.Count), maxGetMessages) && size < maxGetBytes; {
		var got engine.Delivery
		var ready int64
		more, err = session.Get(r.name(), false, func(d *engine.Delivery, left int64) {
			got, ready = engine.Delivery{Redelivered: d.Redelivered, Message: d.Message.Clone()}, left
		})
		if err != nil {
			return nil, err
		}
		if more {
			messages, size = append(messages, options.view(&got, ready)), size+got.Message.Size()
		}
	}
	err = session.Settle(engine.Settlement{Multiple: true, Disposition: ackModes[options.AckMode]})
	return messages, cmp.Or(err, r.connection.Sync())
}
