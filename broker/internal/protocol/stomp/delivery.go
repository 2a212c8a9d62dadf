package stomp

import (
	"bytes"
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

// Deliver encodes a MESSAGE straight into the connection's write buffer.
func (s *subscription) Deliver(_ *engine.Consumer, d *engine.Delivery) bool {
	v, m, buffer := s.conn.version, d.Message, &s.conn.Socket.Out
	return buffer.Append(func(out []byte) []byte {
		out = appendHeader(append(out, s.framePrefix...), v, "destination", appendDestination(make([]byte, 0, 128), m))
		out = s.appendID(out, "message-id:", d.Tag)
		if !s.noAck && v >= 2 {
			out = s.appendID(out, "ack:", d.Tag)
		}
		out = append(strconv.AppendBool(append(out, "redelivered:"...), d.Redelivered), '\n')
		out = appendNumber(appendProperties(out, v, m), "content-length:", uint64(len(m.Body)))
		return append(buffer.AppendBody(append(out, '\n'), m, m.Body), frameEnd...)
	})
}

func (s *subscription) appendID(out []byte, nameAndColon string, tag uint64) []byte {
	return appendNumber(append(append(out, nameAndColon...), s.idPrefix...), "", tag)
}

// settle handles an ACK or a NACK.
func (c *connection) settle(f *frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	s, settlement, err := c.settlementOf(f)
	if err != nil {
		return err
	}
	if t != nil {
		t.settlements = append(t.settlements, deferredSettlement{s, settlement})
		err = c.hold(t, heldAckBytes)
	} else if err = c.PrepareBatch(s.session, 0); err == nil {
		c.Batch.Settlements = append(c.Batch.Settlements, settlement)
	}
	if err != nil {
		return err
	}
	return c.sendReceipt(f)
}

func (c *connection) settlementOf(f *frame) (*subscription, engine.Settlement, error) {
	name := "id"
	if c.version < 2 {
		name = "message-id"
	}
	id, _ := f.get(name)
	// From the end, since a client's subscription id may have the separator in it.
	rest, number := cutLastPart(id)
	subscriptionTag, serial := cutLastPart(rest)
	tag, err := strconv.ParseUint(string(number), 10, 64)
	if err != nil || tag == 0 || len(serial) == 0 {
		return nil, engine.Settlement{}, recoverableError("Invalid header", "%q must include a valid %q header", f.command, name)
	}
	s := c.subscriptions[string(subscriptionTag)]
	if s == nil || s.serial != string(serial) {
		return nil, engine.Settlement{}, recoverableError("Subscription not found", "Message with id %q has no subscription", id)
	}
	settlement := engine.Settlement{Tag: tag, Multiple: s.cumulative}
	if string(f.command) == "NACK" {
		if settlement.Disposition = engine.Reject; f.flag("requeue", true) {
			settlement.Disposition = engine.Requeue
		}
	}
	return s, settlement, nil
}

func cutLastPart(id []byte) (rest, part []byte) {
	at := bytes.LastIndex(id, []byte(idSeparator))
	if at < 0 {
		return nil, nil
	}
	return id[:at], id[at+len(idSeparator):]
}
