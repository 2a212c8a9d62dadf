package stomp

import (
	"strconv"

	"github.com/warrenmq/warren/broker/internal/engine"
)

func (s *subscription) prepareFrames() {
	v := s.conn.version
	if s.framePrefix = []byte("MESSAGE\n"); s.id != "" {
		s.framePrefix = appendHeader(s.framePrefix, v, "subscription", s.id)
	}
	s.idPrefix = appendEscaped(nil, v, s.tag+idSeparator+s.serial+idSeparator)
}

// Deliver encodes a MESSAGE straight into the connection's outbox.
func (s *subscription) Deliver(_ *engine.Consumer, d *engine.Delivery) bool {
	v, m, outbox := s.conn.version, d.Message, &s.conn.socket.Out
	return outbox.Append(func(out []byte) []byte {
		out = appendHeader(append(out, s.framePrefix...), v, "destination", appendDestination(make([]byte, 0, 128), m))
		out = s.appendID(out, "message-id:", d.Tag)
		if !s.noAck && v >= 2 {
			out = s.appendID(out, "ack:", d.Tag)
		}
		out = append(strconv.AppendBool(append(out, "redelivered:"...), d.Redelivered), '\n')
		out = appendNumber(appendProperties(out, v, m), "content-length:", uint64(len(m.Body)))
		return append(outbox.AppendBody(append(out, '\n'), m, m.Body), frameEnd...)
	})
}

func (s *subscription) appendID(out []byte, nameAndColon string, tag uint64) []byte {
	return appendNumber(append(append(out, nameAndColon...), s.idPrefix...), "", tag)
}

// Cancelled tells the client which subscription has ended. As in RabbitMQ, the others go on.
func (s *subscription) Cancelled(consumer *engine.Consumer) {
	if consumer.Queue == s.legacyQueue {
		return
	}
	s.cancelled.Store(true)
	ended := errorFrame{summary: "Server cancelled subscription", detail: "The queue '" + s.queue + "' is gone, or the user may no longer read it."}
	s.conn.socket.Out.Send(ended.encode(s.conn.version, "subscription", s.id))
}
