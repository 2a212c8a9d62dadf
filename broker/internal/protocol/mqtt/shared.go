package mqtt

import (
	"strings"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

// A shared subscription is one durable queue, which each of its connected members consumes. Its name starts as a
// session's does, so that the same permissions and policies fit. It ends differently, so that no client id can give it.
const sharePrefix, sharedQueueSuffix = "$share/", "-shared"

// maxSharedFilter is the most bytes in GROUP/FILTER.
const maxSharedFilter = message.MaxShortString - len(queuePrefix) - len(sharedQueueSuffix)

// parseShared reads what follows $share/.
func parseShared(groupAndFilter string) (queue, bindingKey string, err error) {
	group, filter, _ := strings.Cut(groupAndFilter, "/")
	if group == "" || hasWildcard([]byte(group)) || filter == "" || len(groupAndFilter) > maxSharedFilter {
		return "", "", failf(topicFilterInvalid, "%.300q is not $share/GROUP/FILTER, with no wildcard in the group, and at most %d bytes after $share/",
			sharePrefix+groupAndFilter, maxSharedFilter)
	}
	bindingKey, err = bindingKeyOf(filter)
	return queuePrefix + groupAndFilter + sharedQueueSuffix, bindingKey, err
}

// member is the engine.FlowControl of a shared subscription's consumer, by which a delivery finds its options.
type member struct {
	options
	*inFlight
}

func (m *member) Open() bool { return m.qos == 0 || m.inFlight.Open() }

// join makes the session a member, and the queue if that is missing. Each member must be allowed to make the binding.
func (c *connection) join(f filter) error {
	b := catalog.Binding{Source: protocol.TopicExchange, Destination: f.sharedQueue, RoutingKey: f.bindingKey}
	err := c.v5.session.Share(c.EngineConn, catalog.SharedSubscription{Queue: f.sharedQueue, Filter: f.text, Options: f.table()}, b)
	if err == nil {
		_, err = c.EngineConn.DeclareQueue(durableQueue(f.sharedQueue))
	}
	if err == nil {
		err = c.EngineConn.Bind(b)
	}
	return err
}

// consumeShared replaces the member's consumer, if it has one. What that was sent can still be acknowledged.
func (c *connection) consumeShared(f filter) error {
	c.session.Cancel(f.sharedQueue)
	sub := engine.Subscription{
		Queue: f.sharedQueue, Tag: f.sharedQueue, NoAck: f.qos == 0, AckOnlyPersistent: true, FlowControl: &member{f.options, &c.inFlight},
	}
	if c.v5.maxPacketSize < maxPacketSize {
		sub.Takes = func(d *engine.Delivery) bool { return c.takesShared(f.options, d) }
	}
	return c.session.Consume(sub, func(*engine.Consumer) {})
}

// takesShared reports whether a delivery is within the client's Maximum Packet Size.
func (c *connection) takesShared(o options, d *engine.Delivery) bool {
	m := d.Message
	topic := appendTopic(make([]byte, 0, message.MaxShortString), m)
	encoded := appendMessageProperties(appendSubscriptionID(c.v5.scratch[:0], o.id), m, d.Expires, d.DeliveryCount)
	return publishSize(m, len(topic), len(encoded), o.qos > 0 && m.Decoded().DeliveryMode == message.Persistent) <= c.v5.maxPacketSize
}

func (c *connection) addShared(f filter) error {
	err := c.join(f)
	if err == nil {
		err = c.consumeShared(f)
	}
	if err != nil && !isUnavailable(err) {
		_, _ = c.leave(f) // fails only if the broker does, which the next packet finds too
	}
	return err
}

func (c *connection) leave(f filter) (existed bool, err error) {
	c.session.Cancel(f.sharedQueue)
	return c.v5.session.Unshare(c.EngineConn, f.sharedQueue)
}

// rejoin gives those of a resumed session's shared subscriptions that its present user may have, and ends the others.
func (c *connection) rejoin(stored []catalog.SharedSubscription) (joined []filter, err error) {
	for _, shared := range stored {
		f := c.parseFilter(shared.Filter)
		f.options = optionsIn(shared.Options)
		switch refusal := c.join(f); {
		case refusal == nil:
			joined = append(joined, f)
		case isUnavailable(refusal):
			return nil, refusal
		default:
			c.warnOnce("an MQTT session loses a shared subscription", refusal)
			if _, err := c.leave(f); err != nil {
				return nil, err
			}
		}
	}
	return joined, nil
}
