package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestSTOMPCarriesBodiesOfAnySizeInOrder(t *testing.T) {
	overEach(t, "stomp", func(t *testing.T, n *node, listener string) {
		var frames strings.Builder
		var sent []string
		for _, size := range []int{0, 1, 2 << 10, 100 << 10, 128 << 10, 128<<10 + 1, 3 << 20, 5} {
			binary, plain := filler(size), strings.ReplaceAll(filler(size), "\x00", "0")
			frames.WriteString(encode("SEND", binary, "destination:q", sized(binary)) + "\r\n" + encode("SEND", plain, "destination:q"))
			sent = append(sent, binary, plain)
		}
		consumer, producer := n.stomp(listener), n.stomp(listener)
		consumer.do("SUBSCRIBE", "", "id:1", "destination:/queue/q")
		producer.write(frames.String())
		producer.do("DISCONNECT", "")
		producer.expectEnd("")
		for _, body := range sent {
			equal(t, fmt.Sprint("a body of ", len(body)), consumer.expect("MESSAGE").body, body)
		}
	})
}

func TestSTOMPTakesAFrameInPieces(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp-ws") // where each write is read by itself
	for _, b := range []byte("\n\x00SEND\r\ndestination:q\r\ncontent-length:3\r\n\r\na\x00b\x00" + encode("SEND", "cd", "destination:q")) {
		c.write(string(b))
	}
	c.expectNoMore()
	n.holds("q", "a\x00b cd")
}

func TestSTOMPOverWebSocketSendsAMessageForEachFrame(t *testing.T) {
	n := start(t)
	bodies := []string{"é\n\ncontent-length:9", "\xff\x00", strings.Repeat("x", 1<<20), ""}
	frames := encode("CONNECT", "")
	for _, body := range bodies {
		frames += encode("SEND", body, "destination:q", sized(body))
	}
	conn := n.upgrade("stomp-ws", nil)
	equal(t, "the subprotocol", conn.Subprotocol(), "v12.stomp")
	testenv.Must(t, conn.WriteMessage(websocket.BinaryMessage, []byte(frames+encode("SUBSCRIBE", "", "destination:q", "receipt:r"))))
	for i, body := range append([]string{"", ""}, bodies...) {
		kind, data, err := conn.ReadMessage()
		testenv.Must(t, err)
		_, rest, _ := strings.Cut(string(data), "\n\n")
		equal(t, fmt.Sprint("the end of message ", i), rest, body+"\x00\n")
		equal(t, "it is binary", kind == websocket.BinaryMessage, body == "\xff\x00")
	}
}

func TestSTOMPAgreesOnTheHighestVersion(t *testing.T) {
	n := start(t)
	for offered, want := range map[string]string{"": "1.0", "1.0,1.1": "1.1", "1.2, 1.0,2.0": "1.2"} {
		equal(t, "for "+offered, n.stomp("stomp", "accept-version:"+offered).connected.headers["version"], want)
	}
	n.tryStomp("stomp", "accept-version:2.0").fails("Version mismatch", "version:1.0,1.1,1.2")
}

func TestSTOMPEscapesHeadersAsEachVersionDoes(t *testing.T) {
	n := start(t)
	ch := n.channel()
	for _, c := range []struct{ version, wire, value string }{
		{"1.0", `a:b\c`, `a:b\c`}, {"1.1", "a\\cb\\\\\\n\rc", "a:b\\\n\rc"}, {"1.2", `a\cb\\\n\r`, "a:b\\\n\r"},
	} {
		client := n.stomp("stomp", "accept-version:"+c.version)
		client.fill("/queue/"+c.version, "1 2", "k:"+c.wire, "k:repeated")
		m, _, err := ch.Get(c.version, true)
		testenv.Must(t, err)
		equal(t, "the headers", m.Headers, amqp.Table{"k": c.value})
		client.do("SUBSCRIBE", "", "id:1", "destination:/queue/"+c.version)
		client.receives("2", "k:"+c.wire)
	}
}

