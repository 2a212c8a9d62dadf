package interop

import (
	"encoding/binary"
	"io"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/warrenmq/warren/internal/testenv"
)

// device is a client that uses paho.
type device struct {
	t        *testing.T
	client   paho.Client
	connAck  *paho.ConnectToken
	messages chan paho.Message
	lost     chan error
}

// published is what a test expects of a PUBLISH.
type published struct {
	topic, body string
	qos         byte
	retained    bool
}

type option = func(*paho.ClientOptions)

func persistent(o *paho.ClientOptions) { o.SetCleanSession(false) }
func manualAcks(o *paho.ClientOptions) { o.SetAutoAckDisabled(true) }

func login(user, password string) option {
	return func(o *paho.ClientOptions) { o.SetUsername(user).SetPassword(password) }
}

func will(topic, body string, retained bool) option {
	return func(o *paho.ClientOptions) { o.SetWill(topic, body, 1, retained) }
}

func (n *node) over(listener string) option {
	scheme := map[string]string{"mqtt": "tcp", "mqtts": "tls", "mqtt-ws": "ws", "mqtt-wss": "wss"}[listener]
	return func(o *paho.ClientOptions) {
		o.Servers = nil
		o.AddBroker(scheme + "://" + n.Addr(listener) + "/ws").SetTLSConfig(n.trust)
	}
}

// tryDevice gives a client that has been answered, whether or not it was let in.
func (n *node) tryDevice(id string, options ...option) *device {
	n.t.Helper()
	d := &device{t: n.t, messages: make(chan paho.Message, 4096), lost: make(chan error, 1)}
	o := paho.NewClientOptions().SetClientID(id).SetProtocolVersion(4).SetAutoReconnect(false).
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { d.messages <- m }).
		SetConnectionLostHandler(func(_ paho.Client, err error) { d.lost <- err })
	for _, option := range append([]option{n.over("mqtt")}, options...) {
		option(o)
	}
	d.client = paho.NewClient(o)
	d.connAck = d.client.Connect().(*paho.ConnectToken)
	equal(n.t, "the CONNECT ends in time", d.connAck.WaitTimeout(testenv.Timeout), true)
	n.t.Cleanup(d.disconnect)
	return d
}

func (n *node) device(id string, options ...option) *device {
	n.t.Helper()
	d := n.tryDevice(id, options...)
	testenv.Must(n.t, d.connAck.Error())
	return d
}

func (d *device) disconnect() { d.client.Disconnect(uint(testenv.Timeout.Milliseconds())) }

func (d *device) await(token paho.Token) {
	d.t.Helper()
	equal(d.t, "the request ends in time", token.WaitTimeout(testenv.Timeout), true)
	testenv.Must(d.t, token.Error())
}

// subscribe gives the SUBACK's code.
func (d *device) subscribe(filter string, qos byte) byte {
	d.t.Helper()
	token := d.client.Subscribe(filter, qos, nil).(*paho.SubscribeToken)
	d.await(token)
	return token.Result()[filter]
}

func (d *device) publish(all ...published) {
	d.t.Helper()
	for _, p := range all {
		d.await(d.client.Publish(p.topic, p.qos, p.retained, p.body))
	}
}

// isClosedFor checks that a publish ends the connection, with no PUBACK.
func (d *device) isClosedFor(p published) {
	d.t.Helper()
	token := d.client.Publish(p.topic, 1, p.retained, p.body)
	_ = testenv.Receive(d.t, d.lost)
	if token.WaitTimeout(0) && token.Error() == nil {
		d.t.Fatalf("the publish to %s was acknowledged", p.topic)
	}
}

func (d *device) next() (published, paho.Message) {
	d.t.Helper()
	m := testenv.Receive(d.t, d.messages)
	return published{m.Topic(), string(m.Payload()), m.Qos(), m.Retained()}, m
}

// expect gives the last message.
func (d *device) expect(all ...published) (last paho.Message) {
	d.t.Helper()
	for _, want := range all {
		var got published
		got, last = d.next()
		equal(d.t, "the next message", got, want)
	}
	return last
}

// expectSet is expect in any order.
func (d *device) expectSet(all ...published) {
	d.t.Helper()
	got, want := map[published]int{}, map[published]int{}
	for _, p := range all {
		next, _ := d.next()
		got[next]++
		want[p]++
	}
	equal(d.t, "the next messages", got, want)
}

// expectNoMore sends a message through the session's QoS 1 queue, and checks that it comes next.
func (d *device) expectNoMore() {
	d.t.Helper()
	options := d.client.OptionsReader()
	marker := published{topic: "marker/" + options.ClientID(), qos: 1}
	d.subscribe(marker.topic, 1)
	d.publish(marker)
	d.expect(marker).Ack()
}

// The packets below are for what paho will not send, and are written from the specification.

const (
	connAccepted = "\x20\x02\x00\x00"
	ping, pong   = "\xc0\x00", "\xd0\x00"
)

func packet(first byte, rest string) string {
	return string(binary.AppendUvarint([]byte{first}, uint64(len(rest)))) + rest
}

func text(s string) string { return string(binary.BigEndian.AppendUint16(nil, uint16(len(s)))) + s }

func connectPacket(flags, keepAlive byte, fields ...string) string {
	rest := text("MQTT") + string([]byte{4, flags, 0, keepAlive})
	for _, field := range fields {
		rest += text(field)
	}
	return packet(0x10, rest)
}

func (n *node) rawDevice(listener, connect string) *wire {
	n.t.Helper()
	w := n.dial(listener)
	w.exchange(connect, connAccepted)
	return w
}

func (w *wire) exchange(request, reply string) {
	w.t.Helper()
	w.write(request)
	got := make([]byte, len(reply))
	_, err := io.ReadFull(w.in, got)
	testenv.Must(w.t, err)
	equal(w.t, "the reply", string(got), reply)
}

func (w *wire) packet() packets.ControlPacket {
	w.t.Helper()
	p, err := packets.ReadPacket(w.in)
	testenv.Must(w.t, err)
	return p
}
