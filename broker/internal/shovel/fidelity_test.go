package shovel_test

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/protocol/amqp091"
	"github.com/warrenmq/warren/internal/testenv"
)

// rawClient shows the bytes of properties, which the usual library does not.
func (s *site) rawClient() *amqp091.Client {
	socket, err := net.Dial("tcp", s.Addr("amqp"))
	testenv.Must(s.t, err)
	c, err := amqp091.NewClient(socket, amqp091.Login{Username: "guest", Password: "guest", Vhost: "/", Heartbeat: time.Minute})
	testenv.Must(s.t, err)
	s.t.Cleanup(c.Close)
	return c
}

func TestPropertiesAndHeadersPassByteForByte(t *testing.T) {
	var headers message.Table
	for _, value := range []string{"b\xff", "B\xff", "s\x00\x01", "u\x00\x01", "I\x00\x00\x00\x01", "i\x00\x00\x00\x01", "f\x7f\xc0\x00\x01", "D\x02\x00\x00\x00\x07", "V"} {
		headers = headers.Append("again", message.Value(value))
	}
	headers = headers.Append("a", message.Array(message.Bytes([]byte{0xff}), message.Nested(nil)))
	empty := message.Properties{Present: message.ContentType | message.Headers | message.Priority | message.CorrelationID | message.Timestamp | message.ClusterID}
	full := message.Properties{Present: message.Headers | message.ClusterID, Headers: headers, ClusterID: []byte("c")}
	sent := []message.Message{
		{RoutingKey: []byte("a"), Properties: new(message.Properties).Encode()},
		{RoutingKey: []byte("a"), Properties: empty.Encode(), Body: []byte{0}},
		{RoutingKey: []byte("a"), Properties: full.Encode(), Body: bytes.Repeat([]byte{0xce}, 300_000)},
	}
	forEachPairOfEnds(t, func(t *testing.T, r route) {
		r.start(keys{"src-queue": "a", "dest-queue": "b"})
		r.home.awaitState("running", "")
		testenv.Must(t, r.from.rawClient().Publish(sent))
		consumer := r.to.rawClient()
		testenv.Must(t, consumer.Consume("b", 0, nil))
		for _, want := range sent {
			e, err := consumer.Next()
			testenv.Must(t, err)
			var body []byte
			testenv.Must(t, consumer.ReadBody(e.BodySize, func(part []byte) { body = append(body, part...) }))
			equal(t, "the properties", string(e.Message.Properties), string(want.Properties))
			equal(t, "the body is the same", bytes.Equal(body, want.Body), true)
		}
	})
}
