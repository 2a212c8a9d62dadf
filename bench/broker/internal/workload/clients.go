package workload

import (
	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/library"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

func throughLibrary() []Workload { return variants("amqp091", "amqp091-go", libraryClient{}) }

func throughTLS() []Workload {
	all := variants("tls", "TLS", rawClient{})
	for i := range all {
		all[i].options.TLS = true
	}
	return all
}

// variants gives the headline rates with another client, and without their targets and limits.
func variants(prefix, label string, c client) (all []Workload) {
	for _, s := range headlineRates() {
		s.traffic.client = c
		all = append(all, steady{name: prefix + "-" + s.name, title: label + ": " + s.title, traffic: s.traffic, alone: s.alone}.workload())
	}
	return all
}

// libraryClient uses amqp091-go, as an application would.
type libraryClient struct{}

func (libraryClient) connect(t *trial) (*library.Conn, error) {
	socket, err := t.broker.Dial(t.workload.options.TLS)
	if err != nil {
		return nil, err
	}
	return library.Open(socket, server.User, server.Password)
}

func (c libraryClient) publisher(t *trial, m rawamqp.Message, confirms bool) (flow.Publisher, error) {
	conn, err := c.connect(t)
	if err != nil {
		return nil, err
	}
	return conn.Publisher(m, confirms)
}

func (c libraryClient) consumer(t *trial, queues []string, prefetch int) (flow.Consumer, error) {
	conn, err := c.connect(t)
	if err != nil {
		return nil, err
	}
	return conn.Consumer(queues, prefetch)
}
