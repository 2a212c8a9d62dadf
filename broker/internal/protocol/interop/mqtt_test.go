package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestMQTTCarriesBodiesOfAnySizeInOrder(t *testing.T) {
	overEach(t, "mqtt", func(_ *testing.T, n *node, listener string) {
		subscriber, publisher := n.device("in", n.over(listener)), n.device("out", n.over(listener))
		subscriber.subscribe("#", 1)
		var sent []published
		for _, size := range []int{0, 1, 127, 128, 2 << 10, 16384, 128<<10 - 7, 128 << 10, 128<<10 + 1, 3 << 20, 5} {
			for qos := range byte(2) {
				p := published{topic: fmt.Sprint("size/", size), body: filler(size), qos: qos}
				publisher.client.Publish(p.topic, p.qos, false, p.body)
				sent = append(sent, p)
			}
		}
		subscriber.expect(sent...)
	})
}

func TestMQTTFiltersMatchLevels(t *testing.T) {
	n := start(t)
	topics := []string{"a", "a/", "a/b", "a/b/c", "a//c", "/a", "A/b", "é/b"}
	publisher := n.device("publisher")
	for filter, want := range map[string]string{
		"a": "a", "a/+": "a/ a/b", "a/#": "a a/ a/b a/b/c a//c", "+/b": "a/b A/b é/b", "a/+/c": "a/b/c a//c",
		"+": "a", "/+": "/a", "+/+/#": "a/ a/b a/b/c a//c /a A/b é/b",
	} {
		var live, retained []published
		for _, topic := range strings.Fields(want) {
			live, retained = append(live, published{topic, filter, 1, false}), append(retained, published{topic, filter, 1, true})
		}
		before := n.device("before")
		for _, topic := range topics {
			publisher.publish(published{topic, "", 1, true})
		}
		before.subscribe(filter, 1)
		for _, topic := range topics {
			publisher.publish(published{topic, filter, 1, true})
		}
		before.expect(live...)
		before.expectNoMore()
		after := n.device("after")
		after.subscribe(filter, 1)
		after.expectSet(retained...)
		after.expectNoMore()
	}
}

func TestMQTTTopicsAreRoutingKeysOnAmqTopic(t *testing.T) {
	n := start(t)
	ch := n.bindQueue("temperatures", "USA.*.*.TEMPERATURE", nil)
	d := n.device("sensor")
	d.subscribe("#", 1)
	dotted := published{topic: "USA/TEXAS.DALLAS/TEMPERATURE", qos: 1}
	sent := []published{{topic: "USA/TEXAS/TEMPERATURE", qos: 1}, {topic: "USA/TEXAS/AUSTIN/TEMPERATURE", qos: 1}, dotted}
	d.publish(sent...)
	d.expect(sent...)
	for _, want := range []string{"USA.TEXAS.AUSTIN.TEMPERATURE", "USA.TEXAS.DALLAS.TEMPERATURE", ""} {
		m, _, err := ch.Get("temperatures", true)
		testenv.Must(t, err)
		equal(t, "the routing key", m.RoutingKey, want)
	}
	for key, topic := range map[string]string{"a.b/c": "a/b/c", "": "/", "a.\xff.\x00": "a/\ufffd/\ufffd"} {
		testenv.Must(t, ch.Publish("amq.topic", key, false, false, amqp.Publishing{}))
		d.expect(published{topic: topic})
	}
}

func TestMQTTDeliversAtTheLowerQoSAndTakesQoS2As1(t *testing.T) {
	n := start(t)
	d := n.device("d")
	equal(t, "granted", []byte{d.subscribe("0", 0), d.subscribe("1", 1), d.subscribe("2", 2)}, []byte{0, 1, 1})
	for _, c := range []struct {
		topic     string
		sent, got byte
	}{{"0", 0, 0}, {"0", 1, 0}, {"1", 0, 0}, {"1", 1, 1}, {"2", 1, 1}} {
		d.publish(published{topic: c.topic, qos: c.sent})
		d.expect(published{topic: c.topic, qos: c.got})
	}
	n.rawDevice("mqtt", connectPacket(2, 0, "")).exchange(packet(0x34, text("2")+"\x00\x07two"), "\x40\x02\x00\x07")
	d.expect(published{topic: "2", body: "two", qos: 1})
}

