package engine

import (
	"strconv"
	"sync"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
	"github.com/warrenmq/warren/broker/internal/store"
	"github.com/warrenmq/warren/internal/arguments"
)

const (
	// maxTTL is ten years in milliseconds, as in RabbitMQ.
	maxTTL = 315_360_000_000

	// The headers with further routing keys. A message keeps them in annotations of the same names.
	headerCC, headerBCC = "CC", "BCC"
)

// prepared is what can be known of a client's message before the vhost's lock is taken.
type prepared struct {
	queue.Attributes
	deliveryMode                 uint8
	hasHeaders, wantsDirectReply bool
	// checksum is nil unless the message is likely to be stored.
	checksum *store.Checksum
}

// preparation has one prepared for each message of a batch, up to the first that is refused.
type preparation struct {
	messages   []prepared
	refusal    error
	checksums  []store.Checksum
	properties message.Properties
}

var preparations = sync.Pool{New: func() any { return new(preparation) }}

// prepare needs no lock. The caller releases the result.
func (s *Session) prepare(batch []Publication, now int64) *preparation {
	all, confirming, stores := preparations.Get().(*preparation), s.confirming.Load(), !s.bypassesStore.Load()
	if cap(all.messages) < len(batch) {
		all.messages, all.checksums = make([]prepared, 0, 2*len(batch)), nil
	}
	for i := range batch {
		p, ready := &batch[i], &all.messages[:i+1][i]
		if all.refusal = s.connection.validate(&p.Message, &all.properties, now, ready); all.refusal != nil {
			break
		}
		if all.messages, ready.AfterCommit = all.messages[:i+1], p.AfterCommit; p.Confirmed || confirming {
			ready.confirm()
		}
		if ready.Persistent && stores {
			if all.checksums == nil {
				all.checksums = make([]store.Checksum, 0, cap(all.messages))
			}
			all.checksums = all.checksums[:len(all.checksums)+1]
			ready.checksum = &all.checksums[len(all.checksums)-1]
			ready.checksum.Compute(&p.Message)
		}
	}
	return all
}

func (p *preparation) release() {
	clear(p.checksums)
	p.messages, p.checksums, p.refusal, p.properties = p.messages[:0], p.checksums[:0], nil, message.Properties{}
	preparations.Put(p)
}

// confirm is for a message whose publisher is told what becomes of it. It is then stored unless it is marked transient.
func (p *prepared) confirm() { p.Confirmed, p.Persistent = true, p.deliveryMode != message.Transient }

// validate checks a message from a client, decodes its properties, and rewrites those that are meant for the broker.
func (c *Connection) validate(m *message.Message, properties *message.Properties, now int64, p *prepared) (err error) {
	e := c.vhost.engine
	if len(m.Body) > e.config.MaxMessageBytes {
		return e.CheckMessageSize(uint64(len(m.Body)))
	}
	if len(m.RoutingKey) > message.MaxShortString {
		return invalid(catalog.CheckName("routing key", string(m.RoutingKey)))
	}
	if err := message.ParseProperties(m.Properties, properties); err != nil {
		return refuse(Malformed, "%v", err)
	}
	*p = prepared{}
	p.TTL, p.Priority, p.HasPriority, p.Published = queue.NoTTL, properties.Priority, properties.Has(message.Priority), true
	p.deliveryMode, p.Persistent = properties.DeliveryMode, properties.DeliveryMode == message.Persistent
	if properties.Has(message.UserID) && string(properties.UserID) != c.username && !c.mayImpersonate() {
		return refuse(Precondition, "user_id property set to '%s' but authenticated user was '%s'", properties.UserID, c.username)
	}
	if properties.Has(message.Expiration) {
		if p.TTL, err = strconv.ParseInt(string(properties.Expiration), 10, 64); err != nil || p.TTL < 0 || p.TTL > maxTTL {
			return refuse(Precondition, "invalid expiration '%s': it must be whole milliseconds, from 0 to %d",
				properties.Expiration, int64(maxTTL))
		}
	}
	if len(properties.Headers) > 0 {
		p.DueAt, err = e.validateHeaders(m, properties, now)
	}
	p.hasHeaders, p.wantsDirectReply = len(properties.Headers) > 0, string(properties.ReplyTo) == ReplyTo
	return err
}

// validateHeaders copies the CC and BCC keys to the message's annotations, and removes the BCC header. It gives the message's dueTime.
func (e *Engine) validateHeaders(m *message.Message, properties *message.Properties, now int64) (dueAt int64, err error) {
	if err := properties.Headers.Validate(); err != nil {
		return 0, refuse(Malformed, "%v", err)
	}
	blind, timed := false, false
	for name, value := range properties.Headers.All() {
		switch string(name) {
		case arguments.DeliveryTimeHeader, arguments.DeliveryDelayHeader:
			timed = true
		case headerCC, headerBCC:
			if value.Kind() != message.KindArray {
				return 0, refuse(Precondition, "invalid message: the header %s must be an array of routing keys", name)
			}
			m.Annotations = m.Annotations.With(string(name), value)
			blind = blind || string(name) == headerBCC
		}
	}
	if blind {
		properties.Headers = properties.Headers.Without(headerBCC)
		m.Properties = properties.Encode()
	}
	if timed {
		if dueAt, err = dueTime(properties.Headers, now); err == nil && dueAt > now {
			err = e.needFormat(delayFormat, "a delayed message")
		}
	}
	return dueAt, err
}
