package brokerclient

import (
	"context"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Queue is a queue on a broker.
type Queue struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// Type, if empty, is left to the vhost's default.
	Type       string `json:"type,omitempty"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete,omitempty"`
	Exclusive  bool   `json:"exclusive,omitempty"`
	Arguments  Table  `json:"arguments,omitempty"`

	// Messages counts ready and unacknowledged ones. RabbitMQ's counts lag by seconds.
	Messages  int64 `json:"messages,omitempty"`
	Consumers int64 `json:"consumers,omitempty"`
	// Parked counts its messages that are now in the parked queue. RabbitMQ gives none.
	Parked *int64 `json:"messages_parked,omitempty"`
	// Policy names the one that governs it.
	Policy string `json:"policy,omitempty"`
}

// Key implements Object.
func (q Queue) Key() Key { return Key{Kind: KindQueue, Vhost: q.Vhost, Name: q.Name} }

func (q Queue) declaredArguments() Table {
	arguments := Table{}
	maps.Copy(arguments, q.Arguments)
	if q.Type != "" {
		arguments[amqp.QueueTypeArg] = q.Type
	}
	return arguments
}

func (q Queue) create(ctx context.Context, c *Client) error {
	return c.onChannel(ctx, q.Vhost, func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(q.Name, q.Durable, q.AutoDelete, false, false, q.declaredArguments().amqp())
		return err
	})
}

func (q Queue) remove(ctx context.Context, c *Client) error {
	return q.removeIf(ctx, c, DeleteConditions{})
}

func (q Queue) removeIf(ctx context.Context, c *Client, guard DeleteConditions) error {
	return c.onChannel(ctx, q.Vhost, func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(q.Name, guard.Unused, guard.Empty, false)
		return err
	})
}
