package mqtt

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

// The bits of a subscription's options.
const (
	optionQoS                 = 3
	optionNoLocal             = 1 << 2
	optionRetainAsPublished   = 1 << 3
	optionRetainHandlingShift = 4
)

// filter is one entry of a SUBSCRIBE or an UNSUBSCRIBE.
type filter struct {
	text, bindingKey string
	// sharedQueue is empty unless it is a shared subscription.
	sharedQueue string
	invalid     error
	options
	retainHandling byte
}

// parseFilter knows shared subscriptions only in MQTT 5. In MQTT 3, $share is a level like any other.
func (c *connection) parseFilter(text string) filter {
	f := filter{text: text}
	if rest, shared := strings.CutPrefix(text, sharePrefix); shared && c.v5 != nil {
		f.sharedQueue, f.bindingKey, f.invalid = parseShared(rest)
	} else {
		f.bindingKey, f.invalid = bindingKeyOf(text)
	}
	return f
}

// readFilters reads all that follows the packet identifier of a SUBSCRIBE or an UNSUBSCRIBE.
func (c *connection) readFilters(p *packet, allowed propertySet) (filters []filter) {
	var id uint32
	if c.v5 != nil {
		id = p.properties(allowed).number(propertySubscriptionID, 0)
	}
	if len(p.rest) == 0 {
		p.fail(failf(protocolError, "a packet of type %d has no topic filter", p.kind))
	}
	for len(p.rest) > 0 {
		f := c.parseFilter(string(p.text()))
		if f.id = id; p.kind == typeSubscribe {
			c.readOptions(p, &f)
		}
		filters = append(filters, f)
	}
	return filters
}

func (c *connection) readOptions(p *packet, f *filter) {
	bits := p.byte()
	f.qos, f.retainHandling = min(bits&optionQoS, 1), bits>>optionRetainHandlingShift
	f.noLocal, f.retainAsPublished = bits&optionNoLocal != 0, bits&optionRetainAsPublished != 0
	switch {
	case bits > optionQoS && c.v5 == nil, f.retainHandling > 3:
		p.fail(failf(malformedPacket, "a subscription's options %#02x have a reserved bit", bits))
	case bits&optionQoS == optionQoS, f.retainHandling > sendRetainedNever:
		p.fail(failf(protocolError, "a subscription's QoS or retain handling is above 2"))
	case f.noLocal && f.sharedQueue != "":
		p.fail(failf(protocolError, "a shared subscription cannot have No Local"))
	}
}

func (c *connection) binding(bindingKey string, s *subscription) catalog.Binding {
	return catalog.Binding{Source: protocol.TopicExchange, Destination: c.queueName(s.qos), RoutingKey: bindingKey, Arguments: s.arguments}
}

func (c *connection) subscribe(p *packet) error {
	id, filters := p.id(), c.readFilters(p, subscribeProperties)
	if err := cmp.Or(p.finish(), c.Submit()); err != nil {
		return err
	}
	var codes []byte
	var firstRefusal error
	for _, f := range filters {
		isNew, refusal := c.subscriptions.find(f.bindingKey) == nil, f.invalid
		if refusal == nil {
			if refusal = c.addSubscription(f); isUnavailable(refusal) {
				return refusal
			}
		}
		if err := c.Socket.Reason(nil); err != nil {
			return err
		}
		switch firstRefusal = cmp.Or(firstRefusal, refusal); {
		case refusal != nil && c.v5 == nil:
			codes = append(codes, unspecifiedError)
		case refusal != nil:
			codes = append(codes, reasonCodeOf(refusal))
		default:
			codes = append(codes, f.qos)
		}
		wantsRetained := f.retainHandling == sendRetainedAlways || f.retainHandling == sendRetainedIfNew && isNew
		if refusal == nil && wantsRetained && f.sharedQueue == "" {
			if err := c.requestRetained(f); err != nil {
				return err
			}
		}
	}
	if firstRefusal != nil {
		c.Logger.Warn("an MQTT subscription is refused", "connection", c.Peer.Name(), "client", c.key.clientID, "reason", firstRefusal)
	}
	if err := c.sendAck(typeSubAck, id, codes, firstRefusal); err != nil {
		return err
	}
	return c.resumeDeliveries()
}

// sendAck sends a SUBACK or an UNSUBACK.
func (c *connection) sendAck(kind byte, id uint16, codes []byte, reason error) error {
	if c.v5 == nil {
		c.Socket.Out.Send(appendAck(nil, kind, id, codes...))
		return nil
	}
	ack, fits := c.appendReply(nil, kind, []byte{byte(id >> 8), byte(id)}, reason, codes...)
	if !fits {
		return failf(packetTooLarge, "the answer for %d filters is over the client's Maximum Packet Size", len(codes))
	}
	c.Socket.Out.Send(ack)
	return nil
}

// addSubscription atomically replaces a subscription to the same filter, whatever its QoS and options.
func (c *connection) addSubscription(f filter) error {
	if f.sharedQueue != "" {
		return c.addShared(f)
	}
	err := c.ensureQueue(f.qos)
	if err != nil {
		return err
	}
	former, added := c.subscriptions.find(f.bindingKey), &subscription{f.options, f.arguments()}
	c.remember(f.bindingKey, added) // the first message may come before the binding is stored
	switch b, other := c.binding(f.bindingKey, added), 1-f.qos; {
	case former != nil:
		err = c.EngineConn.ReplaceBinding(c.binding(f.bindingKey, former), b)
	case c.consuming[other]:
		err = c.EngineConn.ReplaceBinding(c.binding(f.bindingKey, &subscription{options: options{qos: other}}), b)
	default:
		err = c.EngineConn.Bind(b)
	}
	if err != nil {
		c.subscriptions.set(f.bindingKey, former)
	}
	return err
}

func (c *connection) unsubscribe(p *packet) error {
	id, filters := p.id(), c.readFilters(p, unsubscribeProperties)
	if err := cmp.Or(p.finish(), c.Submit()); err != nil {
		return err
	}
	var codes []byte
	var firstRefusal error
	for _, f := range filters {
		existed, refusal := false, f.invalid
		if refusal == nil {
			// MQTT 3 cannot say that a subscription stays.
			if existed, refusal = c.removeSubscription(f); isUnavailable(refusal) || refusal != nil && c.v5 == nil {
				return refusal
			}
		}
		switch firstRefusal = cmp.Or(firstRefusal, refusal); {
		case c.v5 == nil:
		case refusal != nil:
			codes = append(codes, reasonCodeOf(refusal))
		case existed:
			codes = append(codes, success)
		default:
			codes = append(codes, noSubscriptionExisted)
		}
	}
	return c.sendAck(typeUnsubAck, id, codes, firstRefusal)
}

func (c *connection) removeSubscription(f filter) (existed bool, err error) {
	if f.sharedQueue != "" {
		return c.leave(f)
	}
	known := c.subscriptions.find(f.bindingKey)
	for qos, consuming := range c.consuming {
		s := &subscription{options: options{qos: byte(qos)}}
		if known != nil && known.qos == s.qos {
			s = known
		}
		if consuming {
			removed, err := c.EngineConn.Unbind(c.binding(f.bindingKey, s))
			if existed = existed || removed; err != nil {
				return false, err
			}
		}
	}
	c.subscriptions.set(f.bindingKey, nil)
	return existed, nil
}
