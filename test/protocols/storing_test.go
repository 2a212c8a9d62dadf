package protocols

import (
	"fmt"
	"testing"

	amqp1 "github.com/Azure/go-amqp"
)

func TestAnAcknowledgedMessageIsStoredUnlessItIsMarkedTransient(t *testing.T) {
	n := start(t)
	n.bindQueue("q", "a", nil)

	conn, err := amqp1.Dial(t.Context(), "amqp://guest:guest@"+n.Addr("amqp"), nil)
	must(t, err)
	session, err := conn.NewSession(t.Context(), nil)
	must(t, err)
	sender, err := session.NewSender(t.Context(), "/queues/q", nil)
	must(t, err)
	must(t, sender.Send(t.Context(), amqp1.NewMessage([]byte("amqp1")), nil))
	must(t, sender.Send(t.Context(), &amqp1.Message{Header: &amqp1.MessageHeader{Durable: false}, Data: [][]byte{[]byte("gone")}}, nil))
	must(t, conn.Close())

	c := n.stomp("stomp")
	c.send("SEND", "before-a-receipt", "destination:q")
	c.fill("q", "stomp")
	c.fill("q", "gone", "persistent:false")
	c.do("BEGIN", "", "transaction:t")
	c.send("SEND", "committed", "destination:q", "transaction:t")
	c.send("SEND", "gone", "destination:q", "transaction:t", "persistent:false")
	c.do("COMMIT", "", "transaction:t")
	c.drop()

	n.device("d").publish(published{topic: "a", body: "gone"}, published{topic: "a", body: "mqtt", qos: 1})

	const request = `{"routing_key": "a", "payload_encoding": "string", "payload": %q, "properties": %s}`
	n.api("POST", "/exchanges/%2F/amq.topic/publish", fmt.Sprintf(request, "http", "{}"))
	n.api("POST", "/exchanges/%2F/amq.topic/publish", fmt.Sprintf(request, "gone", `{"delivery_mode": 1}`))

	n.restart()
	var got []string
	for ch := n.channel(); ; {
		d, found, err := ch.Get("q", true)
		if must(t, err); !found {
			break
		}
		got = append(got, fmt.Sprint(string(d.Body), " ", d.DeliveryMode))
	}
	equal(t, "bodies and delivery modes", got, []string{"amqp1 0", "before-a-receipt 0", "stomp 0", "committed 0", "mqtt 2", "http 0"})
}
