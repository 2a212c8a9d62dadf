package interop

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp1 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/testenv"
)

// portableMessage is a message as an application sees it, in any protocol.
type portableMessage struct {
	key, body  string
	persistent bool
	details
}

// details is what every protocol but MQTT has a place for.
type details struct {
	contentType, contentEncoding, messageID, correlationID, replyQueue, userID, appID, kind, header string
	priority                                                                                        uint8
	ttl                                                                                             time.Duration
	created                                                                                         int64
}

// speaker publishes to amq.topic, and consumes from it by "a.*".
type speaker struct {
	publisher func(*node) func(portableMessage)
	consumer  func(*node) func() portableMessage
}

var speakers = map[string]speaker{
	"AMQP 0-9-1": {amqpPublisher, amqpConsumer}, "AMQP 1.0": {amqp10Publisher, amqp10Consumer},
	"MQTT": {mqttPublisher, mqttConsumer}, "STOMP": {stompPublisher, stompConsumer},
}

func TestEveryPairOfProtocolsKeepsTheBodyAndTheDocumentedProperties(t *testing.T) {
	t.Parallel()
	all := details{"text/plain", "gzip", "m-1", "c-1", "replies", "guest", "billing", "payment", "é: x", 3, time.Hour, 1_700_000_000}
	letters := []portableMessage{
		{"a.b", filler(300), true, all}, {"a.é", "", false, all}, {"a.large", filler(1 << 20), true, all}, {"a.b", "last", false, all},
	}
	for from, source := range speakers {
		for to, target := range speakers {
			t.Run(from+" to "+to, func(t *testing.T) {
				n := start(t)
				next, publish := target.consumer(n), source.publisher(n)
				for _, want := range letters {
					if publish(want); from == "MQTT" || to == "MQTT" {
						want.details = details{}
					}
					got := next()
					equal(t, "the details", got.details, want.details)
					equal(t, "the message", got, want)
				}
			})
		}
	}
}

// The memory of a large body is used again as soon as nobody needs it, which must be no sooner.
func TestLargeBodiesThatFollowOneAnotherStayApartInEveryProtocol(t *testing.T) {
	t.Parallel()
	for name, through := range speakers {
		t.Run(name, func(t *testing.T) {
			n := start(t)
			next, publish, waiting := through.consumer(n), through.publisher(n), n.bindQueue("waiting", "a.*", nil)
			bodyOf := func(i int) string { return strings.Repeat(string(rune('a'+i)), 300<<10) }
			const count = 12
			for i := range count {
				publish(portableMessage{key: "a.b", body: bodyOf(i), persistent: i%3 == 0, details: details{userID: "guest", ttl: time.Hour}})
				if i%4 == 3 {
					for sent := i - 3; sent <= i; sent++ {
						equal(t, "the body", next().body, bodyOf(sent))
					}
				}
			}
			for i := range count {
				got, _, err := waiting.Get("waiting", true)
				testenv.Must(t, err)
				equal(t, "the body that waited", string(got.Body), bodyOf(i))
			}
		})
	}
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// number gives zero for a property that is absent.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func amqpPublisher(n *node) func(portableMessage) {
	ch := n.channel()
	return func(l portableMessage) {
		m := amqp.Publishing{
			Body: []byte(l.body), ContentType: l.contentType, ContentEncoding: l.contentEncoding, MessageId: l.messageID,
			CorrelationId: l.correlationID, ReplyTo: l.replyQueue, UserId: l.userID, AppId: l.appID, Type: l.kind,
			Headers: amqp.Table{"custom": l.header}, Priority: l.priority, Expiration: milliseconds(l.ttl), Timestamp: time.Unix(l.created, 0),
		}
		if l.persistent {
			m.DeliveryMode = amqp.Persistent
		}
		testenv.Must(n.t, ch.Publish("amq.topic", l.key, false, false, m))
	}
}

func amqpConsumer(n *node) func() portableMessage {
	deliveries, err := n.bindQueue("q", "a.*", nil).Consume("q", "", true, false, false, false, nil)
	testenv.Must(n.t, err)
	return func() portableMessage {
		m := testenv.Receive(n.t, deliveries)
		header, _ := m.Headers["custom"].(string)
		return portableMessage{m.RoutingKey, string(m.Body), m.DeliveryMode == amqp.Persistent, details{
			m.ContentType, m.ContentEncoding, m.MessageId, m.CorrelationId, m.ReplyTo, m.UserId, m.AppId, m.Type, header,
			m.Priority, time.Duration(number(m.Expiration)) * time.Millisecond, max(m.Timestamp.Unix(), 0),
		}}
	}
}

func mqttPublisher(n *node) func(portableMessage) {
	d := n.device("publisher")
	return func(l portableMessage) {
		p := published{topic: strings.ReplaceAll(l.key, ".", "/"), body: l.body}
		if l.persistent {
			p.qos = 1
		}
		d.publish(p)
	}
}

