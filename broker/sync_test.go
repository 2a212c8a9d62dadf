package broker

import (
	"bufio"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/internal/protocol/amqp10/codec"
	"github.com/warrenmq/warren/broker/internal/store/simfs"
)

// checkWaitsForTheSync runs a request on a disk that syncs, and on one that holds each sync back and then
// fails it. Such a sync never ends, with no need to wait and see: whatever the client is told, it is told too early.
// prepare gives the request, which reports whether it was acknowledged.
func checkWaitsForTheSync(t *testing.T, name string, prepare func(*bench) (request func() bool)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		for _, syncs := range []bool{true, false} {
			fs, holding := simfs.New(1), new(atomic.Bool)
			fs.Intercept(func(op simfs.Op) error {
				if op.Kind != simfs.Sync || !holding.Load() {
					return nil
				}
				time.Sleep(20 * time.Millisecond) // so that the failure does not overtake an early answer
				return syscall.EIO
			})
			b := openBench(t, Config{}, fs)
			b.do(putQueue, postMessage)
			request := prepare(b)
			b.must(b.currentEngine().Probe())
			holding.Store(!syncs)
			if answered := request(); answered != syncs {
				t.Errorf("the disk syncs: %v; the request is acknowledged: %v", syncs, answered)
			}
		}
	})
}

type client091 struct {
	*amqp.Channel
	*bench
	conn *amqp.Connection
}

func (b *bench) client091() client091 {
	conn, err := amqp.Dial("amqp://guest:guest@" + b.Addr("amqp"))
	b.must(err)
	b.t.Cleanup(func() { _ = conn.Close() }) // the broker may have
	ch, err := conn.Channel()
	b.must(err)
	return client091{ch, b, conn}
}

func TestAMQP091ConfirmsAndCommitsWaitForTheSync(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		queue string
		mode  uint8
	}{"persistent": {"q", amqp.Persistent}, "no delivery mode": {"q", 0}, "transient in a quorum queue": {"quorum", amqp.Transient}} {
		connect := func(b *bench) client091 {
			b.do(`PUT queues/%2F/quorum {"durable": true, "arguments": {"x-queue-type": "quorum"}}`)
			return b.client091()
		}
		checkWaitsForTheSync(t, "basic.ack, "+name, func(b *bench) func() bool {
			ch := connect(b)
			b.must(ch.Confirm(false))
			return func() bool {
				confirm, err := ch.PublishWithDeferredConfirm("", c.queue, false, false, amqp.Publishing{DeliveryMode: c.mode})
				b.must(err)
				return confirm.Wait()
			}
		})
		checkWaitsForTheSync(t, "tx.commit-ok, "+name, func(b *bench) func() bool {
			ch := connect(b)
			b.must(ch.Tx())
			return func() bool {
				b.must(ch.Publish("", c.queue, false, false, amqp.Publishing{DeliveryMode: c.mode}))
				return ch.TxCommit() == nil
			}
		})
	}
}

