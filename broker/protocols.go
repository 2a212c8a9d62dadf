package broker

import (
	"net"

	"github.com/warrenmq/warren/broker/internal/mqtt"
	"github.com/warrenmq/warren/broker/internal/stomp"
)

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
