package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

func (w *wire) publishPacket() *packets.PublishPacket {
	w.t.Helper()
	return w.packet().(*packets.PublishPacket)
}

func pubAck(p *packets.PublishPacket) string {
	return string([]byte{0x40, 2, byte(p.MessageID >> 8), byte(p.MessageID)})
}

func (n *node) subscribedSession() *wire {
	w := n.rawDevice("mqtt", connectPacket(0, 0, "d"))
	w.exchange(packet(0x82, "\x00\x01"+text("a")+"\x01"), "\x90\x03\x00\x01\x01")
	return w
}

// resumeSession checks that just these messages come again, as duplicates with the same packet identifiers.
func (n *node) resumeSession(unacknowledged ...*packets.PublishPacket) *wire {
	n.t.Helper()
	w := n.dial("mqtt")
	w.exchange(connectPacket(0, 0, "d"), "\x20\x02\x01\x00")
	for _, first := range unacknowledged {
		p := w.publishPacket()
		equal(n.t, "sent again", fmt.Sprint(string(p.Payload), p.MessageID, p.Dup), fmt.Sprint(string(first.Payload), first.MessageID, true))
	}
	w.exchange(ping, pong)
	return w
}

func TestMQTTAMessageThatIsSentAgainKeepsItsPacketID(t *testing.T) {
	n := start(t)
	w := n.subscribedSession()
	n.stomp("stomp").fill("/topic/a", "one two three four", "persistent:true")
	one, two, three, four := w.publishPacket(), w.publishPacket(), w.publishPacket(), w.publishPacket()
	w.exchange(pubAck(one)+pubAck(three)+ping, pong)
	n.resumeSession(two, four).drop()
	n.restart()
	n.resumeSession(two, four).exchange(pubAck(two)+ping, pong)
	n.resumeSession(four)
}

func TestMQTTPacketIDsWrapRoundAnUnacknowledgedMessage(t *testing.T) {
	const between = 32_000 - 1
	n := start(t)
	w, c := n.subscribedSession(), n.stomp("stomp")
	c.fill("/topic/a", "old", "persistent:true")
	old := w.publishPacket()
	c.write(strings.Repeat(encode("SEND", "", "destination:/topic/a", "persistent:true"), between))
	c.fill("/topic/a", "wrapped next", "persistent:true")
	for range between {
		w.write(pubAck(w.publishPacket()))
	}
	wrapped, next := w.publishPacket(), w.publishPacket()
	equal(t, "the ids are distinct", old.MessageID != wrapped.MessageID && wrapped.MessageID != next.MessageID, true)
	equal(t, "the id after the wrap", next.MessageID, old.MessageID+1)
	w.exchange(ping, pong)
	n.resumeSession(old, wrapped, next).exchange(pubAck(old)+ping, pong)
	n.resumeSession(wrapped, next)
}

func durableTo(destination, id string) []string {
	return []string{"id:" + id, "destination:" + destination, "durable:true", "auto-delete:false"}
}

func (n *node) queueNames() (names []string) {
	for _, q := range n.list("/queues") {
		names = append(names, q["name"].(string))
	}
	return names
}

// The names are those that RabbitMQ 4.2.5 gave.
func TestSTOMPDurableSubscriptionsHaveRabbitMQsQueueNames(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp")
	for name, headers := range map[string][]string{
		"sJ6WBqtrpYAxeIkEQcrthg": durableTo("/topic/alerts", "reader-1"),
		"GrG4B-ctaXuKB5NRXqB1BA": durableTo("/topic/a%2Fb.*", "c"),
		"hP4WYXg2q_mXKnwEYrk6lw": durableTo("/topic/ü.#", `é\c`),
		"-RXmrA5y3GBBUMai_V4Klw": durableTo("/topic/a%20b%25", "d"),
		"e6_yXy8FgpYeSv0FejvE6Q": durableTo("/exchange/amq.fanout", "a"),
		"X_IEEsSbAf2cHhuyXRuAKg": durableTo("/exchange/amq.direct/k", "p"),
		"ZerrAs-O_ToRWzZN-mCFkw": {"id:f", "destination:/topic/x", "persistent:true"},
		"4p7hOWOBZYfeOSwIMyb6jA": {"id:g", "destination:/topic/x", "durable:false", "persistent:true"},
	} {
		c.do("SUBSCRIBE", "", headers...)
		equal(t, "the queues", n.queueNames(), []string{"stomp-subscription-" + name})
		c.do("UNSUBSCRIBE", "", headers...)
	}
}

// The queues of the id reader-1 and /topic/alerts, in RabbitMQ and in the first release.
const importedQueue, releasedQueue = "stomp-subscription-sJ6WBqtrpYAxeIkEQcrthg", "stomp-subscription-k_W8cA0FwKqrlzzpC4wezg"

func TestSTOMPADurableSubscriptionKeepsTheQueueThatItFinds(t *testing.T) {
	for _, queue := range []string{importedQueue, releasedQueue} {
		t.Run(queue, func(t *testing.T) {
			n := start(t)
			n.bindQueue(queue, "alerts", nil)
			c := n.stomp("stomp")
			c.fill("/topic/alerts", "waiting")
			c.do("SUBSCRIBE", "", durableTo("/topic/alerts", "reader-1")...)
			c.receives("waiting")
			equal(t, "the queues", n.queueNames(), []string{queue})
		})
	}
}

func TestSTOMPADurableSubscriptionWithTwoQueuesEmptiesBothAndKeepsOne(t *testing.T) {
	n := start(t)
	n.bindQueue(importedQueue, "alerts", nil)
	n.bindQueue(releasedQueue, "alerts", nil)
	c, durable := n.stomp("stomp"), durableTo("/topic/alerts", "reader-1")
	c.fill("/amq/queue/"+importedQueue, "imported")
	c.fill("/amq/queue/"+releasedQueue, "released")
	c.do("SUBSCRIBE", "", durable...)
	c.receives("released imported")
	n.stomp("stomp").fill("/topic/alerts", "once")
	c.receives("once")
	c.do("UNSUBSCRIBE", "", "id:reader-1")
	c.do("SUBSCRIBE", "", durable...)
	equal(t, "the queues", n.queueNames(), []string{importedQueue})
}

func TestSTOMPDurableSubscriptionsToTwoExchangesWithOneIDStayApart(t *testing.T) {
	n := start(t)
	destinations, c := []string{"/exchange/amq.direct/k", "/topic/k"}, n.stomp("stomp")
	for _, destination := range destinations {
		c.do("SUBSCRIBE", "", durableTo(destination, "0")...)
		c.do("UNSUBSCRIBE", "", "id:0")
	}
	for _, destination := range destinations {
		c.fill(destination, destination)
	}
	for _, destination := range slices.Backward(destinations) {
		c.do("SUBSCRIBE", "", durableTo(destination, "0")...)
		c.receives(destination)
		c.do("UNSUBSCRIBE", "", "id:0")
	}
}
