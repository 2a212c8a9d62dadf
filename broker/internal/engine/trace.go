package engine

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/queue"
)

// TraceExchange gets a copy of each message that is published or delivered in a vhost with tracing.
const TraceExchange = "amq.rabbitmq.trace"

const (
	// tracingFormat is the first storage format that has a vhost's tracing.
	tracingFormat = 2
	// maxTraceBytes is how much one critical section traces. Past it traces are dropped, as RabbitMQ's may be.
	maxTraceBytes = 16 << 20
	// A trace leaves out what is over these, so that its own properties fit in a frame.
	maxTracedHeaderBytes, maxTracedNameBytes = 64 << 10, 24 << 10
)

// pendingTraces wait for the end of their critical section, since a delivery may be in the middle of an enqueue.
type pendingTraces struct {
	waiting []trace
	bytes   int
	// publishing says that they are being published. What that delivers is not traced, or it might never end.
	publishing bool
}

type trace struct {
	vhost   *vhost
	message *message.Message
}

// wantsTrace is for a vhost with tracing. Events are left out, since they are about every vhost and need a tag.
func (v *vhost) wantsTrace(m *message.Message) bool {
	x := v.router.Exchange(TraceExchange)
	return x != nil && x.HasOutgoing() && !strings.HasPrefix(m.Exchange, systemPrefix) && !v.traces.publishing && v.traces.bytes < maxTraceBytes
}

func (s *Session) tracePublish(m *message.Message, routed []*liveQueue) {
	if s.connection.vhost.wantsTrace(m) {
		names := make([][]byte, len(routed))
		for i, q := range routed {
			names[i] = []byte(q.Name)
		}
		s.trace("publish."+m.Exchange, m, "routed_queues", tracedNames(names))
	}
}

func (s *Session) traceDelivery(q *liveQueue, m *message.Message, redelivered bool) {
	if q.vhost.wantsTrace(m) {
		var flag int32
		if redelivered {
			flag = 1
		}
		s.trace("deliver."+q.Name, m, "redelivered", int32Value(flag))
	}
}

// trace has the headers that RabbitMQ gives one, and one more for its kind.
func (s *Session) trace(key string, m *message.Message, name string, value message.Value) {
	c, v := s.connection, s.connection.vhost
	connection := "HTTP API"
	if c.client != nil {
		connection = c.peer.Name()
	} else if c.topics.ClientID != "" {
		connection = "delayed will of " + c.topics.ClientID
	}
	keys := appendAnnotatedKeys(appendAnnotatedKeys([][]byte{m.RoutingKey}, m, headerCC), m, headerBCC)
	var properties message.Properties
	properties.SetHeaders(message.Table{}.
		Append("exchange_name", message.Text(m.Exchange)).Append("routing_keys", tracedNames(keys)).
		Append("properties", message.Nested(tracedProperties(m.Decoded()))).Append(name, value).
		Append("node", message.Text(v.engine.config.Node)).Append("vhost", message.Text(v.name)).Append("user", message.Text(c.username)).
		Append("connection", message.Text(connection)).Append("channel", int32Value(int32(s.number))))
	traced := message.Message{Exchange: TraceExchange, RoutingKey: []byte(key[:min(len(key), message.MaxShortString)]), Properties: properties.Encode(),
		Body: m.Body, Memory: m.Memory}
	v.traces.waiting = append(v.traces.waiting, trace{v, traced.Clone()})
	v.traces.bytes += traced.Size()
	v.Work += traced.Size()
}

func int32Value(n int32) message.Value {
	return binary.BigEndian.AppendUint32([]byte{byte(message.KindInt32)}, uint32(n))
}

func tracedNames(names [][]byte) message.Value {
	var items []message.Value
	for size := 0; len(items) < len(names) && size < maxTracedNameBytes; size += len(items[len(items)-1]) {
		items = append(items, message.Text(names[len(items)]))
	}
	return message.Array(items...)
}

func tracedProperties(p message.Properties) (t message.Table) {
	for name, property := range message.TextProperties {
		if p.Has(property) {
			t = t.Append(name, message.Text(*p.Text(property)))
		}
	}
	if p.Has(message.Headers) && len(p.Headers) <= maxTracedHeaderBytes {
		t = t.Append("headers", message.Nested(p.Headers))
	}
	if p.Has(message.DeliveryMode) {
		t = t.Append("delivery_mode", int32Value(int32(p.DeliveryMode)))
	}
	if p.Has(message.Priority) {
		t = t.Append("priority", int32Value(int32(p.Priority)))
	}
	if p.Has(message.Timestamp) {
		t = t.Append("timestamp", message.Int(int64(p.Timestamp)))
	}
	return t
}

// publishTraces ends a critical section that has traced something.
func (v *vhost) publishTraces() {
	v.traces.publishing = true
	defer func() { v.traces = pendingTraces{} }()
	for _, t := range v.traces.waiting {
		x := t.vhost.router.Exchange(TraceExchange)
		if x == nil || t.vhost.closed != nil {
			continue
		}
		var to targets
		properties := t.message.Decoded()
		t.vhost.route(x, t.message, &properties, &to)
		// As with events, no import may carry them off. A queue that would overflow does without.
		to.imported, to.own = nil, slices.DeleteFunc(to.own, func(q *liveQueue) bool { return q.Refuses(len(t.message.Body)) })
		if len(to.own) > 0 {
			to.own[0].recoverFrom(func(*liveQueue) {
				t.vhost.enqueue(t.message, &queue.Attributes{TTL: queue.NoTTL}, &to, overflowState{})
			})
		}
	}
	v.Work = 0
	v.dispatchDirty()
}
