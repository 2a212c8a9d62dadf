package raw

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

// The subscriptions of a NATS connection.
const natsDeliveries, natsReplies = "1", "2"

// NATS is a connection to NATS. A queue is a subject or, with confirms, a work queue of JetStream on that subject.
type NATS struct {
	*conn
	replicas int
}

// OpenNATS takes over a socket whose greeting has been read, and closes it on failure.
func OpenNATS(socket net.Conn, replicas int) (NATS, error) {
	c := NATS{&conn{dialect: dialect{cutNATS, appendNATSAck, quote}, socket: socket}, replicas}
	return c, c.call([]byte("CONNECT {\"verbose\":false}\r\nPING\r\n"), 1, reply)
}

// request calls JetStream's API, and leaves the connection subscribed to the inbox.
func (c NATS) request(inbox, subject, body string) error {
	return c.call(fmt.Appendf(nil, "SUB %s %s\r\nPUB $JS.API.%s %[1]s %[4]d\r\n%[5]s\r\n", inbox, natsReplies, subject, len(body), body), 1, confirm)
}

func streamOf(subject string) string { return strings.ReplaceAll(subject, ".", "_") }

// Publisher gives the connection over to sending. With confirms it makes the stream, and each message asks for a reply.
func (c NATS) Publisher(m Message, confirms bool) (flow.Publisher, error) {
	fromBody := append(make([]byte, m.Size), "\r\n"...)
	if !confirms {
		return c.publisher(fmt.Appendf(nil, "PUB %s %d\r\n", m.Key, m.Size), fromBody, nil), nil
	}
	stream, inbox := streamOf(m.Key), m.Key+".confirms"
	settings := fmt.Sprintf(`{"name":%q,"subjects":[%q],"retention":"workqueue","storage":"file","num_replicas":%d}`, stream, m.Key, c.replicas)
	return c.publisher(fmt.Appendf(nil, "PUB %s %s %d\r\n", m.Key, inbox, m.Size), fromBody, nil), c.request(inbox, "STREAM.CREATE."+stream, settings)
}

// Consumer gives the connection over to the first subject. With a prefetch JetStream pushes the messages, and each is acked.
func (c NATS) Consumer(subjects []string, prefetch int) (flow.Consumer, error) {
	subject, stream := subjects[0], streamOf(subjects[0])
	if prefetch > 0 {
		subject += ".deliveries"
		settings := fmt.Sprintf(`{"stream_name":%q,"config":{"durable_name":"bench","deliver_subject":%q,"ack_policy":"explicit","max_ack_pending":%d}}`,
			stream, subject, prefetch)
		if err := c.request(subject+".reply", "CONSUMER.DURABLE.CREATE."+stream+".bench", settings); err != nil {
			return nil, err
		}
		_, err := fmt.Fprintf(c.socket, "SUB %s %s\r\n", subject, natsDeliveries)
		return c, err
	}
	return c, c.call(fmt.Appendf(nil, "SUB %s %s\r\nPING\r\n", subject, natsDeliveries), 1, reply)
}

func appendNATSAck(out, id []byte) []byte {
	return append(append(append(out, "PUB "...), id...), " 0\r\n\r\n"...)
}

// cutNATS leaves pings unanswered, which the server puts up with for four minutes.
func cutNATS(data []byte) (f frame, size int) {
	line, rest, whole := bytes.Cut(data, []byte("\r\n"))
	if !whole {
		return f, 0
	}
	verb, fields, _ := bytes.Cut(line, []byte{' '})
	switch size = len(data) - len(rest); string(verb) {
	case "PONG":
		f.kind = reply
	case "PING", "INFO":
		f.kind = ignored
	case "MSG":
		last := bytes.LastIndexByte(fields, ' ')
		length, _ := strconv.Atoi(string(fields[last+1:])) // a wrong length fails the check of the body
		if length+2 > len(rest) {
			return f, 0
		}
		_, fields, _ = bytes.Cut(fields[:max(last, 0)], []byte{' '})
		subscription, replyTo, _ := bytes.Cut(fields, []byte{' '})
		if f.body, size = rest[:length], size+length+2; string(subscription) == natsDeliveries {
			f.kind, f.id = delivery, replyTo
		} else if !bytes.Contains(f.body, []byte(`"error"`)) {
			f.kind = confirm
		}
	}
	return f, size
}
