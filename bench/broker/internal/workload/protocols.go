package workload

import (
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/library"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

// protocol is a way to reach the broker other than raw AMQP 0-9-1 over plain TCP.
type protocol struct {
	name, title string
	client      client
	options     server.Options
}

var (
	amqp091Go = protocol{"amqp091", "amqp091-go", clientOf(library.Open), server.Options{}}
	overTLS   = protocol{"tls", "TLS", nil, server.Options{TLS: true}}
	amqp1     = protocol{"amqp1", "AMQP 1.0", clientOf(raw.OpenAMQP1), server.Options{}}
	stomp     = protocol{"stomp", "STOMP", clientOf(raw.OpenSTOMP), server.Options{Protocol: "stomp"}}
	mqtt      = protocol{"mqtt", "MQTT", clientOf(raw.OpenMQTT), server.Options{Protocol: "mqtt"}}
)

// rates measures each rate through the protocol, with this target in place of its own, and with no limit.
func (p protocol) rates(target float64, rates ...steady) (all []Workload) {
	for _, s := range rates {
		s.name, s.title = p.name+"-"+s.name, p.title+": "+s.title
		s.traffic.client, s.options = p.client, p.options
		s.target, s.limit = target, nil
		all = append(all, s.workload())
	}
	return all
}

func throughAMQP1() []Workload {
	return amqp1.rates(3,
		steady{name: "settled-16", title: "settled, 16 B", traffic: transient16},
		steady{name: "settled-1k", title: "settled, 1 KiB", traffic: transient1K},
		steady{name: "accepted-1000", title: "durable, 1 KiB, 1,000 unsettled, each accepted (quorum)", traffic: confirmed1K},
	)
}

func throughSTOMP() []Workload {
	return stomp.rates(3,
		steady{name: "transient-16", title: "transient, 16 B, auto-ack", traffic: transient16},
		steady{name: "transient-1k", title: "transient, 1 KiB", traffic: transient1K},
		steady{name: "receipt-1000", title: "persistent, 1 KiB, 1,000 receipts in flight, an ack each (quorum)", traffic: confirmed1K},
	)
}

func throughMQTT() []Workload {
	// A subscription makes its own queue.
	topic := func(s site) route { return s.toQueue(raw.Message{Key: s.name}) }
	return append(mqtt.rates(3,
		steady{name: "qos0-16", title: "QoS 0, 16 B", traffic: traffic{topology: topic, size: 16}},
		steady{name: "qos0-1k", title: "QoS 0, 1 KiB", traffic: traffic{topology: topic, size: kib}},
		steady{
			name: "qos1-1000", traffic: traffic{topology: topic, size: kib, inFlight: 1000},
			title: "QoS 1, 1 KiB, 1,000 in flight, to a persistent session (RabbitMQ does not sync)",
		},
	), idleDevices().heavy())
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
