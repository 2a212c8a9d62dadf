package brokerclient

import (
	"context"
	"errors"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// EventExchange is where a broker reports changes in all its vhosts.
const EventExchange = "amq.rabbitmq.event"

// nowhere is an exchange that nobody can declare.
const nowhere = "amq.nowhere"

// eventTopics leaves out what is frequent and changes no object, such as each login.
var eventTopics = []string{
	"queue.*", "exchange.*", "binding.*", "policy.*", "permission.*", "vhost.#", "operator.policy.*", "topic.permission.*",
	"user.created", "user.deleted", "user.tags.*", "user.password.*", "user.limits.*",
}

// eventStream is a connection that stays open, to show that AMQP works and to carry events.
type eventStream struct {
	*connection
	pings *amqp.Channel
	// events is nil if the broker has no event exchange, or will not let the account listen to it.
	events <-chan amqp.Delivery
}

func (c *Client) dialEventStream(ctx context.Context) (*eventStream, error) {
	conn, err := c.dialVhost(ctx, "/")
	if errors.Is(err, ErrNotFound) {
		conn, err = c.dialVhost(ctx, c.location.AMQP.Vhost)
	}
	if errors.Is(err, ErrNotFound) {
		return nil, errors.New(`the broker has no vhost "/": end the uri with the name of one that it has`)
	}
	if err != nil {
		return nil, err
	}
	return &eventStream{connection: conn}, nil
}

func (e *eventStream) start(ctx context.Context, broker Info) error {
	if err := e.do(ctx, func() error { return e.subscribe(broker) }); errors.As(err, new(*NoAnswerError)) {
		return err
	}
	return e.do(ctx, func() (err error) {
		e.pings, err = e.Channel()
		return err
	})
}

func (e *eventStream) subscribe(broker Info) error {
	channel, err := e.Channel()
	if err != nil {
		return err
	}
	if err := channel.ExchangeDeclarePassive(EventExchange, amqp.ExchangeTopic, true, false, true, false, nil); err != nil {
		return err
	}
	arguments := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic}
	// A policy could dead-letter every vhost's events to its author. Warren applies none to this queue, and on RabbitMQ an argument wins over it.
	if !broker.IsWarren() {
		arguments["x-dead-letter-exchange"] = nowhere
	}
	queue, err := channel.QueueDeclare("", false, true, true, false, arguments)
	if err != nil {
		return err
	}
	for _, topic := range eventTopics {
		if err := channel.QueueBind(queue.Name, topic, EventExchange, false, nil); err != nil {
			return err
		}
	}
	e.events, err = channel.Consume(queue.Name, "", true, true, false, false, nil)
	return err
}

// ping makes a round trip that changes nothing.
func (e *eventStream) ping(ctx context.Context) error {
	return e.do(ctx, func() error { return e.pings.Qos(0, 0, false) })
}

// eventSubject gives the group that an event is about, and whether the event only adds to it.
func eventSubject(event amqp.Delivery) (key Key, added bool) {
	header := func(name string) string {
		text, _ := event.Headers[name].(string)
		return text
	}
	kind, action, _ := strings.Cut(event.RoutingKey, ".")
	key = Key{Kind: Kind(kind), Vhost: header("vhost"), Name: header("name")}
	limits := strings.HasPrefix(action, "limits.")
	switch {
	case key.Kind == KindVhost && limits:
		return VhostKey(key.Vhost), false
	case key.Kind == KindUser && limits:
		return UserKey(header("username")), false
	case key.Kind == KindVhost, key.Kind == KindUser:
		key.Vhost = ""
	case key.Kind == KindPermission:
		key.Name = header("user")
		return key, false // a changed permission is reported as created too
	case strings.HasPrefix(event.RoutingKey, "topic.permission."):
		return Key{Kind: KindTopicPermission, Vhost: key.Vhost, Name: header("user")}, false
	case strings.HasPrefix(event.RoutingKey, "operator.policy."):
		key.Kind = KindOperatorPolicy
	case key.Kind == KindBinding:
		key.SourceVhost, key.Name, key.RoutingKey = header("source_vhost"), header("source_name"), header("routing_key")
		key.DestinationKind, key.Destination = Kind(header("destination_kind")), header("destination_name")
	}
	return key, action == "created"
}
