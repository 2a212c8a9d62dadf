package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp1 "github.com/Azure/go-amqp"
	packets5 "github.com/eclipse/paho.golang/packets"
	paho5 "github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

func requestProperties() *paho5.PublishProperties {
	return &paho5.PublishProperties{
		PayloadFormat: new(byte(1)), ContentType: "text/plain", ResponseTopic: "replies/d", CorrelationData: []byte("\x00\xff"),
		User: paho5.UserProperties{{Key: "b", Value: "1"}, {Key: "a", Value: "2"}, {Key: "b", Value: "3"}, {Key: "CC", Value: "x"}},
	}
}

func TestMQTT5SubscribersGetPropertiesUnchangedWithBodiesOfAnySize(t *testing.T) {
	n := start(t)
	d, old := n.device5("d"), n.device("old")
	d.subscribe("a")
	old.subscribe("a", 1)
	for _, size := range []int{0, 100, 128<<10 - 20, 1 << 20} {
		d.send(paho5.Publish{Topic: "a", Payload: []byte(filler(size)), Properties: requestProperties()})
		equal(t, "the properties", d.expect(filler(size)).Properties, requestProperties())
		old.expect(published{"a", filler(size), 1, false})
	}
}

func TestMQTT5RequestsAreAnsweredOverAMQP091(t *testing.T) {
	n := start(t)
	ch, d := n.bindQueue("q", "requests", nil), n.device5("d")
	d.subscribe("replies/d")
	sent := requestProperties()
	sent.MessageExpiry = new(uint32(hour))
	d.send(paho5.Publish{Topic: "requests", Properties: sent})

	request, _, err := ch.Get("q", true)
	testenv.Must(t, err)
	equal(t, "the request", []any{request.ContentType, request.Expiration, request.Headers},
		[]any{"text/plain", "3600000", amqp.Table{"a": "2", "b": "1", "x-reply-to-topic": "replies.d", "x-correlation-id": "\x00\xff"}})
	testenv.Must(t, ch.Publish("amq.topic", "replies.d", false, false, amqp.Publishing{Body: []byte("reply"), ContentType: "a/b", Headers: amqp.Table{
		"x-correlation-id": request.Headers["x-correlation-id"], "x-reply-to-topic": "more.1", "n": 7, "no text": "\xff", "list": []any{1},
	}}))
	equal(t, "the reply", d.expect("reply").Properties, &paho5.PublishProperties{
		ContentType: "a/b", CorrelationData: sent.CorrelationData, ResponseTopic: "more/1", User: paho5.UserProperties{{Key: "n", Value: "7"}},
	})
}

func TestMQTT5RequestsAreAnsweredOverAMQP10(t *testing.T) {
	n := start(t)
	n.bindQueue("q", "requests", nil)
	d := n.device5("d")
	d.subscribe("replies/d")
	d.send(paho5.Publish{Topic: "requests", Retain: true, Payload: []byte("request"), Properties: requestProperties()})

	conn, err := amqp1.Dial(t.Context(), "amqp://guest:guest@"+n.Addr("amqp"), nil)
	testenv.Must(t, err)
	defer conn.Close()
	session, err := conn.NewSession(t.Context(), nil)
	testenv.Must(t, err)
	receiver, err := session.NewReceiver(t.Context(), "/queues/q", nil)
	testenv.Must(t, err)
	request, err := receiver.Receive(t.Context(), nil)
	testenv.Must(t, err)
	equal(t, "the request", []any{*request.Properties.ContentType, request.ApplicationProperties, request.Annotations},
		[]any{"text/plain", map[string]any{"a": "2", "b": "1"}, amqp1.Annotations{"x-exchange": "amq.topic", "x-routing-key": "requests"}})

	sender, err := session.NewSender(t.Context(), *request.Properties.ReplyTo, nil)
	testenv.Must(t, err)
	testenv.Must(t, sender.Send(t.Context(), &amqp1.Message{
		Data: [][]byte{[]byte("reply")}, ApplicationProperties: map[string]any{"ok": true},
		Properties: &amqp1.MessageProperties{CorrelationID: request.Properties.CorrelationID, ReplyTo: new("/exchanges/amq.topic/more.a%20b")},
	}, nil))
	equal(t, "the reply", d.expect("reply").Properties, &paho5.PublishProperties{
		CorrelationData: []byte("\x00\xff"), ResponseTopic: "more/a b", User: paho5.UserProperties{{Key: "ok", Value: "true"}},
	})
}

