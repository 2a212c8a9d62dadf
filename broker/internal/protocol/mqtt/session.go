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
	// prefetch is how many QoS 1 messages of one queue a client may have unacknowledged. It is RabbitMQ's, and spares small devices.
	prefetch = 10
	// maxSessionExpiry is how long a persistent session of MQTT 3 outlives its last connection, and the most that one
	// of MQTT 5 is granted. The engine ends those that asked for less.
	maxSessionExpiry = 24 * time.Hour
)

// queueName names the session's queue for one QoS. The subscriptions at that QoS are its bindings.
func (c *connection) queueName(qos byte) string {
	return queuePrefix + c.key.clientID + "qos" + strconv.Itoa(int(qos))
}

// durableQueue is classic whatever the vhost's default, so that a message keeps its place until its PUBACK.
func durableQueue(name string) catalog.Queue {
	return catalog.Queue{Name: name, Durable: true, ForSubscription: true, Arguments: message.Table{}.
		Append("x-expires", message.Int(maxSessionExpiry.Milliseconds())).
		Append("x-queue-type", message.Text("classic"))}
}

// openSession resumes an earlier session or, for a clean start, ends it. It calls accept once, before any delivery,
// unless it fails before the user has been found to have the right to the session.
func (c *connection) openSession(accept func(sessionPresent bool)) error {
	session, err := c.EngineConn.OpenSession(1, c)
	if err != nil {
		return err
	}
	c.session = session
	session.SetPrefetch(prefetch, false)
	resumed, err := c.claimSession()
	if err != nil {
		return err
	}
	shared, err := c.rejoin(resumed.Shared)
	if err != nil {
		return err
	}
	// A client that has lost a part of its session is told that it has none, so that it subscribes again.
	whole, accepted := !resumed.Damaged && len(shared) == len(resumed.Shared), false
	acceptOnce := func(found bool) {
		if !accepted {
			accepted = true
			accept(found && whole)
		}
	}
	for qos := range byte(len(c.consuming)) {
		switch _, err = c.EngineConn.CheckQueue(c.queueName(qos)); {
		case engine.KindOf(err) == engine.NotFound:
			continue
		case err != nil:
		case c.cleanStart:
			_, _, err = c.EngineConn.DeleteQueue(c.queueName(qos), engine.DeleteIf{})
		default:
			if err = c.loadSubscriptions(qos); err == nil {
				err = c.consume(qos, func() { acceptOnce(true) })
			}
		}
		if err != nil {
			return err
		}
	}
	acceptOnce(resumed.Known)
	for _, f := range shared {
		if err := c.consumeShared(f); err != nil {
			return err
		}
	}
	return nil
}

// claimSession returns once it is stored that the client is back, so that no crash can publish its old will afterwards.
func (c *connection) claimSession() (resumed engine.ResumedMQTTSession, err error) {
	client := engine.MQTTClient{ID: c.key.clientID, Queues: []string{c.queueName(0), c.queueName(1)}, Clean: c.cleanStart}
	if c.v5 == nil {
		return resumed, cmp.Or(c.EngineConn.DropMQTTSession(client), c.EngineConn.Sync())
	}
	c.v5.notTo = [...][]string{client.Queues[:1], client.Queues[1:], bothQueues: client.Queues}
	if client.Expiry = c.v5.expiry.Milliseconds(); c.will != nil && c.v5.willDelay > 0 && c.v5.expiry > 0 {
		m := &c.will.Message
		client.Will = &catalog.Will{
			Delay: c.v5.willDelay.Milliseconds(), Retain: c.will.Retain,
			Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Annotations: m.Annotations, Body: m.Body,
		}
		c.v5.willIsStored = true
	}
	c.v5.session, resumed, err = c.EngineConn.OpenMQTTSession(client)
	return resumed, cmp.Or(err, c.EngineConn.Sync())
}

func (c *connection) loadSubscriptions(qos byte) error {
	bindings, err := c.EngineConn.BindingsTo(c.queueName(qos))
	for _, b := range bindings {
		if b.Source == protocol.TopicExchange {
			stored, _ := b.Arguments.Get(optionsArgument).Table()
			s := &subscription{optionsIn(stored), b.Arguments}
			s.qos = qos
			c.remember(b.RoutingKey, s)
		}
	}
	return err
}

// remember spares an MQTT 3 connection the memory of what it can do without.
func (c *connection) remember(bindingKey string, s *subscription) {
	if c.v5 == nil && len(s.arguments) == 0 {
		s = nil
	}
	c.subscriptions.set(bindingKey, s)
}

func (c *connection) consume(qos byte, started func()) error {
	subscription := engine.Subscription{Queue: c.queueName(qos), NoAck: qos == 0, AckOnlyPersistent: true}
	if c.v5 != nil && qos > 0 {
		subscription.FlowControl = &c.inFlight
	}
	return c.session.Consume(subscription, func(*engine.Consumer) {
		c.consuming[qos] = true
		started()
	})
}

func (c *connection) ensureQueue(qos byte) error {
	if c.consuming[qos] {
		return nil
	}
	spec := catalog.Queue{Name: c.queueName(qos), Exclusive: true, ForSubscription: true}
	if c.resumable {
		spec = durableQueue(spec.Name)
	}
	_, err := c.EngineConn.DeclareQueue(spec)
	if err == nil && c.resumable && c.v5 != nil {
		err = c.v5.session.AddQueue(c.EngineConn, spec.Name)
	}
	if err != nil {
		return err
	}
	return c.consume(qos, func() {})
}

// publishWill leaves one with a delay to the engine.
func (c *connection) publishWill() error {
	if c.session == nil || c.will == nil || c.v5 != nil && c.v5.willIsStored {
		return nil
	}
	_, _, err := c.session.Publish([]engine.Publication{*c.will})
	return err
}

// closeSession releases the client id even after a panic, since the client's next connection waits for it.
func (c *connection) closeSession() {
	defer c.server.release(c)
	defer func() { _ = c.LeaveVhost(false) }() // fails only if it waits for the store
	if c.v5 != nil && c.v5.session != nil {
		c.session.Close()
		c.v5.rejecting.Wait()
		c.v5.session.Close(c.EngineConn, c.v5.expiry.Milliseconds(), c.will != nil)
	}
}

// Cancelled ends the connection: MQTT has no other way to say that subscriptions are gone.
func (c *connection) Cancelled(consumer *engine.Consumer) {
	c.Socket.Disconnect(&engine.Error{Kind: engine.Forced, Text: "queue '" + consumer.Queue + "' is gone, or may no longer be read"})
}
