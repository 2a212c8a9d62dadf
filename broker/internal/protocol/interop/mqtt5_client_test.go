package interop

import (
	"net"
	"strings"
	"testing"
	"time"

	packets5 "github.com/eclipse/paho.golang/packets"
	paho5 "github.com/eclipse/paho.golang/paho"

	"github.com/warrenmq/warren/internal/testenv"
)

// device5 is a client that uses paho's library for MQTT 5.
type device5 struct {
	t       *testing.T
	client  *paho5.Client
	socket  net.Conn
	connAck *paho5.Connack
	// ends has the reason code of the broker's DISCONNECT.
	ends     chan byte
	messages chan *paho5.Publish
}

type option5 = func(*paho5.Connect, *paho5.ClientConfig)

// lasting resumes a session, and asks that it outlives the connection by so many seconds.
func lasting(seconds uint32) option5 {
	return func(c *paho5.Connect, _ *paho5.ClientConfig) {
		c.CleanStart, c.Properties.SessionExpiryInterval = false, &seconds
	}
}

const hour = 3600

func cleanStart(c *paho5.Connect, _ *paho5.ClientConfig) { c.CleanStart = true }

func manualAcks5(_ *paho5.Connect, c *paho5.ClientConfig) {
	c.EnableManualAcknowledgment, c.SendAcksInterval = true, 5*time.Millisecond
}

func as(user string) option5 {
	return func(c *paho5.Connect, _ *paho5.ClientConfig) {
		c.Username, c.Password, c.UsernameFlag, c.PasswordFlag = user, []byte(user), true, true
	}
}

// delayedWill leaves a retained will on will/CLIENTID, so that a test can find it whenever it looks.
func delayedWill(seconds uint32) option5 {
	return func(c *paho5.Connect, _ *paho5.ClientConfig) {
		c.WillMessage = &paho5.WillMessage{Topic: "will/" + c.ClientID, QoS: 1, Retain: true, Payload: []byte("gone")}
		c.WillProperties = &paho5.WillProperties{WillDelayInterval: &seconds, User: paho5.UserProperties{{Key: "why", Value: "lost"}}}
	}
}

func connectWith(change func(*paho5.ConnectProperties)) option5 {
	return func(c *paho5.Connect, _ *paho5.ClientConfig) { change(c.Properties) }
}

// tryDevice5 gives a client that has been answered, whether or not it was let in.
func (n *node) tryDevice5(id string, options ...option5) *device5 {
	n.t.Helper()
	socket, err := net.Dial("tcp", n.Addr("mqtt"))
	testenv.Must(n.t, err)
	d := &device5{t: n.t, socket: socket, ends: make(chan byte, 1), messages: make(chan *paho5.Publish, 4096)}
	n.t.Cleanup(d.drop)
	connect := &paho5.Connect{ClientID: id, CleanStart: true, Properties: &paho5.ConnectProperties{RequestProblemInfo: true, ReceiveMaximum: new(uint16(1024))}}
	config := paho5.ClientConfig{
		Conn: packets5.NewThreadSafeConn(socket), PacketTimeout: testenv.Timeout,
		OnServerDisconnect: func(p *paho5.Disconnect) { d.ends <- p.ReasonCode },
		OnPublishReceived:  []func(paho5.PublishReceived) (bool, error){func(p paho5.PublishReceived) (bool, error) { d.messages <- p.Packet; return true, nil }},
	}
	for _, option := range options {
		option(connect, &config)
	}
	d.client = paho5.NewClient(config)
	if d.connAck, err = d.client.Connect(n.t.Context(), connect); d.connAck == nil {
		n.t.Fatal(err)
	}
	return d
}

func (n *node) device5(id string, options ...option5) *device5 {
	n.t.Helper()
	d := n.tryDevice5(id, options...)
	equal(n.t, "the CONNACK's code", d.connAck.ReasonCode, 0)
	return d
}

// drop closes the socket with no DISCONNECT.
func (d *device5) drop() { _ = d.socket.Close() }

func (d *device5) disconnect() { _ = d.client.Disconnect(&paho5.Disconnect{}) } // the broker may close first

// subscribeWith gives the SUBACK's code. An id of zero is none.
func (d *device5) subscribeWith(id int, options paho5.SubscribeOptions) byte {
	d.t.Helper()
	request := &paho5.Subscribe{Subscriptions: []paho5.SubscribeOptions{options}}
	if id != 0 {
		request.Properties = &paho5.SubscribeProperties{SubscriptionIdentifier: &id}
	}
	ack, err := d.client.Subscribe(d.t.Context(), request)
	if ack == nil {
		d.t.Fatal(err)
	}
	return ack.Reasons[0]
}

