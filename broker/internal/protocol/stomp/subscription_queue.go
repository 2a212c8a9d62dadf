package stomp

import (
	"cmp"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/protocol"
)

func isDurable(f *frame) bool { return f.flag("durable", false) || f.flag("persistent", false) }

func subscriptionQueueName(digest []byte) string {
	return "stomp-subscription-" + base64.RawURLEncoding.EncodeToString(digest[:md5.Size])
}

// rabbitMQQueueName is the MD5 of the pair {key, id} in Erlang's external term format, as in
// RabbitMQ, so that a subscriber finds a queue that was imported from there.
func rabbitMQQueueName(key, id string) string {
	const version, smallTuple, emptyList, byteList = 131, 104, 106, 107
	term := []byte{version, smallTuple, 2}
	for _, text := range []string{key, id} {
		if text == "" {
			term = append(term, emptyList)
		} else {
			term = append(binary.BigEndian.AppendUint16(append(term, byteList), uint16(len(text))), text...)
		}
	}
	digest := md5.Sum(term)
	return subscriptionQueueName(digest[:])
}

// uniqueQueueName tells apart subscriptions to two exchanges with the same key and id, which RabbitMQ's name
// does not. The first release used it for every durable subscription, so its data folders have such queues.
func uniqueQueueName(destination, id string) string {
	digest := sha256.Sum256([]byte(id + "\x00" + destination))
	return subscriptionQueueName(digest[:])
}

// nameSubscriptionQueue chooses the queue of a subscription to an exchange. A durable one finds the same each time.
func (c *connection) nameSubscriptionQueue(s *subscription, f *frame, from protocol.Address) error {
	if s.queue = f.text("x-queue-name"); s.queue != "" {
		return nil
	}
	if !isDurable(f) {
		s.queue = rabbitMQQueueName("", rand.Text())
		return nil
	}
	standard, unique := rabbitMQQueueName(string(from.Key), s.id), uniqueQueueName(f.text("destination"), s.id)
	bindings, err := c.Engine.BindingsTo(c.vhost, standard, false)
	if err != nil {
		return err
	}
	_, err = c.EngineConn.CheckQueue(unique)
	hasUnique := engine.KindOf(err) != engine.NotFound // any other error comes again at the declaration
	standardIsOurs := slices.ContainsFunc(bindings, func(b catalog.Binding) bool { return b.Source == from.Exchange })
	switch {
	case standardIsOurs && hasUnique:
		s.queue, s.legacyQueue = standard, unique
	case standardIsOurs, !hasUnique && len(bindings) == 0:
		s.queue = standard
	default:
		s.queue = unique
	}
	return nil
}

func (c *connection) subscribeToExchange(s *subscription, f *frame, from protocol.Address, start func() error) error {
	if err := c.nameSubscriptionQueue(s, f, from); err != nil {
		return err
	}
	spec := queueOf(f, s.queue, false)
	spec.Durable, spec.ForSubscription = isDurable(f), true
	declared, err := c.EngineConn.DeclareQueue(spec)
	if err != nil {
		return err
	}
	binding := catalog.Binding{Source: from.Exchange, Destination: s.queue, RoutingKey: string(from.Key)}
	if err = c.EngineConn.Bind(binding); err == nil && s.legacyQueue != "" {
		err = c.unbindLegacyQueue(s, binding)
	}
	if err == nil {
		err = start()
	}
	if err != nil && declared.Created {
		// The queue would never be auto-deleted, since it gets no consumer.
		_, _, _ = c.EngineConn.DeleteQueue(s.queue, engine.DeleteIf{})
	}
	return err
}

// unbindLegacyQueue keeps the second queue of a subscription from filling, and deletes it if nothing is left in it.
func (c *connection) unbindLegacyQueue(s *subscription, binding catalog.Binding) error {
	binding.Destination = s.legacyQueue
	if _, err := c.EngineConn.Unbind(binding); err != nil {
		return err
	}
	if _, _, err := c.EngineConn.DeleteQueue(s.legacyQueue, engine.DeleteIf{Drained: true, Unused: true}); err == nil {
		s.legacyQueue = ""
	}
	return nil
}

func (c *connection) deleteSubscriptionQueues(s *subscription) (err error) {
	for _, queue := range s.queues() {
		_, _, failure := c.EngineConn.DeleteQueue(queue, engine.DeleteIf{})
		err = cmp.Or(err, failure)
	}
	return err
}
