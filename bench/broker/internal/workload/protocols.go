package workload

import (
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/library"
	"github.com/warrenmq/warren/bench/broker/internal/raw"
	"github.com/warrenmq/warren/bench/broker/internal/report"
)

func throughLibrary() []Workload { return variants("amqp091", "amqp091-go", clientOf(library.Open)) }

func throughTLS() []Workload {
	all := variants("tls", "TLS", nil)
	for i := range all {
		all[i].options.TLS = true
	}
	return all
}

// variants gives the headline rates with another client, and without their targets and limits.
func variants(prefix, label string, c client) (all []Workload) {
	for _, s := range headlineRates() {
		s.traffic.client = c
		all = append(all, steady{name: prefix + "-" + s.name, title: label + ": " + s.title, traffic: s.traffic, alone: s.alone}.workload())
	}
	return all
}

func throughAMQP1() []Workload {
	rate := func(name, title string, tr traffic) steady {
		tr.client = clientOf(raw.OpenAMQP1)
		return steady{name: "amqp1-" + name, title: "AMQP 1.0: " + title, target: 3, traffic: tr}
	}
	return workloads(
		rate("settled-16", "settled, 16 B", transient16),
		rate("settled-1k", "settled, 1 KiB", transient1K),
		rate("accepted-1000", "durable, 1 KiB, 1,000 unsettled, each accepted (quorum)", confirmed1K),
	)
}

func throughSTOMP() []Workload {
	rate := func(name, title string, tr traffic) steady {
		tr.client = clientOf(raw.OpenSTOMP)
		return steady{name: "stomp-" + name, title: "STOMP: " + title, target: 3, traffic: tr}
	}
	return needing("stomp", workloads(
		rate("transient-16", "transient, 16 B, auto-ack", transient16),
		rate("transient-1k", "transient, 1 KiB", transient1K),
		rate("receipt-1000", "persistent, 1 KiB, 1,000 receipts in flight, an ack each (quorum)", confirmed1K),
	))
}

var mqttClient = clientOf(raw.OpenMQTT)

func throughMQTT() []Workload {
	// A subscription makes its own queue.
	topic := func(s site) route { return s.toQueue(raw.Message{Key: s.name}) }
	rate := func(name, title string, size, inFlight int) steady {
		tr := traffic{topology: topic, size: size, inFlight: inFlight, client: mqttClient}
		return steady{name: "mqtt-" + name, title: "MQTT: " + title, target: 3, traffic: tr}
	}
	return needing("mqtt", append(workloads(
		rate("qos0-16", "QoS 0, 16 B", 16, 0),
		rate("qos0-1k", "QoS 0, 1 KiB", kib, 0),
		rate("qos1-1000", "QoS 1, 1 KiB, 1,000 in flight, to a persistent session (RabbitMQ does not sync)", kib, 1000),
	), idleDevices().heavy()))
}

// needing gives workloads brokers that serve one more protocol.
func needing(protocol string, all []Workload) []Workload {
	for i := range all {
		all[i].options.Protocol = protocol
	}
	return all
}

func idleDevices() Workload {
	rss := report.Figure{Title: "MQTT: RSS with 10,000 idle connections, a subscription each", Unit: report.Bytes, Bound: 250 * mib}
	measure := func(t *trial) {
		t.holdOpen(t.count(10_000), func(i int) func() {
			device, err := t.connect(mqttClient).Consumer([]string{"device." + strconv.Itoa(i)}, 0)
			t.must(err)
			return func() { _ = device.Close() } // nothing is owed
		})
		t.record(rss, t.settledRSS())
	}
	return Workload{Name: "mqtt-idle-10k", figures: []report.Figure{rss}, alone: true, measure: measure}
}
