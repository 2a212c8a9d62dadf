package brokerclient

import (
	"context"
	"errors"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"
)

// KindQueue is the Kind of a Queue.
const KindQueue Kind = "queue"

func init() {
	readers[KindQueue] = reader{read: readQueue, list: listQueues, unmarshal: unmarshal[Queue]}
}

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
	// Fields is for messages to people. For each argument that they wrote as a field of a spec, it has that field's name.
	Fields map[string]string `json:"-"`

	// Messages counts ready, unacknowledged and delayed ones. RabbitMQ's counts lag by seconds, and
	// are nil while it does not know them.
	Messages  *int64 `json:"messages,omitempty"`
	Consumers *int64 `json:"consumers,omitempty"`
	// Delayed counts the messages that wait for their time. RabbitMQ gives none.
	Delayed *int64 `json:"messages_delayed,omitempty"`
	// Parked counts its messages that are now in the parked queue. RabbitMQ gives none.
	Parked *int64 `json:"messages_parked,omitempty"`
	// Policy and OperatorPolicy name those that govern it.
	Policy         string `json:"policy,omitempty"`
	OperatorPolicy string `json:"operator_policy,omitempty"`
	// Stream is nil unless it is one. RabbitMQ gives none.
	Stream *StreamState `json:"stream,omitempty"`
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

func (q Queue) removeIf(ctx context.Context, c *Client, only DeleteConditions) error {
	err := c.onChannel(ctx, q.Vhost, func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(q.Name, only.Unused, only.Empty, false)
		return err
	})
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	// Over AMQP, RabbitMQ does not find a queue whose node is down either.
	if err := c.get(ctx, path("queues", q.Vhost, q.Name), new(Queue)); err != nil {
		return err
	}
	return noAnswer("AMQP", errors.New("the queue exists, and is not running"))
}