func TestAMQP091RepliesWaitForEarlierAcknowledgements(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]func(client091) error{
		"tx.commit-ok":        client091.TxCommit,
		"basic.cancel-ok":     func(c client091) error { return c.Cancel("c", false) },
		"channel.close-ok":    func(c client091) error { return c.Close() },
		"connection.close-ok": func(c client091) error { return c.conn.Close() },
	} {
		checkWaitsForTheSync(t, name, func(b *bench) func() bool {
			c := b.client091()
			if name == "tx.commit-ok" {
				b.must(c.Tx())
			}
			deliveries, err := c.Consume("q", "c", false, false, false, false, nil)
			b.must(err)
			d := <-deliveries
			return func() bool {
				b.must(d.Ack(false))
				return request(c) == nil
			}
		})
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAMQP091TopologyRepliesWaitForTheSync(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]func(client091) error{
		"exchange.declare-ok": func(c client091) error { return c.ExchangeDeclare("new", "direct", true, false, false, false, nil) },
		"exchange.delete-ok":  func(c client091) error { return c.ExchangeDelete("x", false, false) },
		"exchange.bind-ok":    func(c client091) error { return c.ExchangeBind("amq.topic", "new", "x", false, nil) },
		"exchange.unbind-ok":  func(c client091) error { return c.ExchangeUnbind("amq.topic", "k", "x", false, nil) },
		"queue.declare-ok":    func(c client091) error { return errorOf(c.QueueDeclare("new", true, false, false, false, nil)) },
		"queue.bind-ok":       func(c client091) error { return c.QueueBind("q", "new", "x", false, nil) },
		"queue.unbind-ok":     func(c client091) error { return c.QueueUnbind("q", "k", "x", nil) },
		"queue.purge-ok":      func(c client091) error { return errorOf(c.QueuePurge("q", false)) },
		"queue.delete-ok":     func(c client091) error { return errorOf(c.QueueDelete("q", false, false, false)) },
	} {
		checkWaitsForTheSync(t, name, func(b *bench) func() bool {
			b.do(putBoundExchange...)
			first, second := b.client091(), b.client091()
			// The second finds the change made, which is not to say that it is stored.
			return func() bool { return request(first) == nil || request(second) == nil }
		})
	}
}

// dialogue is a request and its acknowledgement, after other requests and the last that they are answered with.
type dialogue struct{ prepare, ready, request, answer string }

func checkDialoguesWaitForTheSync(t *testing.T, listener string, dialogues map[string]dialogue) {
	t.Parallel()
	for name, d := range dialogues {
		checkWaitsForTheSync(t, name, func(b *bench) func() bool {
			socket := b.dial(listener)
			b.exchange(socket, d.prepare, d.ready)
			return func() bool { return b.isAnswered(socket, d.request, d.answer) }
		})
	}
}

func TestAMQP10AnswersWaitForTheSync(t *testing.T) {
	sending, receiving := open10+attachSender10("/queues/q"), open10+consume10
	detach := frame10(codec.Detach, codec.Encoder{}.Uint(0).Bool(true))
	noError := codec.Encoder{}.Null()
	checkDialoguesWaitForTheSync(t, "amqp", map[string]dialogue{
		"accepted":                     {sending, startOf10(codec.Flow), transfer10, startOf10(codec.Accepted)},
		"the settling of an outcome":   {receiving, "parcel", accept10(false), startOf10(codec.Disposition)},
		"a sender's attach declares":   {open10, startOf10(codec.Begin), attachSender10("/queue/new"), startOf10(codec.Attach)},
		"a receiver's attach declares": {open10, startOf10(codec.Begin), attachReceiver10("/queue/new"), startOf10(codec.Attach)},
		"a sender's detach":            {sending, startOf10(codec.Flow), transfer10 + detach, startOf10(codec.Detach)},
		"a receiver's detach":          {receiving, "parcel", accept10(true) + detach, startOf10(codec.Detach)},
		"end":                          {receiving, "parcel", accept10(true) + frame10(codec.End, nil), frame10(codec.End, noError)},
		"close":                        {receiving, "parcel", accept10(true) + frame10(codec.Close, nil), frame10(codec.Close, noError)},
	})
}

