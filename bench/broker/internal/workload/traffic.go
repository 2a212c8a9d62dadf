package workload

import (
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/report"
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
	perSecond int
	pairs     int    // publishing connections, and as many consuming ones; 0 means 1
	client    client // nil means raw AMQP 0-9-1 frames
	consumer  client // if the consumers need another
}

// steady is a workload whose figure is the rate of some traffic.
type steady struct {
	name, title string
	target      float64 // times RabbitMQ's rate
	traffic     traffic
	limit       func(*trial, report.Figure, traffic) error
	alone       bool
}

func (s steady) workload() Workload {
	rate := report.Figure{Title: s.title, Unit: report.Rate, Ratio: s.target}
	w := Workload{Name: s.name, figures: []report.Figure{rate}, alone: s.alone}
	w.measure = func(t *trial) error {
		f, err := s.traffic.start(t, "")
		if err != nil {
			return err
		}
		return t.recordRuns(rate, f.Flow)
	}
	if s.limit != nil {
		w.limit = func(t *trial) error { return s.limit(t, rate, s.traffic) }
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
func (tr traffic) start(t *trial, label string) (*stream, error) {
	s, err := tr.startUnconsumed(t, label)
	if err != nil {
		return nil, err
	}
	return s, s.subscribe()
}

func (tr traffic) startUnconsumed(t *trial, label string) (*stream, error) {
	s := &stream{traffic: tr, trial: t}
	err := t.withConn(func(conn *rawamqp.Conn) error {
		for pair := range max(tr.pairs, 1) {
			r, err := tr.topology(site{conn, t, t.name(label + strconv.Itoa(pair))})
			if err != nil {
				return err
			}
			s.routes = append(s.routes, r)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.Flow = flow.New(t.ctx, tr.shape(s.routes[0]))
	t.atEnd(s.Close)
	for _, r := range s.routes {
		r.message.Size, r.message.Persistent = tr.size, tr.inFlight > 0
		p, err := t.publisher(tr.client, r.message, tr.inFlight > 0)
		if err != nil {
			return nil, err
		}
		s.AddPublisher(p)
	}
	return s, nil
}

func (tr traffic) shape(r route) flow.Shape {
	shape := flow.Shape{Producers: tr.pairs, Size: tr.size, InFlight: tr.inFlight, PerSecond: tr.perSecond, Shared: r.shared}
	if !r.shared {
		shape.Copies = len(r.queues)
	}
	return shape
}

func (s *stream) subscribe() error {
	unacked, client := 0, s.traffic.client
	if s.traffic.consumer != nil {
		client = s.traffic.consumer
	}
	if s.traffic.inFlight > 0 {
		unacked = prefetch
	}
	for _, r := range s.routes {
		c, err := s.trial.consumer(client, r.queues, unacked)
		if err != nil {
			return err
		}
		s.AddConsumer(c, len(r.queues))
	}
	return nil
}
