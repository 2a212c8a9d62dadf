package workload

import (
	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/rawframe"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

func throughSTOMP() []Workload {
	rate := func(name, title string, tr traffic) steady {
		tr.client = stompClient{}
		return steady{name: "stomp-" + name, title: "STOMP: " + title, target: 3, traffic: tr}
	}
	return needing("stomp", workloads(
		rate("transient-16", "transient, 16 B, auto-ack", transient16),
		rate("transient-1k", "transient, 1 KiB", transient1K),
		rate("receipt-1000", "persistent, 1 KiB, 1,000 receipts in flight, an ack each (quorum)", confirmed1K),
	))
}

// stompClient writes raw STOMP frames, to and from one queue.
type stompClient struct{}

func (stompClient) connect(t *trial) (rawframe.STOMP, error) {
	socket, err := t.broker.DialProtocol()
	if err != nil {
		return rawframe.STOMP{}, err
	}
	return rawframe.OpenSTOMP(socket, server.User, server.Password)
}

func (c stompClient) publisher(t *trial, m rawamqp.Message, confirms bool) (flow.Publisher, error) {
	conn, err := c.connect(t)
	if err != nil {
		return nil, err
	}
	return conn.Publisher(m.Key, m.Size, confirms), nil
}

func (c stompClient) consumer(t *trial, queues []string, prefetch int) (flow.Consumer, error) {
	conn, err := c.connect(t)
	if err != nil {
		return nil, err
	}
	return conn.Consumer(queues[0], prefetch)
}
