package transport

import (
	"github.com/warrenmq/warren/broker/internal/engine"
	"github.com/warrenmq/warren/broker/internal/message"
)

// Postponed is a delivery that has its place in a write buffer, and is yet to be encoded.
type Postponed struct {
	Encoder     DeliveryEncoder
	Consumer    *engine.Consumer
	Tag         uint64
	Redelivered bool
	Message     message.Message
}

// DeliveryEncoder appends a delivery's frames, as the function that is given to Append does. It runs without the vhost's lock.
type DeliveryEncoder interface {
	EncodeDelivery(buffer []byte, d *Postponed) []byte
}

const (
	// frameBytes is about what a protocol puts around a message.
	frameBytes = 64
	// chargeStep is how much is postponed before the vhost is charged for the memory that it is going to take.
	chargeStep = lowMemoryHighWaterBytes / 2
)

// Postpone is Append for a delivery, which it keeps from being encoded under the vhost's lock. Whoever next adds to the
// buffer or flushes it does that. The engine flushes before the message's bytes are reused.
func (o *WriteBuffer) Postpone(encoder DeliveryEncoder, consumer *engine.Consumer, d *engine.Delivery) (room bool) {
	if message.IsLarge(len(d.Message.Body)) { // it is not copied, and the budget must count it now
		return o.Append(func(buffer []byte) []byte {
			return encoder.EncodeDelivery(buffer, &Postponed{encoder, consumer, d.Tag, d.Redelivered, *d.Message})
		})
	}
	o.mu.Lock()
	if !o.failed {
		if o.pending == nil {
			o.pending = o.newOutput()
		}
		b := o.pending
		b.postponed = append(b.postponed, Postponed{})
		p := &b.postponed[len(b.postponed)-1]
		p.Encoder, p.Consumer, p.Tag, p.Redelivered, p.Message = encoder, consumer, d.Tag, d.Redelivered, *d.Message
		before := b.postponedBytes
		if b.postponedBytes += d.Message.Size() + len(consumer.Tag) + frameBytes; b.postponedBytes/chargeStep != before/chargeStep {
			o.charge()
		}
		room = o.hasRoom(b.size())
	}
	o.full = o.full || !room
	o.mu.Unlock()
	return room
}

// encodePostponed must be called with mu held, before the pending output is added to or taken.
func (o *WriteBuffer) encodePostponed() {
	b := o.pending
	if b == nil || len(b.postponed) == 0 {
		return
	}
	data := b.data
	for i := range b.postponed {
		data = b.postponed[i].Encoder.EncodeDelivery(data, &b.postponed[i])
	}
	clear(b.postponed)
	b.data, b.postponed, b.postponedBytes = data, b.postponed[:0], 0
	o.charge()
}
