package mqtt

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// maxCopiedRetained is the largest retained body that is copied for each subscriber.
const maxCopiedRetained = 1 << 10

// firstRetainedID parts the packet identifiers of queued messages from those of retained ones, whose PUBACK changes nothing.
const firstRetainedID = 1 << 15

// inFlight has the deliveries that wait for a PUBACK, of which there are at most prefetch.
type inFlight struct {
	mu           sync.Mutex // guards the fields below, between the reader and whoever delivers
	deliveries   []flying
	last         uint16
	lastRetained uint16
}

type flying struct {
	id  uint16
	tag uint64
}

func (f *inFlight) find(id uint16) int {
	return slices.IndexFunc(f.deliveries, func(d flying) bool { return d.id == id })
}

func (f *inFlight) add(tag uint64) uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	for first := true; first || f.find(f.last) >= 0; first = false {
		f.last = f.last%(firstRetainedID-1) + 1
	}
	f.deliveries = append(f.deliveries, flying{f.last, tag})
	return f.last
}

func (f *inFlight) take(id uint16) (tag uint64, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := f.find(id)
	if i < 0 {
		return 0, false
	}
	tag = f.deliveries[i].tag
	f.deliveries = slices.Delete(f.deliveries, i, i+1)
	return tag, true
}

func (f *inFlight) retainedID() uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastRetained++
	return f.lastRetained | firstRetainedID
}

// Deliver encodes a PUBLISH straight into the connection's outbox.
func (c *connection) Deliver(_ *engine.Consumer, d *engine.Delivery) bool {
	if d.Settled {
		return c.sendPublish(d.Message, 0, 0)
	}
	var flags byte
	if d.Redelivered {
		flags = flagDuplicate
	}
	return c.sendPublish(d.Message, flags, c.inFlight.add(d.Tag))
}

func (c *connection) sendRetained(m *message.Message, qos byte) {
	var id uint16
	if qos > 0 && m.Decoded().DeliveryMode == message.Persistent {
		id = c.inFlight.retainedID()
	}
	c.sendPublish(m, flagRetain, id)
}

// sendPublish uses QoS 1 if it is given an identifier.
func (c *connection) sendPublish(m *message.Message, flags byte, id uint16) (room bool) {
	topic := appendTopic(make([]byte, 0, message.MaxShortString), m)
	length, outbox := 2+len(topic)+len(m.Body), &c.socket.Out
	if id != 0 {
		length, flags = length+2, flags|1<<flagQoSShift
	}
	return outbox.Append(func(out []byte) []byte {
		out = appendHead(out, typePublish, flags, length)
		out = append(binary.BigEndian.AppendUint16(out, uint16(len(topic))), topic...)
		if id != 0 {
			out = binary.BigEndian.AppendUint16(out, id)
		}
		// A retained message stays in memory anyway, and many are sent between two looks at the room.
		if flags&flagRetain != 0 && len(m.Body) > maxCopiedRetained {
			return outbox.AppendShared(out, m.Body)
		}
		return outbox.AppendBody(out, m, m.Body)
	})
}

// Cancelled ends the connection: MQTT 3 has no other way to say that subscriptions are gone.
func (c *connection) Cancelled(consumer *engine.Consumer) {
	c.socket.Disconnect(&engine.Error{Kind: engine.Forced, Text: "queue '" + consumer.Queue + "' is gone, or may no longer be read"})
}