func TestMQTTAcknowledgementsWaitForTheSync(t *testing.T) {
	const (
		subscribed, pubAck = connectMQTT + subscribeMQTT, "\x40\x02\x00\x07"
		retain, unretain   = "\x33\x06\x00\x01b\x00\x07x", "\x33\x05\x00\x01b\x00\x07"
		// The first of two removals is at QoS 0, and a SUBSCRIBE to an invalid filter parts them.
		unretainTwice = "\x31\x03\x00\x01b\x82\x07\x00\x01\x00\x02#a\x00" + unretain
	)
	checkDialoguesWaitForTheSync(t, "mqtt", map[string]dialogue{
		"PUBACK":                        {subscribed, subAckMQTT, publishMQTT, pubAck},
		"PUBACK of a retained message":  {subscribed, subAckMQTT, retain, pubAck},
		"PUBACK of its removal":         {subscribed + retain, pubAck, unretain, pubAck},
		"PUBACK of a repeated removal":  {subscribed + retain, pubAck, unretainTwice, pubAck},
		"the first SUBACK":              {connectMQTT, "\x20\x02\x00\x00", subscribeMQTT, subAckMQTT},
		"a later SUBACK":                {subscribed, subAckMQTT, "\x82\x06\x00\x01\x00\x01b\x01", subAckMQTT},
		"a SUBACK that changes the QoS": {subscribed + "\x82\x06\x00\x01\x00\x01b\x00", "\x90\x03\x00\x01\x00", "\x82\x06\x00\x01\x00\x01b\x01", subAckMQTT},
		"UNSUBACK":                      {subscribed, subAckMQTT, "\xa2\x05\x00\x02\x00\x01a", "\xb0\x02\x00\x02"},
	})
	checkWaitsForTheSync(t, "a CONNACK that cleans a session", func(b *bench) func() bool {
		b.exchange(b.dial("mqtt"), subscribed, subAckMQTT)
		return func() bool {
			return b.isAnswered(b.dial("mqtt"), "\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01d", "\x20\x02\x00\x00")
		}
	})
}

func TestSTOMPReceiptsWaitForTheSync(t *testing.T) {
	const (
		durable = "id:d\ndestination:/topic/a\ndurable:true\nauto-delete:false\n"
		prepare = connectSTOMP + sendSTOMP + endSTOMP + "SUBSCRIBE\n" + durable + endSTOMP + "BEGIN\ntransaction:t\nreceipt:ready\n" + endSTOMP
		ready   = "receipt-id:ready\n"
		receipt = "receipt:r\n" + endSTOMP
		sent    = sendSTOMP + endSTOMP
		commit  = "COMMIT\ntransaction:t\n"
	)
	dialogues := map[string]dialogue{}
	for name, request := range map[string]string{
		"SEND":                    sendSTOMP + receipt,
		"a persistent SEND":       sendSTOMP + "persistent:true\n" + receipt,
		"a SEND that declares":    "SEND\ndestination:/queue/new\npersistent:false\n" + receipt,
		"a later SEND":            sent + "SEND\ndestination:/topic/none\n" + receipt,
		"a later BEGIN":           sent + "BEGIN\ntransaction:u\n" + receipt,
		"a later ABORT":           sent + "ABORT\ntransaction:t\n" + receipt,
		"a later SUBSCRIBE":       sent + "SUBSCRIBE\nid:2\ndestination:/amq/queue/q\nack:client\n" + receipt,
		"DISCONNECT":              sent + "DISCONNECT\n" + receipt,
		"COMMIT":                  sendSTOMP + "transaction:t\n" + endSTOMP + commit + receipt,
		"a SEND in a transaction": sendSTOMP + "transaction:t\n" + receipt + commit + endSTOMP,
		"a durable SUBSCRIBE":     "SUBSCRIBE\nid:2\ndestination:/topic/a\ndurable:true\n" + receipt,
		"a durable UNSUBSCRIBE":   "UNSUBSCRIBE\n" + durable + receipt,
	} {
		dialogues[name] = dialogue{prepare, ready, request, "RECEIPT"}
	}
	checkDialoguesWaitForTheSync(t, "stomp", dialogues)

	for name, request := range map[string]string{
		"ACK":                  "ACK\nid:ID\n" + receipt,
		"NACK":                 "NACK\nid:ID\nrequeue:false\n" + receipt,
		"the COMMIT of an ACK": "BEGIN\ntransaction:t\n" + endSTOMP + "ACK\nid:ID\ntransaction:t\n" + endSTOMP + commit + receipt,
		"a SEND beside an ACK": "BEGIN\ntransaction:t\n" + endSTOMP + "ACK\nid:ID\ntransaction:t\n" + endSTOMP +
			"SEND\ndestination:/topic/none\ntransaction:t\n" + receipt + commit + endSTOMP,
		"a later UNSUBSCRIBE": "ACK\nid:ID\n" + endSTOMP + "UNSUBSCRIBE\nid:1\n" + receipt,
	} {
		checkWaitsForTheSync(t, name, func(b *bench) func() bool {
			socket := b.dial("stomp")
			b.exchange(socket, connectSTOMP+consumeSTOMP, "\nack:")
			id, _, err := bufio.NewReader(socket).ReadLine()
			b.must(err)
			return func() bool { return b.isAnswered(socket, strings.Replace(request, "ID", string(id), 1), "RECEIPT") }
		})
	}
}

