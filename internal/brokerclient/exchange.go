package brokerclient

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
)

// KindExchange is the Kind of an Exchange.
const KindExchange Kind = "exchange"

func init() { registerCollection[Exchange](KindExchange, "exchanges", "?disable_stats=true") }

// Exchange is an exchange on a broker.
type Exchange struct {
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete,omitempty"`
	Internal   bool   `json:"internal,omitempty"`
	Arguments  Table  `json:"arguments,omitempty"`

	// Unroutable counts the messages that have reached no queue lately. RabbitMQ gives none.
	Unroutable *int64 `json:"messages_unroutable,omitempty"`
	// Policy names the one that governs it.
	Policy string `json:"policy,omitempty"`
}

// Key implements Object.
func (e Exchange) Key() Key { return Key{Kind: KindExchange, Vhost: e.Vhost, Name: e.Name} }

func (e Exchange) create(ctx context.Context, c *Client) error {
	return c.onChannel(ctx, e.Vhost, func(channel *amqp.Channel) error {
		return channel.ExchangeDeclare(e.Name, e.Type, e.Durable, e.AutoDelete, e.Internal, false, e.Arguments.amqp())
	})
}

func (e Exchange) remove(ctx context.Context, c *Client) error {
	return c.onChannel(ctx, e.Vhost, func(channel *amqp.Channel) error {
		return channel.ExchangeDelete(e.Name, false, false)
	})
}
