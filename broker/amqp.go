package broker

import (
	"net"

	"github.com/warrenmq/warren/broker/internal/amqp"
	"github.com/warrenmq/warren/broker/internal/amqp1"
	"github.com/warrenmq/warren/broker/internal/transport"
)

// serveAMQP speaks the version that each client's protocol header asks for.
func (s *service) serveAMQP(listener net.Listener) {
	v091 := &amqp.Server{Engine: s.engine, Logger: s.config.Logger, Version: Version, Node: s.node.ClusterName()}
	v10 := &amqp1.Server{Engine: s.engine, Logger: s.config.Logger, Version: Version, Node: s.node.ClusterName()}
	s.sockets.Serve(listener, func(client *transport.Conn) {
		// A client that sends no header fails the same way again, for 0-9-1 to report.
		if header, _ := client.In.Need(amqp1.HeaderBytes); amqp1.Speaks(header) {
			v10.Serve(client)
		} else {
			v091.Serve(client)
		}
	})
}
