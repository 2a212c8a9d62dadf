package metrics

import (
	"slices"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/stats"
)

// The series that each queue, exchange, channel and connection has. Their names and families are RabbitMQ's.

const (
	coarseFamily   = "queue_coarse_metrics"
	consumerFamily = "queue_consumer_count"
	queueFamily    = "queue_metrics"
)

// metric has one sample for each object of a kind. A scrape gets it by naming any of its families.
type metric[Object any] struct {
	families   []string
	name, help string
	read       func(*Object) int64
}

func in(families ...string) []string { return families }

var depthGauges = []metric[stats.Depth]{
	{in(coarseFamily), "queue_messages_ready", "Messages that wait for a consumer.", func(d *stats.Depth) int64 { return d.Ready }},
	{in(coarseFamily), "queue_messages_unacked", "Messages delivered and not yet acknowledged.", func(d *stats.Depth) int64 { return d.Unacked }},
	{in(coarseFamily), "queue_messages", "Ready, delayed and unacknowledged messages.", func(d *stats.Depth) int64 { return d.Messages() }},
	{in(queueFamily), "queue_messages_ready_bytes", "Bytes in the bodies of ready messages.", func(d *stats.Depth) int64 { return d.ReadyBytes }},
	{in(queueFamily), "queue_messages_unacked_bytes", "Bytes in the bodies of unacknowledged messages.", func(d *stats.Depth) int64 { return d.UnackedBytes }},
	{in(queueFamily), "queue_messages_bytes", "Bytes in the bodies of all messages.", func(d *stats.Depth) int64 { return d.Bytes() }},
	{in(consumerFamily, queueFamily), "queue_consumers", "Consumers.", func(d *stats.Depth) int64 { return d.Consumers }},
}

var deliveryCounters = []counterSum{
	sumOf("messages_delivered_ack_total", "Messages delivered to consumers that acknowledge.", stats.Delivered),
	sumOf("messages_delivered_total", "Messages delivered to consumers that do not acknowledge.", stats.DeliveredNoAck),
	sumOf("get_ack_total", "Messages taken by a get that acknowledges.", stats.Got),
	sumOf("get_total", "Messages taken by a get that does not acknowledge.", stats.GotNoAck),
	sumOf("get_empty_total", "Gets that found no message.", stats.GotEmpty),
	sumOf("messages_redelivered_total", "Messages delivered again.", stats.Redelivered),
	sumOf("messages_acked_total", "Messages acknowledged.", stats.Acknowledged),
}

var (
	published  = sumOf("messages_published_total", "Messages published.", stats.Published)
	confirmed  = sumOf("messages_confirmed_total", "Messages taken from publishers that expect a confirm.", stats.Confirmed)
	unroutable = []counterSum{
		sumOf("messages_unroutable_dropped_total", "Messages that reached no queue and were dropped.", stats.DroppedUnroutable),
		sumOf("messages_unroutable_returned_total", "Messages that reached no queue and were returned.", stats.ReturnedUnroutable),
	}
)

func counters[Object any](family, prefix string, traffic func(*Object) *stats.Traffic, each ...counterSum) (all []metric[Object]) {
	for _, c := range each {
		all = append(all, metric[Object]{in(family), prefix + c.name, c.help, func(o *Object) int64 { return int64(c.sum(&traffic(o).Counts)) }})
	}
	return all
}

func queueTraffic(q *engine.QueueState) *stats.Traffic { return &q.Traffic }

var queueMetrics = func() (all []metric[engine.QueueState]) {
	for _, g := range depthGauges {
		all = append(all, metric[engine.QueueState]{g.families, g.name, g.help, func(q *engine.QueueState) int64 { return g.read(&q.Depth) }})
	}
	all = append(all, counters("queue_exchange_metrics", "queue_exchange_", queueTraffic, published)...)
	all = append(all, counters("channel_queue_exchange_metrics", "queue_", queueTraffic, published)...)
	return append(all, counters("queue_delivery_metrics", "queue_", queueTraffic, deliveryCounters...)...)
}()

var (
	timedOut     = sumOf("messages_timed_out_total", "Deliveries taken back after the consumer timeout.", stats.TimedOut)
	deduplicated = sumOf("messages_deduplicated_total", "Second copies that were confirmed and not queued.", stats.Deduplicated)
)

