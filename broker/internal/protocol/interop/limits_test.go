package interop

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/testenv"
)

func TestTheSizeLimitCoversEveryProtocol(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{1000, 1 << 20} {
		n := newNode(t, func(c *broker.Config) { c.MaxMessageSize = int64(limit) })
		fits := strings.Repeat("x", limit)
		d := n.device("d")
		d.publish(published{topic: strings.Repeat("t", 255), body: fits, qos: 1})
		d.isClosedFor(published{topic: "t", body: fits + "x"})
		announcing := n.rawDevice("mqtt", connectPacket(2, 0, ""))
		announcing.write("\x30\xff\xff\xff\x7f")
		announcing.expectEnd("")

		for _, tooLarge := range []string{
			encode("SEND", fits+"x", "destination:q", "receipt:r"),
			"SEND\nreceipt:r\n" + sized(fits+"x") + "\n\n",
			"SEND\nreceipt:r\n\n" + fits + "and never an end",
		} {
			c := n.stomp("stomp")
			c.fill("q", fits)
			c.write(tooLarge)
			c.fails("precondition_failed", "receipt-id:r")
			c.drop()
		}
	}
}

func TestAMessageThatAFullQueueRefusesIsNotAcknowledged(t *testing.T) {
	n := start(t)
	n.bindQueue("full", "full", amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	w := n.rawDevice("mqtt", connectPacket(2, 0, ""))
	w.exchange(packet(0x32, text("full")+"\x00\x01")+packet(0x32, text("other")+"\x00\x02"), "\x40\x02\x00\x02")
	c := n.stomp("stomp")
	c.write(encode("SEND", "", "destination:/topic/full", "receipt:1") + encode("SEND", "", "destination:/topic/other", "receipt:2"))
	c.fails("Message refused", "receipt-id:1")
}

func TestAnAlarmBlocksPublishersWhileConsumersDrain(t *testing.T) {
	n := start(t)
	n.device("d", persistent, manualAcks).subscribe("a", 1)
	n.bindQueue("q", "a", nil)
	c := n.stomp("stomp")
	c.fill("/topic/a", "early", "persistent:true")
	n.config.DiskFreeLimit = math.MaxInt64
	n.restart()

	w, c := n.rawDevice("mqtt", connectPacket(2, 0, "")), n.stomp("stomp")
	w.write(packet(0x32, text("a")+"\x00\x01blocked"))
	c.send("SEND", "blocked", "destination:/topic/a", "receipt:r")
	testenv.Eventually(t, "both are blocked", func() bool { return strings.Count(n.api("GET", "/connections", ""), `"state":"blocked"`) == 2 })
	n.holds("q", "early")
	n.device("d", persistent).expect(published{topic: "a", body: "early", qos: 1})

	n.config.DiskFreeLimit = 0
	n.restart()
	w.expectEnd("")
	c.fails("connection_forced")
	n.holds("q", "")
}

func TestTheConnectionLimitCoversEveryProtocolButNotATakeover(t *testing.T) {
	n := start(t)
	n.api("PUT", "/vhost-limits/%2F/max-connections", `{"value": 2}`)
	n.device("d")
	n.stomp("stomp")
	equal(t, "one more", n.tryDevice("e").connAck.ReturnCode(), notAuthorized)
	n.tryStomp("stomp").fails("Bad CONNECT")
	n.device("d").expectNoMore()
}

func TestConnectionsAreListedCountedAndClosed(t *testing.T) {
	n := start(t)
	var devices []*device
	var clients []*stompClient
	var want []string
	for _, suffix := range []string{"", "s", "-ws", "-wss"} {
		d, c := n.device("d"+suffix, n.over("mqtt"+suffix)), n.stomp("stomp"+suffix)
		d.expectNoMore()
		c.fill("q", "x")
		devices, clients = append(devices, d), append(clients, c)
		secured := strings.HasSuffix(suffix, "s") && suffix != "-ws"
		want = append(want, fmt.Sprint(n.Addr("mqtt"+suffix), " MQTT 3-1-1 guest ", secured, " d", suffix),
			fmt.Sprint(n.Addr("stomp"+suffix), " STOMP 1.2 guest ", secured, " <nil>"))
	}
	_, metrics := n.request("metrics", "GET", "/metrics", "")
	for _, line := range []string{"rabbitmq_connections 8", "rabbitmq_consumers 4", "rabbitmq_global_messages_received_total 8", "rabbitmq_global_messages_delivered_total 4"} {
		if !strings.Contains(metrics, "\n"+line+"\n") {
			t.Errorf("the metrics lack %q", line)
		}
	}
	var got []string
	for _, c := range n.list("/connections") {
		got = append(got, fmt.Sprintf("%v:%v %v %v %v %v", c["host"], c["port"], c["protocol"], c["user"], c["ssl"], c["client_properties"].(map[string]any)["client_id"]))
		n.api("DELETE", "/connections/"+url.PathEscape(c["name"].(string)), "")
	}
	equal(t, "the list", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	for i := range devices {
		_ = testenv.Receive(t, devices[i].lost)
		clients[i].fails("connection_forced")
	}
}