func mqttConsumer(n *node) func() portableMessage {
	d := n.device("consumer")
	d.subscribe("a/+", 1)
	return func() portableMessage {
		p, _ := d.next()
		return portableMessage{key: strings.Replace(p.topic, "a/", "a.", 1), body: p.body, persistent: p.qos == 1}
	}
}

func stompPublisher(n *node) func(portableMessage) {
	c := n.stomp("stomp")
	return func(l portableMessage) {
		c.do("SEND", l.body, sized(l.body), "destination:/topic/"+l.key, "persistent:"+strconv.FormatBool(l.persistent),
			"content-type:"+l.contentType, "content-encoding:"+l.contentEncoding, "amqp-message-id:"+l.messageID,
			"correlation-id:"+l.correlationID, "reply-to:"+l.replyQueue, "user-id:"+l.userID, "app-id:"+l.appID, "type:"+l.kind,
			"custom:"+strings.ReplaceAll(l.header, ":", `\c`), "priority:"+strconv.Itoa(int(l.priority)),
			"expiration:"+milliseconds(l.ttl), "timestamp:"+strconv.FormatInt(l.created, 10))
	}
}

func stompConsumer(n *node) func() portableMessage {
	c := n.stomp("stomp")
	c.do("SUBSCRIBE", "", "id:1", "destination:/topic/a.*")
	return func() portableMessage {
		f := c.expect("MESSAGE")
		h := f.headers
		return portableMessage{after(n.t, "/topic/", h["destination"]), f.body, h["persistent"] == "true", details{
			h["content-type"], h["content-encoding"], h["amqp-message-id"], h["correlation-id"], after(n.t, "/reply-queue/", h["reply-to"]),
			h["user-id"], h["app-id"], h["type"], strings.ReplaceAll(h["custom"], `\c`, ":"),
			uint8(number(h["priority"])), time.Duration(number(h["expiration"])) * time.Millisecond, number(h["timestamp"]),
		}}
	}
}

// after gives the name in an address, which must have that prefix unless it is absent.
func after(t *testing.T, prefix, address string) string {
	name, found := strings.CutPrefix(address, prefix)
	if !found && address != "" {
		t.Errorf("%q does not start with %s", address, prefix)
	}
	return name
}

func (n *node) amqp10Session() (context.Context, *amqp1.Session) {
	ctx, cancel := context.WithTimeout(n.t.Context(), testenv.Timeout)
	n.t.Cleanup(cancel)
	conn, err := amqp1.Dial(ctx, "amqp://guest:guest@"+n.Addr("amqp"), nil)
	testenv.Must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() }) // the broker may have
	session, err := conn.NewSession(ctx, nil)
	testenv.Must(n.t, err)
	return ctx, session
}

func amqp10Publisher(n *node) func(portableMessage) {
	ctx, session := n.amqp10Session()
	return func(l portableMessage) {
		sender, err := session.NewSender(ctx, "/exchanges/amq.topic/"+url.PathEscape(l.key), nil)
		testenv.Must(n.t, err)
		testenv.Must(n.t, sender.Send(ctx, &amqp1.Message{
			Data:   [][]byte{[]byte(l.body)},
			Header: &amqp1.MessageHeader{Durable: l.persistent, Priority: l.priority, TTL: l.ttl},
			Properties: &amqp1.MessageProperties{
				ContentType: &l.contentType, ContentEncoding: &l.contentEncoding, MessageID: l.messageID, CorrelationID: l.correlationID,
				ReplyTo: new("/queues/" + l.replyQueue), UserID: []byte(l.userID), GroupID: &l.appID, CreationTime: new(time.Unix(l.created, 0)),
			},
			Annotations: amqp1.Annotations{"x-basic-type": l.kind}, ApplicationProperties: map[string]any{"custom": l.header},
		}, nil))
	}
}

func amqp10Consumer(n *node) func() portableMessage {
	n.bindQueue("q", "a.*", nil)
	ctx, session := n.amqp10Session()
	receiver, err := session.NewReceiver(ctx, "/queues/q", nil)
	testenv.Must(n.t, err)
	return func() portableMessage {
		m, err := receiver.Receive(ctx, nil)
		testenv.Must(n.t, err)
		testenv.Must(n.t, receiver.AcceptMessage(ctx, m))
		l := portableMessage{key: m.Annotations["x-routing-key"].(string), body: string(m.GetData()), persistent: m.Header.Durable}
		if p := m.Properties; p != nil {
			l.details = details{
				*p.ContentType, *p.ContentEncoding, p.MessageID.(string), p.CorrelationID.(string), after(n.t, "/queues/", *p.ReplyTo),
				string(p.UserID), *p.GroupID, m.Annotations["x-basic-type"].(string), m.ApplicationProperties["custom"].(string),
				m.Header.Priority, m.Header.TTL, p.CreationTime.Unix(),
			}
		}
		return l
	}
}
