// Package library publishes and consumes a flow through amqp091-go, one call for each message.
package library

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
)

const closeTimeout = 5 * time.Second

// Conn is a connection with one channel.
type Conn struct {
	socket  net.Conn
	conn    *amqp.Connection
	channel *amqp.Channel
	closed  chan *amqp.Error
}

// Open logs in to the vhost "/" over the socket, which it closes on failure.
func Open(socket net.Conn, user, password string) (*Conn, error) {
	login := []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}
	conn, err := amqp.Open(socket, amqp.Config{SASL: login, Vhost: "/", Locale: "en_US"})
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return &Conn{socket, conn, channel, channel.NotifyClose(make(chan *amqp.Error, 1))}, nil
}

// Close ends the connection.
func (c *Conn) Close() error {
	// A blocked publish holds the lock that the goodbye needs.
	defer time.AfterFunc(closeTimeout, func() { _ = c.socket.Close() }).Stop()
	return c.conn.Close()
}

func (c *Conn) ended() error { return fmt.Errorf("the channel closed: %v", <-c.closed) }

// Publisher sends copies of one message. It is a [flow.Publisher].
type Publisher struct {
	*Conn
	message    raw.Message
	publishing amqp.Publishing
	confirms   chan amqp.Confirmation
}

// Publisher gives the connection over to publishing.
func (c *Conn) Publisher(m raw.Message, confirms bool) (flow.Publisher, error) {
	p := &Publisher{Conn: c, message: m, publishing: amqp.Publishing{Body: make([]byte, m.Size), Headers: amqp.Table{}}}
	if m.Persistent {
		p.publishing.DeliveryMode = amqp.Persistent
	}
	p.confirms = c.channel.NotifyPublish(make(chan amqp.Confirmation, 1024))
	if confirms {
		if err := c.channel.Confirm(false); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return p, nil
}

// Send publishes one message.
func (p *Publisher) Send(stamp flow.Stamp, _ int) (int, error) {
	m := p.message
	stamp.Put(p.publishing.Body)
	for key, value := range m.Headers {
		p.publishing.Headers[key] = m.Fill(value, stamp.Sequence)
	}
	return 1, p.channel.Publish(m.Exchange, m.Fill(m.Key, stamp.Sequence), false, false, p.publishing)
}

// Listen reports each confirm.
func (p *Publisher) Listen(confirmed func(n int)) error {
	for confirm := range p.confirms {
		if !confirm.Ack {
			return errors.Join(errors.New("the broker refused a message with basic.nack"), p.socket.Close())
		}
		confirmed(1)
	}
	return p.ended()
}

// Consumer takes deliveries from some queues. It is a [flow.Consumer].
type Consumer struct {
	*Conn
	acks          bool
	subscriptions []<-chan amqp.Delivery
}

// Consumer gives the connection over to consuming. With a prefetch each message is acked singly,
// and without one the broker expects no ack.
func (c *Conn) Consumer(queues []string, prefetch int) (flow.Consumer, error) {
	consumer := &Consumer{Conn: c, acks: prefetch > 0}
	if err := c.channel.Qos(prefetch, 0, false); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	for _, queue := range queues {
		deliveries, err := c.channel.Consume(queue, "", !consumer.acks, false, false, false, nil)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		consumer.subscriptions = append(consumer.subscriptions, deliveries)
	}
	return consumer, nil
}

// Receive hands deliveries to the sink, from a goroutine for each queue.
func (c *Consumer) Receive(sink *flow.Sink) error {
	var mu sync.Mutex // guards sink
	var readers sync.WaitGroup
	for i, deliveries := range c.subscriptions {
		readers.Go(func() {
			for d := range deliveries {
				if c.acks && d.Ack(false) != nil {
					return // The channel has closed, and ended says why.
				}
				mu.Lock()
				sink.Deliver(i, d.Body, len(d.Body))
				sink.Flush()
				mu.Unlock()
			}
		})
	}
	readers.Wait()
	return c.ended()
}
