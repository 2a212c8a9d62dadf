package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"
)

// acceptPause is the wait after a failed accept, which mostly means that file descriptors have run out.
const acceptPause = 50 * time.Millisecond

// endpoint is one listener's flag and address.
type endpoint struct {
	flag    string
	address string
	secured bool
}

// protocol is an endpoint for clients of the engine. In a cluster they are relayed to the leader,
// so serve gets sockets of any type, and only their methods tell of addresses and TLS.
type protocol struct {
	endpoint
	serve func(*service, net.Listener)
}

func (b *Broker) protocols() []protocol {
	c := &b.config
	return []protocol{
		{endpoint{"amqp", c.AMQP, false}, (*service).serveAMQP},
		{endpoint{"amqps", c.AMQPS, true}, (*service).serveAMQP},
		{endpoint{"mqtt", c.MQTT, false}, (*service).serveMQTT},
		{endpoint{"mqtts", c.MQTTS, true}, (*service).serveMQTT},
		{endpoint{"mqtt-ws", c.MQTTWS, false}, (*service).serveMQTTWebSocket},
		{endpoint{"mqtt-wss", c.MQTTWSS, true}, (*service).serveMQTTWebSocket},
		{endpoint{"stomp", c.STOMP, false}, (*service).serveSTOMP},
		{endpoint{"stomps", c.STOMPS, true}, (*service).serveSTOMP},
		{endpoint{"stomp-ws", c.STOMPWS, false}, (*service).serveSTOMPWebSocket},
		{endpoint{"stomp-wss", c.STOMPWSS, true}, (*service).serveSTOMPWebSocket},
		{endpoint{"http", c.HTTP, false}, (*service).serveManagement},
		{endpoint{"https", c.HTTPS, true}, (*service).serveManagement},
	}
}

// monitor is an endpoint that reports on this node, and answers even while it runs no engine.
type monitor struct {
	endpoint
	serve func(net.Listener)
}

func (b *Broker) monitors() []monitor {
	c := &b.config
	return []monitor{
		{endpoint{"metrics", c.Metrics, false}, b.serveMetrics},
		{endpoint{"metrics-tls", c.MetricsTLS, true}, b.serveMetrics},
		{endpoint{"profile", c.Profile, false}, b.serveProfiles},
	}
}

func (b *Broker) endpoints() (all []endpoint) {
	for _, p := range b.protocols() {
		all = append(all, p.endpoint)
	}
	for _, m := range b.monitors() {
		all = append(all, m.endpoint)
	}
	return all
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

// serve gives each client of a protocol to admit.
func (b *Broker) serve(admit func(flag string, client net.Conn)) {
	start := func(e endpoint, serve func(net.Listener)) {
		if listener := b.listeners[e.flag]; listener != nil {
			b.config.Logger.Info("listening", "listener", e.flag, "address", listener.Addr().String())
			b.running.Go(func() { serve(listener) })
		}
	}
	for _, p := range b.protocols() {
		start(p.endpoint, func(listener net.Listener) { b.accept(p.flag, listener, admit) })
	}
	for _, m := range b.monitors() {
		start(m.endpoint, m.serve)
	}
}

func (b *Broker) accept(flag string, listener net.Listener, admit func(string, net.Conn)) {
	for {
		switch client, err := listener.Accept(); {
		case err == nil:
			admit(flag, client)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			b.config.Logger.Warn("cannot accept a connection", "listener", flag, "error", err)
			time.Sleep(acceptPause)
		}
	}
}