func (d *device5) subscribe(filter string) {
	d.t.Helper()
	equal(d.t, "the SUBACK's code", d.subscribeWith(0, paho5.SubscribeOptions{Topic: filter, QoS: 1}), 1)
}

func (d *device5) unsubscribe(filter string) byte {
	d.t.Helper()
	ack, err := d.client.Unsubscribe(d.t.Context(), &paho5.Unsubscribe{Topics: []string{filter}})
	testenv.Must(d.t, err)
	return ack.Reasons[0]
}

// send publishes at QoS 1, and gives the PUBACK.
func (d *device5) send(p paho5.Publish) *paho5.PublishResponse {
	d.t.Helper()
	p.QoS = 1
	ack, err := d.client.Publish(d.t.Context(), &p)
	if ack == nil {
		d.t.Fatal(err)
	}
	return ack
}

func (d *device5) publish(topic string, bodies ...string) {
	d.t.Helper()
	for _, body := range bodies {
		equal(d.t, "the PUBACK's code", d.send(paho5.Publish{Topic: topic, Payload: []byte(body)}).ReasonCode, 0)
	}
}

// expect gives the last message.
func (d *device5) expect(bodies ...string) (last *paho5.Publish) {
	d.t.Helper()
	for _, body := range bodies {
		last = testenv.Receive(d.t, d.messages)
		equal(d.t, "the next message", string(last.Payload), body)
	}
	return last
}

// expectNoMore sends a message through the session's QoS 1 queue, and checks that it comes next.
func (d *device5) expectNoMore() {
	d.t.Helper()
	topic := "marker/" + d.client.ClientID()
	d.subscribe(topic)
	d.publish(topic, "marker")
	d.expect("marker")
}

// retainedWills gives the clients whose delayedWill has been published.
func (n *node) retainedWills() (ids []string) {
	n.t.Helper()
	d := n.device5("")
	defer d.disconnect()
	d.subscribe("will/+")
	d.publish("will/end", "")
	for m := testenv.Receive(n.t, d.messages); m.Topic != "will/end"; m = testenv.Receive(n.t, d.messages) {
		ids = append(ids, strings.TrimPrefix(m.Topic, "will/"))
	}
	return ids
}

func (n *node) awaitMetric(line string) {
	n.t.Helper()
	testenv.Eventually(n.t, "the metrics have "+line, func() bool {
		_, metrics := n.request("metrics", "GET", "/metrics", "")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}

// The packets below are for what paho will not send or does not show, and are written from the specification.

func properties(encoded string) string { return packet(0, encoded)[1:] }

func connectPacket5(id, encodedProperties string) string {
	return packet(0x10, text("MQTT")+"\x05\x02\x00\x00"+properties(encodedProperties)+text(id))
}

func (n *node) rawDevice5(listener, id, encodedProperties string) *wire {
	n.t.Helper()
	w := n.dial(listener)
	w.write(connectPacket5(id, encodedProperties))
	equal(n.t, "the CONNACK's code", next5[*packets5.Connack](w).ReasonCode, 0)
	return w
}

func next5[T packets5.Packet](w *wire) T {
	w.t.Helper()
	p, err := packets5.ReadPacket(w.in)
	testenv.Must(w.t, err)
	content, ok := p.Content.(T)
	if !ok {
		w.t.Fatalf("got %.300s, want a %T", p, content)
	}
	return content
}

func (w *wire) subscribe5(filter string) {
	w.t.Helper()
	w.exchange(packet(0x82, "\x00\x01\x00"+text(filter)+"\x01"), "\x90\x04\x00\x01\x00\x01")
}

func (w *wire) ack5(p *packets5.Publish, code byte) {
	w.write(packet(0x40, string([]byte{byte(p.PacketID >> 8), byte(p.PacketID), code})))
}

// expectDisconnect checks that a DISCONNECT says why, and is the last packet.
func (w *wire) expectDisconnect(code byte, cause string) {
	w.t.Helper()
	if p := next5[*packets5.Disconnect](w); p.ReasonCode != code || !strings.Contains(p.Properties.ReasonString, cause) {
		w.t.Fatalf("got %#x %q, want %#x and %q", p.ReasonCode, p.Properties.ReasonString, code, cause)
	}
	w.expectEnd("")
}
