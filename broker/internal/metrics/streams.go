package metrics

import "github.com/warrenmq/warren/broker/internal/engine"

var streamMetrics = []metric[engine.QueueState]{
	{in(coarseFamily), "stream_first_offset", "The offset of a stream's oldest message.", func(q *engine.QueueState) int64 { return int64(q.Stream.FirstOffset) }},
	{in(coarseFamily), "stream_next_offset", "The offset that a stream's next message gets.", func(q *engine.QueueState) int64 { return int64(q.Stream.NextOffset) }},
}

// namedConsumer is a place in a stream.
type namedConsumer struct {
	engine.NamedConsumer
	stream *engine.QueueState
}

var namedConsumerMetrics = []metric[namedConsumer]{
	{in(coarseFamily), "stream_consumer_offset", "Where a named consumer resumes.", func(c *namedConsumer) int64 { return int64(c.Offset) }},
	{in(coarseFamily), "stream_consumer_lag", "Messages from that offset on.", func(c *namedConsumer) int64 { return int64(c.Lag) }},
	{in(coarseFamily), "stream_consumer_running", "Consumers that give the name now.", func(c *namedConsumer) int64 { return int64(c.Running) }},
}

func writeStreams(text *textWriter, wanted selection, queues []engine.QueueState) {
	var streams []engine.QueueState
	var consumers []namedConsumer
	for i := range queues {
		if q := &queues[i]; q.Stream != nil {
			streams = append(streams, *q)
			for _, c := range q.Stream.Consumers {
				consumers = append(consumers, namedConsumer{c, q})
			}
		}
	}
	write(text, "warren_", wanted, streamMetrics, streams, func(q *engine.QueueState) string { return labels("queue", q.Name, "vhost", q.Vhost) })
	write(text, "warren_", wanted, namedConsumerMetrics, consumers, func(c *namedConsumer) string {
		return labels("consumer", c.Name, "queue", c.stream.Name, "vhost", c.stream.Vhost)
	})
}
