package workload

import (
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/library"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/server"
	"github.com/warrenmq/warren/bench/internal/report"
)

// protocol is a way to reach the broker other than raw AMQP 0-9-1 over plain TCP.
type protocol struct {
	name, title string
	client      client
	options     server.Options
}

var (
	amqp091Go = protocol{"amqp091", "The library amqp091-go", clientOf(library.Open), server.Options{}}
	overTLS   = protocol{"tls", "TLS", nil, server.Options{TLS: true}}
	amqp1     = protocol{"amqp1", "AMQP 1.0", clientOf(raw.OpenAMQP1), server.Options{}}
	stomp     = protocol{"stomp", "STOMP", clientOf(raw.OpenSTOMP), server.Options{Protocol: "stomp"}}
	mqtt      = protocol{"mqtt", "MQTT", clientOf(raw.OpenMQTT), server.Options{Protocol: "mqtt"}}
)

// rate measures some traffic through the protocol.
func (p protocol) rate(name, title string, target float64, tr traffic) Workload {
	tr.client = p.client
	return steady{name: p.name + "-" + name, title: p.title + ", " + title, target: target, traffic: tr, options: p.options, onNATS: p.client == nil}.workload()
}

// subscribed is for MQTT, where a subscription makes its own queue.
func subscribed(tr traffic) traffic {
	tr.topology = func(s site) route { return s.toQueue(raw.Message{Key: s.name}) }
	return tr
}

func throughTLS() []Workload {
	return []Workload{
		overTLS.rate("transient-1k", "transient, 1 KiB", 0, transient1K),
		contrast{
			name: "tls-share", traffic: transient1K, other: overTLS.options,
			rate: report.Figure{Title: "That rate, as a share of the one without TLS", Unit: report.Share, Bound: 0.45},
		}.workload(),
		overTLS.rate("confirm-1000", "persistent, 1 KiB", 0, confirmed1K),
	}
}

func otherClients() []Workload {
	return []Workload{
		amqp091Go.rate("transient-16", "transient, 16 B", 0, transient16),
		amqp091Go.rate("confirm-1000", "persistent, 1 KiB", 0, confirmed1K),
		amqp1.rate("accepted-1000", "durable, 1 KiB", 3, confirmed1K),
		amqp1.rate("settled-1m", "settled, 1 MiB", 1, transient1M),
		stomp.rate("receipt-1000", "persistent, 1 KiB", 3, confirmed1K),
		stomp.rate("transient-1m", "transient, 1 MiB", 1, transient1M),
		mqtt.rate("qos1-1000", "QoS 1, 1 KiB", 3, subscribed(confirmed1K)),
		mqtt.rate("qos0-1m", "QoS 0, 1 MiB", 1, subscribed(transient1M)),
	}
}

func protocolDetails() []Workload {
	return []Workload{
		steady{name: "confirm-1-classic", title: "One confirm in flight to a classic queue, which RabbitMQ does not sync", traffic: traffic{topology: classic, size: kib, inFlight: 1}}.workload(),
		amqp091Go.rate("transient-1k", "transient, 1 KiB", 0, transient1K),
		amqp091Go.rate("confirm-1", "one confirm in flight", 0, confirmedSingly),
		overTLS.rate("transient-16", "transient, 16 B", 0, transient16),
		overTLS.rate("transient-1m", "transient, 1 MiB", 0, transient1M),
		overTLS.rate("confirm-1", "one confirm in flight", 0, confirmedSingly),
		amqp1.rate("settled-16", "settled, 16 B", 3, transient16),
		amqp1.rate("settled-1k", "settled, 1 KiB", 3, transient1K),
		stomp.rate("transient-16", "transient, 16 B", 3, transient16),
		stomp.rate("transient-1k", "transient, 1 KiB", 3, transient1K),
		mqtt.rate("qos0-16", "QoS 0, 16 B", 3, subscribed(transient16)),
		mqtt.rate("qos0-1k", "QoS 0, 1 KiB", 3, subscribed(transient1K)),
		idleDevices().heavy(),
	}
}

func idleDevices() Workload {
	rss := report.Figure{Title: "MQTT: RSS with 10,000 idle connections, a subscription each", Unit: report.Bytes, Bound: 250 * mib}
	measure := func(t *trial) {
		t.holdOpen(t.count(10_000), func(i int) func() {
			device, err := t.connect(mqtt.client).Consumer([]string{"device." + strconv.Itoa(i)}, 0)
			t.must(err)
			return func() { _ = device.Close() } // nothing is owed
		})
		t.record(rss, t.settledRSS())
	}
	return Workload{Name: "mqtt-idle-10k", figures: []report.Figure{rss}, options: mqtt.options, alone: true, measure: measure}
}
