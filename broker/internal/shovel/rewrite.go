package shovel

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
)

// The headers that a shovel adds if it is asked to, as RabbitMQ's does.
const forwardHeader, timestampHeader = "x-shovelled", "x-shovelled-timestamp"

// rewrite gives a message as the destination is to get it.
func (s *shovel) rewrite(m message.Message) message.Message {
	switch to := &s.Destination; {
	case s.verbatim:
	case to.Queue != "":
		m.Exchange, m.RoutingKey = "", []byte(to.Queue)
	default:
		if to.Exchange != nil {
			m.Exchange = *to.Exchange
		}
		if to.Key != nil {
			m.RoutingKey = []byte(*to.Key)
		}
	}
	if s.properties.Present == 0 && !s.forwardHeaders && !s.timestampHeader {
		return m
	}
	p := m.Decoded()
	overrideProperties(&p, &s.properties)
	if s.forwardHeaders {
		hops := []message.Value{message.Nested(s.describeHop())}
		for earlier := range p.Headers.Get(forwardHeader).Items() {
			hops = append(hops, earlier)
		}
		p.SetHeaders(p.Headers.With(forwardHeader, message.Array(hops...)))
	}
	if s.timestampHeader {
		p.SetHeaders(p.Headers.With(timestampHeader, message.Int(time.Now().Unix())))
	}
	m.Properties = p.Encode()
	return m
}

func overrideProperties(p, with *message.Properties) {
	p.Present |= with.Present
	for _, property := range textProperties {
		if with.Has(property) {
			*p.Text(property) = *with.Text(property)
		}
	}
	if with.Has(message.DeliveryMode) {
		p.DeliveryMode = with.DeliveryMode
	}
	if with.Has(message.Priority) {
		p.Priority = with.Priority
	}
	if with.Has(message.Timestamp) {
		p.Timestamp = with.Timestamp
	}
}

func (s *shovel) describeHop() (hop message.Table) {
	add := func(name, text string) { hop = hop.Append(name, message.Text(text)) }
	add("shovelled-by", s.engine.ClusterName(s.config.ClusterName))
	add("shovel-type", "dynamic")
	add("shovel-name", s.record.Name)
	add("shovel-vhost", s.record.Vhost)
	addEnd := func(prefix string, l *link) {
		if add(prefix+"uri", l.address().String()); l.Queue != "" {
			add(prefix+"queue", l.Queue)
		}
		if l.Exchange != nil {
			add(prefix+"exchange", *l.Exchange)
		}
		if l.Key != nil {
			add(prefix+"exchange-key", *l.Key)
		}
	}
	addEnd("src-", &s.from)
	addEnd("dest-", &s.to)
	return hop
}