func TestMQTT5UserPropertiesDelayAndDeduplicate(t *testing.T) {
	n := start(t)
	n.bindQueue("q", "a", amqp.Table{"x-message-deduplication": true})
	d := n.device5("d")
	delayed := &paho5.PublishProperties{User: paho5.UserProperties{{Key: "x-opt-delivery-delay", Value: "3600000"}, {Key: "x-deduplication-header", Value: "1"}}}
	for range 2 {
		equal(t, "the code", d.send(paho5.Publish{Topic: "a", Properties: delayed}).ReasonCode, 0)
	}
	equal(t, "the code if it is retained", d.send(paho5.Publish{Topic: "a", Retain: true, Payload: []byte("x"), Properties: delayed}).ReasonCode, 0x83)
	equal(t, "delayed messages", n.list("/queues")[0]["messages_delayed"], any(1.0))
}

func TestMQTT5AcknowledgementsSayWhatHappened(t *testing.T) {
	n := start(t)
	n.bindQueue("full", "full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	n.addUser("fleet", ".*", ".*", ".*")
	n.api("PUT", "/topic-permissions/%2F/fleet", `{"exchange": "amq.topic", "write": "^[^s]", "read": "^[^s]"}`)
	d := n.device5("d", as("fleet"))
	d.subscribe("a")
	for topic, want := range map[string]string{"a": "0x0 ", "nobody": "0x10 ", "full": "0x83 a queue is full", "secret": "0x87 write access to topic 'secret'"} {
		ack := d.send(paho5.Publish{Topic: topic})
		if got := fmt.Sprintf("%#x %s", ack.ReasonCode, ack.Properties.ReasonString); !strings.HasPrefix(got, want) {
			t.Errorf("a publish to %s gets %q, want %q", topic, got, want)
		}
	}
	for filter, want := range map[string]byte{"b": 1, "secret": 0x87, "$share/g/secret": 0x87, "a/#/b": 0x8f, "$share/g": 0x8f, "$share/+/a": 0x8f, "$share/g/" + strings.Repeat("x", 229): 0x8f} {
		equal(t, "the code for "+filter, d.subscribeWith(0, paho5.SubscribeOptions{Topic: filter, QoS: 2}), want)
	}
	equal(t, "the UNSUBACKs", []byte{d.unsubscribe("a"), d.unsubscribe("a")}, []byte{0, 0x11})
	equal(t, "an unknown user", n.tryDevice5("e", as("nobody")).connAck.ReasonCode, 0x86)
	equal(t, "a long client id", n.tryDevice5(strings.Repeat("x", 234)).connAck.ReasonCode, 0x85)

	quiet := n.device5("quiet", connectWith(func(p *paho5.ConnectProperties) { p.RequestProblemInfo = false }))
	equal(t, "a reason that was not asked for", quiet.send(paho5.Publish{Topic: "full"}).Properties.ReasonString, "")
}

func TestMQTT5SubscriptionOptionsAndIdentifiersSurviveARestart(t *testing.T) {
	n := start(t)
	d := n.device5("d", lasting(hour))
	d.subscribeWith(1, paho5.SubscribeOptions{Topic: "a/+", QoS: 0})
	d.subscribeWith(2, paho5.SubscribeOptions{Topic: "a/+", QoS: 1, NoLocal: true, RetainAsPublished: true})
	d.subscribeWith(3, paho5.SubscribeOptions{Topic: "+/both", QoS: 1})
	n.restart()

	d, other := n.device5("d", lasting(hour)), n.device5("other")
	equal(t, "the code for its own message", d.send(paho5.Publish{Topic: "a/1"}).ReasonCode, 0x10)
	d.publish("a/both", "own")
	equal(t, "the identifier", *d.expect("own").Properties.SubscriptionIdentifier, 3)
	other.send(paho5.Publish{Topic: "a/1", Retain: true, Payload: []byte("kept")})
	m := d.expect("kept")
	equal(t, "the identifier and the flag", []any{*m.Properties.SubscriptionIdentifier, m.Retain}, []any{2, true})
	equal(t, "the UNSUBACK", d.unsubscribe("a/+"), 0)
	equal(t, "the code after it", other.send(paho5.Publish{Topic: "a/1"}).ReasonCode, 0x10)
}

func TestMQTT5AMessageHasTheIdentifiersOfAllItsSubscriptions(t *testing.T) {
	n := start(t)
	w := n.rawDevice5("mqtt", "d", "")
	for id, filter := range map[string]string{"\x01": "a/#", "\x02": "a/+", "\x03": "b"} {
		w.exchange(packet(0x82, "\x00\x01"+properties("\x0b"+id)+text(filter)+"\x00"), "\x90\x04\x00\x01\x00\x00")
	}
	w.exchange(packet(0x30, text("a/1")+"\x00"), packet(0x30, text("a/1")+properties("\x0b\x01\x0b\x02")))
}

func TestMQTT5RetainHandlingChoosesWhenRetainedMessagesAreSent(t *testing.T) {
	n := start(t)
	n.device5("publisher").send(paho5.Publish{Topic: "a", Retain: true, Payload: []byte("kept")})
	for handling, want := range [][]string{{"kept", "kept"}, {"kept"}, nil} {
		d := n.device5(fmt.Sprint(handling))
		for range 2 {
			d.subscribeWith(0, paho5.SubscribeOptions{Topic: "a", QoS: 1, RetainHandling: byte(handling)})
		}
		d.expect(want...)
		d.expectNoMore()
	}
}

func TestMQTT5TopicAliasesWorkBothWays(t *testing.T) {
	overEach(t, "mqtt", func(_ *testing.T, n *node, listener string) {
		w := n.rawDevice5(listener, "d", "\x22\x00\x01")
		w.subscribe5("a/#")
		publish := func(topic, alias string) string { return packet(0x30, text(topic)+properties(alias)+"x") }
		w.exchange(publish("a/1.0", "\x23\x00\x10"), publish("a/1.0", "\x23\x00\x01"))
		w.exchange(publish("", "\x23\x00\x10"), publish("", "\x23\x00\x01"))
		w.exchange(publish("a/2", "\x23\x00\x10")+publish("", "\x23\x00\x10"), publish("a/2", "")+publish("a/2", ""))
		w.write(publish("a/3", "\x23\x00\x11"))
		w.expectDisconnect(0x94, "between 1 and 16")
	})
}

func TestMQTT5ReceiveMaximumCoversRetainedQueuedAndSharedMessagesTogether(t *testing.T) {
	n := start(t)
	publisher, w := n.device5("publisher"), n.rawDevice5("mqtt", "d", "\x21\x00\x02")
	for i := range 3 {
		publisher.send(paho5.Publish{Topic: fmt.Sprint("a/", i), Retain: true, Payload: []byte("retained")})
	}
	w.subscribe5("$share/g/b")
	w.subscribe5("a/+")
	publisher.publish("a/0", "queued", "queued")
	publisher.publish("b", "shared", "shared")

	open := []*packets5.Publish{next5[*packets5.Publish](w)}
	for len(open) < 7 {
		open = append(open, next5[*packets5.Publish](w))
		w.exchange(ping, pong) // no third message comes before it
		w.ack5(open[len(open)-2], 0)
	}
	var got []string
	for _, m := range open {
		got = append(got, string(m.Payload))
	}
	equal(t, "the messages", slices.Sorted(slices.Values(got)), []string{"queued", "queued", "retained", "retained", "retained", "shared", "shared"})
}

func TestMQTT5AMessageThatIsTooLargeOrThatTheClientRefusesIsDeadLettered(t *testing.T) {
	n := start(t)
	ch := n.bindQueue("dead", "dead", nil)
	n.api("PUT", "/policies/%2F/p", `{"pattern": "^mqtt-subscription-", "definition": {"dead-letter-exchange": "amq.topic", "dead-letter-routing-key": "dead"}}`)
	publisher, w := n.device5("publisher"), n.rawDevice5("mqtt", "d", "\x27\x00\x00\x00\x40")
	publisher.send(paho5.Publish{Topic: "a", Retain: true, Payload: []byte(filler(57))})
	w.subscribe5("a")
	publisher.publish("a", slices.Repeat([]string{filler(57)}, 25)...) // more than can be in flight
	publisher.publish("a", filler(56))
	m := next5[*packets5.Publish](w)
	equal(t, "the largest that fits", string(m.Payload), filler(56))
	w.ack5(m, 0x80)
	testenv.Eventually(t, "all are dead letters", func() bool {
		q, err := ch.QueueDeclarePassive("dead", true, false, false, false, nil)
		return err == nil && q.Messages == 26
	})
}

func TestMQTT5BadInputGetsADisconnectWithItsCause(t *testing.T) {
	n := start(t, func(c *broker.Config) { c.MaxMessageSize = 1 << 20 })
	publish := func(encoded string) string { return packet(0x30, text("a")+properties(encoded)) }
	subscribe := func(encoded, filter, options string) string {
		return packet(0x82, "\x00\x01"+properties(encoded)+text(filter)+options)
	}
	for _, bad := range []struct {
		sent  string
		code  byte
		cause string
	}{
		{publish("\x01\x01\x01\x01"), 0x82, "given twice"},
		{publish("\x01\x02"), 0x82, "neither 0 nor 1"},
		{publish("\x0b\x01"), 0x81, "may not send the property 0x0b"},
		{publish("\x7f"), 0x81, "may not send the property 0x7f"},
		{publish("\x03" + text("\xff")), 0x81, "not UTF-8"},
		{publish("\x26" + text("a")), 0x81, "cut short"},
		{publish("\x08" + text("a/#")), 0x82, "has a wildcard"},
		{publish(strings.Repeat("\x26"+text("a")+text("b"), 10_000)), 0x95, "over the limit of 65536"},
		{publish("\x23\x00\x00"), 0x94, "between 1 and 16"},
		{packet(0x30, text("")+properties("\x23\x00\x01")), 0x82, "has not been given a topic"},
		{packet(0x30, text("")+"\x00"), 0x82, "neither a topic nor a topic alias"},
		{packet(0x30, text("a/+")+"\x00"), 0x90, "no wildcard"},
		{packet(0x34, text("a")+"\x00\x01\x00"), 0x9b, "use QoS 1"},
		{"\x30\xfd\xff\x3f", 0x95, "--max-message-size"},
		{"\x82\xff\xff\x3f", 0x95, "over the limit of 131072"},
		{subscribe("\x0b\x00", "a", "\x00"), 0x82, "is zero"},
		{subscribe("", "a", "\x30"), 0x82, "retain handling"},
		{subscribe("", "a", "\x40"), 0x81, "reserved bit"},
		{subscribe("", "$share/g/a", "\x04"), 0x82, "cannot have No Local"},
		{packet(0xe0, "\x00"+properties("\x11\x00\x00\x00\x01")), 0x82, "whose CONNECT gave none"},
		{packet(0x62, "\x00\x01"), 0x82, "type 6"},
		{packet(0xf0, ""), 0x82, "type 15"},
	} {
		w := n.rawDevice5("mqtt", "", "")
		w.exchange(packet(0x32, text("before")+"\x00\x01\x00")+bad.sent, "\x40\x03\x00\x01\x10")
		w.expectDisconnect(bad.code, bad.cause)
	}
	for encoded, code := range map[string]byte{"\x21\x00\x00": 0x82, "\x15" + text("SCRAM"): 0x8c, "\x23\x00\x01": 0x81, "\x27\x00\x00\x00\x08": 0x83} {
		w := n.dial("mqtt")
		w.write(connectPacket5("", encoded))
		equal(t, "the CONNACK's code", next5[*packets5.Connack](w).ReasonCode, code)
		w.expectEnd("")
	}
}

func TestMQTT5ConnectionsAreListedAndToldWhyTheyEnd(t *testing.T) {
	n := start(t)
	d := n.device5("", connectWith(func(p *paho5.ConnectProperties) {
		p.User = paho5.UserProperties{{Key: "large", Value: strings.Repeat("x", 4<<10)}, {Key: "firmware", Value: "2"}}
	}))
	listed := n.list("/connections")[0]
	equal(t, "the connection", []any{listed["protocol"], listed["client_properties"]},
		[]any{"MQTT 5-0", map[string]any{"client_id": d.connAck.Properties.AssignedClientID, "user_property": map[string]any{"firmware": "2"}}})
	n.api("DELETE", "/connections/username/guest", "")
	equal(t, "the code for an administrator", testenv.Receive(t, d.ends), 0x98)

	first, second := n.device5("d"), n.device5("d")
	equal(t, "the code for a takeover", testenv.Receive(t, first.ends), 0x8e)

	silent := n.dial("mqtt")
	silent.write(packet(0x10, text("MQTT")+"\x05\x02\x00\x01\x00"+text("silent")))
	next5[*packets5.Connack](silent)
	silent.expectDisconnect(0x8d, "")

	n.restart()
	equal(t, "the code for a stop", testenv.Receive(t, second.ends), 0x8b)
}
