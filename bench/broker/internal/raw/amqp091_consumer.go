package raw

import (
	"encoding/binary"
	"strconv"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

// consumer has a loop of its own, since a delivery takes several frames and the headline rates rest on its speed.
type consumer struct {
	*conn
	ack      []byte // an ack frame to patch; nil with auto-ack
	delivery partialDelivery
}

// partialDelivery is the message whose frames are arriving.
type partialDelivery struct {
	subscription  int
	tag           uint64
	size, missing int                  // bytes of the body
	start         [flow.StampSize]byte // kept only if the body takes several frames
}

// Consumer gives the connection over to consuming; a queue's subscription is its index. With a
// prefetch each message is acked singly, and without one the broker expects no ack.
func (c *AMQP091) Consumer(queues []string, prefetch int) (flow.Consumer, error) {
	const noAck, noWait = 1 << 1, 1 << 3
	in := &consumer{conn: c.conn}
	var out []byte
	flags, replies := byte(noAck), 0
	if prefetch > 0 {
		in.ack = method(basicAck).u64(0).u8(0).frame(nil, 1)
		out = method(basicQos).u32(0).u16(uint16(prefetch)).u8(0).frame(out, 1)
		flags, replies = 0, 1
	}
	for i, queue := range queues {
		wait := byte(noWait)
		if i == len(queues)-1 {
			wait, replies = 0, replies+1
		}
		out = method(basicConsume).u16(0).short(queue).short(strconv.Itoa(i)).u8(flags|wait).table(c.ConsumerArguments).frame(out, 1)
	}
	err := c.call(out, replies, reply)
	c.buffer = make([]byte, bulkSize)
	return in, err
}

// Receive hands deliveries to the sink. It acks and flushes once for each read from the socket.
func (c *consumer) Receive(sink *flow.Sink) error {
	defer c.Drop()
	defer sink.Flush()
	for {
		if err := c.parse(sink); err != nil {
			return err
		}
		if err := c.flush(sink); err != nil {
			return err
		}
		if err := c.fill(); err != nil {
			return err
		}
	}
}

func (c *consumer) parse(sink *flow.Sink) error {
	d, unread := &c.delivery, c.unread
	for {
		kind, payload, rest := cut(unread)
		unread = rest
		switch kind {
		case 0:
			if c.unread = unread; isMalformed(unread) {
				return errMalformed
			}
			return nil
		case frameMethod:
			if !d.open(payload, c.goodbye == nil) {
				return explainMethod(payload)
			}
		case frameHeader:
			if len(payload) < 12 {
				return errMalformed
			}
			d.size = int(binary.BigEndian.Uint64(payload[4:]))
			d.missing = d.size
		case frameBody:
			if len(payload) > d.missing {
				return errMalformed
			}
			c.body(payload, sink)
		}
	}
}

// open reads a basic.deliver or, from a relay, a basic.publish.
func (d *partialDelivery) open(m []byte, relayed bool) bool {
	if len(m) < 5 {
		return false
	}
	if id := binary.BigEndian.Uint32(m); id != basicDeliver {
		return relayed && id == basicPublish
	}
	end := 5 + int(m[4])
	if len(m) < end+8 {
		return false
	}
	d.subscription = 0
	for _, digit := range m[5:end] {
		d.subscription = d.subscription*10 + int(digit-'0')
	}
	d.tag = binary.BigEndian.Uint64(m[end:])
	return true
}

func (c *consumer) body(part []byte, sink *flow.Sink) {
	d := &c.delivery
	before := d.size - d.missing
	d.missing -= len(part)
	if len(part) < d.size {
		copy(d.start[min(before, len(d.start)):], part)
		if d.missing > 0 {
			return
		}
		part = d.start[:]
	}
	sink.Deliver(d.subscription, part, d.size)
	if c.ack != nil {
		binary.BigEndian.PutUint64(c.ack[framePrefix+4:], d.tag)
		c.acks = append(c.acks, c.ack...)
	}
}
