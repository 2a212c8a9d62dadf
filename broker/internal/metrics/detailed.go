package metrics

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// selection is what a scrape asks for, and who asks. A nil list asks for all.
type selection struct {
	families, vhosts []string
	viewer
}

func (s selection) hasFamily(families ...string) bool {
	return s.families == nil || slices.ContainsFunc(families, func(family string) bool { return slices.Contains(s.families, family) })
}

func (s selection) hasVhost(vhost string) bool {
	return s.seesVhost(vhost) && (s.vhosts == nil || slices.Contains(s.vhosts, vhost))
}

const (
	churnFamily     = "connection_churn_metrics"
	usageFamily     = "node_coarse_metrics"
	nodeLimitFamily = "node_metrics"
)

var knownFamilies = slices.Compact(slices.Sorted(slices.Values(slices.Concat(
	in(churnFamily, usageFamily, nodeLimitFamily), familiesOf(queueMetrics), familiesOf(exchangeMetrics),
	familiesOf(channelMetrics), familiesOf(connectionMetrics), familiesOf(topologyMetrics), familiesOf(vhostMetrics), familiesOf(shovelMetrics),
))))

func familiesOf[Object any](metrics []metric[Object]) (families []string) {
	for _, m := range metrics {
		families = append(families, m.families...)
	}
	return families
}

// serveDetailed gives the families and the vhosts in the query, or all if it names none.
func (s Source) serveDetailed(w http.ResponseWriter, r *http.Request, who viewer) {
	const prefix = "rabbitmq_detailed_"
	wanted, e := selection{r.URL.Query()["family"], r.URL.Query()["vhost"], who}, who.engine
	// A scrape that was set up for RabbitMQ may also name families that Warren lacks, and still gets the others.
	if !wanted.hasFamily(knownFamilies...) {
		http.Error(w, fmt.Sprintf("no such family; the families are %q", knownFamilies), http.StatusBadRequest)
		return
	}
	text := beginText(w, r, collector(func(out series) {
		s.identify(out, e, "detailed")
		usage := sync.OnceValue(s.Node.Usage)
		if wanted.hasFamily(usageFamily) {
			collectUsage(out, prefix, usage())
		}
		if wanted.hasFamily(nodeLimitFamily) {
			collectLimits(out, prefix, usage())
		}
		if e != nil && wanted.hasFamily(churnFamily) {
			collectChurn(out, prefix, e.Churn())
		}
	}))
	defer text.end()
	if e != nil {
		writeObjects(text, prefix, e, wanted)
		writeTopology(text, e, wanted)
		s.writeShovels(text, wanted)
	}
}

// servePerObject is /metrics, with a series for each object in place of each sum over objects.
func (s Source) servePerObject(w http.ResponseWriter, r *http.Request, who viewer) {
	e := who.engine
	text := beginText(w, r, s.collectors(func(out series) { s.collectBroker(out, e, "per-object") })...)
	defer text.end()
	if e != nil {
		writeObjects(text, "rabbitmq_", e, selection{viewer: who})
		s.writeShovels(text, selection{viewer: who})
	}
}

func writeObjects(text *textWriter, prefix string, e *engine.Engine, wanted selection) {
	queues := readIf(wanted, queueMetrics, func() []engine.QueueState { return inVhosts(e, wanted, e.Queues) })
	queueLabels := func(q *engine.QueueState) string { return labels("queue", q.Name, "vhost", q.Vhost) }
	write(text, prefix, wanted, queueMetrics, queues, queueLabels)
	write(text, "warren_", wanted, ownQueueMetrics, queues, queueLabels)
	writeStreams(text, wanted, queues)
	write(text, prefix, wanted, queueInfo, queues, func(q *engine.QueueState) string {
		return labels("membership", "leader", "queue", q.Name, "queue_type", "rabbit_"+q.Settings.Type+"_queue", "vhost", q.Vhost)
	})
	exchanges := readIf(wanted, exchangeMetrics, func() []engine.ExchangeState { return inVhosts(e, wanted, e.Exchanges) })
	write(text, prefix, wanted, exchangeMetrics, exchanges, func(x *engine.ExchangeState) string { return labels("exchange", x.Name, "vhost", x.Vhost) })

	isWanted := func(o engine.ClientInfo) bool { return wanted.hasVhost(o.Vhost) && wanted.seesClient(o) }
	channels := readIf(wanted, channelMetrics, func() []engine.ChannelState { return e.Channels(isWanted) })
	write(text, prefix, wanted, channelMetrics, channels, func(c *engine.ChannelState) string {
		return labels("channel", c.ChannelName(c.Number), "vhost", c.Vhost)
	})
	connections := readIf(wanted, connectionMetrics, func() []engine.ConnectionState { return e.Connections(isWanted) })
	// RabbitMQ calls this label channel too, and queries that were written for it group by that.
	write(text, prefix, wanted, connectionMetrics, connections, func(c *engine.ConnectionState) string {
		return labels("channel", c.Peer.Name(), "vhost", c.Vhost)
	})
}

func writeTopology(text *textWriter, e *engine.Engine, wanted selection) {
	const prefix = "rabbitmq_cluster_"
	vhosts := slices.DeleteFunc(e.VhostNames(), func(name string) bool { return !wanted.hasVhost(name) })
	write(text, prefix, wanted, vhostMetrics, vhosts, func(name *string) string { return labels("vhost", *name) })
	exchanges := readIf(wanted, topologyMetrics, func() []boundExchange {
		return inVhosts(e, wanted, func(vhost string) ([]boundExchange, error) { return boundExchanges(e, vhost) })
	})
	write(text, prefix, wanted, topologyMetrics, exchanges, func(x *boundExchange) string {
		return labels("exchange", x.name, "type", x.kind, "vhost", x.vhost)
	})
}

func boundExchanges(e *engine.Engine, vhost string) (all []boundExchange, err error) {
	exchanges, exchangesErr := e.Exchanges(vhost)
	bindings, err := e.Bindings(vhost)
	from := map[string]int64{}
	for i := range bindings {
		from[bindings[i].Source]++
	}
	for i := range exchanges {
		if x := &exchanges[i]; x.Name != "" {
			all = append(all, boundExchange{vhost, x.Name, x.Type, from[x.Name]})
		}
	}
	return all, cmp.Or(exchangesErr, err)
}

// readIf lists objects only for a scrape that asks about them.
func readIf[Object any](wanted selection, metrics []metric[Object], read func() []Object) []Object {
	if !wanted.hasFamily(familiesOf(metrics)...) {
		return nil
	}
	return read()
}

func inVhosts[Object any](e *engine.Engine, wanted selection, read func(vhost string) ([]Object, error)) (all []Object) {
	for _, vhost := range e.VhostNames() {
		if wanted.hasVhost(vhost) {
			objects, _ := read(vhost) // one that has gone meanwhile has none
			all = append(all, objects...)
		}
	}
	return all
}
