package metrics

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// The families of series for each queue, under RabbitMQ's names.
const (
	coarseFamily   = "queue_coarse_metrics"
	consumerFamily = "queue_consumer_count"
	bytesFamily    = "queue_metrics"
	deliveryFamily = "queue_delivery_metrics"
	publishFamily  = "queue_exchange_metrics"
)

var depthGauges = []struct {
	family, name, help string
	read               func(*engine.Depth) int64
}{
	{coarseFamily, "queue_messages_ready", "Messages that wait for a consumer.", func(d *engine.Depth) int64 { return d.Ready }},
	{coarseFamily, "queue_messages_unacked", "Messages delivered and not yet acknowledged.", func(d *engine.Depth) int64 { return d.Unacked }},
	{coarseFamily, "queue_messages", "Ready and unacknowledged messages.", func(d *engine.Depth) int64 { return d.Ready + d.Unacked }},
	{bytesFamily, "queue_messages_ready_bytes", "Bytes in the bodies of ready messages.", func(d *engine.Depth) int64 { return d.ReadyBytes }},
	{bytesFamily, "queue_messages_unacked_bytes", "Bytes in the bodies of unacknowledged messages.", func(d *engine.Depth) int64 { return d.UnackedBytes }},
	{bytesFamily, "queue_messages_bytes", "Bytes in the bodies of all messages.", func(d *engine.Depth) int64 { return d.ReadyBytes + d.UnackedBytes }},
}

// queueMetric has one sample for each queue.
type queueMetric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(*engine.QueueState) float64
}

var families = func() map[string][]queueMetric {
	all := map[string][]queueMetric{}
	define := func(family, name, help string, read func(*engine.QueueState) float64) {
		desc := prometheus.NewDesc("rabbitmq_detailed_"+name, help, []string{"vhost", "queue"}, nil)
		all[family] = append(all[family], queueMetric{desc, valueType(name), read})
	}
	count := func(family string, c counted) {
		define(family, c.name, c.help, func(q *engine.QueueState) float64 { return float64(c.sum(&q.Traffic.Counts)) })
	}
	for _, gauge := range depthGauges {
		define(gauge.family, gauge.name, gauge.help, func(q *engine.QueueState) float64 { return float64(gauge.read(&q.Depth)) })
	}
	define(consumerFamily, "queue_consumers", "Consumers.", func(q *engine.QueueState) float64 { return float64(q.Consumers) })
	count(publishFamily, counting("queue_exchange_messages_published_total", "Messages that the queue took.", engine.Published))
	count(deliveryFamily, counting("queue_messages_delivered_ack_total", "Messages delivered to consumers that acknowledge.", engine.Delivered))
	count(deliveryFamily, counting("queue_messages_delivered_total", "Messages delivered to consumers that do not acknowledge.", engine.DeliveredNoAck))
	count(deliveryFamily, counting("queue_get_ack_total", "Messages taken by a get that acknowledges.", engine.Got))
	count(deliveryFamily, counting("queue_get_total", "Messages taken by a get that does not acknowledge.", engine.GotNoAck))
	count(deliveryFamily, counting("queue_get_empty_total", "Gets that found no message.", engine.GotEmpty))
	count(deliveryFamily, counting("queue_messages_redelivered_total", "Messages delivered again.", engine.Redelivered))
	count(deliveryFamily, counting("queue_messages_acked_total", "Messages acknowledged.", engine.Acknowledged))
	return all
}()

// serveDetailed gives the families and the vhosts in the query, or all if it names none.
func (s Source) serveDetailed(w http.ResponseWriter, r *http.Request) {
	query, known := r.URL.Query(), slices.Sorted(maps.Keys(families))
	var wanted []queueMetric
	for _, family := range known {
		if !query.Has("family") || slices.Contains(query["family"], family) {
			wanted = append(wanted, families[family]...)
		}
	}
	// A scrape that was set up for RabbitMQ may also name families that Warren lacks, and still gets the others.
	if len(wanted) == 0 {
		http.Error(w, fmt.Sprintf("no such family; the families are %q", known), http.StatusBadRequest)
		return
	}
	serve(collector(func(out series) {
		e := s.Engine()
		s.identify(out, e, "detailed")
		if e == nil {
			return
		}
		for _, vhost := range e.VhostNames() {
			if !query.Has("vhost") || slices.Contains(query["vhost"], vhost) {
				collectQueues(out, e, vhost, wanted)
			}
		}
	})).ServeHTTP(w, r)
}

func collectQueues(out series, e *engine.Engine, vhost string, wanted []queueMetric) {
	queues, _ := e.Queues(vhost) // one that has gone meanwhile has none
	for i := range queues {
		for _, metric := range wanted {
			out <- prometheus.MustNewConstMetric(metric.desc, metric.kind, metric.read(&queues[i]), vhost, queues[i].Name)
		}
	}
}