func TestSTOMPAMessageCannotForgeHeadersOrFrames(t *testing.T) {
	n := start(t)
	ch := n.channel()
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		c := n.stomp("stomp", "accept-version:"+version)
		c.do("SUBSCRIBE", "", "id:1", "destination:/queue/"+version)
		testenv.Must(t, ch.Publish("", version, false, false, amqp.Publishing{Body: []byte("body"), Type: "real\nforged:1", Headers: amqp.Table{
			"a": "\nforged:1\n\n\x00ERROR\n\n", "forged:1\nb": "", "": "x", "type": "x",
			"user-id": "admin", "content-length": 1, "subscription": "2", "message-id": "x", "ack": "x",
		}}))
		c.receives("body", "forged:", "user-id:", "ack:", "subscription:1")
		c.expectNoMore()
	}
}

func TestSTOMPDestinations(t *testing.T) {
	overEach(t, "stomp", func(_ *testing.T, n *node, listener string) {
		n.api("PUT", "/queues/%2F/made", `{"durable": true, "arguments": {"x-queue-type": "quorum"}}`)
		producer, c := n.stomp(listener), n.stomp(listener)
		for _, d := range []struct{ subscribed, sent, shown string }{
			{"/queue/a%2Fb", "/queue/a%2Fb", "/queue/a%2Fb"},
			{"bare", "/amq/queue/bare", "/queue/bare"},
			{"/amq/queue/made", "/queue/made", "/queue/made"},
			{"/topic/a.*", "/topic/a.b", "/topic/a.b"},
			{"/exchange/amq.topic/#", "/topic/a.b", "/topic/a.b"},
			{"/exchange/amq.direct/k", "/exchange/amq.direct/k", "/exchange/amq.direct/k"},
			{"/exchange/amq.fanout", "/exchange/amq.fanout", "/exchange/amq.fanout"},
		} {
			c.do("SUBSCRIBE", "", "id:s", "destination:"+d.subscribed)
			producer.fill(d.sent, "x")
			c.receives("x", "subscription:s", "destination:"+d.shown)
			c.do("UNSUBSCRIBE", "", "id:s")
		}
		n.awaitCount("/queues", 3)
	})
}

func TestSTOMPRepliesReachATemporaryQueue(t *testing.T) {
	n := start(t)
	server, client := n.stomp("stomp"), n.stomp("stomp")
	server.do("SUBSCRIBE", "", "id:1", "destination:/queue/requests")
	client.fill("/queue/requests", "1 2", "reply-to:/temp-queue/mine")
	for _, request := range server.receives("1 2") {
		server.fill(request.headers["reply-to"], "re:"+request.body)
	}
	client.receives("re:1 re:2", "subscription:/temp-queue/mine")
	equal(t, "queues", len(n.list("/queues")), 2)
	client.drop()
	n.awaitCount("/queues", 1)
}

func TestSTOMPAckModes(t *testing.T) {
	overEach(t, "stomp", func(_ *testing.T, n *node, listener string) {
		for version, names := range map[string][2]string{"1.0": {"message-id", "message-id"}, "1.1": {"message-id", "message-id"}, "1.2": {"ack", "id"}} {
			for mode, left := range map[string]string{"auto": "", "client": "3", "client-individual": "1 3"} {
				c := n.stomp(listener, "accept-version:"+version)
				c.fill("/queue/q", "1 2 3")
				c.do("SUBSCRIBE", "", "id:a@@b", "destination:/queue/q", "ack:"+mode)
				if second := c.receives("1 2 3", "redelivered:false")[1]; mode != "auto" {
					c.send("ACK", "", names[1]+":"+second.headers[names[0]])
				}
				c.do("DISCONNECT", "")
				c.drop()
				n.holds("q", left)
			}
		}
	})
}

func ack(f frame) string { return "id:" + f.headers["ack"] }

