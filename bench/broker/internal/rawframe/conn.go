// Package rawframe has clients for AMQP 1.0, MQTT and STOMP that cost far less than a broker: they patch
// prebuilt frames, write them in bulk, and parse deliveries where they were read. They share no code
// with the broker that they measure.
package rawframe

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

const (
	callTimeout = 2 * time.Minute
	// bulkSize is the most that one read or write of messages takes.
	bulkSize = 256 << 10
)

type kind uint8

const (
	unexpected kind = iota
	reply           // accepts a login or a subscription
	ignored
	confirm
	delivery
)

// frame points into the bytes that it was cut from.
type frame struct {
	kind kind
	body []byte
	// id is what acknowledges a delivery, if anything does.
	id []byte
	// further counts the messages that a confirm covers beyond the first.
	further int
}

// dialect is what differs between the protocols' frames.
type dialect struct {
	// cut gives the frame at the start of data and its size, which is zero if it is not all there.
	cut       func(data []byte) (frame, int)
	appendAck func(out, id []byte) []byte
}

// conn is the reading side of a connection. Only Close may be called while another method runs.
type conn struct {
	dialect
	socket         net.Conn
	buffer, unread []byte
}

// Close drops the connection.
func (c *conn) Close() error { return c.socket.Close() }

// next gives the next frame, which must be of that kind. It calls idle before it waits for bytes.
func (c *conn) next(want kind, idle func() error) (frame, error) {
	for {
		if f, size := c.cut(c.unread); size > 0 && f.kind == ignored {
			c.unread = c.unread[size:]
			continue
		} else if size > 0 {
			if f.kind != want {
				return f, fmt.Errorf("the broker sent %.300q", c.unread[:size])
			}
			c.unread = c.unread[size:]
			return f, nil
		}
		if err := idle(); err != nil {
			return frame{}, err
		}
		if len(c.unread) == len(c.buffer) {
			c.buffer = make([]byte, max(2*len(c.buffer), 1024))
		}
		kept := copy(c.buffer, c.unread)
		n, err := c.socket.Read(c.buffer[kept:])
		if c.unread = c.buffer[:kept+n]; err != nil {
			return frame{}, err
		}
	}
}

// call sends a request and awaits its answer. It closes the connection on failure.
func (c *conn) call(request []byte, want kind) error {
	err := c.socket.SetDeadline(time.Now().Add(callTimeout))
	if err == nil {
		_, err = c.socket.Write(request)
	}
	if err == nil {
		_, err = c.next(want, func() error { return nil })
	}
	if err != nil {
		return errors.Join(err, c.Close())
	}
	return c.socket.SetDeadline(time.Time{})
}

// Listen reports confirms, once for each read from the socket.
func (c *conn) Listen(confirmed func(n int)) error {
	c.buffer = make([]byte, bulkSize)
	fresh := 0
	report := func() error {
		confirmed(fresh)
		fresh = 0
		return nil
	}
	for {
		f, err := c.next(confirm, report)
		if err != nil {
			return err
		}
		fresh += 1 + f.further
	}
}

// Receive hands deliveries to the sink. It acks and flushes once for each read from the socket.
func (c *conn) Receive(sink *flow.Sink) error {
	c.buffer = make([]byte, bulkSize)
	var acks []byte
	flush := func() (err error) {
		if len(acks) > 0 {
			_, err = c.socket.Write(acks)
		}
		acks = acks[:0]
		sink.Flush()
		return err
	}
	for {
		f, err := c.next(delivery, flush)
		if err != nil {
			return err
		}
		if sink.Deliver(0, f.body, len(f.body)); f.id != nil {
			acks = c.appendAck(acks, f.id)
		}
	}
}

// publisher sends copies of one frame.
type publisher struct {
	*conn
	batch      []byte
	size, body int // of a frame, and where its body starts
	// number, if set, makes a frame that asks for a confirm differ from those in flight.
	number func(frame []byte, sequence uint64)
}

func (c *conn) publisher(head []byte, bodySize int, tail string, number func([]byte, uint64)) *publisher {
	one := append(append(head, make([]byte, bodySize)...), tail...)
	return &publisher{c, bytes.Repeat(one, max(bulkSize/len(one), 1)), len(one), len(head), number}
}

// Send publishes as many of the n messages as fit in one write.
func (p *publisher) Send(stamp flow.Stamp, n int) (int, error) {
	n = min(n, len(p.batch)/p.size)
	for i := range n {
		one := p.batch[i*p.size:]
		if stamp.Put(one[p.body:]); p.number != nil {
			p.number(one[:p.body], stamp.Sequence)
		}
		stamp.Sequence++
	}
	_, err := p.socket.Write(p.batch[:n*p.size])
	return n, err
}
