package broker

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"golang.org/x/net/netutil"

	"github.com/warrenmq/warren/broker/internal/metrics"
	"github.com/warrenmq/warren/broker/internal/node"
	"github.com/warrenmq/warren/broker/internal/store/disk"
)

// The limits of each HTTP listener.
const (
	httpSockets     = 4096
	httpHeaderBytes = 64 << 10
	httpReadTime    = time.Minute
	httpWriteTime   = 2 * time.Minute
	httpIdleTime    = time.Minute
	// httpGrace is how long requests may go on when the broker stops.
	httpGrace = 2 * time.Second
)

func (s *service) serveManagement(listener net.Listener) { s.serveHTTP(listener, s.management) }

func (b *Broker) serveMetrics(listener net.Listener) {
	b.serveHTTP(listener, metrics.Handler(metrics.Source{Node: b.node, Engine: b.currentEngine, Shovels: b.shovelStatuses, Ready: b.ready}))
}

// serveHTTP returns when the listener is closed and its requests have ended.
func (b *Broker) serveHTTP(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: httpHeaderBytes, ConnState: closeEvictedWhenIdle,
		ReadHeaderTimeout: b.config.HandshakeTimeout, ReadTimeout: httpReadTime, WriteTimeout: httpWriteTime, IdleTimeout: httpIdleTime,
		ErrorLog: slog.NewLogLogger(b.config.Logger.Handler(), slog.LevelInfo),
	}
	_ = server.Serve(netutil.LimitListener(listener, httpSockets)) // always an error: the listener is closed
	grace, cancel := context.WithTimeout(context.Background(), httpGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // can only fail on the listener, which is closed already
	}
}

// describeNode needs the listeners to be open.
func (b *Broker) describeNode() *node.Node {
	n := &node.Node{
		Name: node.FullName(b.config.nodeName()), Version: Version, Cluster: b.describeCluster, Started: time.Now(),
		MemoryLimit: b.config.memoryAlarmLimit(), DiskFreeLimit: b.config.DiskFreeLimit,
		DiskFree: func() int64 { return disk.Free(b.config.DataDir) }, CertificateExpiry: b.certificates.expiry,
	}
	for _, e := range b.endpoints() {
		if listener := b.listeners[e.flag]; listener != nil {
			n.Listeners = append(n.Listeners, node.ListenerAt(e.flag, listener.Addr()))
		}
	}
	return n
}

// serveProfiles serves Go's profiles under /debug/pprof/, with no login.
func (b *Broker) serveProfiles(listener net.Listener) {
	routes := http.NewServeMux()
	routes.HandleFunc("/debug/pprof/", pprof.Index)
	routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: b.config.HandshakeTimeout}
	defer server.Close()
	_ = server.Serve(listener) // returns when the listener is closed
}
