package workload

import (
	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp1"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

func throughAMQP1() []Workload {
	rate := func(name, title string, tr traffic) steady {
		tr.client = amqp1Client{}
		return steady{name: "amqp1-" + name, title: "AMQP 1.0: " + title, target: 3, traffic: tr}
	}
	return workloads(
		rate("settled-16", "settled, 16 B", transient16),
		rate("settled-1k", "settled, 1 KiB", transient1K),
		rate("accepted-1000", "durable, 1 KiB, 1,000 unsettled, each accepted (quorum)", confirmed1K),
	)
}

// amqp1Client writes raw AMQP 1.0 frames, to and from one queue.
type amqp1Client struct{}

func (amqp1Client) connect(t *trial) (*rawamqp1.Conn, error) {
	socket, err := t.broker.Dial(t.workload.options.TLS)
	if err != nil {
		return nil, err
	}
	return rawamqp1.Open(socket, server.User, server.Password)
}

func (c amqp1Client) publisher(t *trial, m rawamqp.Message, confirms bool) (flow.Publisher, error) {
	conn, err := c.connect(t)
	if err != nil {
		return nil, err
	}
	return conn.Publisher(m.Key, m.Size, confirms)
}

func (c amqp1Client) consumer(t *trial, queues []string, prefetch int) (flow.Consumer, error) {
	conn, err := c.connect(t)
	if err != nil {
		return nil, err
	}
	return conn.Consumer(queues[0], prefetch)
}
