package mqtt

import (
	"cmp"
	"strconv"
	"time"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

const (
	queuePrefix = "mqtt-subscription-"
	// prefetch is how many QoS 1 messages a client may have unacknowledged. It is RabbitMQ's, and spares small devices.
	prefetch = 10
	// sessionExpiry is how long a persistent session outlives its last connection.
	sessionExpiry = 24 * time.Hour
	// subAckFailure is a SUBACK's code for a filter that was not taken.
	subAckFailure = 0x80
)

// queueName names the session's queue for one QoS. The subscriptions at that QoS are its bindings.
func (c *connection) queueName(qos byte) string {
	return queuePrefix + c.key.clientID + "qos" + strconv.Itoa(int(qos))
}

// openSession resumes an earlier session's queues or, for a clean session, deletes them. It calls resumed before any delivery.
func (c *connection) openSession(resumed func()) error {
	session, err := c.EngineConn.OpenSession(1, c)
	if err != nil {
		return err
	}
	c.session = session
	session.SetPrefetch(prefetch, false)
	for qos := range byte(len(c.consuming)) {
		switch _, err = c.EngineConn.CheckQueue(c.queueName(qos)); {
		case engine.KindOf(err) == engine.NotFound:
			continue
		case err != nil:
		case c.cleanSession:
			_, _, err = c.EngineConn.DeleteQueue(c.queueName(qos), engine.DeleteIf{})
		default:
			err = c.consume(qos, resumed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) consume(qos byte, started func()) error {
	subscription := engine.Subscription{Queue: c.queueName(qos), NoAck: qos == 0, AckOnlyPersistent: true}
	return c.session.Consume(subscription, func(*engine.Consumer) {
		c.consuming[qos] = true
		started()
	})
}

func (c *connection) ensureQueue(qos byte) error {
	if c.consuming[qos] {
		return nil
	}
	spec := catalog.Queue{Name: c.queueName(qos), Exclusive: c.cleanSession, Durable: !c.cleanSession}
	if !c.cleanSession {
		// Classic whatever the vhost's default, so that a message keeps its place until its PUBACK.
		spec.Arguments = message.Table{}.
			Append("x-expires", message.Int(sessionExpiry.Milliseconds())).
			Append("x-queue-type", message.Text("classic"))
	}
	if _, err := c.EngineConn.DeclareQueue(spec); err != nil {
		return err
	}
	return c.consume(qos, func() {})
}

func (c *connection) binding(qos byte, bindingKey string) catalog.Binding {
	return catalog.Binding{Source: protocol.TopicExchange, Destination: c.queueName(qos), RoutingKey: bindingKey}
}

type filter struct {
	bindingKey string
	qos        byte
	invalid    error
}

func (c *connection) subscribe(p *packet) error {
	id := p.id()
	var filters []filter
	for len(filters) == 0 || len(p.rest) > 0 {
		var f filter
		f.bindingKey, f.invalid = bindingKeyOf(string(p.text()))
		if f.qos = p.byte(); f.qos > 2 {
			p.fail(errBadQoS)
		}
		f.qos = min(f.qos, 1)
		filters = append(filters, f)
	}
	if err := cmp.Or(p.finish(), c.Submit()); err != nil {
		return err
	}
	codes, err := c.addSubscriptions(filters)
	if err != nil {
		return err
	}
	c.Socket.Out.Send(appendAck(nil, typeSubAck, id, codes...))
	for i, f := range filters {
		if codes[i] == subAckFailure {
			continue
		}
		send := func(m *message.Message) { c.sendRetained(m, f.qos) }
		if err := c.EngineConn.Retained(protocol.TopicExchange, f.bindingKey, send, c.waitForRoom); err != nil {
			return err
		}
	}
	return nil
}

// waitForRoom keeps retained messages from piling up for a slow client. It fails if the connection has been ended.
func (c *connection) waitForRoom() error {
	c.Socket.Out.WaitForRoom()
	return c.Socket.Reason(nil)
}

// addSubscriptions gives the SUBACK's code for each filter, and logs the first refusal.
func (c *connection) addSubscriptions(filters []filter) (codes []byte, err error) {
	var firstRefusal error
	for _, f := range filters {
		refusal := f.invalid
		if refusal == nil {
			if refusal = c.addSubscription(f); isUnavailable(refusal) {
				return nil, refusal
			}
		}
		if err := c.Socket.Reason(nil); err != nil {
			return nil, err
		}
		code := f.qos
		if refusal != nil {
			code, firstRefusal = subAckFailure, cmp.Or(firstRefusal, refusal)
		}
		codes = append(codes, code)
	}
	if firstRefusal != nil {
		c.Logger.Warn("an MQTT subscription is refused", "connection", c.Peer.Name(), "client", c.key.clientID, "reason", firstRefusal)
	}
	return codes, nil
}

// addSubscription atomically replaces a subscription to the same filter at the other QoS.
func (c *connection) addSubscription(f filter) error {
	if err := c.ensureQueue(f.qos); err != nil {
		return err
	}
	if other := 1 - f.qos; c.consuming[other] {
		return c.EngineConn.ReplaceBinding(c.binding(other, f.bindingKey), c.binding(f.qos, f.bindingKey))
	}
	return c.EngineConn.Bind(c.binding(f.qos, f.bindingKey))
}

func (c *connection) unsubscribe(p *packet) error {
	id, bindingKeys := p.id(), []string{}
	for first := true; first || len(p.rest) > 0; first = false {
		// Nobody can be subscribed to an invalid filter.
		if bindingKey, invalid := bindingKeyOf(string(p.text())); invalid == nil {
			bindingKeys = append(bindingKeys, bindingKey)
		}
	}
	if err := cmp.Or(p.finish(), c.Submit()); err != nil {
		return err
	}
	for qos, consuming := range c.consuming {
		for i := 0; consuming && i < len(bindingKeys); i++ {
			if _, err := c.EngineConn.Unbind(c.binding(byte(qos), bindingKeys[i])); err != nil {
				return err
			}
		}
	}
	c.Socket.Out.Send(appendAck(nil, typeUnsubAck, id))
	return nil
}

// Cancelled ends the connection: MQTT 3 has no other way to say that subscriptions are gone.
func (c *connection) Cancelled(consumer *engine.Consumer) {
	c.Socket.Disconnect(&engine.Error{Kind: engine.Forced, Text: "queue '" + consumer.Queue + "' is gone, or may no longer be read"})
}
