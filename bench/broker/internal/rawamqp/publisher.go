package rawamqp

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

const writeSize = 256 << 10

// Publisher sends copies of one message. It is a [flow.Publisher].
type Publisher struct {
	conn     *Conn
	message  Message
	template template
	batch    []byte // copies of the template, enough for one write
}

// Publisher gives the connection over to publishing.
func (c *Conn) Publisher(m Message, confirms bool) (flow.Publisher, error) {
	if confirms {
		if err := c.Call(method(confirmSelect).u8(0)); err != nil {
			c.Drop()
			return nil, err
		}
	}
	t := m.template(c.frameMax)
	return &Publisher{c, m, t, bytes.Repeat(t.frames, max(writeSize/len(t.frames), 1))}, nil
}

// Send publishes as many of the n messages as fit in one write.
func (p *Publisher) Send(stamp flow.Stamp, n int) (int, error) {
	t, size := p.template, len(p.template.frames)
	n = min(n, len(p.batch)/size)
	for i := range n {
		frames := p.batch[i*size:]
		stamp.Put(frames[t.body:])
		if t.slot >= 0 {
			putHex(frames[t.slot:][:len(Slot)], p.message.slot(stamp.Sequence))
		}
		if t.unique >= 0 {
			putHex(frames[t.unique:][:len(Unique)], stamp.Sequence)
		}
		stamp.Sequence++
	}
	_, err := p.conn.socket.Write(p.batch[:n*size])
	return n, err
}

// Listen reports confirms, once for each read from the socket. Any other method is an error.
func (p *Publisher) Listen(confirmed func(n int)) error {
	defer p.conn.Drop()
	p.conn.buffer = make([]byte, 32<<10)
	tags, fresh := confirms{early: map[uint64]bool{}}, 0
	for {
		m, err := p.conn.readMethod()
		switch {
		case err != nil:
			return err
		case binary.BigEndian.Uint32(m) == basicNack:
			return errors.New("the broker refused a message with basic.nack")
		case binary.BigEndian.Uint32(m) != basicAck || len(m) < 13:
			return unexpected(m)
		}
		fresh += tags.add(binary.BigEndian.Uint64(m[4:]), m[12]&1 != 0)
		if kind, _, _ := cut(p.conn.unread); kind != frameMethod {
			confirmed(fresh)
			fresh = 0
		}
	}
}

// Close ends the connection once Listen has read all that the broker still sends.
func (p *Publisher) Close() error { return p.conn.hangUp() }

// confirms counts each delivery tag once, though a broker may confirm out of order.
type confirms struct {
	floor uint64          // every tag up to here is confirmed
	early map[uint64]bool // those confirmed above it
}

// add says how many messages an ack newly confirms.
func (c *confirms) add(tag uint64, multiple bool) int {
	before := int(c.floor) + len(c.early)
	switch {
	case tag <= c.floor:
	case multiple || tag == c.floor+1:
		c.floor = tag
		for early := range c.early {
			if early <= tag {
				delete(c.early, early)
			}
		}
	default:
		c.early[tag] = true
	}
	for c.early[c.floor+1] {
		c.floor++
		delete(c.early, c.floor)
	}
	return int(c.floor) + len(c.early) - before
}
