package raw

import (
	"bytes"
	"slices"

	"github.com/warrenmq/warren/bench/broker/internal/flow"
)

// Publisher gives the connection over to publishing.
func (c *AMQP091) Publisher(m Message, confirms bool) (flow.Publisher, error) {
	t := m.template(c.frameMax)
	p := c.publisher(t.frames[:t.body], t.frames[t.body:], nil)
	if t.slot >= 0 || t.unique >= 0 || t.scattered >= 0 {
		p.patch = func(head []byte, sequence uint64) {
			if t.slot >= 0 {
				putHex(head[t.slot:][:len(Slot)], m.slot(sequence))
			}
			if t.scattered >= 0 {
				m.putScattered(head[t.scattered:][:len(Scattered)], sequence)
			}
			if t.unique >= 0 {
				putHex(head[t.unique:][:len(Unique)], sequence)
			}
		}
	}
	if confirms {
		return p, c.Call(method(confirmSelect).u8(0))
	}
	return p, nil
}

// template is one message's frames, and the offsets to patch in them; -1 where there is nothing to patch.
type template struct {
	frames                        []byte
	body, slot, unique, scattered int
}

func (m Message) template(frameMax int) template {
	const hasHeaders, hasDeliveryMode, hasMessageID, persistent = 1 << 13, 1 << 12, 1 << 7, 2
	var flags uint16
	var properties Method
	if m.Headers != nil {
		flags, properties = flags|hasHeaders, properties.table(m.Headers)
	}
	if m.Persistent {
		flags, properties = flags|hasDeliveryMode, properties.u8(persistent)
	}
	if m.ID != "" {
		flags, properties = flags|hasMessageID, properties.short(m.ID)
	}
	header := Method{}.u16(basicPublish >> 16).u16(0).u64(uint64(m.Size)).u16(flags)

	out := method(basicPublish).u16(0).short(m.Exchange).short(m.Key).u8(0).frame(nil, 1)
	out = appendFrame(out, frameHeader, 1, append(header, properties...))
	t := template{body: len(out) + framePrefix, slot: bytes.Index(out, []byte(Slot)), unique: bytes.Index(out, []byte(Unique))}
	t.scattered = bytes.Index(out, []byte(Scattered))
	for part := range slices.Chunk(make([]byte, m.Size), frameMax-frameOverhead) {
		out = appendFrame(out, frameBody, 1, part)
	}
	t.frames = out
	return t
}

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