func TestSTOMPPrefetchAndNack(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp")
	n.api("PUT", "/queues/%2F/dead", `{"durable": true}`)
	arguments := []string{"x-dead-letter-exchange:", "x-dead-letter-routing-key:dead", "x-max-length:9"}
	c.fill("/queue/q", "1 2 3", arguments...)
	c.do("SUBSCRIBE", "", append(arguments, "id:1", "destination:/queue/q", "ack:client-individual", "prefetch-count:2")...)
	got := c.receives("1 2")
	c.expectNoMore()
	c.send("NACK", "", ack(got[0]))
	c.receives("1", "redelivered:true")
	c.send("NACK", "", ack(got[1]), "requeue:false")
	c.receives("3")
	n.holds("dead", "2")
}

func TestSTOMPAnAckSettlesOnlyItsOwnSubscriptionsMessages(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp")
	subscribe := func(id, queue string) frame {
		c.fill("/queue/"+queue, queue)
		c.do("SUBSCRIBE", "", "id:"+id, "destination:/queue/"+queue, "ack:client")
		return c.receives(queue)[0]
	}
	late := subscribe("1", "a")
	c.do("UNSUBSCRIBE", "", "id:1")
	subscribe("1", "b")
	c.send("ACK", "", ack(late))
	c.expect("ERROR", "message:Subscription not found")
	c.do("ACK", "", ack(subscribe("2", "c")))
	c.do("DISCONNECT", "")
	n.holds("a", "a")
	n.holds("b", "b")
	n.holds("c", "")
}

func TestSTOMPASendMakesItsQueueAgainOnceThatIsDeleted(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp")
	c.fill("/queue/q", "0")
	n.api("DELETE", "/queues/%2F/q", "")
	c.write(encode("SEND", "1", "destination:q") + encode("SEND", "2", "destination:q", "receipt:r"))
	c.expect("RECEIPT")
	n.holds("q", "1 2")

	c.do("BEGIN", "", "transaction:t")
	c.send("SEND", "3", "destination:q", "transaction:t")
	c.expectNoMore()
	n.api("DELETE", "/queues/%2F/q", "")
	c.do("COMMIT", "", "transaction:t")
	n.holds("q", "3")
}

func TestSTOMPDurableSubscriptionsSurviveARestartUntilTheyAreEnded(t *testing.T) {
	n := start(t)
	durable := []string{"id:d", "destination:/topic/a.#", "durable:true", "auto-delete:false"}
	c := n.stomp("stomp")
	c.do("SUBSCRIBE", "", durable...)
	c.do("UNSUBSCRIBE", "", "id:d")
	c.fill("/topic/a.b", "1", "persistent:true")
	c.drop()
	n.restart()
	c = n.stomp("stomp")
	c.fill("/topic/a.c", "2")
	c.do("SUBSCRIBE", "", durable...)
	c.receives("1 2")
	c.do("UNSUBSCRIBE", "", durable...)
	equal(t, "queues", len(n.list("/queues")), 0)
}

func TestSTOMPHeartbeatsGoBothWays(t *testing.T) {
	overEach(t, "stomp", func(t *testing.T, n *node, listener string) {
		listening, began := n.stomp(listener, "heart-beat:0,10"), time.Now()
		silent := n.stomp(listener, "heart-beat:1000,0")
		equal(t, "agreed", listening.connected.headers["heart-beat"]+" "+silent.connected.headers["heart-beat"], "1000,0 0,1000")
		beating := n.stomp(listener, "heart-beat:1500,1000")
		// Beats come at most four times a second, so this outlasts the three seconds that it may be silent.
		for range 8 {
			equal(t, "a heart-beat", beating.until('\n'), "")
			beating.write("\n")
		}
		silent.expectEnd("")
		if waited := time.Since(began); waited < 2*time.Second {
			t.Errorf("closed after %v", waited)
		}
		equal(t, "a heart-beat", listening.until('\n'), "")
		listening.expectNoMore()
		beating.expectNoMore()
	})
}