func TestMQTTSubscribingAgainReplacesAndUnsubscribingEnds(t *testing.T) {
	d := start(t).device("d")
	d.subscribe("a", 0)
	d.subscribe("a", 1)
	d.publish(published{topic: "a", qos: 1})
	d.expect(published{topic: "a", qos: 1})
	d.await(d.client.Unsubscribe("a", "never"))
	d.publish(published{topic: "a", qos: 1})
	d.expectNoMore()
}

func TestMQTTRefusesOnlyTheInvalidFilters(t *testing.T) {
	w := start(t).rawDevice("mqtt", connectPacket(2, 0, ""))
	filters := ""
	for _, filter := range []string{"a/#/b", "a+", "", strings.Repeat("x", 256), "fine"} {
		filters += text(filter) + "\x01"
	}
	w.exchange(packet(0x82, "\x00\x09"+filters), "\x90\x07\x00\x09\x80\x80\x80\x80\x01")
}

func TestMQTTHasTenMessagesInFlight(t *testing.T) {
	n := start(t)
	w := n.rawDevice("mqtt", connectPacket(2, 0, ""))
	w.exchange(packet(0x82, "\x00\x01"+text("a")+"\x01"), "\x90\x03\x00\x01\x01")
	publisher := n.device("publisher")
	for i := range 12 {
		publisher.publish(published{topic: "a", body: fmt.Sprint(i), qos: 1})
	}
	ids := map[uint16]bool{}
	var last uint16
	for range 10 {
		last = w.packet().Details().MessageID
		ids[last] = true
	}
	w.exchange(ping, pong)
	w.write(packet(0x40, string([]byte{byte(last >> 8), byte(last)})))
	equal(t, "the next", string(w.packet().(*packets.PublishPacket).Payload), "10")
	w.exchange(ping, pong)
	equal(t, "distinct identifiers", len(ids), 10)
}

func TestMQTTPersistentSessionsKeepSubscriptionsAndUnacknowledgedMessages(t *testing.T) {
	overEach(t, "mqtt", func(t *testing.T, n *node, listener string) {
		d, publisher := n.device("d", n.over(listener), persistent, manualAcks), n.device("publisher")
		equal(t, "a session is present", d.connAck.SessionPresent(), false)
		d.subscribe("a/#", 1)
		done, open, later := published{topic: "a/done", qos: 1}, published{topic: "a/open", qos: 1}, published{topic: "a/later", qos: 1}
		publisher.publish(done, open)
		d.expect(done).Ack()
		d.expect(open)
		testenv.Eventually(t, "the PUBACK has arrived", func() bool { return n.list("/queues")[0]["messages"] == 1.0 })
		d.disconnect()
		publisher.publish(later)
		n.restart()

		d = n.device("d", n.over(listener), persistent)
		equal(t, "a session is present", d.connAck.SessionPresent(), true)
		equal(t, "marked as a duplicate", d.expect(open).Duplicate(), true)
		d.expect(later)
		d.publish(done)
		d.expect(done)
		d.disconnect()

		d = n.device("d", n.over(listener))
		equal(t, "a session is present", d.connAck.SessionPresent(), false)
		d.publish(done)
		d.expectNoMore()
		d.disconnect()
		n.awaitCount("/queues", 0)
	})
}

