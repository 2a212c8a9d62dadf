package broker

import (
	"net"
	"net/http"
	"net/http/pprof"
)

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
