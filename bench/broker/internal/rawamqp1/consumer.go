package rawamqp1

import (
	"encoding/binary"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

// settledCredit is for a consumer that acknowledges nothing, and so has no prefetch. It is above the generator's window.
const settledCredit = 1 << 16

// Consumer receives from one queue. It is a [flow.Consumer].
type Consumer struct {
	*Conn
	credit  uint32
	settles bool
}

// Consumer gives the connection over to the first queue. With a prefetch it accepts each message; without, they come settled.
func (c *Conn) Consumer(queues []string, prefetch int) (flow.Consumer, error) {
	if err := c.attach(queues[0], true, prefetch == 0); err != nil {
		return nil, err
	}
	if prefetch == 0 {
		return &Consumer{c, settledCredit, false}, nil
	}
	return &Consumer{c, uint32(prefetch), true}, nil
}

// Receive hands every delivery to the sink, and renews its credit whenever half is used.
func (c *Consumer) Receive(sink *flow.Sink) error {
	const firstAt = frameHeadSize + 6 + 1 + 1
	accept := frame(composite(disposition, yes, number(0), null, yes, composite(accepted)))
	out := c.grant(0)
	for received, grantedAt := uint32(0), uint32(0); ; {
		if received-grantedAt >= (c.credit+1)/2 {
			out, grantedAt = append(out, c.grant(received)...), received
		}
		if c.mustWait() {
			if sink.Flush(); len(out) > 0 {
				if _, err := c.socket.Write(out); err != nil {
					return err
				}
			}
			out = out[:0]
		}
		performative, fields, payload, err := c.read()
		switch {
		case err != nil:
			return err
		case performative == flowState:
			continue
		case performative != transfer:
			return unexpected(performative, fields)
		}
		body := bodyOf(payload)
		sink.Deliver(0, body, len(body))
		if received++; c.settles {
			fields.skip(1)
			id, _ := fields.number()
			binary.BigEndian.PutUint32(accept[firstAt:], id)
			out = append(out, accept...)
		}
	}
}

func (c *Consumer) grant(received uint32) []byte {
	return frame(composite(flowState, number(received), number(wideOpen), number(0), number(wideOpen), number(0), number(received), number(c.credit)))
}

func bodyOf(sections values) []byte {
	for len(sections) > 0 {
		if descriptor, _, content := sections.next(); descriptor == data {
			return content
		}
	}
	return nil
}
