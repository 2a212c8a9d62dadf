package raw

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
)

const pipelineDepth = 256

// AMQP091 is an AMQP 0-9-1 connection with channel 1 open.
type AMQP091 struct {
	*conn
	// ConsumerArguments go with each subscription of Consumer.
	ConsumerArguments Table
	frameMax          int
	confirms          confirms
}

// OpenAMQP091 logs in to a vhost over the socket, which it closes on failure.
func OpenAMQP091(socket net.Conn, user, password, vhost string) (*AMQP091, error) {
	c := Relayed(socket)
	if err := c.handshake(user, password, vhost); err != nil {
		return nil, fmt.Errorf("opening an AMQP connection: %w", err)
	}
	return c, nil
}

// Relayed wraps one end of a plain TCP relay. Nothing is negotiated, and what is published at one
// end counts as delivered at the other.
func Relayed(socket net.Conn) *AMQP091 {
	c := &AMQP091{frameMax: maxFrame, confirms: confirms{early: map[uint64]bool{}}}
	c.conn = &conn{dialect: dialect{cut: c.cutFrame, explain: explainFrame}, socket: socket}
	return c
}

func (c *AMQP091) handshake(user, password, vhost string) error {
	if err := c.call([]byte("AMQP\x00\x00\x09\x01"), 1, reply); err != nil {
		return err
	}
	startOK := method(connectionStartOK).table(nil).short("PLAIN").long("\x00" + user + "\x00" + password).short("en_US")
	if err := c.call(startOK.frame(nil, 0), 1, reply); err != nil {
		return err
	}
	out := method(connectionTuneOK).u16(1).u32(uint32(c.frameMax)).u16(0).frame(nil, 0)
	if err := c.call(method(connectionOpen).short(vhost).short("").u8(0).frame(out, 0), 1, reply); err != nil {
		return err
	}
	c.goodbye = method(connectionClose).u16(200).short("").u32(0).frame(nil, 0)
	return c.Call(method(channelOpen).short(""))
}

// cutFrame is for all but deliveries. It also takes note of the frame size that the broker offers.
func (c *AMQP091) cutFrame(in []byte) (f frame, size int) {
	frameType, m, rest := cut(in)
	switch {
	case frameType == 0 && isMalformed(in), frameType == frameMethod && len(m) < 4:
		return f, len(in)
	case frameType != frameMethod:
		return frame{kind: ignored}, len(in) - len(rest)
	}
	switch id := binary.BigEndian.Uint32(m); {
	case id == basicAck && len(m) >= 13:
		f.kind, f.further = confirm, c.confirms.add(binary.BigEndian.Uint64(m[4:]), m[12]&1 != 0)-1
	case id == connectionTune && len(m) >= 12:
		f.kind, c.frameMax = reply, min(cmp.Or(int(binary.BigEndian.Uint32(m[6:])), maxFrame), maxFrame)
	case id != connectionClose && id != channelClose:
		f.kind = reply
	}
	return f, len(in) - len(rest)
}

func explainFrame(in []byte) error {
	_, m, _ := cut(in)
	return explainMethod(m)
}

// explainMethod describes a refusal, or a method that has no place in a flow of messages.
func explainMethod(m []byte) error {
	if len(m) < 4 {
		return errMalformed
	}
	switch id := binary.BigEndian.Uint32(m); {
	case id == basicNack:
		return errors.New("the broker refused a message with basic.nack")
	case id != connectionClose && id != channelClose:
		return fmt.Errorf("the broker sent the unexpected method %d.%d", id>>16, uint16(id))
	case len(m) < 7 || len(m) < 7+int(m[6]):
		return errMalformed
	}
	return fmt.Errorf("the broker refused: %d %s", binary.BigEndian.Uint16(m[4:]), m[7:7+int(m[6])])
}

// Call makes the calls one at a time, awaiting each reply.
func (c *AMQP091) Call(calls ...Method) error {
	for _, m := range calls {
		if err := c.call(m.frame(nil, 1), 1, reply); err != nil {
			return err
		}
	}
	return nil
}

// Pipeline makes the calls in order, many at a time.
func (c *AMQP091) Pipeline(calls []Method) error {
	for batch := range slices.Chunk(calls, pipelineDepth) {
		var out []byte
		for _, m := range batch {
			out = m.frame(out, 1)
		}
		if err := c.call(out, len(batch), reply); err != nil {
			return err
		}
	}
	return nil
}

// Close ends a connection that nothing else is reading.
func (c *AMQP091) Close() error {
	defer c.Drop()
	return c.call(c.goodbye, 1, reply)
}
