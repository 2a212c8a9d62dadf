package broker

import (
	"crypto/tls"
	"fmt"
	"net"

	"github.com/warrenmq/warren/broker/internal/amqp"
)

// endpoint is one listener's flag, address and service.
type endpoint struct {
	flag    string
	address string
	secured bool
	serve   func(net.Listener)
}

func (b *Broker) endpoints() []endpoint {
	c := &b.config
	return []endpoint{
		{"amqp", c.AMQP, false, b.serveAMQP},
		{"amqps", c.AMQPS, true, b.serveAMQP},
		{"http", c.HTTP, false, b.serveManagement},
		{"https", c.HTTPS, true, b.serveManagement},
		{"metrics", c.Metrics, false, b.serveMetrics},
		{"metrics-tls", c.MetricsTLS, true, b.serveMetrics},
		{"profile", c.Profile, false, b.serveProfiles},
	}
}

func (b *Broker) listen() (err error) {
	if b.certificates, err = b.config.loadTLS(); err != nil {
		return err
	}
	for _, e := range b.endpoints() {
		if e.address == "" {
			continue
		}
		if e.secured && b.certificates == nil {
			return fmt.Errorf("--%s needs --tls-cert and --tls-key", e.flag)
		}
		listener, err := net.Listen("tcp", e.address)
		if err != nil {
			return fmt.Errorf("--%s: %w", e.flag, err)
		}
		if e.secured {
			listener = tls.NewListener(listener, b.certificates.serverConfig())
		}
		b.listeners[e.flag] = listener
	}
	b.node = b.describeNode()
	return nil
}

func (b *Broker) serve() {
	for _, e := range b.endpoints() {
		if listener := b.listeners[e.flag]; listener != nil {
			b.config.Logger.Info("listening", "listener", e.flag, "address", listener.Addr().String())
			b.running.Go(func() { e.serve(listener) })
		}
	}
}

func (b *Broker) serveAMQP(listener net.Listener) {
	server := &amqp.Server{Engine: b.engine, Logger: b.config.Logger, Version: Version}
	b.sockets.Serve(listener, server.Serve)
}