func TestMQTTRetainedMessagesAreReplacedRemovedAndSurviveARestart(t *testing.T) {
	n := start(t)
	large := published{"r/large", filler(5 << 20), 1, true}
	n.device("publisher").publish(large, published{"r/zero", "0", 0, true}, published{"r/v1.2", "old", 1, true},
		published{"r/v1.2", "new", 1, true}, published{"r/gone", "x", 1, true}, published{"r/gone", "", 1, true},
		published{"r/plain", "x", 1, false})
	n.restart()
	d := n.device("d")
	d.subscribe("r/#", 1)
	d.expectSet(large, published{"r/zero", "0", 0, true}, published{"r/v1.2", "new", 1, true})
	d.subscribe("r/v1.2", 0)
	d.expect(published{"r/v1.2", "new", 0, true})
	d.expectNoMore()
}

func TestMQTTRetainedMessagesBelongToTheirVhostAndGoWithIt(t *testing.T) {
	n := start(t)
	n.api("PUT", "/vhosts/plant:1", "")
	inPlant := login("plant:1:guest", "guest")
	kept := published{"a", "x", 1, true}
	d := n.device("d", inPlant)
	d.publish(kept)
	elsewhere := n.device("d")
	elsewhere.subscribe("a", 1)
	elsewhere.expectNoMore()
	d.subscribe("a", 1)
	d.expect(kept)

	n.api("DELETE", "/vhosts/plant:1", "")
	n.api("PUT", "/vhosts/plant:1", "")
	n.restart()
	d = n.device("d", inPlant)
	d.subscribe("a", 1)
	d.expectNoMore()
}

func TestMQTTRetainedMessagesHaveALimitThatRemovingOneLifts(t *testing.T) {
	n := start(t)
	// Each level of these takes more room than its one byte.
	deep := func(i int) published { return published{fmt.Sprint(i, strings.Repeat("/", 249)), "x", 1, true} }
	d, taken := n.device("d"), 0
	for ; taken < 800; taken++ {
		d.client.Publish(deep(taken).topic, 1, true, "x")
	}
	d.publish(deep(taken))
	tooLarge := published{"large", filler(4 << 20), 1, true}
	d.isClosedFor(tooLarge)
	d = n.device("d")
	for i := range 60 {
		d.client.Publish(deep(i).topic, 0, true, "")
	}
	d.publish(tooLarge)
}

func TestMQTTWillsArePublishedUnlessTheClientSendsDisconnect(t *testing.T) {
	overEach(t, "mqtt", func(_ *testing.T, n *node, listener string) {
		watcher := n.device("watcher")
		watcher.subscribe("will/#", 1)
		n.device("polite", n.over(listener), will("will/polite", "x", false)).disconnect()
		n.awaitCount("/connections", 1)
		const cleanWithRetainedWill = 0x2e
		n.rawDevice(listener, connectPacket(cleanWithRetainedWill, 0, "", "will/dropped", "gone")).drop()
		watcher.expect(published{"will/dropped", "gone", 1, false})
		n.rawDevice(listener, connectPacket(0x06, 0, "", "will/faulty", "bad")).write("\xf0\x00")
		watcher.expect(published{"will/faulty", "bad", 0, false})
		watcher.subscribe("will/+", 1)
		watcher.expect(published{"will/dropped", "gone", 1, true})
	})
}

func TestMQTTKeepAliveEndsOnlyASilentClient(t *testing.T) {
	overEach(t, "mqtt", func(t *testing.T, n *node, listener string) {
		watcher, never := n.device("watcher"), n.rawDevice(listener, connectPacket(2, 0, ""))
		watcher.subscribe("will", 0)
		began := time.Now()
		silent := n.rawDevice(listener, connectPacket(0x06, 1, "", "will", "silent"))
		silent.exchange(ping, pong)
		silent.expectEnd("")
		if waited := time.Since(began); waited < 1500*time.Millisecond {
			t.Errorf("closed after %v", waited)
		}
		watcher.expect(published{topic: "will", body: "silent"})
		never.exchange(ping, pong)
	})
}

