package workload

import (
	"crypto/rand"
	"net"
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	prefetch = 1000
)

// traffic describes a flow of messages through a broker.
type traffic struct {
	topology topology
	size     int
	// inFlight, if set, makes messages persistent and confirmed, and has each one acked.
	inFlight  int
	transient bool // keeps them transient all the same
	perSecond int
	pairs     int    // publishing connections, and as many consuming ones; 0 means 1
	client    client // nil means raw AMQP 0-9-1 frames
	consumer  client // if the consumers need another
}

// steady is a workload whose figure is the rate of some traffic.
type steady struct {
	name, title string
	target      float64 // times RabbitMQ's rate
	everyRun    bool
	onNATS      bool
	traffic     traffic
	limit       func(*trial, report.Figure, traffic)
	alone       bool
	options     server.Options
}

func (s steady) workload() Workload {
	rate := report.Figure{Title: s.title, Unit: report.Rate, Ratio: s.target, EveryRun: s.everyRun}
	w := Workload{Name: s.name, figures: []report.Figure{rate}, alone: s.alone, onNATS: s.onNATS, options: s.options}
	w.measure = func(t *trial) { t.recordRuns(rate, s.traffic.start(t, "").Flow) }
	if s.limit != nil {
		w.limit = func(t *trial) { s.limit(t, rate, s.traffic) }
	}
	return w
}

// stream is traffic that has been set up on a broker. The trial's end closes it and hears its verdict.
type stream struct {
	*flow.Flow
	traffic traffic
	trial   *trial
	routes  []route // one for each pair of connections
}

// start sets the traffic up with its consumers. The label sets it apart from others in the trial.
func (tr traffic) start(t *trial, label string) *stream {
	s := tr.startUnconsumed(t, label)
	t.must(s.subscribe())
	return s
}

func (tr traffic) startUnconsumed(t *trial, label string) *stream {
	s := &stream{traffic: tr, trial: t, routes: tr.declare(t, label)}
	s.Flow = flow.New(t.ctx, tr.shape(s.routes[0]))
	t.atEnd(s.Close)
	for _, r := range s.routes {
		r.message.Size, r.message.Persistent = tr.size, tr.inFlight > 0 && !tr.transient
		p, err := t.connect(tr.client).Publisher(r.message, tr.inFlight > 0)
		t.must(err)
		s.AddPublisher(p)
	}
	return s
}

func (tr traffic) declare(t *trial, label string) (routes []route) {
	if t.subject == report.NATS { // its client makes what it needs, and a stream's consumer is not made twice
		name := t.name(label + rand.Text()[:4])
		return []route{site{name: name}.toQueue(raw.Message{Key: name})}
	}
	t.withConn(func(conn *raw.AMQP091) {
		for pair := range max(tr.pairs, 1) {
			routes = append(routes, tr.topology(site{conn, t, t.name(label + strconv.Itoa(pair))}))
		}
	})
	return routes
}

func (tr traffic) shape(r route) flow.Shape {
	shape := flow.Shape{Producers: tr.pairs, Size: tr.size, InFlight: tr.inFlight, PerSecond: tr.perSecond, Shared: r.shared, Unordered: r.message.Spread > 1}
	if !r.shared {
		shape.Copies = len(r.queues)
	}
	return shape
}

func (s *stream) drain() (flow.Stats, error) { return s.Drain(s.subscribe) }

func (s *stream) subscribe() error {
	unacked, client := 0, s.traffic.client
	if s.traffic.consumer != nil {
		client = s.traffic.consumer
	}
	if s.traffic.inFlight > 0 {
		unacked = prefetch
	}
	for _, r := range s.routes {
		c, err := s.trial.connect(client).Consumer(r.queues, unacked)
		if err != nil {
			return err
		}
		s.AddConsumer(c, len(r.queues))
	}
	return nil
}

// client logs in over a socket, in one protocol or with one library. It closes the socket on failure.
type client func(socket net.Conn) (connection, error)

// connection is given over to either publishing or consuming.
type connection interface {
	Publisher(m raw.Message, confirms bool) (flow.Publisher, error)
	Consumer(queues []string, prefetch int) (flow.Consumer, error)
}

func clientOf[C connection](open func(socket net.Conn, user, password string) (C, error)) client {
	return func(socket net.Conn) (connection, error) { return open(socket, server.User, server.Password) }
}

// rawClient writes raw AMQP 0-9-1 frames.
func rawClient(vhost string) client {
	return func(socket net.Conn) (connection, error) {
		return raw.OpenAMQP091(socket, server.User, server.Password, vhost)
	}
}

func (t *trial) connect(c client) connection {
	if t.subject == report.NATS {
		c = func(socket net.Conn) (connection, error) { return raw.OpenNATS(socket, max(t.broker.Options.Nodes, 1)) }
	} else if c == nil {
		c = rawClient("/")
	}
	socket, err := t.broker.Dial()
	t.must(err)
	conn, err := c(socket)
	t.must(err)
	return conn
}