// ownQueueMetrics have no name in RabbitMQ. They are in families that scrapes of queues ask for already.
var ownQueueMetrics = slices.Concat([]metric[engine.QueueState]{
	{in(coarseFamily), "queue_messages_parked", "Messages from a queue that are now parked.", func(q *engine.QueueState) int64 { return q.Parked }},
	{in(coarseFamily), "queue_messages_delayed", "Messages that wait for their time, or for a retry.", func(q *engine.QueueState) int64 { return q.Delayed }},
	{in(queueFamily), "queue_messages_delayed_bytes", "Bytes in the bodies of delayed messages.", func(q *engine.QueueState) int64 { return q.DelayedBytes }},
	{in(queueFamily), "queue_deduplication_ids", "About how many ids a queue remembers.", func(q *engine.QueueState) int64 { return q.RememberedIDs }},
}, counters(coarseFamily, "queue_", queueTraffic, timedOut), counters(queueFamily, "queue_", queueTraffic, deduplicated))

var queueInfo = []metric[engine.QueueState]{
	{in(coarseFamily, consumerFamily, queueFamily), "queue_info", "A queue and its type.", func(*engine.QueueState) int64 { return 1 }},
}

var exchangeMetrics = counters("exchange_metrics", "exchange_", func(x *engine.ExchangeState) *stats.Traffic { return &x.Traffic }, published)

var channelMetrics = func() []metric[engine.ChannelState] {
	type channel = engine.ChannelState
	family := in("channel_metrics")
	all := []metric[channel]{
		{family, "channel_consumers", "Consumers.", func(c *channel) int64 { return int64(c.Consumers) }},
		{family, "channel_messages_unacked", "Messages delivered and not yet acknowledged.", func(c *channel) int64 { return int64(c.Unacked) }},
		{family, "channel_messages_unconfirmed", "Messages whose confirms wait for the disk.", func(c *channel) int64 { return int64(c.Unconfirmed) }},
		{family, "channel_messages_uncommitted", "Messages in the open transaction.", func(c *channel) int64 { return int64(c.Uncommitted) }},
		{family, "channel_acks_uncommitted", "Acknowledgements in the open transaction.", func(c *channel) int64 { return int64(c.UncommittedAcks) }},
		{family, "consumer_prefetch", "The prefetch of each new consumer.", func(c *channel) int64 { return int64(c.Prefetch) }},
		{family, "channel_prefetch", "The prefetch that all consumers share.", func(c *channel) int64 { return int64(c.SharedPrefetch) }},
	}
	traffic := func(c *channel) *stats.Traffic { return &c.Traffic }
	all = append(all, counters("channel_exchange_metrics", "channel_", traffic, append([]counterSum{published, confirmed}, unroutable...)...)...)
	return append(all, counters("channel_queue_metrics", "channel_", traffic, deliveryCounters...)...)
}()

var connectionMetrics = []metric[engine.ConnectionState]{
	{in("connection_coarse_metrics"), "connection_incoming_bytes_total", "Bytes received.", func(c *engine.ConnectionState) int64 { return int64(c.BytesReceived) }},
	{in("connection_coarse_metrics"), "connection_outgoing_bytes_total", "Bytes sent.", func(c *engine.ConnectionState) int64 { return int64(c.BytesSent) }},
	{in("connection_metrics"), "connection_channels", "Open channels.", func(c *engine.ConnectionState) int64 { return int64(c.Channels) }},
}

// boundExchange is an exchange, and how many bindings lead from it.
type boundExchange struct {
	vhost, name, kind string
	bindings          int64
}

var topologyMetrics = []metric[boundExchange]{
	{in("exchange_names"), "exchange_name", "An exchange and its type.", func(*boundExchange) int64 { return 1 }},
	{in("exchange_bindings"), "exchange_bindings", "Bindings from an exchange.", func(x *boundExchange) int64 { return x.bindings }},
}

// A vhost runs as long as the engine does.
var vhostMetrics = []metric[string]{{in("vhost_status"), "vhost_status", "Whether a vhost is running.", func(*string) int64 { return 1 }}}
