package stomp

import (
	"strconv"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// Deliver encodes a MESSAGE straight into the connection's outbox.
func (s *subscription) Deliver(_ *engine.Consumer, d *engine.Delivery) bool {
	v, m, outbox := s.conn.version, d.Message, &s.conn.socket.Out
	out := append(outbox.Begin(), "MESSAGE\n"...)
	if s.id != "" {
		out = appendHeader(out, v, "subscription", s.id)
	}
	out = appendHeader(out, v, "destination", appendDestination(make([]byte, 0, 128), m))
	out = s.appendID(out, "message-id:", d.Tag)
	if !s.noAck && v >= 2 {
		out = s.appendID(out, "ack:", d.Tag)
	}
	out = append(strconv.AppendBool(append(out, "redelivered:"...), d.Redelivered), '\n')
	out = appendNumber(appendProperties(out, v, m), "content-length:", uint64(len(m.Body)))
	return outbox.End(append(outbox.AppendBody(append(out, '\n'), m, m.Body), frameEnd...))
}

func (s *subscription) appendID(out []byte, nameAndColon string, tag uint64) []byte {
	out = appendEscaped(append(out, nameAndColon...), s.conn.version, s.tag)
	return appendNumber(append(append(out, idSeparator...), s.conn.id...), idSeparator, tag)
}

// Cancelled ends the connection, as RabbitMQ does: STOMP has no other way to tell the client.
func (s *subscription) Cancelled(*engine.Consumer) {
	s.conn.socket.Disconnect(fatal("Server cancelled subscription",
		"The subscription to queue '%s' has ended: the queue is gone, or the user may no longer read it.", s.queue))
}
