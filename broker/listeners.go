package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/warrenmq/warren/broker/internal/bulktls"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10"
	"github.com/warrenmq/warren/broker/internal/protocol/mqtt"
	"github.com/warrenmq/warren/broker/internal/protocol/stomp"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// acceptPause is the wait after a failed accept, which mostly means that file descriptors have run out.
const acceptPause = 50 * time.Millisecond

// endpoint is one listener, and what it serves.
type endpoint struct {
	flag, address string
	// secure is nil without TLS. net/http needs that of the standard library.
	secure func(net.Listener, *tls.Config) net.Listener
	// protocol serves clients of the engine. In a cluster they are relayed to the leader, so it gets
	// sockets of any type, and only their methods tell of addresses and TLS.
	protocol func(*service, net.Listener)
	// monitor, in its place, reports on this node, and answers even while it runs no engine.
	monitor func(net.Listener)
}

func (b *Broker) endpoints() []endpoint {
	c := &b.config
	return []endpoint{
		{"amqp", c.AMQP, nil, (*service).serveAMQP, nil},
		{"amqps", c.AMQPS, bulktls.NewListener, (*service).serveAMQP, nil},
		{"mqtt", c.MQTT, nil, (*service).serveMQTT, nil},
		{"mqtts", c.MQTTS, bulktls.NewListener, (*service).serveMQTT, nil},
		{"mqtt-ws", c.MQTTWS, nil, (*service).serveMQTTWebSocket, nil},
		{"mqtt-wss", c.MQTTWSS, tls.NewListener, (*service).serveMQTTWebSocket, nil},
		{"stomp", c.STOMP, nil, (*service).serveSTOMP, nil},
		{"stomps", c.STOMPS, bulktls.NewListener, (*service).serveSTOMP, nil},
		{"stomp-ws", c.STOMPWS, nil, (*service).serveSTOMPWebSocket, nil},
		{"stomp-wss", c.STOMPWSS, tls.NewListener, (*service).serveSTOMPWebSocket, nil},
		{"http", c.HTTP, nil, (*service).serveManagement, nil},
		{"https", c.HTTPS, tls.NewListener, (*service).serveManagement, nil},
		{"metrics", c.Metrics, nil, nil, b.serveMetrics},
		{"metrics-tls", c.MetricsTLS, tls.NewListener, nil, b.serveMetrics},
		{"profile", c.Profile, nil, nil, b.serveProfiles},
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
		if e.secure != nil && b.certificates == nil {
			return fmt.Errorf("--%s needs --tls-cert and --tls-key", e.flag)
		}
		listener, err := net.Listen("tcp", e.address)
		if err != nil {
			return fmt.Errorf("--%s: %w", e.flag, err)
		}
		if e.secure != nil {
			listener = e.secure(listener, b.certificates.serverConfig())
		}
		b.listeners[e.flag] = listener
	}
	b.node = b.describeNode()
	return nil
}

// serve gives each client of a protocol to admit.
func (b *Broker) serve(admit func(flag string, client net.Conn)) {
	for _, e := range b.endpoints() {
		listener := b.listeners[e.flag]
		if listener == nil {
			continue
		}
		b.config.Logger.Info("listening", "listener", e.flag, "address", listener.Addr().String())
		if e.monitor != nil {
			b.running.Go(func() { e.monitor(listener) })
		} else {
			b.running.Go(func() { b.accept(e.flag, listener, admit) })
		}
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

// serveAMQP speaks the version that each client's protocol header asks for.
func (s *service) serveAMQP(listener net.Listener) {
	v091 := &amqp091.Server{Engine: s.engine, Logger: s.config.Logger, Version: Version, Node: s.node.ClusterName()}
	v10 := &amqp10.Server{Engine: s.engine, Logger: s.config.Logger, Version: Version, Node: s.node.ClusterName(),
		Leader: s.node.Name, Members: s.node.MemberNames}
	s.sockets.Serve(listener, func(client *transport.Conn) {
		// A client that sends no header fails the same way again, for 0-9-1 to report.
		if header, _ := client.In.Need(amqp10.ProtocolHeaderBytes); amqp10.IsProtocolHeader(header) {
			v10.Serve(client)
		} else {
			v091.Serve(client)
		}
	})
}

func (s *service) serveMQTT(listener net.Listener) { s.sockets.Serve(listener, s.mqtt.Serve) }

func (s *service) serveMQTTWebSocket(listener net.Listener) {
	s.sockets.ServeWebSocket(listener, mqtt.WebSocket, s.mqtt.Serve)
}

func (s *service) serveSTOMP(listener net.Listener) { s.sockets.Serve(listener, s.stomp.Serve) }

func (s *service) serveSTOMPWebSocket(listener net.Listener) {
	s.sockets.ServeWebSocket(listener, stomp.WebSocket, s.stomp.Serve)
}