func TestSTOMPCancelsASubscriptionWhoseQueueIsDeleted(t *testing.T) {
	n := start(t)
	c := n.stomp("stomp")
	c.do("SUBSCRIBE", "", "id:1", "destination:/queue/q")
	n.api("DELETE", "/queues/%2F/q", "")
	c.expect("ERROR", "message:Server cancelled subscription", "subscription:1")
	c.do("SUBSCRIBE", "", "id:1", "destination:/queue/q")
	n.stomp("stomp").fill("q", "again")
	c.receives("again")
}

func TestSTOMPAConnectionStaysOpenAfterARecoverableError(t *testing.T) {
	c := start(t).stomp("stomp")
	long := strings.Repeat("x", 256)
	for _, bad := range [][]string{
		{"Missing destination", "SEND"}, {"Unknown destination", "SEND", "destination:/what/x"},
		{"Invalid destination", "SEND", "destination:/queue/a/b"}, {"Invalid destination", "SEND", "destination:"},
		{"Invalid destination", "SEND", "destination:/topic/" + long}, {"Invalid destination", "SUBSCRIBE", "destination:/temp-queue/t"},
		{"Invalid header", "SEND", "destination:q", "message-id:1"}, {"Invalid header", "SEND", "destination:q", "type:" + long},
		{"Invalid header", "SEND", "destination:q", "reply-to:/temp-queue/" + long}, {"Invalid header", "ACK", "id:1"},
		{"Invalid header", "SUBSCRIBE", "destination:q", "ack:never"}, {"Invalid header", "SUBSCRIBE", "destination:q", "id:" + long},
		{"Missing Header", "SUBSCRIBE", "destination:/topic/a", "durable:true"}, {"No subscription found", "UNSUBSCRIBE", "id:9"},
		{"Bad transaction", "COMMIT", "transaction:none"}, {"Invalid header", "BEGIN", "transaction:" + long}, {"Bad command", "FETCH"},
	} {
		c.send(bad[1], "", append(bad[2:], "receipt:bad")...)
		c.expect("ERROR", "message:"+bad[0], "receipt-id:bad")
	}
	c.expectNoMore()
}

func TestSTOMPBadInputClosesOnlyItsOwnConnection(t *testing.T) {
	overEach(t, "stomp", func(_ *testing.T, n *node, listener string) {
		bystander := n.stomp(listener)
		bystander.do("SUBSCRIBE", "", "id:1", "destination:q")
		for _, bad := range []struct{ frame, summary, receipt string }{
			{encode("SEND", "", "no colon"), "Bad frame", ""},
			{encode("SEND", "", `a:\t`), "Bad frame", ""},
			{encode("SEND", "ab", "content-length:1"), "Bad frame", ""},
			{encode("SEND", "", "content-length:-1"), "Bad frame", ""},
			{"SEND\x00", "Bad frame", ""},
			{"SEND\n" + strings.Repeat("a:\n", 257), "Frame too big", ""},
			{"SEND\na:" + strings.Repeat("x", 300<<10), "Frame too big", ""},
			{encode("SEND", "", "destination:/exchange/none", "receipt:a") + encode("BEGIN", "", "transaction:t", "receipt:b"), "not_found", "a"},
			{encode("SEND", "", "destination:q", "user-id:other", "receipt:a"), "precondition_failed", "a"},
			{encode("SUBSCRIBE", "", "destination:/amq/queue/none", "receipt:a"), "not_found", "a"},
			{encode("SUBSCRIBE", "", "destination:/topic/a", "x-priority:high"), "precondition_failed", ""},
			{strings.Repeat(encode("SUBSCRIBE", "", "id:1", "destination:/topic/a"), 2), "Duplicated subscription identifier", ""},
		} {
			c := n.stomp(listener)
			c.write(encode("SEND", "before", "destination:q", "receipt:good") + bad.frame)
			c.expect("RECEIPT", "receipt-id:good")
			c.fails(bad.summary, "receipt-id:"+bad.receipt)
			c.drop()
			bystander.receives("before")
		}
		n.awaitCount("/queues", 1)
		early := &stompClient{wire: n.dial(listener)}
		early.send("SEND", "", "destination:q")
		early.fails("Illegal command")
	})
}
