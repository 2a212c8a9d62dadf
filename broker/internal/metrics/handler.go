// Package metrics serves Prometheus metrics and health probes. Only the paths whose series name objects ask for a login.
package metrics

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/shovel"
)

// Source is what the metrics are read from.
type Source struct {
	Node *node.Node
	// Engine gives nil while this node runs none.
	Engine  func() *engine.Engine
	Shovels func() []shovel.Status
	// Ready says why clients should not be sent to this node.
	Ready func() error
}

// Handler serves /metrics and the paths below it, /cluster, /healthz and /readyz.
func Handler(source Source) http.Handler {
	routes := http.NewServeMux()
	login := authenticator{source.Engine, make(chan struct{}, monitorScrapes), make(chan struct{}, tenantScrapes)}
	routes.Handle("GET /metrics", serve(source.collectors(source.collectTotals)...))
	routes.Handle("GET /metrics/detailed", login.requireLogin(source.serveDetailed))
	routes.Handle("GET /metrics/per-object", login.requireLogin(source.servePerObject))
	routes.Handle("GET /metrics/memory-breakdown", serve(collector(source.collectMemory)))
	routes.HandleFunc("GET /cluster", source.serveCluster)
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := source.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return routes
}

// collectors adds the cluster and the runtime to what is reported of the broker.
func (s Source) collectors(broker collector) []prometheus.Collector {
	return []prometheus.Collector{
		broker, collector(s.collectCluster), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	}
}

func serve(from ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(from...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