func TestMQTTASecondConnectionTakesOverTheClientIDAndItsSession(t *testing.T) {
	n := start(t)
	first := n.device("d", n.over("mqtt-ws"), persistent, manualAcks, will("a", "replaced", false))
	first.subscribe("a", 1)
	first.publish(published{"a", "open", 1, false})
	first.expect(published{"a", "open", 1, false})
	second := n.device("d", n.over("mqtts"), persistent)
	_ = testenv.Receive(t, first.lost)
	second.expect(published{"a", "open", 1, false}, published{"a", "replaced", 1, false})
}

func TestMQTTATakeoverDoesNotWaitForAClientThatReadsNothing(t *testing.T) {
	overEach(t, "mqtt", func(_ *testing.T, n *node, listener string) {
		stuck := n.rawDevice(listener, connectPacket(2, 0, "d"))
		stuck.exchange(packet(0x82, "\x00\x01"+text("a")+"\x00"), "\x90\x03\x00\x01\x00")
		n.device("publisher").publish(published{topic: "a", body: filler(15 << 20), qos: 1})
		n.device("d").expectNoMore()
	})
}

func TestMQTTVersionsAndClientIDs(t *testing.T) {
	overEach(t, "mqtt", func(_ *testing.T, n *node, listener string) {
		n.device("old", n.over(listener), func(o *paho.ClientOptions) { o.SetProtocolVersion(3) }).expectNoMore()
		for connect, code := range map[string]string{
			packet(0x10, text("MQTT")+"\x06\x02\x00\x3c\x00"+text("six")): "\x01",
			connectPacket(0, 0, ""):                       "\x02",
			connectPacket(2, 0, strings.Repeat("x", 234)): "\x02",
		} {
			w := n.dial(listener)
			w.write(connect + strings.Repeat(ping, 4096))
			w.expectEnd("\x20\x02\x00" + code)
		}
		n.device(strings.Repeat("x", 233), n.over(listener), persistent).expectNoMore()
	})
}

func TestMQTTBadInputClosesOnlyItsOwnConnection(t *testing.T) {
	n := start(t)
	bystander := n.device("bystander")
	bystander.subscribe("before", 0)
	for name, bad := range map[string]string{
		"a second CONNECT":        connectPacket(2, 0, ""),
		"a length of five bytes":  "\x30\xff\xff\xff\xff\x01",
		"QoS 3":                   packet(0x36, text("a")+"\x00\x01"),
		"the identifier zero":     packet(0x32, text("a")+"\x00\x00"),
		"a wildcard in a topic":   packet(0x30, text("a/+")),
		"an empty topic":          packet(0x30, text("")),
		"a topic that is no text": packet(0x30, text("\xff")),
		"a topic with a zero":     packet(0x30, text("a\x00")),
		"a long topic":            packet(0x30, text(strings.Repeat("x", 256))),
		"a topic cut short":       packet(0x30, "\x00\x09a"),
		"SUBSCRIBE with no flags": packet(0x80, "\x00\x01"+text("a")+"\x00"),
		"SUBSCRIBE to nothing":    packet(0x82, "\x00\x01"),
		"UNSUBSCRIBE of nothing":  packet(0xa2, "\x00\x01"),
		"a huge SUBSCRIBE":        "\x82\xff\xff\x7f",
		"a PUBREL":                packet(0x62, "\x00\x01"),
	} {
		w := n.rawDevice("mqtt", connectPacket(2, 0, ""))
		w.write(packet(0x32, text("before")+"\x00\x01"+name) + bad)
		w.expectEnd("\x40\x02\x00\x01")
		bystander.expect(published{topic: "before", body: name})
	}
	for _, first := range []string{ping, connectPacket(3, 0, ""), connectPacket(0x22, 0, ""), connectPacket(2, 0, "", "more"), packet(0x10, text("HTTP"))} {
		w := n.dial("mqtt")
		w.write(first)
		w.expectEnd("")
	}
}
