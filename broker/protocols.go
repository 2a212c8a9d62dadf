package broker

import (
	"net"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp10"
	"github.com/warrenmq/warren/broker/internal/protocol/mqtt"
	"github.com/warrenmq/warren/broker/internal/protocol/stomp"
	"github.com/warrenmq/warren/broker/internal/protocol/transport"
)

// serveAMQP speaks the version that each client's protocol header asks for.
func (s *service) serveAMQP(listener net.Listener) {
	v091 := &amqp091.Server{Engine: s.engine, Logger: s.config.Logger, Version: Version, Node: s.node.ClusterName()}
	v10 := &amqp10.Server{Engine: s.engine, Logger: s.config.Logger, Version: Version, Node: s.node.ClusterName()}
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

func (s *service) stompServer() *stomp.Server {
	return &stomp.Server{Engine: s.engine, Logger: s.config.Logger, Version: Version}
}

func (s *service) serveSTOMP(listener net.Listener) { s.sockets.Serve(listener, s.stompServer().Serve) }

func (s *service) serveSTOMPWebSocket(listener net.Listener) {
	s.sockets.ServeWebSocket(listener, stomp.WebSocket, s.stompServer().Serve)
}
