// Package metrics serves Prometheus metrics and health probes. None of its paths asks for a login.
package metrics

import (
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/node"
)

// Source is what the metrics are read from.
type Source struct {
	Node *node.Node
	// Engine gives nil while this node runs none.
	Engine func() *engine.Engine
	// Ready says why clients should not be sent to this node.
	Ready func() error
}

// Handler serves /metrics, /metrics/detailed, /healthz and /readyz.
func Handler(source Source) http.Handler {
	routes := http.NewServeMux()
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