var putBoundExchange = []string{
	`PUT exchanges/%2F/x {"type": "direct", "durable": true}`,
	`POST bindings/%2F/e/x/q/q {"routing_key": "k"}`,
	`POST bindings/%2F/e/x/e/amq.topic {"routing_key": "k"}`,
}

// succeedsWithNothingToDo matches the requests that take away whatever they find, and promise nothing about the rest.
var succeedsWithNothingToDo = regexp.MustCompile(`^\S+ \S+/(get|move)\b`)

func TestHTTPAnswersWaitForTheSync(t *testing.T) {
	t.Parallel()
	const (
		rights      = ` {"configure": ".*", "write": ".*", "read": ".*"}`
		topicRights = ` {"exchange": "amq.topic", "write": ".*", "read": ".*"}`
		policy      = ` {"pattern": "^p", "definition": {"max-length": 5}}`
		get         = `POST queues/%2F/q/get {"count": 1, "encoding": "auto", "ackmode": `
		binding     = `{"source": "x", "destination": "q", "destination_type": "queue", "routing_key": `
	)
	existing := append([]string{
		`PUT queues/%2F/empty {"durable": true}`, `PUT vhosts/v`, `PUT vhosts/safe`, `POST vhosts/safe/deletion/protection`,
		`PUT users/u {"password_hash": "", "tags": ""}`, `PUT permissions/v/u` + rights, `PUT topic-permissions/v/u` + topicRights,
		`PUT vhost-limits/v/max-queues {"value": 5}`, `PUT user-limits/u/max-channels {"value": 5}`,
		`PUT policies/v/p` + policy, `PUT operator-policies/v/p` + policy, `PUT global-parameters/g {"value": 1}`,
	}, putBoundExchange...)
	for _, line := range []string{
		postMessage, get + `"ack_requeue_false"}`, get + `"reject_requeue_false"}`, `DELETE queues/%2F/q/contents`,
		`POST warren/queues/%2F/q/move {"to": {"queue": "empty"}}`, `POST warren/queues/%2F/q/copy {"to": {"queue": "empty"}}`,
		`PUT queues/%2F/new {"durable": true}`, `DELETE queues/%2F/q`, `DELETE warren/queues/%2F/empty`,
		`PUT warren/queues/%2F/q/arguments {"arguments": {"x-max-length": 5}}`,
		`PUT exchanges/%2F/new {"type": "direct", "durable": true}`, `DELETE exchanges/%2F/x`,
		`PUT warren/exchanges/%2F/x/arguments {"arguments": {"alternate-exchange": "amq.fanout"}}`,
		`POST bindings/%2F/e/x/q/q {"routing_key": "new"}`, `DELETE bindings/%2F/e/x/q/q/k`,
		`POST bindings/%2F/e/x/e/amq.topic {"routing_key": "new"}`, `DELETE bindings/%2F/e/x/e/amq.topic/k`,
		`POST warren/bindings/%2F/replace {"old": ` + binding + `"k"}, "new": ` + binding + `"new"}}`,
		`PUT vhosts/new`, `PUT vhosts/v {"description": "new"}`, `DELETE vhosts/v`, `DELETE warren/vhosts/v`,
		`POST vhosts/v/deletion/protection`, `DELETE vhosts/safe/deletion/protection`,
		`PUT vhost-limits/v/max-queues {"value": 6}`, `DELETE vhost-limits/v/max-queues`,
		`PUT users/new {"password_hash": "", "tags": ""}`, `PUT users/u {"tags": "monitoring"}`, `DELETE users/u`,
		`POST users/bulk-delete {"users": ["u"]}`, `PUT user-limits/u/max-channels {"value": 6}`, `DELETE user-limits/u/max-channels`,
		`PUT permissions/%2F/u` + rights, `DELETE permissions/v/u`,
		`PUT topic-permissions/%2F/u` + topicRights, `DELETE topic-permissions/v/u`, `DELETE topic-permissions/v/u/amq.topic`,
		`PUT policies/v/new` + policy, `DELETE policies/v/p`, `PUT operator-policies/v/new` + policy, `DELETE operator-policies/v/p`,
		`PUT global-parameters/new {"value": 1}`, `DELETE global-parameters/g`, `PUT cluster-name {"name": "new"}`,
		`POST definitions {"queues": [{"vhost": "/", "name": "new", "durable": true}]}`,
		`POST definitions/v {"queues": [{"name": "new", "durable": true}]}`,
	} {
		checkWaitsForTheSync(t, line[:min(len(line), 90)], func(b *bench) func() bool {
			b.do(existing...)
			return func() bool {
				ok, _ := b.call(line)
				if !ok && !succeedsWithNothingToDo.MatchString(line) {
					ok, _ = b.call(line) // it finds the change made, which is not to say that it is stored
				}
				return ok
			}
		})
	}
}

