package amqp091

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// The flags of queue.declare.
const (
	passiveFlag = 1 << iota
	durableFlag
	exclusiveFlag
)

func ticket() encoder { return encoder{}.short(0) }

// CheckQueue gives the counts of a queue, or an error of the kind NotFound.
func (c *Client) CheckQueue(name string) (engine.DeclareResult, error) {
	return c.declareQueue(name, passiveFlag, nil)
}

// DeclareQueue makes a queue that is durable or else exclusive.
func (c *Client) DeclareQueue(spec catalog.Queue) (engine.DeclareResult, error) {
	if spec.Exclusive {
		return c.declareQueue(spec.Name, exclusiveFlag, spec.Arguments)
	}
	return c.declareQueue(spec.Name, durableFlag, spec.Arguments)
}

func (c *Client) declareQueue(name string, flags uint8, arguments message.Table) (declared engine.DeclareResult, err error) {
	d, err := c.call(clientChannel, queueDeclare, ticket().shortString(name).octet(flags).longBytes(arguments), queueDeclareOK)
	if err != nil {
		return declared, err
	}
	declared.Name, declared.Ready, declared.Consumers = d.shortString(), int64(d.long()), int64(d.long())
	return declared, d.finish()
}

// CheckExchange fails if there is no such exchange.
func (c *Client) CheckExchange(name string) error {
	_, err := c.call(clientChannel, exchangeDeclare, ticket().shortString(name).shortString("").octet(passiveFlag).longBytes(nil), exchangeDeclareOK)
	return err
}

// Bind binds a queue.
func (c *Client) Bind(b catalog.Binding) error {
	arguments := ticket().shortString(b.Destination).shortString(b.Source).shortString(b.RoutingKey).flag(false).longBytes(b.Arguments)
	_, err := c.call(clientChannel, queueBind, arguments, queueBindOK)
	return err
}

// Consume starts a consumer that acknowledges. After it, only Next may read.
func (c *Client) Consume(queue string, prefetch int, arguments message.Table) error {
	if _, err := c.call(clientChannel, basicQos, encoder{}.long(0).short(uint16(prefetch)).flag(false), basicQosOK); err != nil {
		return err
	}
	_, err := c.call(clientChannel, basicConsume, ticket().shortString(queue).shortString("").octet(0).longBytes(arguments), basicConsumeOK)
	return err
}

// UseConfirms has the broker confirm each publish. Their tags count from 1.
func (c *Client) UseConfirms() error {
	_, err := c.call(clientChannel, confirmSelect, encoder{}.flag(false), confirmSelectOK)
	return err
}

// Publish sends messages as mandatory.
func (c *Client) Publish(messages []message.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var f encoder
	for i := range messages {
		m := &messages[i]
		f = f[:0].methodFrame(clientChannel, basicPublish, ticket().shortString(m.Exchange).shortBytes(m.RoutingKey).flag(true))
		f = f.frameHeader(frameContentHeader, clientChannel, contentHeaderBytes+len(m.Properties)).long(classBasic << 16).longLong(uint64(len(m.Body)))
		f = append(append(f, m.Properties...), frameEnd)
		_, _ = c.out.Write(f) // Flush gives the first error
		for rest := m.Body; len(rest) > 0; {
			part := rest[:min(len(rest), c.frameMax-frameOverhead)]
			_, _ = c.out.Write(f[:0].frameHeader(frameContentBody, clientChannel, len(part)))
			_, _ = c.out.Write(part)
			_ = c.out.WriteByte(frameEnd)
			rest = rest[len(part):]
		}
	}
	return c.out.Flush()
}

// AckUpTo acknowledges every delivery up to that tag.
func (c *Client) AckUpTo(tag uint64) error {
	return c.send(clientChannel, basicAck, encoder{}.longLong(tag).flag(true))
}

// BeginClose asks the broker to close the channel, and then the connection. Next gives ErrClosed once the broker has
// handled all that was sent before.
func (c *Client) BeginClose() error { return c.send(clientChannel, channelClose, goodbye()) }

func goodbye() encoder { return encoder{}.short(200).shortString("").long(0) }

// ErrClosed is the end of a connection after BeginClose.
var ErrClosed = errors.New("the connection is closed")

// TooLargeError is something that the broker sends, and that is over a limit.
type TooLargeError struct {
	What        string
	Size, Limit uint64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s has %d bytes, and the limit is %d", e.What, e.Size, e.Limit)
}

// EventKind is what an Event reports.
type EventKind uint8

// The kinds of Event.
const (
	Delivered EventKind = iota
	Returned
	Acked
	Nacked
	Blocked
	Unblocked
)

// Event is something that the broker sends unasked.
type Event struct {
	Kind     EventKind
	Tag      uint64
	Multiple bool
	// Reason is that of Blocked.
	Reason string
	// Message has no body yet: ReadBody must follow Delivered and Returned.
	Message  message.Message
	BodySize uint64
}

// Next waits for an event.
func (c *Client) Next() (e Event, err error) {
	m, d, err := c.readMethod()
	if err == nil && m == channelCloseOK {
		if err = c.send(0, connectionClose, goodbye()); err == nil {
			m, d, err = c.readMethod()
		}
	}
	if err != nil {
		return e, err
	}
	switch m {
	case basicDeliver:
		d.shortBytes() // the consumer's tag
		e.Kind, e.Tag = Delivered, d.longLong()
		d.bits() // redelivered
		return e, c.readEnvelope(d, &e)
	case basicReturn:
		_, _ = d.short(), d.shortBytes() // always NO_ROUTE
		e.Kind = Returned
		return e, c.readEnvelope(d, &e)
	case basicAck:
		e.Kind, e.Tag, e.Multiple = Acked, d.longLong(), d.bits().has(0)
	case basicNack:
		e.Kind, e.Tag, e.Multiple = Nacked, d.longLong(), d.bits().has(0)
	case connectionBlocked:
		e.Kind, e.Reason = Blocked, string(d.shortBytes())
	case connectionUnblocked:
		e.Kind = Unblocked
	case basicCancel:
		return e, errors.New("the broker cancelled the consumer; its queue may have been deleted")
	case connectionCloseOK:
		return e, ErrClosed
	default:
		return e, fmt.Errorf("the broker sent an unexpected %v", m)
	}
	return e, d.finish()
}

// readEnvelope reads the rest of a method that has a message, and the content header after it.
func (c *Client) readEnvelope(d *decoder, e *Event) error {
	e.Message.Exchange, e.Message.RoutingKey = string(d.shortBytes()), bytes.Clone(d.shortBytes())
	if err := d.finish(); err != nil {
		return err
	}
	f, err := c.readFrame()
	if err != nil {
		return err
	} else if f.kind != frameContentHeader || len(f.payload) < contentHeaderBytes {
		return errors.New("the broker sent a message without its content header")
	}
	e.BodySize, e.Message.Properties = binary.BigEndian.Uint64(f.payload[4:]), bytes.Clone(f.payload[contentHeaderBytes:])
	return message.ParseProperties(e.Message.Properties, &message.Properties{})
}

// ReadBody gives each part of the last event's body to use, which must not keep it.
func (c *Client) ReadBody(size uint64, use func(part []byte)) error {
	for size > 0 {
		f, err := c.readFrame()
		if err != nil {
			return err
		} else if f.kind != frameContentBody || uint64(len(f.payload)) > size {
			return errors.New("the broker sent a body of another size than it declared")
		}
		use(f.payload)
		size -= uint64(len(f.payload))
	}
	return nil
}
