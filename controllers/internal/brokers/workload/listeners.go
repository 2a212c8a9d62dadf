package workload

import (
	"cmp"
	"fmt"

	"github.com/warrenmq/warren/api/v1beta1"
	"github.com/warrenmq/warren/controllers/internal/credentials"
)

// A listener is a port of the broker. Its name is also that of the flag that opens it.
type listener struct {
	name string
	port int32
	// secretKey, if set, has the port in the Secrets.
	secretKey string
}

var (
	amqpListener    = listener{name: "amqp", port: 5672}
	httpListener    = listener{name: "http", port: 15672}
	amqpsListener   = listener{name: "amqps", port: 5671}
	httpsListener   = listener{name: "https", port: 15671}
	metricsListener = listener{name: "metrics", port: 15692}
	peerListener    = listener{name: "peer-listen", port: 25672}
)

// An offer is one way to reach the broker, without TLS and with it.
type offer struct {
	plain, secured listener
	wanted         bool
}

func offers(broker *v1beta1.Broker) []offer {
	off := &v1beta1.BrokerProtocol{}
	mqtt, stomp := cmp.Or(broker.Spec.MQTT, off), cmp.Or(broker.Spec.STOMP, off)
	return []offer{
		{amqpListener, amqpsListener, true},
		{httpListener, httpsListener, true},
		{listener{"mqtt", 1883, "mqttPort"}, listener{"mqtts", 8883, "mqttTlsPort"}, mqtt.Enabled},
		{listener{"mqtt-ws", 15675, "mqttWebSocketPort"}, listener{"mqtt-wss", 15676, "mqttWebSocketTlsPort"}, mqtt.WebSocket},
		{listener{"stomp", 61613, "stompPort"}, listener{"stomps", 61614, "stompTlsPort"}, stomp.Enabled},
		{listener{"stomp-ws", 15674, "stompWebSocketPort"}, listener{"stomp-wss", 15673, "stompWebSocketTlsPort"}, stomp.WebSocket},
	}
}

// clientListeners are the ports that a Broker offers its clients.
func clientListeners(broker *v1beta1.Broker) (listeners []listener) {
	for _, o := range offers(broker) {
		if o.wanted && !tlsOnly(broker) {
			listeners = append(listeners, o.plain)
		}
		if o.wanted && broker.Spec.TLS != nil {
			listeners = append(listeners, o.secured)
		}
	}
	return listeners
}

// closedListeners must be turned off by name, since the broker opens some on loopback by default.
func closedListeners(broker *v1beta1.Broker) (listeners []listener) {
	for _, o := range offers(broker) {
		if !o.wanted || tlsOnly(broker) {
			listeners = append(listeners, o.plain)
		}
	}
	return listeners
}

func tlsOnly(broker *v1beta1.Broker) bool {
	return broker.Spec.TLS != nil && broker.Spec.TLS.DisableNonTLSListeners
}

// AddressOf gives the address of a Broker that the operator runs.
func AddressOf(broker *v1beta1.Broker, ca string) credentials.Address {
	messages, management := amqpListener, httpListener
	address := credentials.Address{Host: Host(broker), CA: ca, OtherPorts: map[string]int32{}}
	for _, l := range clientListeners(broker) {
		if l.secretKey != "" {
			address.OtherPorts[l.secretKey] = l.port
		}
	}
	if tlsOnly(broker) {
		messages, management = amqpsListener, httpsListener
	}
	if broker.Spec.TLS != nil {
		address.TLSPort = int(amqpsListener.port)
	}
	address.Scheme, address.Port = messages.name, int(messages.port)
	address.ManagementURI = fmt.Sprintf("%s://%s:%d", management.name, address.Host, management.port)
	return address
}
