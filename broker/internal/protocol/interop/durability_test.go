package interop

import (
	"fmt"
	"testing"

	amqp1 "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/internal/testenv"
)

func TestAnAcknowledgedMessageIsStoredUnlessItIsMarkedTransient(t *testing.T) {
	n := start(t)
	n.bindQueue("q", "a", nil)

	conn, err := amqp1.Dial(t.Context(), "amqp://guest:guest@"+n.Addr("amqp"), nil)
	testenv.Must(t, err)
	session, err := conn.NewSession(t.Context(), nil)
	testenv.Must(t, err)
	sender, err := session.NewSender(t.Context(), "/queues/q", nil)
	testenv.Must(t, err)
	testenv.Must(t, sender.Send(t.Context(), amqp1.NewMessage([]byte("amqp1")), nil))
	testenv.Must(t, sender.Send(t.Context(), &amqp1.Message{Header: &amqp1.MessageHeader{Durable: false}, Data: [][]byte{[]byte("gone")}}, nil))
	testenv.Must(t, conn.Close())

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
		if testenv.Must(t, err); !found {
			break
		}
		got = append(got, fmt.Sprint(string(d.Body), " ", d.DeliveryMode))
	}
	equal(t, "bodies and delivery modes", got, []string{"amqp1 0", "before-a-receipt 0", "stomp 0", "committed 0", "mqtt 2", "http 0"})
}
