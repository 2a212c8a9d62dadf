package workload

import (
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
	"github.com/warrenmq/warren/bench/broker/internal/rawamqp"
	"github.com/warrenmq/warren/bench/broker/internal/rawframe"
	"github.com/warrenmq/warren/bench/broker/internal/report"
	"github.com/warrenmq/warren/bench/broker/internal/server"
)

func throughMQTT() []Workload {
	// A subscription makes its own queue.
	topic := func(s site) (route, error) { return s.toQueue(rawamqp.Message{Key: s.name}), nil }
	rate := func(name, title string, size, inFlight int) steady {
		tr := traffic{topology: topic, size: size, inFlight: inFlight, client: mqttClient{}}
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

// mqttClient writes raw MQTT packets. It has no say in the prefetch, which is 10 on both brokers.
type mqttClient struct{}

func (mqttClient) connect(t *trial, id string, persistent bool) (rawframe.MQTT, error) {
	socket, err := t.broker.DialProtocol()
	if err != nil {
		return rawframe.MQTT{}, err
	}
	return rawframe.OpenMQTT(socket, server.User, server.Password, id, persistent)
}

func topicOf(name string) string { return strings.ReplaceAll(name, ".", "/") }

func (c mqttClient) publisher(t *trial, m rawamqp.Message, confirms bool) (flow.Publisher, error) {
	conn, err := c.connect(t, m.Key+".out", false)
	if err != nil {
		return nil, err
	}
	return conn.Publisher(topicOf(m.Key), m.Size, confirms), nil
}

func (c mqttClient) consumer(t *trial, queues []string, prefetch int) (flow.Consumer, error) {
	conn, err := c.connect(t, queues[0]+".in", prefetch > 0)
	if err != nil {
		return nil, err
	}
	return conn.Consumer(topicOf(queues[0]), byte(min(prefetch, 1)))
}

func idleDevices() Workload {
	rss := report.Figure{Title: "MQTT: RSS with 10,000 idle connections, a subscription each", Unit: report.Bytes, Bound: 250 * mib}
	measure := func(t *trial) error {
		devices := make([]flow.Consumer, t.count(10_000))
		t.atEnd(func() error {
			for _, device := range devices {
				if device != nil {
					_ = device.Close() // nothing is owed
				}
			}
			return nil
		})
		var dialers errgroup.Group
		dialers.SetLimit(16)
		for i := range devices {
			dialers.Go(func() (err error) {
				devices[i], err = mqttClient{}.consumer(t, []string{"device." + strconv.Itoa(i)}, 0)
				return err
			})
		}
		if err := dialers.Wait(); err != nil {
			return err
		}
		used, err := t.settledRSS()
		t.record(rss, used)
		return err
	}
	return Workload{Name: "mqtt-idle-10k", figures: []report.Figure{rss}, alone: true, measure: measure}
}