func TestEveryProtocolsConfirmWaitsForTheImportersCopy(t *testing.T) {
	t.Parallel()
	const definition = ` {"source_vhost": "/", "source": "amq.topic", "destination": "q", "routing_key": "#"}`
	prepare := func(b *bench) {
		b.do("PUT vhosts/importer", `PUT queues/importer/q {"durable": true}`, "POST warren/imports/importer"+definition)
	}
	// Only an import leads anywhere, so an answer that waits for the disk has waited for its copy.
	for name, c := range map[string]struct {
		listener string
		dialogue
	}{
		"AMQP 0-9-1": {"amqp", dialogue{
			open091 + frame091(1, 1, "\x00\x55\x00\x0a\x00"), "\x00\x55\x00\x0b\xce",
			strings.Replace(publish091, frame091(1, 1, "\x00\x3c\x00\x28\x00\x00\x00\x01q\x00"), frame091(1, 1, "\x00\x3c\x00\x28\x00\x00\x09amq.topic\x01a\x00"), 1),
			"\x00\x3c\x00\x50",
		}},
		"AMQP 1.0": {"amqp", dialogue{open10 + attachSender10("/exchanges/amq.topic/a"), startOf10(codec.Flow), transfer10, startOf10(codec.Accepted)}},
		"MQTT":     {"mqtt", dialogue{connectMQTT, "\x20\x02\x00\x00", publishMQTT, "\x40\x02\x00\x07"}},
		"STOMP":    {"stomp", dialogue{connectSTOMP, "CONNECTED", "SEND\ndestination:/topic/a\nreceipt:r\n" + endSTOMP, "receipt-id:r\n"}},
	} {
		checkWaitsForTheSync(t, name, func(b *bench) func() bool {
			prepare(b)
			socket := b.dial(c.listener)
			b.exchange(socket, c.prepare, c.ready)
			return func() bool { return b.isAnswered(socket, c.request, c.answer) }
		})
	}
	for name, request := range map[string]string{
		"an HTTP publish":      strings.Replace(postMessage, "amq.default", "amq.topic", 1),
		"a new import":         "POST warren/imports/importer" + strings.Replace(definition, "#", "new", 1),
		"the end of an import": "POST warren/imports/importer/remove" + definition,
	} {
		checkWaitsForTheSync(t, name, func(b *bench) func() bool {
			prepare(b)
			return func() bool {
				ok, _ := b.call(request)
				return ok
			}
		})
	}
}
