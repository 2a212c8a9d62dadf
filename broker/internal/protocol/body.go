package protocol

import (
	"github.com/warrenmq/warren/broker/internal/message"
)

const (
	// A connection may be in the middle of sending as many bytes as this many messages of the largest size.
	maxUnfinishedMessages = 16
	// A body allocates at most bodyGrowth times what has arrived, so that a declared size alone costs no memory.
	bodyGrowth = 10
)

// Body is a message's body that arrives in several frames or reads, and so is copied out of the read buffer.
// A protocol says how large it will be with DeclareBody or GrowBody, adds parts with AppendBody, and ends it
// with TakeBody. Between frames it calls Reserve whenever MustReserve says so.
type Body struct {
	data   []byte
	memory *message.Memory // nil while data is small
	// size is the declared size, or else what has arrived. capacity is how far data is expected to grow.
	size, capacity int
}

// Len is how many bytes have arrived.
func (b *Body) Len() int { return len(b.data) }

// room is the body's part of the broker's budget, which covers only large bodies.
func (b *Body) room() int {
	if message.IsLarge(b.capacity) {
		return b.capacity
	}
	return 0
}

// CheckUnfinished reports whether a connection that interleaves messages may have so many more bytes unfinished.
func (c *Connection[Extra]) CheckUnfinished(more int) (limit int, ok bool) {
	limit = maxUnfinishedMessages * c.Engine.MaxMessageBytes()
	return limit, c.unfinishedBytes+more <= limit
}

// DeclareBody sets the size that the client has announced for a body.
func (c *Connection[Extra]) DeclareBody(b *Body, size int) { c.resize(b, size, size) }

// GrowBody makes room for a body of no declared size to reach this one. It takes half as much again, or what the
// last body had, so that the body need not wait for the budget and be copied at every step.
func (c *Connection[Extra]) GrowBody(b *Body, size int) {
	if size > b.capacity && message.IsLarge(size) {
		c.resize(b, b.size, max(size, min(max(size+size/2, min(c.lastBodyBytes, bodyGrowth*size)), c.Engine.MaxMessageBytes())))
	}
}

func (c *Connection[Extra]) resize(b *Body, size, capacity int) {
	c.unfinishedBytes, c.roomNeeded = c.unfinishedBytes+size-b.size, c.roomNeeded-b.room()
	b.size, b.capacity = size, capacity
	c.roomNeeded += b.room()
}

// AppendBody copies a part to the end of a body, and gives all that has arrived, in place of what it gave before. Its memory is charged to the connection.
func (c *Connection[Extra]) AppendBody(b *Body, part []byte) []byte {
	before, arrived := cap(b.data), len(b.data)+len(part)
	switch {
	case arrived <= before:
	case arrived <= b.capacity:
		b.moveTo(min(b.capacity, bodyGrowth*arrived))
	default:
		b.moveTo(max(arrived, before+before/2))
	}
	if b.data = append(b.data, part...); cap(b.data) > before {
		c.Socket.ChargeMemory(cap(b.data) - before)
	}
	c.resize(b, max(b.size, arrived), b.capacity)
	return b.data
}

func (b *Body) moveTo(capacity int) {
	old := *b
	if capacity < message.MinMemoryBytes {
		b.memory, b.data = nil, make([]byte, 0, capacity)
	} else {
		b.memory, b.data = message.NewMemory(capacity)
	}
	b.data = append(b.data, old.data...)
	old.memory.Release()
}

// TakeBody empties a body, finished or not, and gives its bytes. If their memory goes to the batch with a message,
// Submit releases it. The body's room stays reserved until the next Reserve.
func (c *Connection[Extra]) TakeBody(b *Body) (data []byte, memory *message.Memory) {
	c.resize(b, 0, 0)
	if b.data == nil {
		return nil, nil
	}
	data, memory, b.data, b.memory = b.data, b.memory, nil, nil
	c.Socket.ChargeMemory(-cap(data))
	c.lastBodyBytes = len(data) + len(data)/16
	return data[:len(data):len(data)], memory
}

// MustReserve reports whether a large body has begun, grown or ended since the last Reserve.
func (c *Connection[Extra]) MustReserve() bool { return c.roomNeeded != c.roomReserved }

// Reserve waits until the broker's budget has room for the large bodies that are arriving. It gives back
// the room of the finished ones only after the engine has them. Nothing else may point into the read buffer.
func (c *Connection[Extra]) Reserve() error {
	if err := c.FinishBatch(); err != nil {
		return err
	}
	c.roomReserved = c.roomNeeded
	return c.Socket.Reserve(c.roomNeeded)
}
