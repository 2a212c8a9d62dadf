package workload

import (
	"net"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

// client logs in over a socket, in one protocol or with one library. It closes the socket on failure.
type client func(socket net.Conn) (connection, error)

// connection is given over to either publishing or consuming.
type connection interface {
	Publisher(m rawamqp.Message, confirms bool) (flow.Publisher, error)
	Consumer(queues []string, prefetch int) (flow.Consumer, error)
}

func clientOf[C connection](open func(socket net.Conn, user, password string) (C, error)) client {
	return func(socket net.Conn) (connection, error) { return open(socket, server.User, server.Password) }
}

// rawClient writes raw AMQP 0-9-1 frames.
func rawClient(vhost string) client {
	return func(socket net.Conn) (connection, error) {
		return rawamqp.Open(socket, server.User, server.Password, vhost)
	}
}

func (t *trial) connect(c client) (connection, error) {
	socket, err := t.broker.Dial()
	if err != nil {
		return nil, err
	}
	if c == nil {
		c = rawClient("/")
	}
	return c(socket)
}

func (t *trial) publisher(c client, m rawamqp.Message, confirms bool) (flow.Publisher, error) {
	conn, err := t.connect(c)
	if err != nil {
		return nil, err
	}
	return conn.Publisher(m, confirms)
}

func (t *trial) consumer(c client, queues []string, prefetch int) (flow.Consumer, error) {
	conn, err := t.connect(c)
	if err != nil {
		return nil, err
	}
	return conn.Consumer(queues, prefetch)
}
