// Package node describes the broker's process, for the management API and the metrics.
package node

import (
	"cmp"
	"net"
	"net/netip"
	"time"
)

// Node is one running broker.
type Node struct {
	Name string
	// Version is Warren's own.
	Version   string
	Started   time.Time
	Listeners []Listener
	// MemoryLimit and DiskFreeLimit are where the alarms are raised, in bytes.
	MemoryLimit, DiskFreeLimit int64
	// Cluster gives the cluster as this node now sees it.
	Cluster func() Cluster
	// DiskFree gives the bytes that are left for the data folder.
	DiskFree func() int64
	// CertificateExpiry gives when the TLS certificate ends, or the zero time without one.
	CertificateExpiry func() time.Time
}

// Listener is an address that the broker serves on. Protocol is RabbitMQ's name for it, such as "amqp/ssl".
type Listener struct {
	Protocol string
	Address  netip.AddrPort
}

// protocols has RabbitMQ's names for the listeners whose flags differ from them.
var protocols = map[string]string{
	"amqps": "amqp/ssl", "mqtts": "mqtt/ssl", "stomps": "stomp/ssl", "metrics": "http/prometheus", "metrics-tls": "https/prometheus",
	"mqtt-ws": "http/web-mqtt", "mqtt-wss": "https/web-mqtt", "stomp-ws": "http/web-stomp", "stomp-wss": "https/web-stomp",
}

// ListenerAt describes the listener of that flag.
func ListenerAt(flag string, address net.Addr) Listener {
	parsed, _ := netip.ParseAddrPort(address.String()) // every listener is TCP
	return Listener{cmp.Or(protocols[flag], flag), parsed}
}
