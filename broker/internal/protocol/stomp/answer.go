package stomp

import (
	"bytes"
	"strconv"

	"github.com/warrenmq/warren/broker/internal/engine"
)

// settle takes an ACK or a NACK.
func (c *connection) settle(f *frame) error {
	t, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	s, answer, err := c.settlementOf(f)
	if err != nil {
		return err
	}
	if t != nil {
		t.answers = append(t.answers, heldAnswer{s, answer})
		if err := c.charge(t, 0, heldAnswerBytes); err != nil {
			return err
		}
		return c.sendReceipt(f)
	}
	b := c.openBatch()
	if b.answered != s || len(b.answers) == maxBatch {
		if err := c.flush(); err != nil {
			return err
		}
	}
	b.answers, b.answered = append(b.answers, answer), s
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
	answer := engine.Settlement{Tag: tag, Multiple: s.cumulative}
	if string(f.command) == "NACK" {
		if answer.Disposition = engine.Reject; f.flag("requeue", true) {
			answer.Disposition = engine.Requeue
		}
	}
	return s, answer, nil
}

func cutLastPart(id []byte) (rest, part []byte) {
	at := bytes.LastIndex(id, []byte(idSeparator))
	if at < 0 {
		return nil, nil
	}
	return id[:at], id[at+len(idSeparator):]
}
