// Package raw has clients for AMQP 0-9-1, AMQP 1.0, MQTT, STOMP and NATS that cost far less than a broker: they
// patch prebuilt frames, write them in bulk, and parse deliveries where they were read. They share no code
// with the broker that they measure.
package raw

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

const (
	callTimeout  = 2 * time.Minute
	closeTimeout = 5 * time.Second
	// bulkSize is the most that one read or write of messages takes.
	bulkSize = 256 << 10
)

type kind uint8

const (
	unexpected kind = iota
	reply           // accepts a request
	ignored
	confirm
	delivery
)

// frame points into the bytes that it was cut from.
type frame struct {
	kind kind
	body []byte
	// moreBytes is what the body has beyond that, if it came in several frames.
	moreBytes int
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
	// explain says what is wrong with a frame that was not expected.
	explain func(frame []byte) error
}

func quote(frame []byte) error { return fmt.Errorf("the broker sent %.300q", frame) }

// conn is a connection in any of the protocols. Only Close may be called while another method runs.
type conn struct {
	dialect
	socket         net.Conn
	buffer, unread []byte
	acks           []byte // frames to write before the next read
	goodbye        []byte // nil if the socket is simply closed
}

// Drop closes the socket without a goodbye.
func (c *conn) Drop() { _ = c.socket.Close() }

// Close ends the connection. After a goodbye, the goroutine that reads it takes all that the broker
// still sends, and then drops the socket.
func (c *conn) Close() error {
	if c.goodbye == nil {
		return c.socket.Close()
	}
	return c.send(c.goodbye, closeTimeout)
}

// send writes a request, and limits the time for its answer.
func (c *conn) send(request []byte, timeout time.Duration) error {
	if err := c.socket.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(request)
	return err
}

// fill reads once from the socket.
func (c *conn) fill() error {
	if len(c.unread) == len(c.buffer) {
		c.buffer = make([]byte, max(2*len(c.buffer), 1024))
	}
	kept := copy(c.buffer, c.unread)
	n, err := c.socket.Read(c.buffer[kept:])
	c.unread = c.buffer[:kept+n]
	return err
}

// next gives the next frame, which must be of that kind. It calls idle before it waits for bytes.
func (c *conn) next(want kind, idle func() error) (frame, error) {
	for {
		if f, size := c.cut(c.unread); size > 0 && f.kind == ignored {
			c.unread = c.unread[size:]
			continue
		} else if size > 0 {
			if f.kind != want {
				return f, c.explain(c.unread[:size])
			}
			c.unread = c.unread[size:]
			return f, nil
		}
		if err := idle(); err != nil {
			return frame{}, err
		}
		if err := c.fill(); err != nil {
			return frame{}, err
		}
	}
}

// call sends requests and awaits so many answers. It drops the connection on failure.
func (c *conn) call(requests []byte, answers int, want kind) error {
	err := c.send(requests, callTimeout)
	for ; answers > 0 && err == nil; answers-- {
		_, err = c.next(want, func() error { return nil })
	}
	if err != nil {
		c.Drop()
		return err
	}
	return c.socket.SetDeadline(time.Time{})
}

// Listen reports confirms, once for each read from the socket.
func (c *conn) Listen(confirmed func(n int)) error {
	defer c.Drop()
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
	flush := func() error { return c.flush(sink) }
	for {
		f, err := c.next(delivery, flush)
		if err != nil {
			return err
		}
		if sink.Deliver(0, f.body, len(f.body)+f.moreBytes); len(f.id) > 0 {
			c.acks = c.appendAck(c.acks, f.id)
		}
	}
}

func (c *conn) flush(sink *flow.Sink) (err error) {
	if len(c.acks) > 0 {
		_, err = c.socket.Write(c.acks)
	}
	c.acks = c.acks[:0]
	sink.Flush()
	return err
}

// publisher sends copies of one message.
type publisher struct {
	*conn
	batch      []byte
	size, body int // of a message, and where its body starts
	// patch, if set, writes what differs from message to message before the body.
	patch func(head []byte, sequence uint64)
}

func (c *conn) publisher(head, fromBody []byte, patch func([]byte, uint64)) *publisher {
	one := slices.Concat(head, fromBody)
	return &publisher{c, bytes.Repeat(one, max(bulkSize/len(one), 1)), len(one), len(head), patch}
}

// Send publishes as many of the n messages as fit in one write.
func (p *publisher) Send(stamp flow.Stamp, n int) (int, error) {
	n = min(n, len(p.batch)/p.size)
	for i := range n {
		one := p.batch[i*p.size:]
		if stamp.Put(one[p.body:]); p.patch != nil {
			p.patch(one[:p.body], stamp.Sequence)
		}
		stamp.Sequence++
	}
	_, err := p.socket.Write(p.batch[:n*p.size])
	return n, err
}
