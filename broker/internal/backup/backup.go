// Package backup is the inside of a backup's frames: records of the catalog, then queues, then messages. It names
// no place in a data folder, so a backup fits any broker. The engine decides what goes in, and what a restore may do.
package backup

import (
	"encoding/json"
	"math"

	"github.com/warrenmq/warren/broker/internal/catalog"
	"github.com/warrenmq/warren/broker/internal/message"
	"github.com/warrenmq/warren/broker/internal/store/format"
)

// Record is one of the catalog's.
type Record struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
	// Temporary says that the object is not durable, so that only memory had it.
	Temporary bool `json:"temporary,omitempty"`
}

// Queue is a queue, or one of the hidden queues that belong to a queue, an exchange or a vhost.
type Queue struct {
	// ID is what the store knew it by, or else its Record's Alias.
	ID        int64               `json:"id"`
	Record    catalog.QueueRecord `json:"record"`
	Temporary bool                `json:"temporary,omitempty"`
	// FirstSeq and NextSeq are set for a stream that has had messages. With them a restore gives each the offset that
	// it had, and a new one none that has been used.
	FirstSeq uint64 `json:"first_seq,omitempty"`
	NextSeq  uint64 `json:"next_seq,omitempty"`
}

// Placement is a message's place in one sub-queue.
type Placement struct {
	// Queue counts the backup's queues from zero.
	Queue    int
	Priority uint8
	// Seq is zero for a message that only memory had.
	Seq           uint64
	Expires       int64
	DeliveryState uint64
	Transient     bool
}

// appendMessageHead encodes all of a message's frame but the body.
func appendMessageHead(out []byte, placements []Placement, m message.Message) []byte {
	out = format.AppendNumbers(out, uint64(len(placements)))
	for _, p := range placements {
		out = format.AppendNumbers(out, uint64(p.Queue), uint64(p.Priority))
		out = format.AppendPlacement(out, p.Seq, p.Expires, p.DeliveryState, p.Transient)
	}
	m.Body = nil
	return format.AppendMessage(out, &m)
}

// DecodeMessage points m into a frame's payload, and appends its placements. It reports whether the payload is well
// formed, and names each of so many queues at most once.
func DecodeMessage(payload []byte, queues int, m *message.Message, placements []Placement) (_ []Placement, ok bool) {
	d, last := format.Decoder{Data: payload}, -1
	for left := d.Number(); left > 0; left-- {
		queue, priority := d.Number(), d.Number()
		if d.Failed || queue >= uint64(queues) || int(queue) <= last || priority > math.MaxUint8 {
			return nil, false
		}
		p := Placement{Queue: int(queue), Priority: uint8(priority)}
		p.Seq, p.Expires, p.DeliveryState, p.Transient = d.Placement()
		placements, last = append(placements, p), p.Queue
	}
	d.Message(m)
	return placements, d.Done()
}
